//! Single modules under kube's `Controller`.

#[path = "../../examples/kube_controller.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;

use kube::CustomResourceExt;
use reconcile_core::fingerprint;
use serde_json::json;

use crate::bed::Bed;

#[tokio::test]
async fn the_example_converges_repairs_drift_and_restarts_without_a_write() {
    let (bed, key) = (Bed::new().await, fingerprint::Key::generate().unwrap());
    bed.install_crd(json!(example::Greeting::crd())).await;
    let start = || tokio::spawn(example::run(bed.user.client(), bed.name().into(), key.clone()));
    let published = || bed.wait_for("v1", "ConfigMap", "hello", |it| it["data"]["text"] == "Hi");
    let (first, audit, api) = (start(), bed.cluster.audit(), "example.com/v1");
    let (metadata, spec) = (json!({"name": "hello"}), json!({"text": "Hi"}));
    bed.apply(json!({"apiVersion": api, "kind": "Greeting", "metadata": metadata, "spec": spec}))
        .await;
    published().await;
    bed.wait_for_condition(api, "Greeting", "hello", "Ready", "True").await;
    bed.patch("v1", "ConfigMap", "hello", json!({"data": {"text": "drift"}})).await;
    published().await;

    let mark = audit.settle(&bed.user).await;
    first.abort();
    let second = start();
    reconcile_testkit::eventually("the restarted controller to read its child", || async {
        let reads = audit.since(mark).await.by(&bed.user).verb("get").named("hello");
        if reads.is_empty() { Err("no read") } else { Ok(()) }
    })
    .await;
    audit.settle(&bed.user).await;
    audit.since(mark).await.by(&bed.user).assert_quiet();
    second.abort();
}
