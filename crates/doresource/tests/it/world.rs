//! One test's controller, namespaces and cloud.

use std::{fs, ops::Deref, process::Command, time::Duration};

use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, Controller, Mark, Scope, User, condition, unique};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::cloud::Cloud;

pub const API: &str = "do.pulumi.com/v1alpha1";
pub const RESOURCE: &str = "DoResource";
pub const PACKAGE: &str = "fixture@1.0.0";
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub const PENDING: &str = "crossplane.io/external-create-pending";
pub const APPROVE: &str = "do.pulumi.com/approve-replacement";

/// Dereferences to the tenant's namespace, which has the `DoProviderConfig` `cloud`.
pub struct World {
    pub controller: Controller,
    pub cluster: Cluster,
    pub user: User,
    pub ns: Scope,
    /// The controller's own namespace.
    pub system: Scope,
    pub cloud: Cloud,
    /// Holds the folders that the controller and the cloud use.
    _pulumi: Pulumi,
}

pub async fn install_crds(cluster: &Cluster) {
    for crd in doresource::api::crds() {
        cluster.install_crd(json!(crd)).await;
    }
}

impl World {
    /// On the shared cluster, where no test may create an object that has no namespace.
    pub async fn start() -> Self {
        Self::with(&[]).await
    }

    pub async fn with(flags: &[&str]) -> Self {
        Self::with_tools(Pulumi::install(), flags, &[]).await
    }

    pub async fn with_tools(pulumi: Pulumi, flags: &[&str], env: &[(&str, &str)]) -> Self {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        let cluster = Cluster::shared().await;
        INSTALLED.get_or_init(|| install_crds(&cluster)).await;
        Self::on(cluster, pulumi, flags, env).await
    }

    /// On a cluster of its own, whose garbage collector knows our kinds.
    pub async fn alone(flags: &[&str]) -> Self {
        let cluster = Cluster::start().await;
        install_crds(&cluster).await;
        cluster.restart_controller_manager();
        Self::on(cluster, Pulumi::install(), flags, &[]).await
    }

    async fn on(cluster: Cluster, pulumi: Pulumi, flags: &[&str], env: &[(&str, &str)]) -> Self {
        let (ns, system, user) = tokio::join!(
            cluster.namespace("tenant"),
            cluster.namespace("system"),
            cluster.admin_user("doresource")
        );
        let cloud = Cloud(pulumi.scratch().join("cloud"));
        fs::create_dir(&cloud.0).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
        command.envs(pulumi.env()).arg("--runner-work-dir").arg(pulumi.scratch().join("runners"));
        command.args([
            "--runner-mode=exec",
            "--metrics-secure=false",
            "--creation-grace-period=0s",
            "--zap-log-level=debug",
        ]);
        command
            .args(["--watch-namespaces", ns.name(), "--pod-namespace", system.name()])
            .args(flags)
            .envs(env.iter().copied());
        let mut controller = Controller::spawn(command, &user);
        ns.apply(secret("cloud", &json!({"FIXTURE_DIR": cloud.0}))).await;
        ns.apply(object(
            "DoProviderConfig",
            "cloud",
            &json!({"package": PACKAGE, "credentialsSecretRef": {"name": "cloud"}}),
        ))
        .await;
        controller.wait_until_ready().await;
        ns.wait_for_condition(API, "DoProviderConfig", "cloud", "Ready", "True").await;
        Self { controller, cluster, user, ns, system, cloud, _pulumi: pulumi }
    }

    /// Applies a resource, and waits until it is synced.
    pub async fn provision(&self, resource: Value) -> Value {
        let applied = self.apply(resource).await;
        self.synced(applied["metadata"]["name"].as_str().unwrap()).await
    }

    pub async fn synced(&self, name: &str) -> Value {
        self.wait_for_condition(API, RESOURCE, name, "Synced", "True").await
    }

    /// Waits until a resource's condition has `reason`, and returns its message.
    pub async fn reason(&self, name: &str, kind: &str, reason: &str) -> String {
        reason_of(&self.ns, API, RESOURCE, name, kind, reason).await
    }

