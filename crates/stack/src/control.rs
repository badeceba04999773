//! Wires the watches to the four controllers, and runs them.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::Secret,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use operator_shell::{Leadership, Scope, Shell};
use reconcile_core::{
    apply::Applier,
    object::{Key, Kind, Objects},
    pace::{Priority, Queue},
    watch::{Change, Watch, drop_managed_fields},
};
use serde_json::Value;

use crate::{
    Error, Flags,
    api::{kinds, names::MANAGER},
    context::{Context, Store},
    host::Host,
    lookup::Feeds,
    metrics::Gauges,
    program,
    readers::Readers,
    stack, update, workspace,
};

/// Runs the four controllers until shutdown is requested.
///
/// # Errors
/// If a flag that the mode needs is missing, or the fingerprint key or workspace folder is unusable.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), Error> {
    let synced = shell.readiness_gate("caches");
    Host::check(&flags)?;
    let Some(started) = shell.unless_shutdown(start(&shell, &flags)).await else { return Ok(()) };
    let (cx, wiring) = started?;
    synced.open();

    let stacks =
        Arc::new(stack::Controller::new(cx.clone(), shell.client(), wiring.stack_readers.clone()));
    let workspaces = Arc::new(workspace::Controller::new(
        cx.clone(),
        shell.client(),
        wiring.workspace_readers.clone(),
    ));
    let updates = Arc::new(update::Controller::new(cx.clone(), shell.client()));
    let worker = |name, store: &Store| {
        shell.worker(name, store.queue.clone()).concurrency(flags.max_concurrent_reconciles)
    };
    tokio::join!(
        worker("stack", &cx.stacks).run_with(stacks, stack::Controller::reconcile),
        worker("program", &cx.programs).run_with(cx.clone(), program::reconcile),
        worker("workspace", &cx.workspaces).run_with(workspaces, workspace::Controller::reconcile),
        worker("update", &cx.updates).run_with(updates, update::Controller::reconcile),
    );
    cx.host.shut_down().await;
    Ok(())
}

async fn start(shell: &Shell, flags: &Flags) -> Result<(Arc<Context>, Arc<Wiring>), Error> {
    await_crds(shell).await;
    let (client, shard, key) = (shell.client(), shell.shard(), shell.fingerprint_key().await?);
    let leadership = shell.leadership(Scope::Shard).clone();
    let wiring = Arc::new(Wiring::new(Gauges::register(shell.registry())?, leadership));
    let wired = |watch: Watch, handle: fn(&Wiring, &Change<'_>)| {
        let wiring = wiring.clone();
        watch.managed_by(MANAGER).on_change(move |change| handle(&wiring, change))
    };
    let store = |watch: Watch, queue: &Queue<Key>, name, manager| {
        Store::new(watch.start(), queue.clone(), shell.laws(name), manager)
    };
    let stacks = wired(shell.watch_shard(kinds::stack()), Wiring::stack);
    let stacks = stacks.trim(drop_managed_fields).index(stack::terms);
    let programs = wired(shell.watch(kinds::program()), Wiring::program);
    let programs = programs.trim(drop_managed_fields).page_size(50);
    let workspaces = wired(shell.watch(kinds::workspace()), Wiring::workspace);
    let updates = wired(shell.watch(kinds::update()), Wiring::update);
    let updates = updates.trim(drop_managed_fields).index(update::terms);
    let audience = vec![wiring.stack_readers.clone(), wiring.workspace_readers.clone()];
    let hosted = wiring.clone();
    let cx = Arc::new(Context {
        stacks: store(stacks, &wiring.stacks, "stack", "pulumi-kubernetes-operator/stack-status"),
        programs: store(
            programs,
            &wiring.programs,
            "program",
            "pulumi-kubernetes-operator/program-status",
        ),
        workspaces: store(
            workspaces,
            &wiring.workspaces,
            "workspace",
            "pulumi-kubernetes-operator/workspace-status",
        ),
        updates: store(
            updates,
            &wiring.updates,
            "update",
            "pulumi-kubernetes-operator/update-status",
        ),
        secrets: Objects::new(client.clone(), Kind::of::<Secret>()).managed_by(MANAGER),
        feeds: Feeds::new(client.clone(), shard.namespaces(), audience),
        host: Host::start(shell, flags, &key, move |workspace, priority| {
            hosted.host(workspace, priority);
        })
        .await?,
        applier: Applier::new(MANAGER, key.clone()),
        key,
        shard: shard.clone(),
        max_artifact_bytes: flags.flux_max_untar_size_bytes,
        max_checkout_bytes: flags.git_max_size_bytes,
    });
    let _ = wiring.cx.set(Arc::downgrade(&cx));
    for store in [&cx.stacks, &cx.programs, &cx.workspaces, &cx.updates] {
        store.cache.ready().await;
    }
    Ok((cx, wiring))
}

