//! Pods that the API server would refuse once they have the proxy.

use futures::future::join_all;
use reconcile_testkit::{Scope, eventually};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{Shared, on_both_kinds},
};

fn limit_range() -> Value {
    let limits = json!([{"type": "Container", "default": {"cpu": "500m", "memory": "512Mi"}}]);
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "rule"}, "spec": {"limits": limits}})
}

fn quota(hard: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "rule"}, "spec": {"hard": hard}})
}

/// More than [`limit_range`] allows.
fn greedy() -> Value {
    json!({"authProxyContainer": {"resources": {"requests": {"cpu": "2"}}}})
}

fn socket() -> Value {
    json!({"instances": [{"connectionString": "p:r:i", "unixSocketPath": "/cloudsql/db"}]})
}

fn with_app(fields: &Value) -> Value {
    json!({"containers": [merged(pod_spec()["containers"][0].clone(), fields)]})
}

/// A pod spec that has its own volume where the socket is to be.
fn mounting(source: &Value) -> Value {
    let volumes = json!({"volumes": [merged(json!({"name": "own"}), source)]});
    merged(
        with_app(&json!({"volumeMounts": [{"name": "own", "mountPath": "/cloudsql"}]})),
        &volumes,
    )
}

fn small() -> Value {
    with_app(&json!({"resources": {"limits": {"cpu": "100m", "memory": "64Mi"}}}))
}

/// Returns the pods of a workload that runs under `rule`, if there is one.
async fn start(
    ns: &Scope,
    kind: &str,
    pod_spec: &Value,
    rule: &Value,
    replicas: usize,
) -> Vec<Value> {
    let changes = json!({"spec": {"replicas": replicas, "template": {"spec": pod_spec}}});
    if !rule.is_null() {
        ns.create(rule.clone()).await;
    }
    let is_quota = rule["kind"] == "ResourceQuota";
    if is_quota {
        ns.wait_for("v1", "ResourceQuota", "rule", |it| it["status"]["used"].is_object()).await;
    }
    ns.create(merged(rolling(kind), &changes)).await;
    wait_for_pods(ns, replicas, |_| true).await
}

