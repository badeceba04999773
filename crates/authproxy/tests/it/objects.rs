//! Manifests, and questions about what became of them.

use futures::{StreamExt, stream};
use kube::api::PostParams;
use reconcile_testkit::{Scope, condition, eventually};
use serde_json::{Value, json};

pub const API: &str = "cloudsql.cloud.google.com/v1";
pub const KIND: &str = "AuthProxyWorkload";
pub const STAMP: &str = "cloudsql.cloud.google.com/db";
pub const IMAGE: &str = authproxy::api::DEFAULT_PROXY_IMAGE;
/// Matches a template's hash, which differs from run to run once the template holds the time of a deletion.
pub const TEMPLATE_HASH: &str = r"\b[4-9bcdf]{5,10}\b";

pub fn merged(mut object: Value, changes: &Value) -> Value {
    json_patch::merge(&mut object, changes);
    object
}

/// An AuthProxyWorkload for Deployment `app`, with `changes` merged into its spec.
pub fn proxy(name: &str, changes: &Value) -> Value {
    let spec = json!({
        "workloadSelector": {"kind": "Deployment", "name": "app"},
        "instances": [{"connectionString": "p:r:i", "portEnvName": "DB_PORT"}],
    });
    json!({"apiVersion": API, "kind": KIND, "metadata": {"name": name}, "spec": merged(spec, changes)})
}

/// The AuthProxyWorkload `db`, for every object of `kind`.
pub fn proxy_for_every(kind: &str) -> Value {
    proxy("db", &json!({"workloadSelector": {"kind": kind, "name": null, "selector": {}}}))
}

/// The AuthProxyWorkload `db`, for `app` of `kind`.
pub fn proxy_for(kind: &str, changes: &Value) -> Value {
    merged(proxy("db", &json!({"workloadSelector": {"kind": kind}})), &json!({"spec": changes}))
}

pub fn pod_spec() -> Value {
    json!({"containers": [{"name": "app", "image": "app"}]})
}

pub fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec()})
}

pub fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    merged(object, &json!({"metadata": {"ownerReferences": [reference]}}))
}

/// A workload of the `apps` group.
pub fn workload(kind: &str, name: &str) -> Value {
    let labels = json!({"app": name});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}},
    })
}

/// A rolling update would wait for pods to be ready, which they never are here.
pub fn deployment(name: &str) -> Value {
    merged(workload("Deployment", name), &json!({"spec": {"strategy": {"type": "Recreate"}}}))
}

/// A Deployment or a StatefulSet called `app`, which replaces a pod without waiting for it to be ready.
pub fn rolling(kind: &str) -> Value {
    match kind {
        "Deployment" => deployment("app"),
        _ => merged(workload(kind, "app"), &json!({"spec": {"podManagementPolicy": "Parallel"}})),
    }
}

pub fn job(name: &str) -> Value {
    let template = json!({"spec": merged(pod_spec(), &json!({"restartPolicy": "OnFailure"}))});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template}})
}

/// Creates a Job that no controller runs, and returns a pod to create for it.
pub async fn pod_of_a_new_job(ns: &Scope, name: &str) -> Value {
    let owner = merged(job(name), &json!({"spec": {"managedBy": "example.com/nobody"}}));
    owned_by(pod(name), &ns.create(owner).await)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uids(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| text(&object["metadata"]["uid"])).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The pod's first proxy, or `Null`.
pub fn sidecar(pod: &Value) -> &Value {
    let containers =
        ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
    containers
        .into_iter()
        .find(|container| text(&container["name"]).starts_with("csql-"))
        .unwrap_or(&Value::Null)
}

pub fn has_proxy(pod: &Value) -> bool {
    !sidecar(pod).is_null()
}

pub fn template_stamp(workload: &Value) -> &str {
    text(&workload["spec"]["template"]["metadata"]["annotations"][STAMP])
}

pub async fn dry_run(ns: &Scope, object: &Value) -> kube::Result<Value> {
    let api = ns.api(text(&object["apiVersion"]), text(&object["kind"])).await;
    let params = PostParams { dry_run: true, field_manager: None };
    api.create(&params, &serde_json::from_value(object.clone()).unwrap())
        .await
        .map(|created| json!(created))
}

pub async fn create_all(ns: &Scope, objects: impl Iterator<Item = Value>) -> Vec<Value> {
    stream::iter(objects).map(|object| ns.create(object)).buffered(16).collect().await
}

/// Waits until the status of `db` describes its generation and `holds`, and returns the object.
pub async fn wait_for_status(ns: &Scope, holds: impl Fn(&Value) -> bool) -> Value {
    let current = |db: &Value| db["status"]["observedGeneration"] == db["metadata"]["generation"];
    ns.wait_for(API, KIND, "db", |db| current(db) && holds(&db["status"])).await
}

pub async fn wait_for_current_pods(ns: &Scope, count: usize) -> Value {
    wait_for_status(ns, |status| status["pods"] == count && status["currentPods"] == count).await
}

/// Waits until `Ready` has this reason, and returns its message.
pub async fn wait_for_reason(ns: &Scope, name: &str, reason: &str) -> String {
    let object =
        ns.wait_for(API, KIND, name, |object| condition(object, "Ready")["reason"] == reason).await;
    text(&condition(&object, "Ready")["message"]).to_owned()
}

/// Waits until there are `count` pods, all of which satisfy `holds`.
pub async fn wait_for_pods(ns: &Scope, count: usize, holds: impl Fn(&Value) -> bool) -> Vec<Value> {
    eventually("the pods to be as expected", || async {
        let pods = ns.list("v1", "Pod").await;
        if pods.len() == count && pods.iter().all(&holds) {
            Ok(pods)
        } else {
            Err(json!(pods).to_string())
        }
    })
    .await
}

pub async fn edit(ns: &Scope, spec: Value) {
    ns.patch(API, KIND, "db", json!({"spec": spec})).await;
}

/// The messages of the Events with this reason.
pub async fn events(ns: &Scope, reason: &str) -> Vec<String> {
    let events = ns.list("v1", "Event").await;
    events
        .iter()
        .filter(|event| event["reason"] == reason)
        .map(|event| text(&event["message"]).to_owned())
        .collect()
}
