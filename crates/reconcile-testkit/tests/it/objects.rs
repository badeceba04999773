use std::time::Duration;

use reconcile_testkit::{Cluster, crd, eventually};
use serde_json::json;

use crate::config_map;

#[tokio::test]
async fn a_custom_object_goes_through_its_whole_life() {
    const API: &str = "life.example.com/v1";
    let cluster = Cluster::shared().await;
    cluster.install_crd(crd("life.example.com", "Widget")).await;
    let ns = cluster.namespace("life").await;
    let applied = ns
        .apply_yaml(
            "---\n# nothing\n---\napiVersion: life.example.com/v1\nkind: Widget\n\
             metadata: {name: a, labels: {pick: me}}\nspec: {mode: 0644}\n---\n\
             apiVersion: life.example.com/v1\nkind: Widget\nmetadata: {name: b}\n",
        )
        .await;
    assert_eq!(applied[0]["spec"]["mode"], 420);
    assert_eq!(ns.list(API, "Widget").await.len(), 2);
    assert_eq!(ns.list_labelled(API, "Widget", "pick=me").await, applied[..1]);

    let patched = ns.as_manager("rival").patch(API, "Widget", "a", json!({"spec": {"x": 1}})).await;
    assert_eq!(patched["spec"], json!({"mode": 420, "x": 1}));
    assert_eq!(patched["metadata"]["managedFields"][1]["manager"], "rival");
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    ns.patch_status(API, "Widget", "a", ready.clone()).await;
    assert_eq!(ns.wait_for_condition(API, "Widget", "a", "Ready", "True").await["status"], ready);

    ns.delete(API, "Widget", "a").await;
    ns.wait_until_gone(API, "Widget", "a").await;
    assert_eq!(ns.find(API, "Widget", "a").await, None);
}

#[tokio::test]
#[should_panic(expected = r#""a": "1""#)]
async fn a_failed_wait_shows_the_object() {
    let ns = Cluster::shared().await.namespace("wait").await;
    ns.apply(config_map("c")).await;
    let impatient = ns.with_deadline(Duration::from_secs(5));
    impatient.wait_for("v1", "ConfigMap", "c", |map| map["data"]["a"] == "2").await;
}

#[tokio::test]
async fn the_built_in_controllers_run() {
    let cluster = Cluster::shared().await;
    let ns = cluster.namespace("built-in").await;
    ns.apply_yaml(include_str!("workloads.yaml")).await;
    ns.wait_until_exists("v1", "Endpoints", "web").await;
    let pods = async |count: usize| {
        eventually("pods", || async {
            let seen = ns.list("v1", "Pod").await.len();
            if seen == count { Ok(()) } else { Err(seen) }
        })
        .await;
    };
    pods(2).await;
    ns.delete("apps/v1", "Deployment", "web").await;
    pods(1).await;
    let aggregated = |role: &serde_json::Value| role["rules"][0].is_object();
    cluster.wait_for("rbac.authorization.k8s.io/v1", "ClusterRole", "edit", aggregated).await;
    cluster.delete("v1", "Namespace", ns.name()).await;
    cluster.wait_until_gone("v1", "Namespace", ns.name()).await;
}

#[tokio::test]
async fn a_user_has_only_what_is_granted() {
    let cluster = Cluster::shared().await;
    let (ns, user) = (cluster.namespace("rbac").await, cluster.user("limited").await);
    let forbidden = |result| matches!(result, Err(kube::Error::Api(s)) if s.is_forbidden());
    assert!(forbidden(user.within(ns.name()).try_create(config_map("c")).await));
    ns.grant(&user, json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]))
        .await;
    user.within(ns.name()).create(config_map("c")).await;
    assert!(forbidden(user.within(ns.name()).try_get("v1", "ConfigMap", "c").await));
    assert!(forbidden(user.within("default").try_create(config_map("c")).await));
}

#[tokio::test]
async fn a_webhook_alters_only_its_namespace_until_removed() {
    let cluster = Cluster::shared().await;
    let (ns, other) = (cluster.namespace("hooked").await, cluster.namespace("plain").await);
    let webhook = ns.mutating_webhook(&["configmaps"], |map| map["data"]["b"] = "2".into()).await;
    assert_eq!(ns.apply(config_map("c")).await["data"], json!({"a": "1", "b": "2"}));
    assert_eq!(other.apply(config_map("c")).await["data"], json!({"a": "1"}));
    webhook.remove().await;
    assert_eq!(ns.apply(config_map("d")).await["data"], json!({"a": "1"}));
}
