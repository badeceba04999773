//! Crash anywhere: the controller, the agent, or the record of a run.

use std::time::Duration;

use reconcile_testkit::{Mark, condition};
use serde_json::json;

use crate::rig::{AUTO, Rig, V1, assert_mentions, count, is_ready, last};

async fn mid_run(spec: serde_json::Value) -> Rig {
    let rig = Rig::start().await;
    rig.write("thing.hold-create", "");
    rig.program(rig.thing("one")).await;
    rig.stack("dev", spec).await;
    rig.wait_for_calls("create\n").await;
    rig
}

#[tokio::test]
async fn killing_the_controller_mid_run_leaves_one_successful_run() {
    let mut rig = mid_run(json!({})).await;
    rig.restart().await;
    rig.settle().await;
    rig.controller.kill();
    rig.remove("thing.hold-create");
    let agent = rig.agent();
    if let Some(run) = agent.client().info().await.unwrap().active_run {
        agent.client().wait(&run).await.unwrap();
    }
    rig.restart().await;
    assert_eq!(count(&rig.ready_after(1).await), 1);
    assert_eq!((rig.updates().await.len(), rig.read("thing.calls")), (1, "create\n".into()));
}

#[tokio::test]
async fn killed_after_every_write_it_ends_where_an_undisturbed_run_ends() {
    let mut rig = Rig::start().await;
    rig.controller.kill();
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({"writeOutputsToSecret": {"name": "stable"}})).await;
    let (audit, mut crashes) = (rig.cluster.audit(), 0);
    while !is_ready(&rig.get(V1, "Stack", "dev").await) {
        let mark = audit.mark();
        rig.controller.restart();
        let wrote = async {
            while audit.since(mark).await.by(&rig.user).mutating().is_empty() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(reconcile_testkit::DEADLINE, wrote).await.unwrap();
        rig.controller.kill();
        crashes += 1;
    }
    assert!(crashes >= 3, "only {crashes} crashes");
    rig.restart().await;
    rig.settle().await;
    assert_eq!(count(&rig.get(V1, "Stack", "dev").await), 1);
    assert_eq!((rig.read("thing.calls"), rig.output_secrets().await.len()), ("create\n".into(), 1));
    let created = audit.since(Mark::START).await.by(&rig.user).resource("updates").verb("create");
    assert_eq!(created.matching(|request| request.code == Some(201)).len(), 1);
    assert!(rig.updates().await[0]["metadata"]["finalizers"].is_null());
}

#[tokio::test]
async fn a_status_that_has_fallen_behind_starts_no_run_twice() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({})).await;
    rig.request("again").await;
    let before = rig.ready_after(2).await;
    rig.settle().await;
    rig.patch_status(
        V1,
        "Stack",
        "dev",
        json!({"runCount": null, "lastUpdate": null, "conditions": null}),
    )
    .await;
    assert_eq!(last(&rig.ready_after(2).await)["name"], last(&before)["name"]);
    assert_eq!(rig.updates().await.len(), 2);
}

#[tokio::test]
async fn losing_the_agent_mid_run_fails_the_run_releases_its_lock_and_does_not_create_blindly() {
    let mut rig = mid_run(json!({"retryMaxBackoffDurationSeconds": 1})).await;
    let locks = rig.path("backend/.pulumi/locks/organization/app/dev");
    assert!(std::fs::read_dir(&locks).unwrap().next().is_some(), "the run holds no lock");
    rig.lose_workspace().await;
    rig.remove("thing.hold-create");

    let stack = rig.says("dev", "Stalled", "PendingCreates", "Thing::thing was interrupted").await;
    assert_eq!((count(&stack), rig.read("thing.calls")), (2, "create\n".into()));
    let retry = rig.update(&stack, "lastUpdate").await;
    assert_mentions(&retry["status"]["warnings"], "released the lock of an interrupted run");
    let reasons: Vec<_> = rig
        .updates()
        .await
        .iter()
        .map(|update| condition(update, "Failed")["reason"].clone())
        .collect();
    assert!(reasons.contains(&json!("Aborted")), "{reasons:?}");

    rig.stack("dev", json!({"clearPendingCreates": true})).await;
    rig.ready_after(3).await;
    assert_eq!(rig.read("thing"), "one");
    rig.announces("PulumiWarning", "forgot the interrupted creation").await;
}

