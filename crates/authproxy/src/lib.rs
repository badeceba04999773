//! Injects the Cloud SQL Auth Proxy into pods, in place of the Cloud SQL Auth Proxy Operator.
//!
//! Every replica keeps a summary of the cluster's pods and their owners (`world`) and serves the webhooks
//! (`admission`), which put proxies in new pods (`inject`). The leader also rolls workloads, repairs pods that missed
//! injection, and reports (`reconcile`).

mod admission;
pub mod api;
mod flags;
mod inject;
mod json;
mod kind;
mod lineage;
mod member;
mod proxy;
mod reconcile;
mod select;
mod stamp;
mod syntax;
mod validate;
mod world;

use std::{sync::Arc, time::Duration};

use operator_shell::{Operator, Shell, webhook};
use reconcile_core::pace::Queue;

pub use self::flags::Flags;
use self::{
    admission::Admission,
    api::Placement,
    inject::Defaults,
    reconcile::{Policy, Reconciler},
    world::World,
};

const FIELD_MANAGER: &str = "authproxy-controller";

/// Why the controller could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its metrics could not be set up.
    #[error(transparent)]
    Shell(#[from] operator_shell::Error),
    /// Its webhooks could not be served.
    #[error(transparent)]
    Webhook(#[from] webhook::Error),
}

/// The `authproxy-controller` command, to be run with [`control`].
pub fn operator() -> Operator {
    Operator::new("authproxy", env!("CARGO_PKG_VERSION"))
        .about("Injects the Cloud SQL Auth Proxy into the pods that AuthProxyWorkloads select")
        .default_value("leader-election-id", "76941ffa.cloud.google.com")
        .default_value("metrics-bind-address", ":8080")
        .default_value("health-probe-bind-address", ":8081")
        .default_value("webhook-service", "cloud-sql-proxy-operator-webhook-service")
        // The webhook may need a read for each pod of a burst, within the API server's timeout.
        .default_value("client-burst", "500")
        .crds(|| vec![api::crd()])
}

/// Runs the controller until `shell` shuts down. It serves and acts only once every cache has been filled.
///
/// # Errors
/// If the webhooks cannot be served. Failed requests to the API server are retried instead.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), Error> {
    let queue = Queue::default();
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

    let placement = tokio::select! {
        ((), placement) = futures::future::join(world.ready(), default_placement(&shell)) => placement,
        () = shell.shutdown_requested() => return Ok(()),
    };
    let defaults = Defaults { placement, requested_image: flags.default_proxy_image.clone() };
    let serve =
        webhook::serve(&shell, &flags.webhook, Admission::webhooks(world, defaults, &excluded));
    let work = async {
        worker.run(move |key| Arc::clone(&reconciler).reconcile(key)).await;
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
