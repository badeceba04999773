//! Runs that fail: what the status says, and when they are tried again.

use reconcile_testkit::condition;
use serde_json::json;

use crate::rig::{AUTO, Rig, V1, assert_mentions, count, last, owned_by};

#[tokio::test]
async fn a_failing_stack_names_the_resource_stalls_and_starts_afresh_on_a_new_revision() {
    let rig = Rig::start().await;
    rig.write("thing.fail-create", &format!("quota exceeded{}", "!".repeat(100_000)));
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({"retryMaxBackoffDurationSeconds": 1})).await;
    let stack = rig.says("dev", "Stalled", "UpdateFailed", "quota exceeded").await;
    assert_eq!((count(&stack), &last(&stack)["failures"]), (4, &json!(3)));
    assert_mentions(&last(&stack)["failure"]["resource"], "fixture:index:Thing::thing");
    assert!(
        condition(&stack, "Reconciling").is_null() && stack["status"].to_string().len() < 10_000
    );
    let retry = rig.update(&stack, "lastUpdate").await;
    assert_eq!(
        (&retry["spec"]["refresh"], &retry["spec"]["message"]),
        (&json!(true), &json!("Backoff time elapsed: 1s"))
    );
    assert_eq!(rig.controller.metrics().await.sum("stacks_failing", &[("name", "dev")]), Some(1.0));
    let mark = rig.settle().await;
    rig.assert_quiet_since(mark).await;

    // A stalled Stack is slow, but has not stopped for good.
    rig.backdate("dev").await;
    rig.until(|stack| last(stack)["failures"] == 4).await;

    rig.program(rig.thing("two")).await;
    rig.until(|stack| {
        last(stack)["lastAttemptedCommit"] == "2" && last(stack)["failures"].as_i64() < Some(3)
    })
    .await;
    rig.remove("thing.fail-create");
    assert_eq!(last(&rig.ready_after(7).await)["lastSuccessfulCommit"], "2");
}

#[tokio::test]
async fn a_run_that_hangs_times_out_and_holds_no_worker() {
    let rig = Rig::with(
        crate::rig::cluster().await,
        pulumi_testkit::Pulumi::install(),
        &["--max-concurrent-reconciles=1"],
    )
    .await;
    rig.write("thing.hold-create", "");
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({"retryLimit": 0})).await;
    rig.wait_for_calls("create\n").await;
    rig.stack("other", json!({"preview": true})).await;
    let previewed = rig.wait_for(V1, "Stack", "other", crate::rig::is_ready).await;
    assert_eq!(
        (&last(&previewed)["type"], &previewed["status"]["outputs"]),
        (&json!("preview"), &json!(null))
    );

    let running = rig.until(|stack| stack["status"]["currentUpdate"].is_object()).await;
    rig.delete(AUTO, "Update", running["status"]["currentUpdate"]["name"].as_str().unwrap()).await;
    assert_eq!(last(&rig.until(|stack| count(stack) == 1).await)["failure"]["reason"], "Canceled");

    let cut = "creation of urn:pulumi:dev::app::fixture:index:Thing::thing was interrupted";
    rig.announces("PulumiWarning", cut).await;
    rig.request("again").await;
    rig.says("dev", "Stalled", "PendingCreates", cut).await;
    assert_eq!(rig.read("thing.calls"), "create\n");

    let spec = json!({"retryLimit": 0, "runTimeoutSeconds": 2, "clearPendingCreates": true});
    rig.stack("dev", spec).await;
    let stack = rig.until(|stack| count(stack) == 3).await;
    assert_eq!(last(&stack)["failure"]["reason"], "TimedOut");
    assert_eq!(condition(&stack, "Stalled")["reason"], "UpdateFailed");
}

#[tokio::test]
async fn someone_elses_lock_is_left_alone_and_reported() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"retryMaxBackoffDurationSeconds": 1})).await;
    let folder = rig.path("backend/.pulumi/locks/organization/app/dev");
    std::fs::create_dir_all(&folder).unwrap();
    let lock = json!({"pid": 1, "username": "dana", "hostname": "laptop", "timestamp": jiff::Timestamp::now()});
    std::fs::write(folder.join("theirs.json"), lock.to_string()).unwrap();

    rig.program(rig.thing("two")).await;
    let stack = rig.until(|stack| last(stack)["failures"].as_i64() >= Some(3)).await;
    assert_eq!(last(&stack)["failure"]["reason"], "UpdateConflict");
    assert_mentions(&last(&stack)["message"], "dana@laptop");
    assert!(condition(&stack, "Stalled").is_null());
    assert_eq!(rig.read("thing"), "one");
    std::fs::remove_file(folder.join("theirs.json")).unwrap();
    rig.ready_after(3).await;
    assert_eq!(rig.read("thing"), "two");
}

#[tokio::test]
async fn a_workspace_and_an_update_work_without_a_stack() {
    let rig = Rig::start().await;
    let mut project = rig.thing("${data}");
    (project["name"], project["runtime"]) = ("app".into(), "yaml".into());
    project["configuration"] = json!({"data": {"type": "String"}});
    std::fs::create_dir(rig.path("project")).unwrap();
    rig.write("project/Pulumi.yaml", &project.to_string());
    let spec = json!({
        "local": {"dir": rig.path("project")},
        "env": [{"name": "WHO", "value": "world"}, {"name": "GREETING", "value": "hello $(WHO)"}],
        "stacks": [{"name": "dev", "create": true, "config": [{"key": "data", "valueFrom": {"env": "GREETING"}}]}],
    });
    let workspace = rig.create(json!({"apiVersion": AUTO, "kind": "Workspace", "metadata": {"name": "dev"}, "spec": spec})).await;
    let run = async |name: &str, spec| {
        let metadata = json!({"name": name, "ownerReferences": [owned_by(&workspace, true)]});
        rig.create(
            json!({"apiVersion": AUTO, "kind": "Update", "metadata": metadata, "spec": spec}),
        )
        .await;
    };
    run("up", json!({"workspaceName": "dev", "stackName": "dev", "type": "up"})).await;
    let up = rig.wait_for_condition(AUTO, "Update", "up", "Complete", "True").await;
    assert_eq!(
        (&up["status"]["outputs"], &up["status"]["changes"]),
        (&json!("up-stack-outputs"), &json!({"create": 2}))
    );
    assert_eq!(rig.read("thing"), "hello world");
    assert_mentions(&rig.get(AUTO, "Workspace", "dev").await["status"]["pulumiVersion"], "3.");

    let destroy = json!({"workspaceName": "dev", "stackName": "dev", "type": "destroy", "remove": true, "ttlAfterCompleted": "1s"});
    run("down", destroy).await;
    rig.wait_until_gone(AUTO, "Update", "down").await;
    assert!(!rig.path("thing").exists() && rig.state().is_empty());
}

#[tokio::test]
async fn a_retry_whose_refresh_fails_is_followed_by_a_plain_update() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"retryMaxBackoffDurationSeconds": 1, "retryLimit": 20})).await;
    rig.write("thing.fail-update", "busy");
    rig.write("thing.fail-read", "the old credential is revoked");
    rig.program(rig.thing("two")).await;
    rig.until(|stack| last(stack)["failure"]["refreshFailed"] == true).await;
    rig.remove("thing.fail-update");
    rig.ready_after(4).await;
    assert_eq!(rig.read("thing"), "two");
}