#[tokio::test]
async fn a_create_outlives_its_deleted_workspace_and_is_not_made_again() {
    let rig = mid_run(json!({"retryMaxBackoffDurationSeconds": 1})).await;
    rig.delete(AUTO, "Workspace", "dev").await;
    rig.wait_until_paused().await;
    rig.remove("thing.hold-create");
    rig.until(is_ready).await;
    assert_eq!(rig.read("thing.calls").matches("create").count(), 1);
}

#[tokio::test]
async fn a_foreground_deletion_during_a_create_destroys_what_that_made() {
    let rig = mid_run(json!({"destroyOnFinalize": true})).await;
    rig.api(V1, "Stack").await.delete("dev", &kube::api::DeleteParams::foreground()).await.unwrap();
    rig.wait_until_paused().await;
    rig.remove("thing.hold-create");
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert_eq!(rig.read("thing.calls"), "create\ndelete\n");
}

#[tokio::test]
async fn a_foreground_deletion_that_cuts_a_create_short_says_so_and_ends() {
    let rig = mid_run(json!({"destroyOnFinalize": true})).await;
    rig.api(V1, "Stack").await.delete("dev", &kube::api::DeleteParams::foreground()).await.unwrap();
    rig.wait_until_gone(V1, "Stack", "dev").await;
    rig.announces("PulumiWarning", "Thing::thing was interrupted; it may exist").await;
    reconcile_testkit::eventually("its Updates to go", || async {
        let left = rig.updates().await;
        if left.is_empty() { Ok(()) } else { Err(json!(left)) }
    })
    .await;
}

#[tokio::test]
async fn the_run_after_a_lost_drift_check_may_release_its_lock() {
    let mut rig = Rig::start().await;
    rig.write("thing.hold-read", "");
    rig.deploy("one", json!({"driftDetection": {"intervalSeconds": 3600}})).await;
    rig.backdate("dev").await;
    rig.wait_for_calls("create\nread\n").await;
    rig.lose_workspace().await;
    rig.says("dev", "Drifted", "CheckFailed", "its workspace was lost").await;

    rig.request("again").await;
    let stack = rig.until(|stack| count(stack) == 3).await;
    assert!(is_ready(&stack) && stack["status"]["deadRuns"].is_null(), "{stack:#}");
    // This CLI's drift check takes no lock, though older ones' do.
    let run = rig.update(&stack, "lastUpdate").await;
    assert_eq!(run["spec"]["recovery"]["deadRuns"][0]["host"], run["status"]["agent"]["host"]);
}

#[tokio::test]
async fn a_first_run_that_is_lost_with_its_pod_has_recorded_what_a_destroy_needs() {
    let mut rig = mid_run(json!({"retryLimit": 0, "destroyOnFinalize": true})).await;
    rig.lose_workspace().await;
    let stack = rig.says("dev", "Stalled", "UpdateFailed", "its workspace was lost").await;
    assert_eq!(stack["status"]["projectInfo"], json!({"name": "app", "runtime": "yaml"}));
    rig.delete(V1, "Program", "app").await;
    rig.withdraw("dev").await;
    for warning in ["Thing::thing was interrupted; it may exist", "released the lock"] {
        rig.announces("PulumiWarning", warning).await;
    }
}

#[tokio::test]
async fn a_lost_update_does_not_wedge_its_stack() {
    let mut rig = mid_run(json!({"retryMaxBackoffDurationSeconds": 1})).await;
    let stack = rig.until(|stack| stack["status"]["currentUpdate"].is_object()).await;
    let name = stack["status"]["currentUpdate"]["name"].as_str().unwrap();
    rig.controller.kill();
    rig.patch(AUTO, "Update", name, json!({"metadata": {"finalizers": null}})).await;
    rig.delete(AUTO, "Update", name).await;
    rig.restart().await;
    rig.until(|stack| {
        last(stack)["state"] == "failed" && stack["status"]["currentUpdate"].is_object()
    })
    .await;
    rig.remove("thing.hold-create");
    assert_eq!(count(&rig.ready_after(2).await), 2);
    assert_eq!(
        rig.read("thing.calls").matches("create").count(),
        1,
        "the retry waited for the lost run"
    );
}
