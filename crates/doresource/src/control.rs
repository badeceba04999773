//! Wires the watches to the reconcilers, and runs them.

use std::sync::{Arc, OnceLock};

use operator_shell::{Scope, Shell, prometheus};
use reconcile_core::{
    events::Events,
    object::Key,
    pace::{LoopGuard, Priority},
};

use crate::{
    api::names,
    composite,
    context::Context,
    definition,
    flags::{Flags, NamespaceMode},
    lanes::Lanes,
    profile, resource,
    runners::Runners,
    schemas::Schemas,
    secrets::Secrets,
    store::Store,
    typed::{self, Registry},
    watches::{Queues, Waker, Watches},
};

/// For the kinds whose passes are short, or few.
const WORKERS: usize = 16;

/// Why the controller cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Runners are to be pods, and no image was given.
    #[error("--runner-image is needed unless --runner-mode is exec")]
    NoRunnerImage,
    /// A metric could not be registered.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
}

/// Reconciles all kinds until shutdown.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), Error> {
    let synced = shell.readiness_gate("caches");
    let context = Arc::new(assemble(&shell, flags)?);
    if shell.unless_shutdown(context.watches.ready()).await.is_none() {
        return Ok(());
    }
    synced.open();
    let queues = context.queues.clone();
    let worker = |name, queue| shell.worker(name, queue).concurrency(WORKERS);
    let resources = worker(resource::CONTROLLER, queues.resources)
        .concurrency(context.flags.max_concurrent_reconciles.get());
    tokio::join!(
        resources.run_with(Arc::clone(&context), resource::reconcile),
        worker(profile::PROVIDERS, queues.providers)
            .scope(Scope::Cluster)
            .run_with(Arc::clone(&context), profile::reconcile),
        worker(profile::CONFIGS, queues.configs).run_with(Arc::clone(&context), profile::reconcile),
        worker(definition::CONTROLLER, queues.definitions)
            .scope(Scope::Cluster)
            .run_with(Arc::clone(&context), definition::reconcile),
        worker(composite::CONTROLLER, queues.composites)
            .run_with(Arc::clone(&context), composite::reconcile),
        shell
            .worker(typed::CONTROLLER, queues.typed)
            .concurrency(WORKERS)
            .run_with(Arc::clone(&context), typed::reconcile),
        context.runners.sweep(&shell),
        shell.unless_shutdown(queue_leftover_state(&context)),
    );
    Ok(())
}

/// A crash between a resource's end and its record's leaves an empty record, which a pass removes.
async fn queue_leftover_state(context: &Context) {
    let watched = context.shell.shard().namespaces();
    let is_watched =
        |key: &Key| watched.is_empty() || watched.iter().any(|name| key.namespace() == Some(name));
    loop {
        let term = context.shell.leadership(Scope::Shard).acquired().await;
        match context.store.empty_documents().await {
            Ok(keys) => {
                for key in keys.into_iter().filter(is_watched) {
                    context.queues.resources.add(key, Priority::Background);
                }
            }
            Err(error) => tracing::warn!(%error, "cannot look for the state of deleted resources"),
        }
        term.lost().await;
    }
}

fn assemble(shell: &Shell, flags: Flags) -> Result<Context, Error> {
    let runner_namespace =
        flags.runner_namespace.clone().unwrap_or_else(|| shell.namespace().to_owned());
    // Where runners may be. Empty means anywhere.
    let homes = match (flags.runner_namespace_mode, shell.shard().namespaces()) {
        (NamespaceMode::Operator, _) => vec![runner_namespace.clone()],
        (NamespaceMode::Resource, []) => Vec::new(),
        (NamespaceMode::Resource, tenants) => {
            [tenants, std::slice::from_ref(&runner_namespace)].concat()
        }
    };
    let runners = Runners::new(shell, &flags, &runner_namespace, &homes)?;
    let queues = Queues::default();
    let waker = Arc::new(Waker {
        leadership: shell.leadership(Scope::Shard).clone(),
        queues: queues.clone(),
        polls: Arc::default(),
        rechecks: Arc::default(),
        typed: Arc::new(Registry::new(shell, queues.typed.clone(), queues.definitions.clone())),
        runner_namespace: runner_namespace.clone(),
        default_credentials: flags.credentials_secret.clone(),
        watches: OnceLock::new(),
    });
    let watches = Watches::start(shell, &waker, &runner_namespace, &homes);
    Ok(Context {
        shell: shell.clone(),
        mode: flags.mode(),
        runner_namespace,
        typed: Arc::clone(&waker.typed),
        secrets: Secrets::new(watches.secrets.clone()),
        store: Store::new(shell.client(), shell.namespace()),
        runners,
        schemas: Schemas::default(),
        events: Events::new(shell.unfenced_client(), names::DOPLANE),
        lanes: Lanes::new(flags.max_concurrent_per_provider.get(), queues.resources.clone()),
        polls: Arc::clone(&waker.polls),
        rechecks: Arc::clone(&waker.rechecks),
        guard: LoopGuard::default(),
        claims: tokio::sync::Mutex::default(),
        flags,
        queues,
        watches,
    })
}
