//! Wires the watches to the four controllers, and runs them.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::Secret,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use operator_shell::Shell;
use reconcile_core::{
    apply::Applier,
    object::{Key, Kind, Objects},
    pace::{Priority, Queue},
    watch::{Change, Watch},
};
use serde_json::Value;

use crate::{
    Error, Flags,
    api::{kinds, names::MANAGER},
    context::{Context, Store},
    host::Host,
    lookup::Feeds,
    metrics::Gauges,
    owner, program,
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
    let (cx, wiring) = tokio::select! {
        started = start(&shell, &flags) => started?,
        () = shell.shutdown_requested() => return Ok(()),
    };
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
    let shared = cx.clone();
    tokio::join!(
        worker("stack", &cx.stacks).run(move |key| stacks.clone().reconcile(key)),
        worker("program", &cx.programs).run(move |key| program::reconcile(shared.clone(), key)),
        worker("workspace", &cx.workspaces).run(move |key| workspaces.clone().reconcile(key)),
        worker("update", &cx.updates).run(move |key| updates.clone().reconcile(key)),
    );
    cx.host.shut_down().await;
    Ok(())
}

async fn start(shell: &Shell, flags: &Flags) -> Result<(Arc<Context>, Arc<Wiring>), Error> {
    await_crds(shell).await;
    let (client, shard, key) = (shell.client(), shell.shard(), shell.fingerprint_key().await?);
    let wiring = Arc::new(Wiring::new(Gauges::register(shell.registry())?));
    let watch = |kind, handle: fn(&Wiring, &Change<'_>)| {
        let wiring = wiring.clone();
        let watch = Watch::new(client.clone(), kind).namespaces(shard.namespaces());
        watch.on_change(move |change| handle(&wiring, change))
    };
    let store = |watch: Watch, queue: &Queue<Key>, name, manager| {
        Store::new(client.clone(), watch.start(), queue.clone(), shell.laws(name), manager)
    };
    let mut stacks = watch(kinds::stack(), Wiring::stack).trim(drop_managers);
    if let Some(selector) = shard.label_selector() {
        stacks = stacks.labels(selector);
    }
    let programs = watch(kinds::program(), Wiring::program).trim(drop_managers).page_size(50);
    let workspaces = watch(kinds::workspace(), Wiring::workspace);
    let updates = watch(kinds::update(), Wiring::update).trim(drop_managers).index(update::terms);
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

fn drop_managers(object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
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
    /// Set before any pass runs. Until then every object is queued anyway.
    cx: OnceLock<Weak<Context>>,
}

impl Wiring {
    fn new(gauges: Gauges) -> Self {
        let (stacks, workspaces) = (Queue::default(), Queue::default());
        Self {
            stack_readers: Readers::new(stacks.clone()),
            workspace_readers: Readers::new(workspaces.clone()),
            stacks,
            workspaces,
            programs: Queue::default(),
            updates: Queue::default(),
            gauges,
            cx: OnceLock::new(),
        }
    }

    fn stack(&self, change: &Change<'_>) {
        let stack = change.object();
        self.gauges.stack(change);
        self.stacks.add(stack.key(), change.priority());
        self.stack_readers.changed(&kinds::stack(), stack.key());
        // It may just have entered this shard, or left Updates that still carry its finalizer.
        if change.after().is_none() || change.before().is_none() {
            self.workspaces.add(stack.key(), Priority::Background);
            self.wake_updates(&update::of_stack(stack.uid()), Priority::Background);
        }
    }

    fn program(&self, change: &Change<'_>) {
        self.gauges.program(change);
        self.programs.add(change.object().key(), change.priority());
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
        self.updates.add(update.key(), change.priority());
        if let Some((stack, _)) = owner::of_kind(update, &kinds::stack()) {
            self.stacks.add(stack, change.priority());
        }
        if !update::is_complete(update) || change.before().is_some_and(|u| !update::is_complete(&u))
        {
            self.workspaces.add(update::workspace_key(update), change.priority());
        }
    }

    /// The workspace, or what hosts its agent, has changed.
    fn host(&self, workspace: Key, priority: Priority) {
        self.wake_updates(&update::pending_in(&workspace), priority);
        self.workspaces.add(workspace, priority);
    }

    fn wake_updates(&self, term: &str, priority: Priority) {
        let Some(cx) = self.cx.get().and_then(Weak::upgrade) else { return };
        for key in cx.updates.cache.indexed_keys(term) {
            self.updates.add(key, priority);
        }
    }
}
