//! Wires the watches to the controllers, and runs them.

use std::sync::Arc;

use futures::future::OptionFuture;
use operator_shell::Shell;
use reconcile_core::driver::{BoxError, Controller};

use crate::{
    children::Children, definition, flags::Flags, graph, instance, metrics::Metrics, names::gate,
    revision, serving::Serving,
};

/// Runs the controller until shutdown.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), BoxError> {
    let metrics = Metrics::new(shell.registry());
    let metrics = metrics.map_err(|error| format!("cannot register metrics: {error}"))?;
    let serving = Arc::new(Serving::new(&shell, &flags, Arc::new(metrics)));
    let definitions = definition::controller(&shell, &flags, &serving);
    let revisions = revision::controller(&shell, &flags, &serving);
    let children = Arc::new(Children::new(&shell, &flags));
    let instances = instance::controller(&shell, &flags, &serving, &children);
    let handle = shell.feature_enabled(gate::GRAPH_KIND).then(|| graph::handle(&shell, &flags));
    let graphs =
        handle.as_ref().map(|it| graph::controller(&shell, &flags, it, (&serving, &children)));

    let _crd_changes = serving.sources.start(shell.client(), &serving.compiler, handle).await;
    // A damaged key should stop the start, and not fail each instance.
    shell.fingerprint_key().await?;
    serving.warm_up().await;
    tokio::spawn(serving.run());
    let graphs = async { OptionFuture::from(graphs.map(Controller::run)).await.transpose() };
    tokio::try_join!(definitions.run(), revisions.run(), instances.run(), graphs).map(drop)
}
