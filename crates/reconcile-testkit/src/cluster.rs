//! A test's handle on a control plane.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::control_plane::{ADMINS, ControlPlane};
use crate::{Audit, Options, Process, Scope, User, unique};

/// Real etcd, kube-apiserver and kube-controller-manager, with RBAC and an audit log. No node.
///
/// It dereferences to an administrator's cluster-wide [`Scope`]. Its client belongs to the Tokio
/// runtime that obtained it. However this process ends, the servers stop and their files go.
#[derive(Clone)]
pub struct Cluster {
    plane: Arc<ControlPlane>,
    shared: bool,
    admin: Scope,
    kubeconfig: PathBuf,
}

/// All that a [`Cluster`]'s etcd held at one moment. Its file goes with the cluster.
#[derive(Clone, Debug)]
pub struct Snapshot(PathBuf);

impl Cluster {
    /// Starts a cluster of the test's own, which stops when its last clone is dropped.
    ///
    /// Programs that are missing are [installed](crate::tools) first.
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    /// [`start`](Self::start) with more flags.
    pub async fn start_with(options: Options) -> Self {
        Self::connect(unblock(move || Arc::new(ControlPlane::start(&options))).await, false).await
    }

    /// The cluster that all tests of this binary share. The first caller starts it.
    pub async fn shared() -> Self {
        static PLANE: OnceLock<Arc<ControlPlane>> = OnceLock::new();
        let start = || Arc::new(ControlPlane::start(&Options::default()));
        Self::connect(unblock(move || PLANE.get_or_init(start).clone()).await, true).await
    }

    async fn connect(plane: Arc<ControlPlane>, shared: bool) -> Self {
        let kubeconfig = plane.files.kubeconfig("admin", Some(ADMINS));
        Self { admin: Scope::connect(&kubeconfig).await, plane, shared, kubeconfig }
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        self.plane.files.url()
    }

    /// The certificate, in PEM, of the authority behind the API server and all users.
    pub fn ca_file(&self) -> PathBuf {
        self.plane.files.path("ca.crt")
    }

    /// A new user who may do anything. The name is `prefix` with a unique suffix.
    pub async fn admin_user(&self, prefix: &str) -> User {
        self.user_named(&unique(prefix), Some(ADMINS)).await
    }

    /// A new user with only the rights that the test [grants](Scope::grant).
    /// The name is `prefix` with a unique suffix.
    pub async fn user(&self, prefix: &str) -> User {
        self.user_named(&unique(prefix), None).await
    }

    /// A user with exactly this name and group, such as a service account's or a node's.
    pub async fn user_named(&self, name: &str, group: Option<&str>) -> User {
        User::connect(name, self.plane.files.kubeconfig(name, group)).await
    }

    /// The audit log.
    pub fn audit(&self) -> Audit {
        Audit::new(self.plane.files.path("audit.log"), self.client())
    }

    /// Kills the API server. etcd keeps its data. Not for the shared cluster.
    pub fn stop_api_server(&self) {
        self.own_plane().stop_api_server();
    }

    /// Starts the API server again on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) {
        let plane = self.own_plane();
        unblock(move || plane.start_api_server()).await;
    }

    /// Saves a snapshot of etcd, to [`restore`](Self::restore) later. Not for the shared cluster.
    pub async fn snapshot(&self) -> Snapshot {
        let plane = self.own_plane();
        Snapshot(unblock(move || plane.snapshot()).await)
    }

    /// Puts the cluster back in time: kills the control plane, restores etcd with `etcdctl`, starts
    /// it all again on the same ports, and waits until the API server is ready.
    ///
    /// The revision goes back too, so resource versions are used a second time. Controllers keep
    /// running, and the audit log and its marks carry on.
    pub async fn restore(&self, snapshot: &Snapshot) {
        let (plane, Snapshot(file)) = (self.own_plane(), snapshot.clone());
        unblock(move || plane.restore(&file)).await;
    }

    /// Restarts the controller manager. Not for the shared cluster.
    ///
    /// Its garbage collector looks for new kinds only every 30 seconds, and when it starts.
    pub fn restart_controller_manager(&self) {
        self.own_plane().restart_controller_manager();
    }

    /// Each server's name and log.
    pub fn logs(&self) -> Vec<(&'static str, String)> {
        self.plane.inspect(Process::log)
    }

    /// Each server's name and process id, for measuring it.
    pub fn process_ids(&self) -> Vec<(&'static str, u32)> {
        self.plane.inspect(Process::id)
    }

    fn own_plane(&self) -> Arc<ControlPlane> {
        assert!(!self.shared, "other tests use the shared cluster: use Cluster::start()");
        self.plane.clone()
    }
}

impl Deref for Cluster {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.admin
    }
}

async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let result = tokio::task::spawn_blocking(work).await;
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
