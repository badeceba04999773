//! A controller in local mode, confined to a namespace of its own, with a Pulumi backend of its own.

use std::{fs, future::ready, ops::Deref, path::PathBuf, process::Command, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, Controller, Mark, Scope, User, condition, eventually};
use serde_json::{Value, json};
use stack_agent::LocalAgent;
use tokio::sync::OnceCell;

use crate::git_servers::Repository;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_stack-controller");
pub const V1: &str = "pulumi.com/v1";
pub const AUTO: &str = "auto.pulumi.com/v1alpha1";
pub const FINALIZER: &str = "finalizer.stack.pulumi.com";

/// Dereferences to an administrator's view of its namespace.
pub struct Rig {
    pub controller: Controller,
    pub cluster: Cluster,
    pub user: User,
    pub pulumi: Pulumi,
    ns: Scope,
}

/// The shared cluster, with the CRDs.
pub async fn cluster() -> Cluster {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let cluster = Cluster::shared().await;
    let install = || async {
        for crd in stack::crds() {
            cluster.install_crd(json!(crd)).await;
        }
    };
    INSTALLED.get_or_init(install).await;
    cluster
}

impl Rig {
    pub async fn start() -> Self {
        Self::with(cluster().await, Pulumi::install(), &[]).await
    }

    pub async fn with(cluster: Cluster, pulumi: Pulumi, flags: &[&str]) -> Self {
        let mut rig = Self::spawn(cluster, pulumi, flags).await;
        rig.controller.wait_until_ready().await;
        rig
    }

