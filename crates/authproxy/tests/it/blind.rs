//! A replica whose watches are down, as they are for some seconds whenever the API server starts.

use reconcile_testkit::{Port, eventually};
use serde_json::{Value, json};

use crate::{objects::*, rig::Rig, service::Caller};

/// A cache without a watch lists again and again, and may do so at a lucky moment.
const ROUNDS: usize = 5;

#[tokio::test]
async fn without_its_watches_a_replica_asks_the_server() {
    let rig = Rig::new().await;
    let _leader = rig.start(&["--leader-elect"]).await;
    let ns = rig.namespace("blind").await;
    let pod = pod_of_a_new_job(&ns, "app").await;
    // The API server never calls this replica, so it validates no AuthProxyWorkload and expects none.
    let (user, port) = (rig.user_who_cannot_watch().await, Port::reserve());
    let flags = ["--leader-elect", &format!("--webhook-bind-address={}", port.address())];
    let _blind = rig.replica(&user, &flags).await;
    let caller = Caller::new(&rig, &port).await;
    let label = async |value: Value| {
        ns.patch("batch/v1", "Job", "app", json!({"metadata": {"labels": {"db": value}}})).await;
    };

    for round in 0..ROUNDS {
        let name = format!("db-{round}");
        let selector =
            json!({"kind": "Job", "name": null, "selector": {"matchLabels": {"db": name}}});
        label(json!(name)).await;
        assert!(!caller.gets_proxy(&ns, &pod).await);
        ns.create(proxy(&name, &json!({"workloadSelector": selector}))).await;
        assert!(caller.gets_proxy(&ns, &pod).await, "missed {name}, or its owner's new label");
        label(Value::Null).await;
        assert!(!caller.gets_proxy(&ns, &pod).await, "missed that the owner lost the label {name}");
    }
}

#[tokio::test]
async fn the_caches_serve_while_the_server_is_down_and_alone_once_they_follow_it_again() {
    let rig = Rig::new().await;
    let _controller = rig.start(&[]).await;
    let ns = rig.namespace("outage").await;
    let pod = pod_of_a_new_job(&ns, "app").await;
    ns.create(proxy_for_every("Job")).await;
    wait_for_status(&ns, |status| status["workloads"] == 1).await;
    let caller = Caller::new(&rig, &rig.port).await;

    rig.stop_api_server();
    assert!(caller.gets_proxy(&ns, &pod).await);

    rig.start_api_server().await;
    eventually("a pod to cost no request", || async {
        let mark = rig.audit().mark();
        assert!(caller.gets_proxy(&ns, &pod).await);
        let reads = rig.audit().since(mark).await.by(&rig.user).in_namespace(ns.name());
        if reads.is_empty() { Ok(()) } else { Err(reads.to_string()) }
    })
    .await;
}
