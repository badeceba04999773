//! Puts the controller together.

use std::{process::ExitCode, sync::Arc};

use operator_shell::{Operator, Scope, Shell, prometheus};
use reconcile_core::pace::{Backoff, Queue};

use crate::{
    api,
    compiler::Compiler,
    definition::{self, Definitions},
    flags::Flags,
    instance::{self, Instances},
    kinds::KindResolver,
    metrics::Metrics,
    names::gate,
    serving::Serving,
    sources::{Sources, Wake},
};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Shell(#[from] operator_shell::Error),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

/// Runs `graph-instance-controller` with the process's arguments, until it is told to stop.
pub fn run() -> ExitCode {
    const NO_POLLING: &str = "watches wake the controller, so it does not poll";
    const ONE_LIMIT: &str = "retries back off per object, and --client-qps limits the total";
    Operator::new("graph-instance", env!("CARGO_PKG_VERSION"))
        .about("Reconciles ResourceGraphDefinitions and their instances")
        .crds(api::crds)
        .default_value("metrics-bind-address", ":8078")
        .default_value("health-probe-bind-address", ":8079")
        .default_value("leader-election-id", "controller.kro.run")
        .default_value("client-qps", "1000")
        .default_value("client-burst", "2000")
        .default_value("graceful-shutdown-timeout", "60s")
        .feature_gate(gate::OMIT, false)
        .feature_gate(gate::CONDITION_EVENTS, false)
        .feature_gate(gate::CONDITION_METRICS, false)
        .ignored_switch("enable-controller-warmup", "standby replicas always warm up")
        .ignored_flag("pprof-bind-address", "there is no Go profiler")
        .ignored_flag(
            "graph-revision-concurrent-reconciles",
            "revisions are handled with their definition",
        )
        .ignored_flag("instance-requeue-interval", NO_POLLING)
        .ignored_flag("rgd-progress-requeue-delay", NO_POLLING)
        .ignored_flag("dynamic-controller-rate-limiter-rate-limit", ONE_LIMIT)
        .ignored_flag("dynamic-controller-rate-limiter-burst-limit", ONE_LIMIT)
        .ignored_flag(
            "dynamic-controller-default-queue-max-retries",
            "failures are retried for ever",
        )
        .run(control)
}

async fn control(shell: Shell, flags: Flags) -> Result<(), Error> {
    let ready = shell.readiness_gate("caches");
    let metrics = Arc::new(Metrics::new(shell.registry())?);
    let wake = Wake::default();
    let instance_queue = Queue::new(Backoff::new(flags.first_retry, flags.longest_retry));

    let mut options = graph_compiler::Options::default();
    options.allow_omit = shell.feature_enabled(gate::OMIT);
    options.max_collection_size = flags.max_collection_size;
    options.max_dimensions = flags.max_dimensions;
    let resolver = KindResolver::new(shell.client());
    let compiler = Arc::new(Compiler::new(resolver, options, Arc::clone(&metrics)));

    let sources = Arc::new(Sources::start(&shell.client(), &compiler, &wake).await);
    let key = shell.fingerprint_key().await?;
    let serving = Arc::new(Serving::new(
        shell.clone(),
        Arc::clone(&sources),
        Arc::clone(&compiler),
        wake.clone(),
        instance_queue.clone(),
        Arc::clone(&metrics),
    ));
    serving.warm_up().await;
    tokio::spawn(Arc::clone(&serving).run());

    let instances =
        Arc::new(Instances::new(&shell, &flags, key, Arc::clone(&serving), &instance_queue));
    let definitions =
        Arc::new(Definitions::new(&shell, &flags, sources, compiler, serving, metrics));
    let definition_worker = shell
        .worker(definition::CONTROLLER, wake.definitions)
        .scope(Scope::Cluster)
        .concurrency(flags.definition_workers);
    let instance_worker =
        shell.worker(instance::CONTROLLER, instance_queue).concurrency(flags.instance_workers);
    ready.open();
    tokio::join!(
        definition_worker.run(move |name: String| {
            let definitions = Arc::clone(&definitions);
            async move { definitions.reconcile(&name).await }
        }),
        instance_worker.run(move |key| {
            let instances = Arc::clone(&instances);
            async move { instances.reconcile(&key).await }
        }),
    );
    Ok(())
}
