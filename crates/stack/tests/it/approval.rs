//! Plan approval and drift detection.

use reconcile_testkit::condition;
use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, is_ready, last};

const APPROVAL: &str = "fixpoint.dev/approved-plan";

/// Waits for a plan other than `earlier`, and returns its id.
async fn next_plan(rig: &Rig, earlier: &str) -> String {
    let id = |stack: &Value| stack["status"]["plan"]["id"].as_str().map(str::to_owned);
    let waits = |stack: &Value| condition(stack, "Reconciling")["reason"] == "AwaitingApproval";
    id(&rig.until(|stack| waits(stack) && id(stack).is_some_and(|id| id != earlier)).await).unwrap()
}

#[tokio::test]
async fn only_the_approved_plan_runs() {
    let mut rig = Rig::start().await;
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({"requireApproval": true, "retryMaxBackoffDurationSeconds": 1})).await;
    let first = next_plan(&rig, "").await;
    let plan = rig.until(|_| true).await["status"]["plan"].clone();
    assert_eq!(plan["changes"], json!({"create": 2}));
    assert_mentions(&plan["resources"], "create urn:pulumi:dev::app::fixture:index:Thing::thing");

    rig.program(rig.thing("two")).await;
    let second = next_plan(&rig, &first).await;
    let mark = rig.settle().await;
    rig.annotate(APPROVAL, &first).await;
    rig.restart().await;
    rig.assert_quiet_since(mark).await;
    assert!(!rig.path("thing").exists());

    rig.annotate(APPROVAL, &second).await;
    assert!(rig.ready_after(3).await["status"]["plan"].is_null());
    assert_eq!(rig.read("thing"), "two");

    rig.request("nothing to approve").await;
    rig.ready_after(5).await;

    // A plan does not outlive its agent, and neither does its approval.
    rig.program(rig.thing("three")).await;
    let lost = next_plan(&rig, &second).await;
    rig.agent().kill().await.unwrap();
    rig.annotate(APPROVAL, &lost).await;
    let remade = next_plan(&rig, &lost).await;
    assert_eq!(rig.read("thing"), "two");
    rig.annotate(APPROVAL, &remade).await;
    rig.ready_after(9).await;
    assert_eq!(rig.read("thing"), "three");
}

#[tokio::test]
async fn drift_is_reported_and_nothing_is_changed() {
    let rig = Rig::start().await;
    let stack = rig.deploy("one", json!({"driftDetection": {"intervalSeconds": 1}})).await;
    rig.says("dev", "Drifted", "InSync", "").await;
    let state = rig.state();

    rig.write("thing", "edited");
    let drifted = rig.says("dev", "Drifted", "ResourcesDiffer", "update 1").await;
    assert_mentions(&drifted["status"]["drift"]["resources"], "Thing::thing");
    assert!(is_ready(&drifted));
    assert_eq!(
        (rig.read("thing"), rig.state(), last(&drifted)),
        ("edited".into(), state, last(&stack))
    );

    rig.write("thing.fail-read", "no route");
    assert!(is_ready(&rig.says("dev", "Drifted", "CheckFailed", "no route").await));
    rig.remove("thing.fail-read");
    rig.stack("dev", json!({"refresh": true})).await;
    assert!(condition(&rig.until(is_ready).await, "Drifted").is_null());
    assert_eq!(rig.read("thing"), "one");
}
