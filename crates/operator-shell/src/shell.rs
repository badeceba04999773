//! The handle that a controller is given.

use std::{fmt, hash::Hash, net::SocketAddr, sync::Arc};

use kube::Client;
use prometheus::Registry;
use reconcile_core::{driver::Watches, fingerprint, object::Kind, pace::Queue, watch::Watch};
use tokio::sync::OnceCell;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{
    Error, Leadership, ReadinessGate, Scope, Shard, Worker,
    client::Stack,
    election::Elections,
    fingerprint_key,
    flags::{CommonFlags, FeatureGates},
    metrics::{self, LawMetrics, Laws},
    readiness::Readiness,
    server::Servers,
    worker::WorkerMetrics,
};

/// Everything around a controller: its clients, leadership, shard, probes, metrics and shutdown. Cheap to clone.
#[derive(Clone)]
pub struct Shell(Arc<Inner>);

struct Inner {
    name: &'static str,
    gates: FeatureGates,
    shard: Shard,
    shard_client: Client,
    cluster_client: Client,
    unfenced_client: Client,
    stack: Stack,
    shard_watches: Watches,
    cluster_watches: Watches,
    elections: Elections,
    readiness: Readiness,
    registry: Registry,
    servers: Servers,
    shutdown: CancellationToken,
    workers: TaskTracker,
    worker_metrics: WorkerMetrics,
    law_metrics: Arc<LawMetrics>,
    fingerprint_key: OnceCell<fingerprint::Key>,
}

impl Shell {
    pub(crate) async fn start(
        name: &'static str,
        version: &'static str,
        flags: &CommonFlags,
        gates: FeatureGates,
    ) -> Result<Self, Error> {
        let shard = Shard::new(&flags.shard)?;
        let registry = metrics::new_registry(name, version)?;
        let stack =
            Stack::new(&flags.client, &format!("{name}-controller/{version}"), &registry).await?;
        let (unlimited, readiness, shutdown) =
            (stack.unlimited(), Readiness::default(), CancellationToken::new());
        let servers = Servers::start(
            &flags.serving,
            readiness.clone(),
            shutdown.clone(),
            registry.clone(),
            unlimited.clone(),
        )
        .await?;
        tracing::info!(version, namespace = unlimited.default_namespace(), %shard, "starting {name}");
        let elections = Elections::start(&flags.election, &shard, unlimited, &registry)?;
        let [shard_client, cluster_client] =
            [Scope::Shard, Scope::Cluster].map(|scope| stack.fenced(elections.leadership(scope)));
        Ok(Self(Arc::new(Inner {
            name,
            gates,
            shard_watches: Watches::new(shard_client.clone(), shard.namespaces(), None),
            cluster_watches: Watches::new(cluster_client.clone(), &[], None),
            shard,
            shard_client,
            cluster_client,
            unfenced_client: stack.unfenced(),
            stack,
            worker_metrics: WorkerMetrics::new(&registry)?,
            law_metrics: Arc::new(LawMetrics::new(&registry)?),
            fingerprint_key: OnceCell::new(),
            elections,
            readiness,
            registry,
            servers,
            shutdown,
            workers: TaskTracker::new(),
        })))
    }

    /// The controller's name, as given to [`Operator::new`](crate::Operator::new).
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// The client for work on this replica's shard: [`client_for`](Self::client_for) with [`Scope::Shard`].
    pub fn client(&self) -> Client {
        self.client_for(Scope::Shard)
    }

    /// A client whose writes fail with [`NotLeading`](crate::NotLeading) unless this replica leads `scope`. A write in
    /// flight when the term ends is abandoned. Reads and watches always pass, so that standby replicas can warm up.
    ///
    /// All of the shell's clients share one rate limit. Requests have a deadline, and watches one of their own. Reads
    /// are retried after transient failures; writes only if the server provably did not act on them.
    pub fn client_for(&self, scope: Scope) -> Client {
        match scope {
            Scope::Shard => self.0.shard_client.clone(),
            Scope::Cluster => self.0.cluster_client.clone(),
        }
    }

    /// Like [`client`](Self::client), but it impersonates `user`.
    ///
    /// # Errors
    /// If the name cannot be sent in a header, or the kubeconfig itself impersonates.
    pub fn client_as(&self, user: &str) -> Result<Client, Error> {
        Ok(self.0.stack.impersonating(user)?.fenced(self.0.elections.leadership(Scope::Shard)))
    }

    /// A client that writes whether or not this replica leads, for what every replica does and can safely race on.
    pub fn unfenced_client(&self) -> Client {
        self.0.unfenced_client.clone()
    }

    /// The namespace that the controller runs in.
    pub fn namespace(&self) -> &str {
        self.0.unfenced_client.default_namespace()
    }

    /// The objects that this replica reconciles.
    pub fn shard(&self) -> &Shard {
        &self.0.shard
    }

