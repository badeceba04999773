//! One namespace's trouble is no other's.

use reconcile_testkit::{Mark, Port, condition, eventually};
use serde_json::json;

use crate::{objects::*, rig::Rig};

const WORKERS: usize = 2;
/// Taken in turn, these would keep every worker for four timeouts.
const STUCK: usize = 4 * WORKERS;

#[tokio::test]
async fn a_hanging_webhook_holds_up_only_its_own_namespace() {
    let (rig, port) = (Rig::new().await, Port::reserve());
    let _controller = rig.start(&[&format!("--max-concurrent-reconciles={WORKERS}")]).await;
    let (slow, other) = (rig.namespace("slow").await, rig.namespace("other").await);
    let names = || (0..STUCK).map(|index| format!("app-{index}"));
    create_all(&slow, names().map(|name| deployment(&name))).await;
    create_all(&other, ["Deployment", "StatefulSet"].map(rolling).into_iter()).await;
    wait_for_pods(&slow, STUCK, |_| true).await;
    wait_for_pods(&other, 2, |_| true).await;

    // It is never accepted from, so each call waits for its timeout.
    let _silent = tokio::net::TcpListener::bind(port.address()).await.unwrap();
    let webhook = json!({
        "name": "silent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}", port.address())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": slow.name()}},
        "rules": [{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": ["pods", "deployments"], "operations": ["*"]}],
    });
    rig.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "silent"}, "webhooks": [webhook],
    }))
    .await;
    let selecting = |name: String| proxy(&name, &json!({"workloadSelector": {"name": name}}));
    create_all(&slow, names().map(selecting)).await;
    eventually("every worker to be waiting", || async {
        let tried = rig.audit().since(Mark::START).await.by(&rig.user).resource("pods").mutating();
        if tried.len() >= WORKERS { Ok(()) } else { Err(tried.to_string()) }
    })
    .await;

    other.create(proxy_for("Deployment", &json!({}))).await;
    other.create(proxy("set", &json!({"workloadSelector": {"kind": "StatefulSet"}}))).await;
    wait_for_pods(&other, 2, has_proxy).await;
    let stuck = slow.list(API, KIND).await;
    let untried = stuck.iter().filter(|it| {
        condition(it, "Ready")["reason"] == "WorkloadNeedsUpdate" || it["status"].is_null()
    });
    assert!(untried.count() > WORKERS, "the other namespace had to queue behind them: {stuck:?}");
}
