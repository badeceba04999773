//! Wires the watches to the loops, and runs them.

use std::sync::Arc;

use operator_shell::{Scope, Shell, prometheus};
use reconcile_core::pace::{Backoff, Group, Queue};

use crate::{
    compiler::Compiler,
    definition::{self, Definitions},
    flags::{self, Flags},
    instance::{self, Instances},
    kinds::KindResolver,
    metrics::Metrics,
    serving::{InstanceKey, Serving},
    sources::{Sources, Wake},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Shell(#[from] operator_shell::Error),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

/// Runs the controller until shutdown.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), Error> {
    let ready = shell.readiness_gate("caches");
    let metrics = Arc::new(Metrics::new(shell.registry())?);
    let wake = Wake::default();
    // A webhook that hangs covers some kinds, some namespaces, or both.
    let group_of = |instance: &InstanceKey| Group::of(&instance.crd).part(instance.key.namespace());
    let instance_queue =
        Queue::fair(Backoff::new(flags.first_retry, flags.longest_retry), group_of);

    flags::warn_of_missing_features(&shell);
    let options = flags.compiler_options(&shell);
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
        Arc::new(Definitions::new(&shell, &flags, sources, compiler, serving, metrics, &wake));
    let definition_worker = shell
        .worker(definition::CONTROLLER, wake.definitions)
        .scope(Scope::Cluster)
        .concurrency(flags.definition_workers);
    let instance_worker =
        shell.worker(instance::CONTROLLER, instance_queue).concurrency(flags.instance_workers);
    ready.open();
    tokio::join!(
        definition_worker.run_with(definitions, Definitions::reconcile),
        instance_worker.run_with(instances, Instances::reconcile),
    );
    Ok(())
}
