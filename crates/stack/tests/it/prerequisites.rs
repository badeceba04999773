//! Stacks that wait for each other.

use serde_json::json;

use crate::rig::{Rig, V1, count, is_ready, last, with};

#[tokio::test]
async fn a_stack_waits_for_its_prerequisite_and_asks_a_stale_one_to_run_once() {
    let rig = Rig::start().await;
    rig.program(json!({"outputs": {"a": 1}})).await;
    let needs = |within| json!({"prerequisites": [{"name": "base", "requirement": {"succeededWithinDuration": within}}]});
    rig.stack("dev", needs("1h")).await;
    rig.says(
        "dev",
        "Reconciling",
        "PrerequisiteNotSatisfied",
        r#"prerequisite "base" does not exist"#,
    )
    .await;
    rig.stack("base", json!({"prerequisites": [{"name": "dev"}]})).await;
    rig.says("dev", "Stalled", "SpecInvalid", "cycle: dev -> base -> dev").await;
    rig.says("base", "Stalled", "SpecInvalid", "cycle: base -> dev -> base").await;
    rig.stack("base", json!({})).await;
    rig.ready_after(1).await;
    let first = rig.wait_for(V1, "Stack", "base", is_ready).await;

    rig.stack("dev", needs("0s")).await;
    rig.ready_after(2).await;
    rig.settle().await;
    let base = rig.get(V1, "Stack", "base").await;
    assert_eq!(
        last(&base)["reconcileRequest"],
        format!("after-{}", last(&first)["name"].as_str().unwrap())
    );
    assert_eq!([count(&base), count(&rig.get(V1, "Stack", "dev").await)], [2, 2]);
}

#[tokio::test]
async fn one_commit_reaches_the_prerequisite_first_and_new_outputs_cause_a_run() {
    let rig = Rig::start().await;
    let (repository, source) = rig.repository().await;
    let net = |version: &str| {
        let value = format!("{version} ${{size}}");
        let head =
            json!({"name": "net", "runtime": "yaml", "config": {"size": {"default": "small"}}});
        with(&rig.thing(&value), &head).to_string()
    };
    let reference = json!({"type": "pulumi:pulumi:StackReference", "properties": {"name": "organization/net/net"}});
    let app = json!({
        "name": "app", "runtime": "yaml", "resources": {"net": reference},
        "outputs": {"sees": r#"${net.outputs["value"]}"#},
    });
    repository
        .commit_files(&[("net/Pulumi.yaml", &net("one")), ("app/Pulumi.yaml", &app.to_string())]);
    let source = with(&source, &json!({"resyncFrequencySeconds": 3600}));
    let base = with(&source, &json!({"repoDir": "net"}));
    rig.stack("net", base.clone()).await;
    rig.stack("dev", with(&source, &json!({"repoDir": "app", "prerequisites": [{"name": "net"}]})))
        .await;
    rig.ready_after(1).await;

    rig.write("thing.hold-update", "");
    repository.commit_files(&[("net/Pulumi.yaml", &net("two"))]);
    rig.request("now").await;
    rig.wait_for_calls("create\nupdate\n").await;
    rig.says("dev", "Reconciling", "PrerequisiteNotSatisfied", "net").await;
    rig.remove("thing.hold-update");
    assert_eq!(rig.ready_after(2).await["status"]["outputs"]["sees"], "two small");

    rig.stack("net", with(&base, &json!({"config": {"size": "large"}}))).await;
    let stack = rig.ready_after(3).await;
    assert_eq!(stack["status"]["outputs"]["sees"], "two large");
    assert_eq!((count(&stack), &last(&stack)["changedInputs"]), (3, &json!(["prerequisites.net"])));
}
