//! What the driver needs from the process around it.

use std::sync::Arc;

use futures::future::BoxFuture;
use kube::Client;

use super::{Next, Target, Watches};
use crate::{
    apply::Applied,
    fingerprint,
    object::Object,
    pace::{Fight, Queue},
    prune, status,
};

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// One pass, for a worker to call.
pub type Reconcile =
    Arc<dyn Fn(Target) -> BoxFuture<'static, Result<Next, BoxError>> + Send + Sync>;

/// Clients, leadership, sharding and workers, for one controller. `operator-shell` implements it.
pub trait Runtime: Send + Sync + 'static {
    /// The client that the controller writes with.
    fn client(&self) -> Client;

    /// The watches that the controllers of this process share.
    fn watches(&self) -> Watches;

    /// Where outcomes are counted.
    fn metrics(&self) -> &dyn Metrics;

    /// Whether this replica reconciles `object`.
    fn in_shard(&self, object: &Object) -> bool;

    /// Whether this replica takes work from the queue at present.
    fn is_leading(&self) -> bool;

    /// The key of receipts.
    fn fingerprint_key(&self) -> BoxFuture<'_, Result<fingerprint::Key, BoxError>>;

    /// Waits for `synced`, and then reconciles the keys of `queue` until shutdown.
    fn run<'a>(
        &'a self,
        synced: BoxFuture<'a, Result<(), BoxError>>,
        queue: Queue<Target>,
        concurrency: usize,
        reconcile: Reconcile,
    ) -> BoxFuture<'a, Result<(), BoxError>>;
}

/// Counts what the driver does.
pub trait Metrics: Send + Sync {
    /// A child was applied, or needed no apply.
    fn applied(&self, applied: &Applied);

    /// A status was written, or needed no write.
    fn reported(&self, outcome: status::Outcome);

    /// An unwanted child was removed, or spared.
    fn pruned(&self, outcome: prune::Outcome);

    /// The loop guard held back a write other than an apply.
    fn slowed(&self, fight: &Fight);
}