    /// A watch of `kind` in this replica's namespaces, whatever the labels: for children, and for what is referred to.
    pub fn watch(&self, kind: Kind) -> Watch {
        Watch::new(self.client(), kind).namespaces(self.shard().namespaces())
    }

    /// A watch of just those objects of `kind` that this replica reconciles.
    pub fn watch_shard(&self, kind: Kind) -> Watch {
        self.shard().label_selector().into_iter().fold(self.watch(kind), Watch::labels)
    }

    /// This replica's leadership of `scope`. Without `--leader-elect` it always leads.
    pub fn leadership(&self, scope: Scope) -> &Leadership {
        self.0.elections.leadership(scope)
    }

    /// Whether a gate declared with [`Operator::feature_gate`](crate::Operator::feature_gate) is on.
    pub fn feature_enabled(&self, gate: &str) -> bool {
        self.0.gates.is_enabled(gate)
    }

    /// Makes a closed gate. `/readyz` succeeds when there is at least one gate and all are open, so make every gate
    /// before opening any. Do not tie one to leadership: a standby that is never ready blocks a rolling update.
    pub fn readiness_gate(&self, name: impl Into<String>) -> ReadinessGate {
        self.0.readiness.gate(name.into())
    }

    /// The registry that `/metrics` serves. See [`metrics`] for adding to it.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// Records the core's outcomes as the `fixpoint_*` metrics, labelled with `controller`.
    pub fn laws(&self, controller: &'static str) -> Laws {
        Laws::new(&self.0.law_metrics, controller)
    }

    /// A worker for `queue`. `controller` labels its logs, spans and metrics, and must be unique in the process.
    /// Its series, and those of [`laws`](Self::laws), exist from this call on.
    pub fn worker<K>(&self, controller: &'static str, queue: Queue<K>) -> Worker<K>
    where
        K: Clone + Eq + Hash + fmt::Display + Send + Sync + 'static,
    {
        self.laws(controller);
        Worker::new(self, controller, queue)
    }

    /// The key for fingerprints of secret inputs, from the Secret `<name>-fingerprint-key` in the controller's
    /// namespace, which the first replica to ask creates. It waits for the API server, and answers later calls from memory.
    ///
    /// If that Secret is forbidden, it warns once and gives a key that lasts as long as the process.
    ///
    /// # Errors
    /// If the Secret exists but holds no key.
    pub async fn fingerprint_key(&self) -> Result<fingerprint::Key, Error> {
        let name = format!("{}-fingerprint-key", self.0.name);
        let key = self
            .0
            .fingerprint_key
            .get_or_try_init(|| fingerprint_key::load(self.unfenced_client(), &name))
            .await;
        key.cloned().map_err(|source| Error::FingerprintKey {
            secret: format!("{}/{name}", self.namespace()),
            source,
        })
    }

    /// Where probes are served, if they are.
    pub fn probe_address(&self) -> Option<SocketAddr> {
        self.0.servers.probe_address
    }

    /// Where metrics are served, if they are.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.0.servers.metrics_address
    }

    /// Resolves once shutdown has begun. Leadership and the clients last until the controller's body has returned.
    pub fn shutdown_requested(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        self.0.shutdown.clone().cancelled_owned()
    }

    /// Runs a part of start-up that may wait for ever, such as for caches. `None` means that shutdown came first.
    pub async fn unless_shutdown<T>(&self, start: impl Future<Output = T>) -> Option<T> {
        self.0.shutdown.run_until_cancelled(start).await
    }

    /// Begins a graceful shutdown, as SIGTERM does.
    pub fn request_shutdown(&self) {
        self.0.shutdown.cancel();
    }

    /// Cancels running reconciles, closes the fence and releases the Leases.
    /// [`Operator::run`](crate::Operator::run) calls this; only users of [`Operator::start`](crate::Operator::start) need to.
    pub async fn stop(&self) {
        self.request_shutdown();
        self.0.elections.resign().await;
    }

    pub(crate) fn watches(&self, scope: Scope) -> &Watches {
        match scope {
            Scope::Shard => &self.0.shard_watches,
            Scope::Cluster => &self.0.cluster_watches,
        }
    }

    pub(crate) fn worker_metrics(&self) -> &WorkerMetrics {
        &self.0.worker_metrics
    }

    /// A graceful shutdown waits until the token is dropped.
    pub(crate) fn hold_shutdown(&self) -> TaskTrackerToken {
        self.0.workers.token()
    }

    pub(crate) fn is_starting(&self) -> bool {
        !self.0.readiness.has_been_ready() && self.0.workers.is_empty()
    }

    pub(crate) async fn drained(&self) {
        self.0.workers.close();
        self.0.workers.wait().await;
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell")
            .field("name", &self.0.name)
            .field("shard", &self.0.shard)
            .finish_non_exhaustive()
    }
}
