//! Outputs: in the status, in the Update's Secret, and under a stable name.

use reconcile_testkit::{condition, eventually};
use serde_json::json;

use crate::rig::{Rig, V1, assert_mentions, entry, is_ready, last};

#[tokio::test]
async fn outputs_follow_the_program_and_old_secrets_go_with_their_updates() {
    let rig = Rig::start().await;
    let outputs =
        json!({"url": "db:5432", "a b": 1, "a_b": 2, "login": {"password": {"fn::secret": "s3"}}});
    rig.program(json!({"outputs": outputs})).await;
    rig.stack("dev", json!({"historyLimit": 1, "writeOutputsToSecret": {"name": "stable"}})).await;
    let stack = rig.ready_after(1).await;
    assert_eq!(
        stack["status"]["outputs"],
        json!({"url": "db:5432", "a_b": 2, "login": "[secret]"})
    );
    assert_mentions(condition(&stack, "OutputsComplete"), "has the same key as another output");
    let name = format!("{}-stack-outputs", stack["status"]["lastUpdate"]["name"].as_str().unwrap());
    let secret = rig.get("v1", "Secret", &name).await;
    assert_eq!(
        [entry(&secret, "url"), entry(&secret, "login")],
        [r#""db:5432""#, r#"{"password":"s3"}"#]
    );
    assert_eq!(secret["metadata"]["annotations"]["pulumi.com/secrets"], r#"["login"]"#);
    assert_eq!(secret["immutable"], true);
    assert_eq!(entry(&rig.get("v1", "Secret", "stable").await, "url"), "db:5432");

    rig.patch("v1", "Secret", "stable", json!({"stringData": {"url": "edited"}})).await;
    rig.wait_for("v1", "Secret", "stable", |secret| entry(secret, "url") == "db:5432").await;

    rig.program(json!({"outputs": {"port": 1}})).await;
    assert_eq!(rig.ready_after(2).await["status"]["outputs"], json!({"port": 1}));
    assert_eq!(rig.get("v1", "Secret", "stable").await["data"], json!({"port": "MQ=="}));
    rig.wait_until_gone("v1", "Secret", &name).await;

    rig.program(json!({"variables": {"unused": 1}})).await;
    assert!(rig.ready_after(3).await["status"]["outputs"].is_null());
    assert!(entry(&rig.get("v1", "Secret", "stable").await, "port").is_empty());
    eventually("one Update and no Secret", || async {
        let counts = (rig.updates().await.len(), rig.output_secrets().await.len());
        if counts == (1, 0) { Ok(()) } else { Err(format!("{counts:?}")) }
    })
    .await;
}

#[tokio::test]
async fn what_only_looks_like_ours_is_neither_written_nor_deleted() {
    let rig = Rig::start().await;
    let labels = json!({"pulumi.com/component": "stack", "pulumi.com/stack-name": "dev"});
    let metadata = |name| json!({"name": name, "labels": labels});
    let theirs = rig
        .create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("taken")}))
        .await;
    let spec = json!({"workspaceName": "dev", "stackName": "dev", "type": "destroy"});
    rig.create(json!({"apiVersion": crate::rig::AUTO, "kind": "Update", "metadata": metadata("dev-1"), "spec": spec})).await;

    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({"historyLimit": 0, "writeOutputsToSecret": {"name": "taken"}})).await;
    rig.says(
        "dev",
        "Stalled",
        "SpecInvalid",
        "taken: it already exists, and does not belong to Stack",
    )
    .await;
    for name in ["mine", "renamed"] {
        rig.stack("dev", json!({"historyLimit": 0, "writeOutputsToSecret": {"name": name}})).await;
        rig.wait_for(V1, "Stack", "dev", is_ready).await;
    }
    assert_eq!(entry(&rig.get("v1", "Secret", "renamed").await, "value"), "one");
    assert!(rig.find("v1", "Secret", "mine").await.is_none());
    assert_eq!(rig.get("v1", "Secret", "taken").await, theirs);
    rig.settle().await;
    let stray = rig.get(crate::rig::AUTO, "Update", "dev-1").await;
    assert_eq!(condition(&stray, "Failed")["reason"], "Canceled");
    assert_eq!(rig.updates().await.len(), 2);
}

#[tokio::test]
async fn deleted_secrets_are_restored_without_an_update() {
    let rig = Rig::start().await;
    let before = rig.deploy("one", json!({"writeOutputsToSecret": {"name": "stable"}})).await;
    let name = before["status"]["outputsSecret"].as_str().unwrap();
    rig.settle().await;
    rig.delete("v1", "Secret", name).await;
    rig.delete("v1", "Secret", "stable").await;
    let after = rig.ready_after(2).await;
    assert_eq!((last(&after), &after["status"]["outputsSecret"]), (last(&before), &json!(name)));
    assert_eq!(entry(&rig.get("v1", "Secret", name).await, "value"), r#""one""#);
    assert_eq!(entry(&rig.get("v1", "Secret", "stable").await, "value"), "one");
    let mark = rig.settle().await;
    rig.assert_quiet_since(mark).await;
}
