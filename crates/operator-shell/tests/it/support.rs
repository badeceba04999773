//! Shells in this process, and the `mirror` example in its own.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::PostParams};
use operator_shell::{NoFlags, Operator, Shell};
use reconcile_testkit::{Cluster, DEADLINE, Metrics, Scope, User, unique};
use serde_json::{Value, json};

pub const LEASES: &str = "coordination.k8s.io/v1";
pub const LEASE: &str = "sample";
pub const LEASE_DURATION: Duration = Duration::from_secs(8);
/// Short enough to wait out, and long enough to survive a busy machine.
pub const ELECT: &str = "--leader-elect --leader-election-lease-duration=8s \
    --leader-election-renew-deadline=6s --leader-election-retry-period=500ms";

/// A namespace and an administrator of the test's own. It dereferences to the namespace.
pub struct Setting {
    pub cluster: Cluster,
    pub user: User,
    namespace: Scope,
}

impl Setting {
    pub async fn new() -> Self {
        Self::on(Cluster::shared().await).await
    }

    pub async fn on(cluster: Cluster) -> Self {
        Self {
            namespace: cluster.namespace("shell").await,
            user: cluster.admin_user("shell").await,
            cluster,
        }
    }

    pub async fn shell(&self, flags: &str) -> Shell {
        self.shell_with(self.user.kubeconfig(), flags).await
    }

    pub async fn shell_with(&self, kubeconfig: &Path, flags: &str) -> Shell {
        self.try_shell(kubeconfig, flags).await.unwrap()
    }

    pub async fn try_shell(
        &self,
        kubeconfig: &Path,
        flags: &str,
    ) -> Result<Shell, operator_shell::Error> {
        let fixed = [
            format!("--kubeconfig={}", kubeconfig.display()),
            format!("--pod-namespace={}", self.name()),
        ];
        let arguments = fixed.into_iter().chain(flags.split_whitespace().map(String::from));
        Ok(Operator::new(LEASE, "1.2.3").start::<NoFlags>(arguments).await?.0)
    }

    /// The example, confined to this namespace.
    pub fn mirror(&self, flags: &str) -> Command {
        let mut command = mirror();
        command
            .env("POD_NAMESPACE", self.name())
            .env("WATCH_NAMESPACES", self.name())
            .args(flags.split_whitespace());
        command
    }

    /// Makes a ConfigMap for the example, and waits for its copy.
    pub async fn expect_copy(&self, name: &str) {
        self.request_copy(name).await;
        self.wait_until_exists("v1", "ConfigMap", &format!("{name}-copy")).await;
    }

    pub async fn request_copy(&self, name: &str) {
        self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"mirror": ""}}}))
            .await;
    }

    pub async fn lease(&self, name: &str) -> Value {
        self.get(LEASES, "Lease", name).await["spec"].take()
    }
}

impl Deref for Setting {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.namespace
    }
}

/// The example, with an empty environment.
pub fn mirror() -> Command {
    let tests = std::env::current_exe().unwrap();
    let program: PathBuf = tests.ancestors().nth(2).unwrap().join("examples/mirror");
    assert!(
        program.exists(),
        "build the example first: cargo build -p operator-shell --example mirror"
    );
    let mut command = Command::new(program);
    command.env_clear();
    command
}

pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future)
        .await
        .unwrap_or_else(|_| panic!("waited {DEADLINE:?} for {what}"))
}

/// Creates a ConfigMap in the client's namespace.
pub async fn write(client: kube::Client) -> kube::Result<ConfigMap> {
    let mut object = ConfigMap::default();
    object.metadata.name = Some(unique("written"));
    Api::default_namespaced(client).create(&PostParams::default(), &object).await
}

pub fn scrape(shell: &Shell) -> Metrics {
    Metrics::parse(
        &prometheus::TextEncoder::new().encode_to_string(&shell.registry().gather()).unwrap(),
    )
}

pub fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().timeout(DEADLINE)
}
