//! A whole cluster, and one whose parts break.

use reconcile_testkit::{Cluster, eventually};
use serde_json::json;

use super::{Watching, doctor, fight, leave_stuck, object};

#[tokio::test]
async fn a_whole_cluster_is_examined_past_heartbeats_and_a_broken_aggregated_api() {
    let cluster = Cluster::start().await;
    let (api_version, name) = ("apiregistration.k8s.io/v1", "v1.broken.example.com");
    let spec = json!({
        "group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 1,
        "versionPriority": 1, "service": {"namespace": "default", "name": "absent"},
    });
    cluster
        .create(object("APIService", name, json!({"apiVersion": api_version, "spec": spec})))
        .await;
    cluster.wait_for_condition(api_version, "APIService", name, "Available", "False").await;
    doctor(cluster.kubeconfig(), "-A --for 0")
        .exits(0)
        .says("discover the kinds of broken.example.com/v1");

    leave_stuck(&cluster.within("kube-public"), object("ConfigMap", "stuck", json!({}))).await;
    let table = doctor(cluster.kubeconfig(), "-A --for 0 --stuck-after 0").exits(1).out;
    assert!(table.contains("1  stuck-deleting  kube-public  ConfigMap/stuck  has"), "{table}");
    let watching = Watching::start(cluster.kubeconfig(), "-A -o json --stuck-after 0").await;
    cluster.create(object("Node", "worker", json!({}))).await;
    for second in 0..30 {
        let time = format!("2026-01-01T00:00:{second:02}Z");
        let status =
            json!({"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]});
        cluster.as_manager("kubelet").patch_status("v1", "Node", "worker", status).await;
    }
    fight(&cluster, |side| {
        object("Node", "fought", json!({"metadata": {"labels": {"side": side}}}))
    })
    .await;
    watching.process.wait_for_log("rewritten: Node fought").await;

    let outcome = watching.stop().await.exits(1);
    assert_eq!(outcome.findings(), ["rewritten fought", "stuck-deleting stuck"]);
    let diagnosis = outcome.diagnosis();
    assert_eq!((&diagnosis["namespace"], &diagnosis["interrupted"]), (&json!(null), &json!(true)));
    let [gap] = &diagnosis["gaps"].as_array().unwrap()[..] else { unreachable!("{diagnosis:#}") };
    assert_eq!([&gap["name"], &gap["step"]], ["broken.example.com/v1", "discover"]);
}

#[tokio::test]
async fn an_expired_watch_is_listed_again_and_a_lost_cluster_is_an_error() {
    let cluster = Cluster::start().await;
    let (ns, user) = (cluster.namespace("outage").await, cluster.admin_user("doctor").await);
    let arguments = format!("-n {} -o json --stuck-after 0", ns.name());
    leave_stuck(&ns, object("ConfigMap", "released", json!({}))).await;
    let mut survivor = Watching::start(user.kubeconfig(), &arguments).await;
    let bereft = Watching::start(cluster.kubeconfig(), &arguments).await;

    // A server that has restarted knows no version before its latest.
    survivor.process.pause();
    ns.create(object("Secret", "a-later-version", json!({}))).await;
    cluster.stop_api_server();
    bereft.process.wait_for_log("every watch is broken").await;
    bereft.stop().await.exits(2).says("lost the cluster").diagnosis();
    cluster.start_api_server().await;
    ns.patch("v1", "ConfigMap", "released", json!({"metadata": {"finalizers": null}})).await;
    leave_stuck(&ns, object("ConfigMap", "missed", json!({}))).await;
    let (audit, mark) = (cluster.audit(), cluster.audit().mark());
    survivor.process.resume();
    eventually("a list, and then a watch", || async {
        let requests = audit.since(mark).await.by(&user).resource("configmaps");
        let verbs: Vec<_> = requests.iter().map(|request| &*request.verb).collect();
        if verbs.ends_with(&["list", "watch"]) { Ok(()) } else { Err(requests.to_string()) }
    })
    .await;
    fight(&ns, |side| object("ConfigMap", "fought", json!({"data": {"side": side}}))).await;
    survivor.notices("fought").await;

    let outcome = survivor.stop().await.exits(1);
    assert_eq!(outcome.findings(), ["rewritten fought", "stuck-deleting missed"]);
    assert!(!outcome.diagnosis()["gaps"].to_string().contains("ConfigMap"), "{}", outcome.out);
}
