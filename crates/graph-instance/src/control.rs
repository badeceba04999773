//! Wires the watches to the controllers, and runs them.

use std::sync::Arc;

use operator_shell::Shell;
use reconcile_core::driver::BoxError;

use crate::{
    definition,
    flags::{self, Flags},
    instance,
    metrics::Metrics,
    revision,
    serving::Serving,
};

/// Runs the controller until shutdown.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), BoxError> {
    flags::warn_of_missing_features(&shell);
    let metrics = Metrics::new(shell.registry());
    let metrics = metrics.map_err(|error| format!("cannot register metrics: {error}"))?;
    let serving = Arc::new(Serving::new(&shell, &flags, Arc::new(metrics)));
    let definitions = definition::controller(&shell, &flags, &serving);
    let revisions = revision::controller(&shell, &flags, &serving);
    let instances = instance::controller(&shell, &flags, &serving);

    let _crd_changes = serving.sources.start(shell.client(), &serving.compiler).await;
    // A damaged key should stop the start, and not fail each instance.
    shell.fingerprint_key().await?;
    serving.warm_up().await;
    tokio::spawn(serving.run());
    tokio::try_join!(definitions.run(), revisions.run(), instances.run()).map(drop)
}
