//! A cluster with the CRD, and controllers to run against it.

use std::{fs, ops::Deref, path::Path, process::Command, sync::Mutex};

use reconcile_testkit::{Cluster, Controller, Port, Requests, Scope, User, eventually, parse_yaml};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{chart, objects};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_authproxy-controller");
pub const CONFIGURATION: (&str, &str, &str) = (
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "cloud-sql-proxy-operator-mutating-core-webhook-configuration",
);

/// Dereferences to its cluster.
pub struct Rig {
    cluster: Cluster,
    pub user: User,
    /// Where the API server calls the webhooks.
    pub port: Port,
}

impl Rig {
    /// A cluster of the test's own, since webhooks are cluster-wide.
    pub async fn new() -> Self {
        Self::on(Cluster::start().await).await
    }

    pub async fn on(cluster: Cluster) -> Self {
        cluster.install_crd(crd()).await;
        let user = cluster.user("authproxy").await;
        let rig = Self { cluster, user, port: Port::reserve() };
        rig.authorise(&rig.user, |_| ()).await;
        rig
    }

    /// Grants the chart's rules as `edit` leaves them, and the right to register webhooks, which the chart does itself.
    pub async fn authorise(&self, user: &User, edit: impl Fn(&mut Value)) {
        let values = json!({"rbac": {"ownerKinds": [{"apiGroup": "owners.example.com", "resources": ["rollouts", "revisions"]}]}});
        let objects = chart::render(&values);
        let rules = |kind: &str| {
            let roles = objects.iter().filter(|object| object["kind"] == kind);
            roles.flat_map(|role| role["rules"].as_array().unwrap().clone()).collect::<Vec<_>>()
        };
        let mut cluster_rules = rules("ClusterRole");
        cluster_rules.iter_mut().for_each(edit);
        cluster_rules.push(json!({"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["create"]}));
        self.grant(user, cluster_rules.into()).await;
        self.within("default").grant(user, rules("Role").into()).await;
    }

    /// A controller that runs as this user has caches that are only as fresh as their last lists.
    pub async fn user_who_cannot_watch(&self) -> User {
        let user = self.cluster.user("lagging").await;
        self.authorise(&user, |rule| {
            if rule["apiGroups"] != json!(["admissionregistration.k8s.io"]) {
                rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != "watch");
            }
        })
        .await;
        user
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// Starts a controller as `user`, and waits until it is ready.
    pub async fn replica(&self, user: &User, args: &[&str]) -> Controller {
        Controller::start(PROGRAM, user, &[&["--webhook-url", &self.url()], args].concat()).await
    }

    /// Starts a controller, and waits until the API server calls it.
    pub async fn start(&self, args: &[&str]) -> Controller {
        let controller = self.replica(&self.user, args).await;
        self.wait_until_called().await;
        controller
    }

    /// Port 0 is refused by the second mutating webhook to be registered, and port 70000 by the validating one.
    pub async fn wait_until_called(&self) {
        for port in [0, 70_000] {
            let invalid = objects::proxy(
                "probe",
                &json!({"instances": [{"connectionString": "p:r:i", "port": port}]}),
            );
            eventually("the webhooks to be called", || async {
                match objects::dry_run(&self.within("default"), &invalid).await {
                    Err(error) if error.to_string().contains("is not a port") => Ok(()),
                    other => Err(format!("{other:?}")),
                }
            })
            .await;
        }
    }
}

impl Deref for Rig {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// Gives a controller a certificate in `folder` and a port of its own, so that it registers no webhook.
pub fn unregistered(mut command: Command, folder: &Path, ports: &Mutex<Vec<Port>>) -> Command {
    let (made, port) =
        (rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(), Port::reserve());
    fs::write(folder.join("tls.crt"), made.cert.pem()).unwrap();
    fs::write(folder.join("tls.key"), made.signing_key.serialize_pem()).unwrap();
    command.arg("--webhook-cert-dir").arg(folder);
    command.arg(format!("--webhook-bind-address={}", port.address()));
    ports.lock().unwrap().push(port);
    command
}

pub fn crd() -> Value {
    let printed = Command::new(PROGRAM).arg("crds").output().unwrap();
    parse_yaml(&String::from_utf8(printed.stdout).unwrap()).remove(0)
}

/// A namespace of the cluster and controller that most tests share. Dereferences to its scope.
pub struct Shared {
    pub cluster: Cluster,
    pub controller: &'static Controller,
    pub user: &'static str,
    pub url: &'static str,
    ns: Scope,
}

impl Shared {
    pub async fn namespace(prefix: &str) -> Self {
        static RUNNING: OnceCell<(Controller, String, String, Port)> = OnceCell::const_new();
        let (controller, user, url, _) = RUNNING
            .get_or_init(|| async {
                let rig = Rig::on(Cluster::shared().await).await;
                (rig.start(&[]).await, rig.user.name().to_owned(), rig.url(), rig.port)
            })
            .await;
        let cluster = Cluster::shared().await;
        Self { ns: cluster.namespace(prefix).await, cluster, controller, user, url }
    }

    /// Waits until the controller has left this namespace alone for a while, and returns all it has written here.
    pub async fn settled_writes(&self) -> Requests {
        let audit = self.cluster.audit();
        let here = |request: &reconcile_testkit::Request| {
            request.user == self.user && request.namespace == self.name()
        };
        audit.settle_matching(std::time::Duration::from_secs(3), here).await;
        audit.since(reconcile_testkit::Mark::START).await.matching(here).mutating()
    }

    /// How many times the controller has annotated a template here, once it has settled.
    pub async fn rollouts(&self) -> usize {
        self.settled_writes().await.matching(|it| it.group == "apps" && it.code == Some(200)).len()
    }
}

/// Runs `test` for a Deployment and for a StatefulSet, each in a namespace of its own.
pub async fn on_both_kinds(prefix: &str, test: impl AsyncFn(&Shared, &str)) {
    let run = async |kind| test(&Shared::namespace(prefix).await, kind).await;
    futures::future::join_all(["Deployment", "StatefulSet"].map(run)).await;
}

impl Deref for Shared {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.ns
    }
}
