//! Wires the watches to the webhooks and the reconciler, and runs them.

use std::{sync::Arc, time::Duration};

use operator_shell::{Shell, webhook};
use reconcile_core::{
    object::Key,
    pace::{Backoff, Group, Queue},
};

use crate::{
    admission::Admission,
    api::Placement,
    flags::Flags,
    inject::{self, Defaults},
    reconcile::{self, Policy, Reconciler},
    world::World,
};

/// Also how soon a held rollout notices that a policy has changed.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_mins(1));

/// Why the controller could not run.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Its metrics could not be set up.
    #[error(transparent)]
    Shell(#[from] operator_shell::Error),
    /// Its webhooks could not be served.
    #[error(transparent)]
    Webhook(#[from] webhook::Error),
}

/// Runs the controller until shutdown. It serves and acts only once every cache has been filled.
pub(crate) async fn control(shell: Shell, flags: Flags) -> Result<(), Error> {
    let queue = Queue::fair(BACKOFF, |key: &Key| Group::of(key.namespace()));
    let world = World::start(shell.client(), shell.shard().namespaces(), queue.clone());
    let worker =
        shell.worker(reconcile::CONTROLLER, queue).concurrency(flags.max_concurrent_reconciles);
    let excluded = flags.excluded_namespaces();
    let policy = Policy {
        requested_image: flags.default_proxy_image.clone(),
        repair_budget: flags.repair_budget.into(),
    };
    let reconciler =
        Arc::new(Reconciler::new(&shell, Arc::clone(&world), policy, excluded.clone())?);

    let start = futures::future::join(world.ready(), default_placement(&shell));
    let Some(((), placement)) = shell.unless_shutdown(start).await else { return Ok(()) };
    let defaults = Defaults { placement, requested_image: flags.default_proxy_image.clone() };
    let serve =
        webhook::serve(&shell, &flags.webhook, Admission::webhooks(world, defaults, &excluded));
    let work = async {
        worker.run_with(reconciler, Reconciler::reconcile).await;
        Ok(())
    };
    tokio::try_join!(serve, work)?;
    Ok(())
}

async fn default_placement(shell: &Shell) -> Placement {
    loop {
        match shell.client().apiserver_version().await {
            Ok(version) => return inject::default_placement(&version.git_version),
            Err(error) => tracing::warn!(%error, "cannot read the API server's version; retrying"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