    /// The controller has rights in its namespace only, and may read the CRDs.
    pub async fn spawn(cluster: Cluster, pulumi: Pulumi, flags: &[&str]) -> Self {
        let (ns, user) = (cluster.namespace("stack").await, cluster.user("stack").await);
        // One wait may span several runs of the CLI.
        let ns = ns.with_deadline(3 * reconcile_testkit::DEADLINE);
        ns.grant(&user, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])).await;
        let crds =
            json!([{"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["get"]}]);
        cluster.grant(&user, crds).await;
        let mut command = Command::new(PROGRAM);
        command.envs(pulumi.env()).args(["--workspace-mode=local", "--metrics-secure=false"]);
        command.args(["--watch-namespaces", ns.name(), "--pod-namespace", ns.name()]);
        command.arg("--workspace-root").arg(pulumi.scratch().join("workspaces")).args(flags);
        Self { controller: Controller::spawn(command, &user), cluster, user, pulumi, ns }
    }

    pub async fn restart(&mut self) {
        self.controller.restart();
        self.controller.wait_until_ready().await;
    }

    /// A file in the test's scratch folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.pulumi.scratch().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Waits until the provider has been called exactly so for the resource `thing`.
    pub async fn wait_for_calls(&self, calls: &str) {
        eventually("the provider's calls", || {
            let seen = self.read("thing.calls");
            ready(if seen == calls { Ok(()) } else { Err(seen) })
        })
        .await;
    }

    /// A program whose one resource is the file `thing`, holding `value`, which is also its output.
    pub fn thing(&self, value: &str) -> Value {
        let properties = json!({"path": self.path("thing"), "value": value});
        json!({
            "resources": {"thing": {"type": "fixture:index:Thing", "properties": properties}},
            "outputs": {"value": "${thing.value}"},
        })
    }

    pub async fn program(&self, body: Value) {
        self.apply(json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "app"}, "program": body})).await;
    }

    /// Applies a Stack on the Pulumi stack of the same name. Its source is the Program unless `spec` has one.
    pub async fn stack(&self, name: &str, mut spec: Value) -> Value {
        spec["programRef"] = json!({"name": "app"});
        spec["stack"] = spec.get("stack").cloned().unwrap_or(name.into());
        self.apply(
            json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": name}, "spec": spec}),
        )
        .await
    }

    /// Deploys [`thing`](Self::thing) as the Stack `dev`.
    pub async fn deploy(&self, value: &str, spec: Value) -> Value {
        self.program(self.thing(value)).await;
        self.stack("dev", spec).await;
        self.ready_after(1).await
    }

    /// Waits for an Event that has `reason` and mentions `words`.
    pub async fn announces(&self, reason: &str, words: &str) {
        eventually("the Event", || async {
            let events = self.list("v1", "Event").await;
            let fits =
                |it: &Value| it["reason"] == reason && it["message"].to_string().contains(words);
            if events.iter().any(fits) { Ok(()) } else { Err(json!(events)) }
        })
        .await;
    }

    /// Deletes a Stack, and waits until it has gone.
    pub async fn withdraw(&self, name: &str) {
        self.delete(V1, "Stack", name).await;
        self.wait_until_gone(V1, "Stack", name).await;
    }

    /// A repository on loopback, and the fields of a Stack that follows its branch `main`.
    pub async fn repository(&self) -> (Repository, Value) {
        let repository = Repository::create(self.path("repository"));
        let url = repository.over_http(&["git:token"], true).await;
        self.secret("git", json!({"accessToken": "token"})).await;
        (repository, json!({"projectRepo": url, "branch": "main", "gitAuthSecret": "git"}))
    }

    pub async fn secret(&self, name: &str, data: Value) {
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})).await;
    }

    pub async fn annotate(&self, key: &str, value: &str) {
        self.patch(V1, "Stack", "dev", json!({"metadata": {"annotations": {key: value}}})).await;
    }

    pub async fn request(&self, value: &str) {
        self.annotate("pulumi.com/reconciliation-request", value).await;
    }

    /// Puts a Stack's last run long in the past, so that every timer that counts from it is due.
    pub async fn backdate(&self, name: &str) {
        let long_ago = json!({"lastUpdate": {"lastResyncTime": "2020-01-01T00:00:00Z"}});
        self.patch_status(V1, "Stack", name, long_ago).await;
    }

    pub async fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait_for(V1, "Stack", "dev", holds).await
    }

    /// Waits until the Stack `dev` is Ready with at least this many runs behind it, and none in progress.
    pub async fn ready_after(&self, runs: i64) -> Value {
        self.until(|stack| {
            is_ready(stack) && count(stack) >= runs && stack["status"]["currentUpdate"].is_null()
        })
        .await
    }

    /// Waits until a Stack's condition has `reason` and mentions `words`.
    pub async fn says(&self, name: &str, kind: &str, reason: &str, words: &str) -> Value {
        self.wait_for(V1, "Stack", name, |stack| {
            let found = condition(stack, kind);
            found["reason"] == reason
                && found["message"].as_str().is_some_and(|text| text.contains(words))
        })
        .await
    }

    pub async fn updates(&self) -> Vec<Value> {
        self.list(AUTO, "Update").await
    }

    /// The Update that a Stack's status names under `field`.
    pub async fn update(&self, stack: &Value, field: &str) -> Value {
        self.get(AUTO, "Update", stack["status"][field]["name"].as_str().unwrap()).await
    }

    pub async fn output_secrets(&self) -> Vec<Value> {
        self.list_labelled("v1", "Secret", "auto.pulumi.com/component=update").await
    }

    pub fn folder(&self, workspace: &str) -> PathBuf {
        self.path("workspaces").join(self.name()).join(workspace)
    }

    pub fn agent(&self) -> LocalAgent {
        LocalAgent::attach(&self.folder("dev")).unwrap().expect("a running agent")
    }

    /// As with a lost pod, nothing of the agent of `dev` is left. The controller sees none of it.
    pub async fn lose_workspace(&mut self) {
        self.controller.pause();
        self.agent().kill().await.unwrap();
        fs::remove_dir_all(self.folder("dev")).unwrap();
        self.controller.resume();
    }

    /// Waits until the agent of `dev` holds its program still, as it does before an interrupt.
    pub async fn wait_until_paused(&self) {
        let log = || fs::read_to_string(self.folder("dev").join(stack_agent::LOG_FILE));
        reconcile_testkit::eventually("the program to be paused", || async {
            let log = log().unwrap_or_default();
            log.contains("waiting for creates").then_some(()).ok_or(log)
        })
        .await;
    }

    /// The text of the state of the stack `dev`.
    pub fn state(&self) -> String {
        self.read("backend/.pulumi/stacks/app/dev.json")
    }

    /// Waits until the controller has stopped writing.
    pub async fn settle(&self) -> Mark {
        self.cluster.audit().settle(&self.user).await
    }

    /// Fails if the controller has written anything since `mark`, once its queues are empty.
    pub async fn assert_quiet_since(&self, mark: Mark) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        eventually("empty queues", || async {
            let metrics = self.controller.metrics().await;
            let busy = ["workqueue_depth", "controller_runtime_active_workers"]
                .map(|name| metrics.sum(name, &[]));
            if busy == [Some(0.0); 2] { Ok(()) } else { Err(format!("{busy:?}")) }
        })
        .await;
        self.cluster.audit().assert_quiet(mark, &self.user).await;
    }
}

impl Deref for Rig {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.ns
    }
}

/// `base` with the fields of `more`.
pub fn with(base: &Value, more: &Value) -> Value {
    let fields = [base, more].into_iter().flat_map(|part| part.as_object().unwrap().clone());
    fields.collect()
}

pub fn is_ready(stack: &Value) -> bool {
    let ready = condition(stack, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == stack["metadata"]["generation"]
}

pub fn count(stack: &Value) -> i64 {
    stack["status"]["runCount"].as_i64().unwrap_or_default()
}

pub fn last(stack: &Value) -> &Value {
    &stack["status"]["lastUpdate"]
}

pub fn secret_ref(name: &str, key: &str) -> Value {
    json!({"type": "Secret", "secret": {"name": name, "key": key}})
}

pub fn entry(secret: &Value, key: &str) -> String {
    String::from_utf8(STANDARD.decode(secret["data"][key].as_str().unwrap_or_default()).unwrap())
        .unwrap()
}

pub fn owned_by(owner: &Value, controller: bool) -> Value {
    let metadata = &owner["metadata"];
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"],
        "controller": controller,
    })
}

/// Serves `router` on loopback, and returns its URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, router).await });
    format!("http://{address}")
}

#[track_caller]
pub fn assert_mentions(value: &Value, words: &str) {
    assert!(value.to_string().contains(words), "{words:?} is not in {value}");
}
