//! Putting the controller together.

use std::sync::{Arc, OnceLock};

use operator_shell::{Operator, Scope, Shell, prometheus};
use reconcile_core::{
    object::Key,
    pace::{LoopGuard, Priority},
};

use crate::{
    api, composite,
    context::Context,
    definition,
    events::Events,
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
#[non_exhaustive]
pub enum Error {
    /// Runners are to be pods, and no image was given.
    #[error("--runner-image is needed unless --runner-mode is exec")]
    NoRunnerImage,
    /// A metric could not be registered.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
}

/// The binary's name, defaults and CRDs. The Lease is doplane's, so that only one of the two acts.
pub fn operator() -> Operator {
    Operator::new("doresource", env!("CARGO_PKG_VERSION"))
        .about("Manages Pulumi resources as Kubernetes objects")
        .default_value("leader-election-id", "e2b1711b.pulumi.com")
        .default_value("health-probe-bind-address", ":8081")
        .default_value("metrics-secure", "true")
        // A create takes eight requests, and a warm provider answers in milliseconds.
        .default_value("client-qps", "500")
        .default_value("client-burst", "1000")
        .ignored_switch("enable-http2", "metrics are served over HTTP/1.1")
        .ignored_flag("webhook-cert-path", "there are no webhooks")
        .ignored_flag("webhook-cert-name", "there are no webhooks")
        .ignored_flag("webhook-cert-key", "there are no webhooks")
        .crds(api::crds)
}

/// Reconciles all kinds until shutdown.
///
/// # Errors
/// If the flags do not go together.
pub async fn run(shell: Shell, flags: Flags) -> Result<(), Error> {
    let synced = shell.readiness_gate("caches");
    let context = Arc::new(assemble(&shell, flags)?);
    tokio::select! {
        () = context.watches.ready() => synced.open(),
        () = shell.shutdown_requested() => return Ok(()),
    }
    queue_leftover_state(&context).await;
    let queues = context.queues.clone();
    let worker = |name, queue| shell.worker(name, queue).concurrency(WORKERS);
    let resources = worker(resource::CONTROLLER, queues.resources)
        .concurrency(context.flags.max_concurrent_reconciles.get());
    tokio::join!(
        resources.run(with(&context, resource::reconcile)),
        worker(profile::PROVIDERS, queues.providers)
            .scope(Scope::Cluster)
            .run(with(&context, profile::reconcile)),
        worker(profile::CONFIGS, queues.configs).run(with(&context, profile::reconcile)),
        worker(definition::CONTROLLER, queues.definitions)
            .scope(Scope::Cluster)
            .run(with(&context, definition::reconcile)),
        worker(composite::CONTROLLER, queues.composites).run(with(&context, composite::reconcile)),
        shell
            .worker(typed::CONTROLLER, queues.typed)
            .concurrency(WORKERS)
            .run(with(&context, typed::reconcile)),
        context.runners.sweep(&shell),
    );
    Ok(())
}

/// A crash between a resource's end and its record's leaves an empty record, which a pass removes.
async fn queue_leftover_state(context: &Context) {
    let watched = context.shell.shard().namespaces();
    let is_watched =
        |key: &Key| watched.is_empty() || watched.iter().any(|name| key.namespace() == Some(name));
    match context.store.empty_documents().await {
        Ok(keys) => {
            for key in keys.into_iter().filter(is_watched) {
                context.queues.resources.add(key, Priority::Background);
            }
        }
        Err(error) => tracing::warn!(%error, "cannot look for the state of deleted resources"),
    }
}

fn with<K, F>(
    context: &Arc<Context>,
    reconcile: fn(Arc<Context>, K) -> F,
) -> impl Fn(K) -> F + use<K, F> {
    let context = Arc::clone(context);
    move |key| reconcile(Arc::clone(&context), key)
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
        events: Events::new(shell.unfenced_client()),
        lanes: Lanes::new(flags.max_concurrent_per_provider.get(), queues.resources.clone()),
        polls: Arc::clone(&waker.polls),
        rechecks: Arc::clone(&waker.rechecks),
        guard: LoopGuard::default(),
        flags,
        queues,
        watches,
    })
}