/// Waits while a CRD is upstream's or an older release's. The server would silently drop the status
/// fields that say what has already run.
async fn await_crds(shell: &Shell) {
    fn covers(theirs: &Value, ours: &Value) -> bool {
        let mut fields = ours["properties"].as_object().into_iter().flatten();
        fields.all(|(name, field)| theirs["properties"].get(name).is_some_and(|f| covers(f, field)))
    }
    let stored = |crd: &Value| {
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        let version = versions.find(|version| version["storage"] == true)?;
        Some(version["schema"]["openAPIV3Schema"]["properties"]["status"].clone())
    };
    let definitions = Objects::new(shell.client(), Kind::of::<CustomResourceDefinition>());
    for ours in crate::crds().iter().map(|crd| serde_json::json!(crd)) {
        let (key, mut warned) = (Key::of(&ours), false);
        loop {
            let fault = match definitions.get_live(&key).await {
                Ok(Some(theirs))
                    if stored(&theirs).zip(stored(&ours)).is_some_and(|(a, b)| covers(&a, &b)) =>
                {
                    break;
                }
                Err(error) if error.code() == Some(403) => {
                    break tracing::warn!(%error, "trusting that the CRD is this release's");
                }
                Ok(Some(_)) => "it lacks fields of this release".to_owned(),
                Ok(None) => "it is not installed".to_owned(),
                Err(error) => error.to_string(),
            };
            if !std::mem::replace(&mut warned, true) {
                tracing::warn!(
                    "waiting for CRD {key}: {fault}; apply what `stack-controller crds` prints"
                );
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
}

/// Which change wakes whom.
struct Wiring {
    stacks: Queue<Key>,
    programs: Queue<Key>,
    workspaces: Queue<Key>,
    updates: Queue<Key>,
    stack_readers: Readers,
    workspace_readers: Readers,
    gauges: Gauges,
    leadership: Leadership,
    /// Set before any pass runs. Until then every object is queued anyway.
    cx: OnceLock<Weak<Context>>,
}

impl Wiring {
    fn new(gauges: Gauges, leadership: Leadership) -> Self {
        let (stacks, workspaces) = (Queue::default(), Queue::default());
        Self {
            stack_readers: Readers::new(stacks.clone()),
            workspace_readers: Readers::new(workspaces.clone()),
            stacks,
            workspaces,
            programs: Queue::default(),
            updates: Queue::default(),
            gauges,
            leadership,
            cx: OnceLock::new(),
        }
    }

    fn stack(&self, change: &Change<'_>) {
        let stack = change.object();
        self.gauges.stack(change);
        self.wake(&self.stacks, |cx| &cx.stacks, stack.key(), change.priority());
        self.stack_readers.changed(&kinds::stack(), stack.key());
        if let Some(before) = change.before()
            && let Some(absorbed) = update::awaited_by(&before)
            && update::awaited_by(stack) != Some(absorbed)
        {
            self.wake(
                &self.updates,
                |cx| &cx.updates,
                stack.sibling(absorbed),
                Priority::Background,
            );
        }
        // It may just have entered this shard, or left Updates that still carry its finalizer.
        if change.after().is_none() || change.before().is_none() {
            self.wake(&self.workspaces, |cx| &cx.workspaces, stack.key(), Priority::Background);
            self.wake_updates(&update::of_stack(stack.uid()), Priority::Background);
        }
    }

    fn program(&self, change: &Change<'_>) {
        self.gauges.program(change);
        self.wake(&self.programs, |cx| &cx.programs, change.object().key(), change.priority());
        for readers in [&self.stack_readers, &self.workspace_readers] {
            readers.changed(&kinds::program(), change.object().key());
        }
    }

    fn workspace(&self, change: &Change<'_>) {
        self.host(change.object().key(), change.priority());
        self.stack_readers.changed(&kinds::workspace(), change.object().key());
    }

    fn update(&self, change: &Change<'_>) {
        let update = change.object();
        self.wake(&self.updates, |cx| &cx.updates, update.key(), change.priority());
        let owner = update.owner_of_kind(&kinds::stack()).map(|(stack, _)| stack);
        let maker = || update::run_of(update).map(|_| update::workspace_key(update));
        if let Some(stack) = owner.or_else(maker) {
            self.wake(&self.stacks, |cx| &cx.stacks, stack, change.priority());
        }
        if !update::is_complete(update) || change.before().is_some_and(|u| !update::is_complete(&u))
        {
            self.wake(
                &self.workspaces,
                |cx| &cx.workspaces,
                update::workspace_key(update),
                change.priority(),
            );
        }
    }

    /// The workspace, or what hosts its agent, has changed.
    fn host(&self, workspace: Key, priority: Priority) {
        self.wake_updates(&update::pending_in(&workspace), priority);
        self.wake(&self.workspaces, |cx| &cx.workspaces, workspace, priority);
    }

    /// For a key that is gone, the leader makes one more pass, to drop what it kept. A standby takes
    /// nothing from its queues, so it would collect such keys without end.
    fn wake(
        &self,
        queue: &Queue<Key>,
        store: fn(&Context) -> &Store,
        key: Key,
        priority: Priority,
    ) {
        let is_gone = |cx: Arc<Context>| store(&cx).cache.get(&key).is_none();
        if !self.leadership.is_leading()
            && self.cx.get().and_then(Weak::upgrade).is_some_and(is_gone)
        {
            queue.retire(&key);
        } else {
            queue.add(key, priority);
        }
    }

    fn wake_updates(&self, term: &str, priority: Priority) {
        let Some(cx) = self.cx.get().and_then(Weak::upgrade) else { return };
        for key in cx.updates.cache.indexed_keys(term) {
            self.updates.add(key, priority);
        }
    }
}
