//! `spec.suspend`

use reconcile_testkit::condition;
use serde_json::json;

use crate::rig::{Rig, V1, count, last};

#[tokio::test]
async fn a_suspended_stack_ends_its_run_and_starts_no_other_not_even_a_destroy() {
    let mut rig = Rig::start().await;
    rig.write("thing.hold-create", "");
    rig.program(rig.thing("one")).await;
    let spec = |suspend: bool| json!({"suspend": suspend, "destroyOnFinalize": true, "driftDetection": {}});
    rig.stack("dev", spec(false)).await;
    rig.wait_for_calls("create\n").await;
    rig.stack("dev", spec(true)).await;
    rig.remove("thing.hold-create");
    let stack = rig.says("dev", "Ready", "Suspended", "no run starts").await;
    assert!(last(&stack)["state"] == "succeeded" && condition(&stack, "Reconciling").is_null());

    rig.program(rig.thing("two")).await;
    rig.request("now").await;
    rig.backdate("dev").await;
    rig.until(|stack| stack["status"]["observedReconcileRequest"] == "now").await;
    let mark = rig.settle().await;
    rig.restart().await;
    rig.assert_quiet_since(mark).await;
    assert_eq!((rig.updates().await.len(), rig.read("thing")), (1, "one".into()));

    rig.stack("dev", spec(false)).await;
    assert_eq!((count(&rig.ready_after(2).await), rig.read("thing")), (2, "two".into()));

    rig.stack("dev", spec(true)).await;
    rig.delete(V1, "Stack", "dev").await;
    rig.says("dev", "Ready", "Suspended", "its destroy waits").await;
    assert!(rig.path("thing").exists());
    rig.patch(V1, "Stack", "dev", json!({"spec": {"suspend": false}})).await;
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert!(!rig.path("thing").exists());
}