#[tokio::test]
async fn a_pod_that_can_be_made_valid_is() {
    let (tcp, none) = (json!({}), Value::Null);
    let budget = json!({"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}});
    let on_limits = quota(&json!({"limits.cpu": "9", "limits.memory": "9Gi"}));
    let rows = [
        (mounting(&json!({"emptyDir": {}})), &none, socket(), "/volumeMounts/0/name", json!("own")),
        (json!({}), &limit_range(), tcp.clone(), "/resources/requests/memory", json!("512Mi")),
        (small(), &on_limits, tcp.clone(), "/resources/limits/cpu", json!("1")),
        (budget, &none, tcp.clone(), "/resources", json!({})),
        // The dry run is one pod too many, and the rollout is not.
        (json!({}), &quota(&json!({"pods": "1"})), tcp, "/resources/requests/cpu", json!("1")),
    ];
    for (pod_spec, rule, changes, field, value) in &rows {
        on_both_kinds("fitted", async |ns, kind| {
            start(ns, kind, pod_spec, rule, 1).await;
            ns.create(proxy_for(kind, changes)).await;
            wait_for_pods(ns, 1, |pod| sidecar(pod).pointer(field) == Some(value)).await;
            wait_for_reason(ns, "db", "FinishedReconcile").await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_rollout_is_held_with_the_reason_until_its_cause_goes() {
    let only_best_effort =
        merged(quota(&json!({"pods": "0"})), &json!({"spec": {"scopes": ["NotBestEffort"]}}));
    let rows = [
        (mounting(&json!({"configMap": {"name": "a"}})), Value::Null, socket(), "must be unique"),
        (json!({}), limit_range(), greedy(), "must be less than or equal to cpu limit"),
        (small(), quota(&json!({"cpu": "1"})), json!({}), "exceeded quota: rule"),
        // It has room for one pod with the proxy, but not for both.
        (small(), quota(&json!({"cpu": "2"})), json!({}), "rule has too little cpu left"),
        // The server names only the count, which a rollout does not raise.
        (small(), quota(&json!({"pods": "2", "cpu": "2"})), json!({}), "too little cpu left"),
        (json!({}), only_best_effort, json!({}), "exceeded quota: rule"),
    ];
    for (pod_spec, rule, changes, cause) in &rows {
        on_both_kinds("held", async |ns, kind| {
            let before = start(ns, kind, pod_spec, rule, 2).await;
            ns.create(proxy_for(kind, changes)).await;
            let message = wait_for_reason(ns, "db", "PodsRefused").await;
            assert!(message.starts_with(&format!("{kind} app: ")), "{message}");
            assert!(message.contains(cause), "{message}");
            assert_eq!(ns.get("apps/v1", kind, "app").await["metadata"]["generation"], 1);
            assert_eq!(uids(&ns.list("v1", "Pod").await), uids(&before));

            if rule.is_null() {
                let mended =
                    json!({"spec": {"template": {"spec": mounting(&json!({"emptyDir": {}}))}}});
                ns.patch("apps/v1", kind, "app", mended).await;
            } else {
                ns.delete("v1", text(&rule["kind"]), "rule").await;
            }
            wait_for_status(ns, |status| status["currentPods"].as_u64() > Some(0)).await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_claim_template_is_no_reason_to_hold_a_rollout() {
    let ns = Shared::namespace("claims").await;
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "template": {"spec": with_app(&json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))},
    });
    ns.create(merged(rolling("StatefulSet"), &json!({"spec": spec}))).await;
    wait_for_pods(&ns, 1, |_| true).await;
    ns.create(proxy_for("StatefulSet", &json!({}))).await;
    wait_for_current_pods(&ns, 1).await;
}

#[tokio::test]
async fn a_workload_that_is_refused_every_pod_is_not_ready() {
    let pods = json!({"workloadSelector": {"kind": "Pod", "name": null, "selector": {}}});
    let rows = [
        (rolling("Deployment"), json!({})),
        (rolling("StatefulSet"), json!({})),
        (job("app"), json!({})),
        (rolling("StatefulSet"), pods),
    ];
    join_all(rows.into_iter().map(async |(workload, selector)| {
        let (ns, kind) = (Shared::namespace("empty").await, text(&workload["kind"]));
        ns.create(limit_range()).await;
        ns.create(merged(proxy_for(kind, &greedy()), &json!({"spec": selector}))).await;
        wait_for_reason(&ns, "db", "NoWorkloadsFound").await;
        ns.create(workload.clone()).await;
        let message = wait_for_reason(&ns, "db", "PodsRefused").await;
        assert!(message.starts_with(&format!("{kind} app: ")), "{message}");
        assert!(message.contains("cpu limit"), "{message}");

        edit(&ns, json!({"authProxyContainer": {"resources": null}})).await;
        wait_for_current_pods(&ns, 1).await;
        wait_for_reason(&ns, "db", "FinishedReconcile").await;
    }))
    .await;
}

#[tokio::test]
async fn neither_a_deletion_nor_a_repair_trades_a_pod_for_none() {
    on_both_kinds("trade", async |ns, kind| {
        let before = start(ns, kind, &json!({}), &limit_range(), 1).await;
        ns.create(proxy_for(kind, &greedy())).await;
        wait_for_reason(ns, "db", "PodsRefused").await;
        crate::repair::fail(ns, &before[0], "Running").await;
        wait_for_status(ns, |status| status["repairs"].is_array()).await;
        // A pass over the edit has the repair on record, and could make it.
        edit(ns, json!({"authProxyContainer": {"quiet": true}})).await;
        wait_for_status(ns, |_| true).await;
        assert_eq!(uids(&ns.list("v1", "Pod").await), uids(&before));
        edit(ns, json!({"authProxyContainer": {"resources": null}})).await;
        wait_for_current_pods(ns, 1).await;

        let other = json!({"instances": [{"connectionString": "p:r:other", "port": 1}]});
        ns.create(merged(
            proxy_for(kind, &merged(greedy(), &other)),
            &json!({"metadata": {"name": "other"}}),
        ))
        .await;
        wait_for_reason(ns, "other", "PodsRefused").await;
        let before = wait_for_pods(ns, 1, has_proxy).await;
        ns.delete(API, KIND, "db").await;
        wait_for_reason(ns, "db", "PodsRefused").await;
        assert_eq!(uids(&ns.list("v1", "Pod").await), uids(&before));

        ns.delete(API, KIND, "other").await;
        eventually("both to go", || async {
            ns.list(API, KIND).await.is_empty().then_some(()).ok_or("not yet")
        })
        .await;
        wait_for_pods(ns, 1, |pod| !has_proxy(pod)).await;
    })
    .await;
}
