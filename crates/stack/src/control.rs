//! Wires the watches to the four reconcilers, and runs them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{BoxError, Controller, Reconciler},
    events::Events,
    object::Objects,
    pace::Priority,
    watch::{Change, drop_managed_fields},
};

use crate::{
    api::{
        self, kinds,
        names::{FINALIZER, MANAGER},
    },
    flags::Flags,
    host::Host,
    metrics::Gauges,
    program::Programs,
    shared::{Shared, Store},
    stack::{self, Stacks},
    update::{Updates, facts},
    workspace::Workspaces,
};

/// Runs the four reconcilers until shutdown is requested.
///
/// # Errors
/// If a flag that the mode needs is missing, or the fingerprint key is unusable.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), BoxError> {
    let synced = shell.readiness_gate("caches");
    flags.check()?;
    let Some(shared) = shell.unless_shutdown(start(&shell, flags)).await else { return Ok(()) };
    let shared = Arc::new(shared?);
    let events = |source| Events::new(shell.client(), source);
    let with_shared = |handler: fn(&Shared, &Change<'_>)| {
        let shared = shared.clone();
        move |change: &Change<'_>| handler(&shared, change)
    };
    let stacks = controller(&shell, &shared, "stack", &shared.stacks, Stacks)
        .on_change(&shared.stacks.cache, with_shared(stack_changed))
        .status_manager("pulumi-kubernetes-operator/stack-status")
        .events(events("stack-controller"))
        .own_receipts()
        .finalizer(FINALIZER);
    let programs = controller(&shell, &shared, "program", &shared.programs, |_| Programs)
        .status_manager("pulumi-kubernetes-operator/program-status");
    let workspaces = controller(&shell, &shared, "workspace", &shared.workspaces, Workspaces)
        .on_change(&shared.workspaces.cache, with_shared(workspace_changed))
        .status_manager("pulumi-kubernetes-operator/workspace-status")
        .events(events("workspace-controller"))
        .clean_up_without_finalizer();
    let updates = controller(&shell, &shared, "update", &shared.updates, Updates)
        .on_change(&shared.updates.cache, with_shared(update_changed))
        .status_manager("pulumi-kubernetes-operator/update-status")
        .events(events("update-controller"))
        .finalizer_on_demand(FINALIZER)
        .clean_up_without_finalizer();

    // Each reconciler reads the caches of the others.
    let stores = [&shared.stacks, &shared.programs, &shared.workspaces, &shared.updates];
    for store in stores {
        store.cache.start();
    }
    for store in stores {
        let Some(()) = shell.unless_shutdown(store.cache.ready()).await else { return Ok(()) };
    }
    synced.open();
    tokio::try_join!(stacks.run(), programs.run(), workspaces.run(), updates.run())?;
    if let Some(local) = shared.host.local() {
        local.stop_idle().await;
    }
    Ok(())
}

fn controller<R: Reconciler>(
    shell: &Shell,
    shared: &Arc<Shared>,
    name: &'static str,
    store: &Store,
    reconciler: fn(Arc<Shared>) -> R,
) -> Controller<R> {
    shell
        .controller_for(name, reconciler(shared.clone()), &store.handle, Scope::Shard)
        .concurrency(shared.flags.max_concurrent_reconciles)
        .field_manager(MANAGER)
        // Runs in progress must be seen to, however their objects are deleted.
        .clean_up_orphans()
        .confirm_deletion_on_demand()
        // A status is the record of what has run, and writing it leads to the next step.
        .unguarded_status()
        .trigger(|_| true)
}

async fn start(shell: &Shell, flags: Flags) -> Result<Shared, BoxError> {
    // The status is the record of what has already run.
    shell.await_crds(&api::crds()).await;
    let (key, gauges) = (shell.fingerprint_key().await?, Gauges::register(shell.registry())?);
    let stacks = shell.watch_shard(kinds::stack()).trim(drop_managed_fields).index(stack::terms);
    let programs = shell.watch(kinds::program()).trim(drop_managed_fields).page_size(50);
    let updates = shell.watch(kinds::update()).trim(drop_managed_fields).index(facts::terms);
    let (workspaces, updates) = (Store::new(shell.watch(kinds::workspace())), Store::new(updates));
    let woken = (workspaces.clone(), updates.clone());
    let host = Host::start(shell, &flags, &key, move |workspace, priority| {
        wake_all(&woken.1, &facts::pending_in(&workspace), priority);
        woken.0.wake(workspace, priority);
    });
    let host = host.await;
    // They may have been deleted while no controller ran.
    for workspace in host.local().iter().flat_map(|local| local.workspaces()) {
        workspaces.handle.queue().add(workspace.into(), Priority::Background);
    }
    let counted = gauges.clone();
    Ok(Shared {
        stacks: Store::new(stacks.on_change(move |change| counted.stack(change))),
        programs: Store::new(programs.on_change(move |change| gauges.program(change))),
        workspaces,
        updates,
        secrets: Objects::of::<Secret>(shell.client()).managed_by(MANAGER),
        config_maps: Objects::of::<ConfigMap>(shell.client()).managed_by(MANAGER),
        host,
        key,
        flags,
        is_sharded: shell.shard().label_selector().is_some(),
    })
}

fn stack_changed(shared: &Shared, change: &Change<'_>) {
    let (stack, before) = (change.object(), change.before());
    if let Some(absorbed) = before.as_ref().and_then(facts::awaited_by)
        && facts::awaited_by(stack).as_ref() != Some(&absorbed)
    {
        shared.updates.wake(stack.sibling(&absorbed), Priority::Background);
    }
    // It may just have entered this shard, or left Updates that still carry its finalizer.
    if change.after().is_none() || before.is_none() {
        shared.workspaces.wake(stack.key(), Priority::Background);
        wake_all(&shared.updates, &facts::of_stack(stack.uid()), Priority::Background);
    }
}

fn workspace_changed(shared: &Shared, change: &Change<'_>) {
    wake_all(&shared.updates, &facts::pending_in(&change.object().key()), change.priority());
}

fn update_changed(shared: &Shared, change: &Change<'_>) {
    let update = change.object();
    let owner = update.owner_of_kind(&kinds::stack()).map(|(stack, _)| stack);
    let maker = || facts::run_of(update).map(|_| facts::workspace_key(update));
    if let Some(stack) = owner.or_else(maker) {
        shared.stacks.wake(stack, change.priority());
    }
    if !facts::is_complete(update) || change.before().is_some_and(|u| !facts::is_complete(&u)) {
        shared.workspaces.wake(facts::workspace_key(update), change.priority());
    }
}

fn wake_all(store: &Store, term: &str, priority: Priority) {
    for key in store.cache.indexed_keys(term) {
        store.wake(key, priority);
    }
}