    pub async fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) {
        self.patch(API, RESOURCE, name, json!({"metadata": {"annotations": {key: value.into()}}}))
            .await;
    }

    pub async fn respecify(&self, name: &str, spec: Value) {
        self.patch(API, RESOURCE, name, json!({"spec": spec})).await;
    }

    /// Asks for a read, and waits until the resource is synced after it.
    pub async fn poll(&self, name: &str) -> Value {
        let request = unique("now");
        self.annotate(name, "crossplane.io/reconcile-requested-at", request.as_str()).await;
        self.wait_for(API, RESOURCE, name, |resource| {
            resource["status"]["lastHandledReconcileAt"] == request
        })
        .await
    }

    pub async fn destroy(&self, name: &str) {
        self.delete(API, RESOURCE, name).await;
        self.wait_until_gone(API, RESOURCE, name).await;
    }

    /// The Secrets of the state store.
    pub async fn states(&self) -> Vec<Value> {
        self.system.list_labelled("v1", "Secret", "fixpoint.dev/state").await
    }

    /// Kills the controller, and leaves only objects and their status, as doplane does.
    pub async fn lose_state(&mut self) {
        self.controller.kill();
        for state in self.states().await {
            self.system.delete("v1", "Secret", state["metadata"]["name"].as_str().unwrap()).await;
        }
    }

    pub async fn wait_for_no_state(&self) {
        reconcile_testkit::eventually("the store to be empty", || async {
            self.states().await.first().map_or(Ok(()), |state| Err(state["metadata"].to_string()))
        })
        .await;
    }

    pub async fn events(&self, reason: &str) -> Vec<Value> {
        self.list("v1", "Event")
            .await
            .into_iter()
            .filter(|event| event["reason"] == reason)
            .collect()
    }

    /// Waits until the controller has stopped writing.
    pub async fn settle(&self) -> Mark {
        let by_controller = |request: &reconcile_testkit::Request| request.user == self.user.name();
        self.cluster.audit().settle_matching(Duration::from_secs(1), by_controller).await
    }

    pub async fn restart(&mut self) {
        self.controller.restart();
        self.controller.wait_until_ready().await;
    }

    /// Restarts the controller, and fails if it then writes anything or calls the provider.
    pub async fn assert_quiet_restart(&mut self) {
        let (mark, calls) = (self.settle().await, self.cloud.calls().len());
        self.restart().await;
        let resources = self.list(API, RESOURCE).await.len();
        reconcile_testkit::eventually("a pass over each resource", || async {
            let passes = self
                .controller
                .metrics()
                .await
                .sum("controller_runtime_reconcile_total", &[("controller", "doresource")]);
            if passes >= Some(u32::try_from(resources).unwrap().into()) {
                Ok(())
            } else {
                Err(format!("{passes:?}"))
            }
        })
        .await;
        self.cluster.audit().assert_stays_quiet(&self.user, Duration::from_millis(1500)).await;
        self.cluster.audit().assert_quiet(mark, &self.user).await;
        assert_eq!(self.cloud.calls()[calls..], [] as [Value; 0]);
    }
}

impl Deref for World {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.ns
    }
}

/// Waits until a condition has `reason` for the present generation, and returns its message.
pub async fn reason_of(
    scope: &Scope,
    api: &str,
    kind: &str,
    name: &str,
    of: &str,
    reason: &str,
) -> String {
    let has_reason = |object: &Value| {
        let found = condition(object, of);
        found["reason"] == reason && found["observedGeneration"] == object["metadata"]["generation"]
    };
    condition(&scope.wait_for(api, kind, name, has_reason).await, of)["message"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The fields that make a resource or a template one of the fixture's types.
pub fn of_type(kind: &str, mut spec: Value) -> Value {
    spec["type"] = format!("fixture:index:{kind}").into();
    spec["providerRef"] = json!({"kind": "DoProviderConfig", "name": "cloud"});
    spec
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    object(RESOURCE, name, &of_type(kind, spec))
}

pub fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

pub fn secret(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

pub fn reference(to: &str, source: &str, field: &str) -> Value {
    json!({"toPath": to, "from": {"name": source, "fieldPath": format!("status.{field}")}})
}

/// `valuesFrom` for the key `password` of a Secret.
pub fn password_from(secret: &str) -> Value {
    json!([{"toPath": "password", "secretKeyRef": {"name": secret, "key": "password"}}])
}

pub fn id(resource: &Value) -> &str {
    resource["status"]["id"].as_str().unwrap_or_default()
}

pub fn decoded(secret: &Value, key: &str) -> String {
    use base64::Engine;
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(secret["data"][key].as_str().unwrap_or_default());
    String::from_utf8(bytes.unwrap()).unwrap()
}
