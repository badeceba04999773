//! What changes all the time in a healthy cluster.

use reconcile_testkit::{Scope, eventually};
use serde_json::{Value, json};

use super::{Watching, fight, object, stage};

const REPLICAS: u64 = 12;

#[tokio::test]
async fn rollouts_and_leases_are_no_findings() {
    let (cluster, ns) = stage().await;
    let watching = Watching::json(&cluster, &ns).await;
    let ports = json!({"spec": {"selector": {"app": "Deployment"}, "ports": [{"port": 80}]}});
    ns.apply(object("Service", "web", ports)).await;
    for image in ["one", "two"] {
        tokio::join!(roll_out(&ns, "Deployment", image), roll_out(&ns, "StatefulSet", image));
    }
    fight(&ns, |side| object("Lease", "leader", json!({"spec": {"holderIdentity": side}}))).await;
    // Once this is noticed, so is everything that happened to pods before it.
    let pod = |side: &str| json!({"metadata": {"labels": {"side": side}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    fight(&ns, |side| object("Pod", "sentinel", pod(side))).await;
    watching.notices("sentinel").await;

    let outcome = watching.stop().await;
    assert_eq!(outcome.findings(), ["rewritten sentinel"], "{}", outcome.out);
    // Each pod came twice, got ready twice, and went once.
    assert!(outcome.diagnosis()["changes"].as_u64().unwrap() > 2 * REPLICAS * 5);
}

/// The real controllers roll it out, while this plays the kubelet.
async fn roll_out(ns: &Scope, kind: &str, image: &str) {
    let labels = json!({"app": kind});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let spec =
        json!({"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template});
    let generation =
        ns.apply(object(kind, "web", json!({"spec": spec}))).await["metadata"]["generation"].take();
    eventually("the rollout", || async {
        for pod in ns.list_labelled("v1", "Pod", &format!("app={kind}")).await {
            start(ns, &pod).await;
        }
        let status = ns.get("apps/v1", kind, "web").await["status"].take();
        let counts = ["replicas", "updatedReplicas", "readyReplicas"].map(|count| &status[count]);
        let is_done = status["observedGeneration"] == generation && counts == [REPLICAS; 3];
        if is_done { Ok(()) } else { Err(status) }
    })
    .await;
}

async fn start(ns: &Scope, pod: &Value) {
    if pod["status"]["phase"] == "Pending" {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": conditions});
        let name = pod["metadata"]["name"].as_str().unwrap();
        ns.as_manager("kubelet").patch_status("v1", "Pod", name, status).await;
    }
}
