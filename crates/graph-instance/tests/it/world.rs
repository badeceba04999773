//! A cluster with the controller running, and a namespace and API group for one test.

use std::{ops::Deref, sync::Mutex, time::Duration};

use reconcile_testkit::{
    Cluster, Controller, Mark, Requests, Scope, condition, eventually, parse_yaml, unique,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const BINARY: &str = env!("CARGO_BIN_EXE_graph-instance-controller");
pub const KRO: &str = "kro.run/v1alpha1";
pub const DEFINITION: &str = "ResourceGraphDefinition";
pub const PART_OF: &str = "applyset.kubernetes.io/part-of";

static SHARED: OnceCell<(String, Mutex<Controller>)> = OnceCell::const_new();

/// It dereferences to an administrator's scope in the test's namespace.
pub struct World {
    own: Option<Controller>,
    pub cluster: Cluster,
    pub group: String,
    pub user: String,
    namespace: Scope,
}

impl World {
    /// On the shared controller, which never resyncs: whatever it does, a watch caused.
    pub async fn shared() -> Self {
        let cluster = Cluster::shared().await;
        let start = || async {
            install_crds(&cluster).await;
            let flags = ["--feature-gates=CELOmitFunction=true,GraphKind=true"];
            let (user, controller) = start_controller(&cluster, &flags).await;
            (user, Mutex::new(controller))
        };
        let user = SHARED.get_or_init(start).await.0.clone();
        Self::new(cluster, user).await
    }

    /// With a cluster and a controller of its own.
    pub async fn dedicated(flags: &[&str]) -> Self {
        let mut world = Self::without_controller().await;
        world.start(flags).await;
        world
    }

    pub async fn without_controller() -> Self {
        let cluster = Cluster::start().await;
        install_crds(&cluster).await;
        Self::new(cluster, String::new()).await
    }

    async fn new(cluster: Cluster, user: String) -> Self {
        let namespace = cluster.namespace("test").await;
        let group = format!("{}.example.com", namespace.name());
        Self { own: None, cluster, group, user, namespace }
    }

    pub async fn start(&mut self, flags: &[&str]) {
        let (user, controller) = start_controller(&self.cluster, flags).await;
        self.adopt(user, controller);
    }

    pub fn adopt(&mut self, user: String, controller: Controller) {
        (self.user, self.own) = (user, Some(controller));
    }

    pub fn controller(&mut self) -> &mut Controller {
        self.own.as_mut().expect("a dedicated world")
    }

    /// Kills the controller, starts it again, and waits until it has looked at an instance.
    pub async fn restart(&mut self) {
        self.controller().restart();
        self.controller().wait_until_ready().await;
        self.wait_for_passes(1.0).await;
    }

    /// Waits until the running process has made this many passes over instances.
    pub async fn wait_for_passes(&self, wanted: f64) {
        eventually("passes over instances", || async {
            let passes = self.passes().await;
            if passes >= wanted { Ok(()) } else { Err(passes) }
        })
        .await;
    }

    pub async fn passes(&self) -> f64 {
        let metrics = self.own.as_ref().expect("a dedicated world").metrics().await;
        metrics.sum("instance_reconcile_total", &[]).unwrap_or_default()
    }

    pub fn log(&self) -> String {
        let shared = || SHARED.get().unwrap().1.lock().unwrap().log();
        self.own.as_ref().map_or_else(shared, |own| own.log())
    }

    pub fn api(&self) -> String {
        format!("{}/v1", self.group)
    }

    pub fn definition_name(&self, kind: &str) -> String {
        format!("{}.{}", kind.to_lowercase(), self.group)
    }

    /// A definition of `kind` in the test's group. In `spec`, `GROUP` stands for that group.
    pub fn definition(&self, kind: &str, spec: &str) -> Value {
        let mut spec = parse_yaml(&spec.replace("GROUP", &self.group)).remove(0);
        spec["schema"]["kind"] = kind.into();
        spec["schema"]["group"] = self.group.clone().into();
        spec["schema"]["apiVersion"] = "v1".into();
        json!({"apiVersion": KRO, "kind": DEFINITION, "metadata": {"name": self.definition_name(kind)}, "spec": spec})
    }

    /// Applies a definition, and waits until it is served.
    pub async fn define(&self, kind: &str, spec: &str) -> Value {
        self.activate(self.definition(kind, spec)).await
    }

    pub async fn activate(&self, definition: Value) -> Value {
        let verdict = self.submit(definition).await;
        assert_eq!(verdict["status"]["state"], "Active", "{:#}", verdict["status"]);
        verdict
    }

    /// Applies a definition, and waits for the controller's verdict on it.
    pub async fn submit(&self, definition: Value) -> Value {
        let applied = self.apply(definition).await;
        let name = applied["metadata"]["name"].as_str().unwrap();
        self.wait_for(KRO, DEFINITION, name, is_judged).await
    }

    /// Creates or replaces the instance called `app`.
    pub async fn instance(&self, kind: &str, spec: Value) -> Value {
        let mut instance =
            json!({"apiVersion": self.api(), "kind": kind, "metadata": {"name": "app"}});
        instance["spec"] = spec;
        self.apply(instance).await
    }

    /// Waits until `app` has this state for its present generation.
    pub async fn reaches(&self, kind: &str, state: &str) -> Value {
        self.until(kind, |app| is_judged(app) && app["status"]["state"] == state).await
    }

    pub async fn until(&self, kind: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait_for(&self.api(), kind, "app", holds).await
    }

    /// Waits until the `Ready` condition of `app` says `text`.
    pub async fn says(&self, kind: &str, text: &str) -> Value {
        self.until(kind, |app| message(app, "Ready").contains(text)).await
    }

    pub async fn converged(&self, kind: &str, spec: Value) -> Value {
        self.instance(kind, spec).await;
        self.reaches(kind, "ACTIVE").await
    }

    pub async fn annotate(&self, kind: &str, key: &str, value: Option<&str>) {
        self.patch(&self.api(), kind, "app", json!({"metadata": {"annotations": {key: value}}}))
            .await;
    }

    pub async fn remove(&self, kind: &str) {
        self.delete(&self.api(), kind, "app").await;
        self.wait_until_gone(&self.api(), kind, "app").await;
    }

    /// The names of the objects of a kind that carry an ApplySet label.
    pub async fn children(&self, api_version: &str, kind: &str) -> Vec<String> {
        let children = self.list_labelled(api_version, kind, PART_OF).await;
        children
            .iter()
            .map(|child| child["metadata"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    pub async fn config_map(&self, name: &str) -> Value {
        self.wait_until_exists("v1", "ConfigMap", name).await
    }

    /// Waits until the controller has left the test's objects alone for a while.
    pub async fn settle(&self) -> Mark {
        let audit = self.cluster.audit();
        audit.settle_matching(Duration::from_secs(2), |request| self.concerns(request)).await
    }

    /// The controller's mutating requests since `mark`, once it has settled.
    pub async fn writes(&self, mark: Mark) -> Requests {
        self.settle().await;
        self.requests(mark).await.mutating()
    }

    pub async fn requests(&self, mark: Mark) -> Requests {
        self.cluster.audit().since(mark).await.matching(|request| self.concerns(request))
    }

    fn concerns(&self, request: &reconcile_testkit::Request) -> bool {
        request.user == self.user
            && (self.own.is_some()
                || request.namespace == self.name()
                || request.name.contains(self.name()))
    }
}

impl Deref for World {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.namespace
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() && self.own.is_none() && SHARED.initialized() {
            self.log()
                .lines()
                .filter(|line| line.contains(self.name()))
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

async fn install_crds(cluster: &Cluster) {
    for crd in graph_instance::crds() {
        cluster.install_crd(json!(crd)).await;
    }
}

async fn start_controller(cluster: &Cluster, flags: &[&str]) -> (String, Controller) {
    let user = cluster.admin_user(&unique("graph-instance")).await;
    (user.name().to_owned(), Controller::start(BINARY, &user, flags).await)
}

/// Whether the status speaks of the object's present generation.
pub fn is_judged(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["observedGeneration"] == object["metadata"]["generation"])
}

pub fn message<'a>(object: &'a Value, kind: &str) -> &'a str {
    condition(object, kind)["message"].as_str().unwrap_or_default()
}

pub fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

/// Each request as `verb resource/name`, sorted, without repeats.
pub fn targets(requests: &Requests) -> Vec<String> {
    let each = requests.iter().map(|r| format!("{} {}/{}", r.verb, r.resource, r.name));
    each.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// A definition with one ConfigMap, `settings`, that holds `spec.value`.
pub const ONE_CHILD: &str = r"
schema:
  spec: {value: string | default=one}
  status: {seen: '${settings.data.value}'}
resources:
- id: settings
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: '${schema.spec.value}'}}
";
