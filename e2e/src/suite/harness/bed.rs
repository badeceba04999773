//! One scenario's use of the cluster.

use std::cell::RefCell;
use std::ops::Deref;
use std::process::Command;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use reconcile_testkit::{Scope, parse_yaml, unique};
use serde_json::{Value, json};

use super::faults::Node;
use super::lanes::Lane;
use super::teardown::Created;
use super::{PATIENCE, Settings, name_of};

/// The API group for kinds that a scenario defines. Its CRDs are deleted afterwards.
pub const GROUP: &str = "e2e.fixpoint.dev";
/// The same for doresource, whose scenarios run beside graph-instance's.
pub const PLATFORM_GROUP: &str = "platform.e2e.fixpoint.dev";

/// Dereferences to an administrator's cluster-wide [`Scope`]. What is made through the methods
/// here is removed when the scenario ends.
pub struct Bed {
    cluster: Scope,
    pub(super) settings: Arc<Settings>,
    pub(super) lane: Option<&'static Lane>,
    pub(super) created: RefCell<Created>,
}

impl Bed {
    pub(super) async fn connect(settings: Arc<Settings>, lane: Option<&'static Lane>) -> Self {
        Self {
            cluster: Scope::connect(&settings.kubeconfig).await.with_deadline(PATIENCE),
            settings,
            lane,
            created: RefCell::default(),
        }
    }

    /// A new namespace that enforces the `restricted` Pod Security profile.
    pub async fn restricted_namespace(&self, prefix: &str) -> Scope {
        let ns = self.namespace(prefix).await;
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.patch("v1", "Namespace", ns.name(), json!({"metadata": {"labels": labels}})).await;
        ns
    }

    /// A new namespace.
    pub async fn namespace(&self, prefix: &str) -> Scope {
        let ns = self.cluster.namespace(&format!("e2e-{prefix}")).await;
        self.created.borrow_mut().namespaces.push(ns.name().to_owned());
        ns
    }

    /// Creates a cluster-scoped object.
    pub async fn create_for_scenario(&self, object: Value) {
        let object = self.create(object).await;
        self.created.borrow_mut().objects.push(object);
    }

    /// The administrator's kubeconfig, for use in a pod.
    pub fn kubeconfig_text(&self) -> String {
        let text = std::fs::read_to_string(&self.settings.kubeconfig).expect("the kubeconfig");
        let mut config = parse_yaml(&text).remove(0);
        config["clusters"][0]["cluster"]["server"] = "https://kubernetes.default.svc".into();
        config.to_string()
    }

    /// The reference of one of the images that `cargo xtask image` knows.
    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}:{}", self.settings.registry, self.settings.tag)
    }

    /// How many objects a benchmark makes.
    pub fn size(&self) -> usize {
        self.settings.size
    }

    /// A container that runs `e2e-fixture` with `args`, within the `restricted` profile.
    pub fn fixture(&self, name: &str, args: &[&str]) -> Value {
        json!({
            "name": name, "image": self.image("fixture"), "args": args,
            "securityContext": {
                "runAsNonRoot": true, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
            },
        })
    }

    /// Requests `url` from a pod in `ns`, through cluster DNS, until it answers with `body`.
    pub async fn assert_answers(&self, ns: &Scope, url: &str, body: &str) {
        let name = unique("request");
        ns.create(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {"restartPolicy": "Never", "containers": [self.fixture("request", &["expect", url, body])]},
        }))
        .await;
        let ended =
            |pod: &Value| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let pod = ns.wait_for("v1", "Pod", &name, ended).await;
        let log = log_of(ns, &pod, "request").await.expect("the request's log");
        assert!(pod["status"]["phase"] == "Succeeded" && log.contains(body), "{log}");
    }

    /// The `fixpoint` command, as the administrator. Only the suites `doctor` and `doresource` have it.
    pub fn fixpoint(&self) -> Command {
        let mut command = Command::new(&self.settings.fixpoint);
        command.env("KUBECONFIG", &self.settings.kubeconfig);
        command
    }

    /// The node and the audit log, for a scenario marked `needs_node`.
    pub fn node(&self) -> Node<'_> {
        Node::new(self.settings.node.as_ref().expect("this scenario needs the node"), self.client())
    }
}

impl Deref for Bed {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.cluster
    }
}

/// The log of one of a pod's containers.
pub async fn log_of(ns: &Scope, pod: &Value, container: &str) -> kube::Result<String> {
    let params = LogParams { container: Some(container.to_owned()), ..LogParams::default() };
    Api::<Pod>::namespaced(ns.client(), ns.name()).logs(name_of(pod), &params).await
}
