//! `spec.paths`. A restart stands in for the poll period, since it has the branch looked at again.

use serde_json::{Value, json};

use crate::{
    approval::next_plan,
    rig::{Rig, V1, count, is_ready, last, with},
};

fn project(rig: &Rig, value: &str) -> String {
    with(&rig.thing(value), &json!({"name": "app", "runtime": "yaml"})).to_string()
}

async fn skips(rig: &mut Rig, commit: &str) -> Value {
    rig.restart().await;
    rig.until(|stack| stack["status"]["skipped"]["commit"] == commit).await
}

#[tokio::test]
async fn only_a_commit_that_touches_the_paths_causes_a_run_or_a_new_plan() {
    let mut rig = Rig::start().await;
    let (repository, source) = rig.repository().await;
    repository.git(&["config", "uploadpack.allowFilter", "true"]);
    let first = repository.commit_files(&[("app/Pulumi.yaml", &project(&rig, "one"))]);
    let spec = with(&source, &json!({"repoDir": "app", "paths": ["./app/", "lib*", "!**/*.md"]}));
    rig.stack("dev", spec.clone()).await;
    rig.ready_after(1).await;

    let other = repository.commit_files(&[("application/main.go", ""), ("app/README.md", "")]);
    let stack = skips(&mut rig, &other).await;
    assert!(is_ready(&stack) && count(&stack) == 1 && last(&stack)["lastAttemptedCommit"] == first);
    let mark = rig.settle().await;
    rig.restart().await;
    rig.assert_quiet_since(mark).await;

    // The commit that matters is not the newest.
    repository.commit_files(&[("libs/deep/a.ts", "")]);
    let newest = repository.commit_files(&[("docs/a", "")]);
    rig.restart().await;
    let stack = rig.ready_after(2).await;
    assert!(last(&stack)["lastAttemptedCommit"] == newest && stack["status"]["skipped"].is_null());

    let planned = repository.commit_files(&[("app/Pulumi.yaml", &project(&rig, "two"))]);
    rig.stack("dev", with(&spec, &json!({"requireApproval": true}))).await;
    let plan = next_plan(&rig, "").await;
    let other = repository.commit_files(&[("docs/b", "")]);
    assert_eq!(skips(&mut rig, &other).await["status"]["plan"]["id"], plan);
    rig.annotate("fixpoint.dev/approved-plan", &plan).await;
    let stack = rig.ready_after(4).await;
    assert!(last(&stack)["lastAttemptedCommit"] == planned && rig.read("thing") == "two");
}

#[tokio::test]
async fn a_prerequisite_is_not_run_for_a_commit_that_it_passes_over() {
    let mut rig = Rig::start().await;
    let (repository, source) = rig.repository().await;
    repository.commit("app");
    let spec = with(&source, &json!({"repoDir": "app"}));
    rig.stack("network", with(&spec, &json!({"paths": ["app"]}))).await;
    rig.stack("dev", with(&spec, &json!({"prerequisites": [{"name": "network"}]}))).await;
    rig.ready_after(1).await;
    repository.commit_files(&[("docs/a", "")]);
    rig.request("poll").await;
    rig.ready_after(2).await;
    assert_eq!(count(&rig.get(V1, "Stack", "network").await), 1);

    // A misspelt path must not keep every commit from being deployed.
    rig.stack("dev", with(&spec, &json!({"paths": ["apq"]}))).await;
    rig.ready_after(3).await;
    repository.commit_files(&[("docs/b", "")]);
    rig.restart().await;
    rig.ready_after(4).await;
    rig.announces("PathsIgnored", "they match no file").await;

    rig.stack("dev", with(&spec, &json!({"paths": ["app", "../lib"]}))).await;
    rig.says("dev", "Stalled", "SpecInvalid", "paths[1] has `..`").await;
    rig.program(json!({})).await;
    rig.stack("dev", json!({"paths": ["app"]})).await;
    rig.says("dev", "Stalled", "SpecInvalid", "paths is for a git source").await;
}
