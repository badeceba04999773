//! Plan approval and drift detection.

use reconcile_testkit::condition;
use serde_json::{Value, json};

use crate::rig::{Rig, V1, assert_mentions, count, is_ready, last};

const APPROVAL: &str = "fixpoint.dev/approved-plan";

/// Waits for a plan other than `earlier`, and returns its id.
pub async fn next_plan(rig: &Rig, earlier: &str) -> String {
    let id = |stack: &Value| stack["status"]["plan"]["id"].as_str().map(str::to_owned);
    let waits = |stack: &Value| condition(stack, "Reconciling")["reason"] == "AwaitingApproval";
    id(&rig.until(|stack| waits(stack) && id(stack).is_some_and(|id| id != earlier)).await).unwrap()
}

async fn check_now(rig: &Rig) {
    let long_ago = "2020-01-01T00:00:00Z";
    let status =
        json!({"lastUpdate": {"lastResyncTime": long_ago}, "drift": {"lastCheckTime": long_ago}});
    rig.patch_status(V1, "Stack", "dev", status).await;
}

#[tokio::test]
async fn only_the_approved_plan_runs() {
    let mut rig = Rig::start().await;
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({"requireApproval": true, "retryLimit": 0})).await;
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

    rig.program(rig.thing("three")).await;
    let third = next_plan(&rig, &second).await;
    rig.lose_workspace().await;
    rig.annotate(APPROVAL, &third).await;
    assert_eq!(count(&rig.ready_after(7).await), 7, "a plan outlives its workspace");
    assert_eq!(rig.read("thing"), "three");

    // With its copy gone too, a new plan needs a new approval. `retryLimit` does not stop it.
    rig.program(rig.thing("four")).await;
    let lost = next_plan(&rig, &third).await;
    let saved = rig.until(|_| true).await["status"]["plan"]["savedAs"].clone();
    rig.delete("v1", "Secret", &format!("dev-plan-{}", saved.as_str().unwrap())).await;
    rig.lose_workspace().await;
    rig.annotate(APPROVAL, &lost).await;
    rig.says("dev", "Reconciling", "RetryingAfterFailure", "was lost with its workspace").await;
    rig.backdate("dev").await;
    let remade = next_plan(&rig, &lost).await;
    assert_eq!(rig.read("thing"), "three");
    rig.annotate(APPROVAL, &remade).await;
    rig.ready_after(11).await;
    assert_eq!(rig.read("thing"), "four");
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

#[tokio::test]
async fn drift_leads_to_a_plan_that_lasts_until_it_is_approved_or_needless() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"driftDetection": {"action": "Plan"}})).await;
    rig.write("thing", "edited");
    check_now(&rig).await;
    let first = next_plan(&rig, "").await;
    let waiting = rig.says("dev", "Reconciling", "AwaitingApproval", "would update 1;").await;
    let change = &waiting["status"]["plan"]["diff"]["properties"][0];
    assert_eq!(
        [&change["path"], &change["old"], &change["new"]],
        ["value", "\"edited\"", "\"one\""]
    );

    check_now(&rig).await;
    let checked = rig.until(|stack| count(stack) == 4).await;
    assert_eq!(checked["status"]["plan"]["id"], first, "the same drift keeps its plan");
    assert_eq!(rig.read("thing"), "edited");
    rig.write("thing", "one");
    check_now(&rig).await;
    assert!(rig.ready_after(5).await["status"]["plan"].is_null());

    rig.remove("thing");
    check_now(&rig).await;
    let second = next_plan(&rig, &first).await;
    assert!(!rig.path("thing").exists());
    rig.annotate(APPROVAL, &second).await;
    let repaired = rig.ready_after(8).await;
    assert_eq!(rig.update(&repaired, "lastUpdate").await["spec"]["message"], "Drift detected");
    assert!(condition(&repaired, "Drifted").is_null() && rig.read("thing") == "one");
}

#[tokio::test]
async fn an_outage_neither_drops_a_repair_nor_has_it_planned_again_and_again() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"driftDetection": {"action": "Plan"}})).await;
    rig.write("thing", "edited");
    check_now(&rig).await;
    let first = next_plan(&rig, "").await;

    rig.write("thing.fail-read", "no route");
    check_now(&rig).await;
    let unchecked = rig.says("dev", "Drifted", "CheckFailed", "no route").await;
    assert_eq!(unchecked["status"]["plan"]["id"], first);
    assert_eq!(condition(&unchecked, "Reconciling")["reason"], "AwaitingApproval");

    // The approved repair cannot refresh. Its retry is a plain plan and update, and then it rests.
    rig.remove("thing.fail-read");
    check_now(&rig).await;
    rig.says("dev", "Drifted", "ResourcesDiffer", "update 1").await;
    rig.write("thing.fail-read", "no route");
    rig.annotate(APPROVAL, &first).await;
    let rested = rig.ready_after(8).await;
    assert_eq!(condition(&rested, "Drifted")["reason"], "CheckFailed");
    rig.assert_quiet_since(rig.settle().await).await;
    assert_eq!((count(&rig.until(|_| true).await), rig.read("thing")), (8, "edited".into()));

    rig.remove("thing.fail-read");
    check_now(&rig).await;
    rig.annotate(APPROVAL, &next_plan(&rig, &first).await).await;
    rig.ready_after(11).await;
    assert_eq!(rig.read("thing"), "one");
}
