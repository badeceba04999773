//! Always deletable.

use serde_json::json;

use crate::rig::{AUTO, FINALIZER, Rig, V1, count, is_ready, last, secret_ref, with};

#[tokio::test]
async fn a_destroy_needs_neither_the_source_nor_the_config_and_backs_off_while_it_fails() {
    let rig = Rig::start().await;
    rig.secret("login", json!({"password": "s3cret-value"})).await;
    let spec = json!({"destroyOnFinalize": true, "refresh": true, "secretsRef": {"password": secret_ref("login", "password")}});
    rig.deploy("one", spec).await;
    rig.delete(V1, "Program", "app").await;
    rig.delete("v1", "Secret", "login").await;
    rig.write("thing.fail-delete", "still in use");
    rig.write("thing.fail-read", "cannot be read back");

    rig.delete(V1, "Stack", "dev").await;
    let stack = rig.says("dev", "Reconciling", "RetryingAfterFailure", "still in use").await;
    assert_eq!(
        (&last(&stack)["type"], &stack["metadata"]["finalizers"]),
        (&json!("destroy"), &json!([FINALIZER]))
    );
    // However often it has failed, it waits out its backoff.
    rig.patch_status(V1, "Stack", "dev", json!({"lastUpdate": {"failures": 5}})).await;
    let mark = rig.settle().await;
    rig.assert_quiet_since(mark).await;

    rig.remove("thing.fail-delete");
    rig.backdate("dev").await;
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert!(!rig.path("thing").exists() && !rig.state().is_empty());
    for (version, kind) in [(AUTO, "Update"), (AUTO, "Workspace")] {
        reconcile_testkit::eventually("its dependents to go", || async {
            rig.list(version, kind).await.first().map_or(Ok(()), |left| Err(left.to_string()))
        })
        .await;
    }
}

#[tokio::test]
async fn deletion_waits_for_the_run_and_then_leaves_the_resources() {
    let rig = Rig::start().await;
    rig.write("thing.hold-create", "");
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({})).await;
    rig.wait_for_calls("create\n").await;
    rig.delete(V1, "Stack", "dev").await;
    rig.until(|stack| stack["status"]["observedGeneration"] == 2 && count(stack) == 0).await;
    rig.remove("thing.hold-create");
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert_eq!(rig.read("thing"), "one");
}

#[tokio::test]
async fn a_foreground_deletion_destroys_too() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"destroyOnFinalize": true})).await;
    rig.api(V1, "Stack").await.delete("dev", &kube::api::DeleteParams::foreground()).await.unwrap();
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert_eq!(rig.read("thing.calls"), "create\ndelete\n");
}

#[tokio::test]
async fn a_stack_that_never_ran_is_not_held_by_its_missing_source() {
    let rig = Rig::start().await;
    let source = json!({"sourceRef": {"apiVersion": "absent.example.com/v1", "kind": "Absent", "name": "x"}});
    rig.stack("dev", json!({"destroyOnFinalize": true, "fluxSource": source})).await;
    rig.says("dev", "Stalled", "SourceUnavailable", "no namespaced kind Absent").await;
    rig.delete(V1, "Stack", "dev").await;
    rig.wait_until_gone(V1, "Stack", "dev").await;
}

#[tokio::test]
async fn a_terminating_namespace_keeps_the_finalizer_and_says_what_to_do() {
    let mut rig = Rig::start().await;
    // The namespace takes its own RoleBindings with it.
    rig.cluster
        .grant(&rig.user, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))
        .await;
    rig.deploy("one", json!({"destroyOnFinalize": true})).await;
    rig.cluster.delete("v1", "Namespace", rig.name()).await;
    rig.says("dev", "Stalled", "NamespaceTerminating", "set destroyOnFinalize to false").await;
    rig.patch(V1, "Stack", "dev", json!({"spec": {"destroyOnFinalize": false}})).await;
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert_eq!(rig.read("thing"), "one");
    rig.controller.assert_running();
}

#[tokio::test]
async fn a_stack_that_only_planned_destroys_nothing_and_nor_does_an_orphaning_deletion() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"destroyOnFinalize": true})).await;
    rig.api(V1, "Stack").await.delete("dev", &kube::api::DeleteParams::orphan()).await.unwrap();
    rig.wait_until_gone(V1, "Stack", "dev").await;

    rig.program(rig.thing("two")).await;
    let spec = json!({"stack": "dev", "requireApproval": true, "destroyOnFinalize": true});
    rig.stack("trial", spec).await;
    rig.says("trial", "Reconciling", "AwaitingApproval", "update 1").await;
    rig.withdraw("trial").await;
    assert_eq!((rig.read("thing"), rig.read("thing.calls")), ("one".into(), "create\n".into()));
}

#[tokio::test]
async fn a_deletion_whose_cascade_nothing_shows_any_more_waits_to_be_told() {
    let mut rig = Rig::start().await;
    let spec = json!({"destroyOnFinalize": true, "workspaceReclaimPolicy": "Delete"});
    let stack = rig.deploy("one", spec).await;
    rig.wait_until_gone(AUTO, "Workspace", "dev").await;
    let update = last(&stack)["name"].as_str().unwrap();
    rig.delete(AUTO, "Update", update).await;
    rig.wait_until_gone(AUTO, "Update", update).await;

    rig.controller.kill();
    rig.api(V1, "Stack").await.delete("dev", &kube::api::DeleteParams::orphan()).await.unwrap();
    rig.until(|stack| stack["metadata"]["finalizers"].as_array().unwrap().len() == 1).await;
    // More versions than are searched stand in for etcd's compaction.
    for version in 0..100 {
        rig.annotate("example.com/version", &version.to_string()).await;
    }
    rig.restart().await;
    rig.says("dev", "Stalled", "DestroyBlocked", "--cascade=orphan").await;
    assert_eq!(rig.read("thing"), "one");

    rig.annotate("fixpoint.dev/deletion-policy", "Delete").await;
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert!(!rig.path("thing").exists());
}

#[tokio::test]
async fn a_destroy_does_not_take_a_stack_that_was_made_again_for_the_deployed_one() {
    let mut rig = Rig::start().await;
    let spec = json!({"destroyOnFinalize": true, "retryMaxBackoffDurationSeconds": 1});
    rig.deploy("one", spec).await;
    let (state, saved) = (rig.path("backend/.pulumi"), rig.path("saved"));
    std::fs::rename(&state, &saved).unwrap();
    rig.lose_workspace().await;
    // As a workspace pod does when it starts again. A local agent waits until it is needed.
    rig.write("Pulumi.yaml", "{name: app, runtime: yaml}");
    let mut init = std::process::Command::new(rig.pulumi.path_of(pulumi_testkit::programs::PULUMI));
    init.envs(rig.pulumi.env()).current_dir(rig.path(""));
    let made =
        init.args(["stack", "init", "--no-select", "organization/app/dev"]).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    rig.remove("Pulumi.yaml");

    rig.delete(V1, "Stack", "dev").await;
    rig.says("dev", "Reconciling", "RetryingAfterFailure", "the stack is new and empty").await;
    assert_eq!(rig.read("thing"), "one");
    std::fs::rename(saved.join("stacks/app/dev.json"), state.join("stacks/app/dev.json")).unwrap();
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert!(!rig.path("thing").exists());
}

#[tokio::test]
async fn a_destroy_acts_where_the_last_update_did_and_creates_no_stack() {
    let mut rig = Rig::start().await;
    let (repository, source) = rig.repository().await;
    std::fs::create_dir(rig.path("own")).unwrap();
    let backend = json!({"url": format!("file://{}", rig.path("own").display())});
    let project =
        with(&rig.thing("one"), &json!({"name": "app", "runtime": "yaml", "backend": backend}));
    repository.commit_files(&[("Pulumi.yaml", &project.to_string())]);
    let unset = json!({"PULUMI_BACKEND_URL": {"type": "Literal", "literal": {"value": ""}}});
    let spec = with(&source, &json!({"envRefs": unset, "destroyOnFinalize": true}));
    rig.stack("dev", spec).await;
    assert_eq!(
        rig.ready_after(1).await["status"]["deployed"]["location"]["backend"],
        backend["url"]
    );

    // Its source goes, its spec now names another stack and backend, and its state is mislaid.
    rig.controller.kill();
    rig.stack("dev", with(&source, &json!({"stack": "typo", "destroyOnFinalize": true}))).await;
    rig.delete("v1", "Secret", "git").await;
    rig.delete(V1, "Stack", "dev").await;
    let (state, aside) = (rig.path("own/.pulumi/stacks"), rig.path("aside"));
    std::fs::rename(&state, &aside).unwrap();
    rig.restart().await;
    rig.says("dev", "Stalled", "WorkspaceFailed", "no stack named").await;
    rig.announces("DestroyWithoutSource", "does not exist").await;

    std::fs::rename(aside, state).unwrap();
    rig.wait_until_gone(V1, "Stack", "dev").await;
    assert!(!rig.path("thing").exists() && !rig.path("backend/.pulumi/stacks").exists());
}

#[tokio::test]
async fn a_failed_destroy_hides_secrets_that_only_the_state_still_has() {
    let rig = Rig::start().await;
    rig.secret("db", json!({"login": r#"{"password": "plum-canary"}"#})).await;
    let config = json!({"configuration": {"login": {"type": "String", "secret": true}}});
    rig.program(with(&rig.thing("${login}"), &config)).await;
    rig.secret("kept", json!({"token": "lime-canary"})).await;
    let secrets = json!({"login": secret_ref("db", "login"), "token": secret_ref("kept", "token")});
    rig.stack("dev", json!({"secretsRef": secrets, "destroyOnFinalize": true})).await;
    rig.ready_after(1).await;
    rig.delete(V1, "Program", "app").await;
    rig.delete("v1", "Secret", "db").await;
    rig.write("thing.fail-delete", "refused plum-canary and lime-canary");
    rig.delete(V1, "Stack", "dev").await;
    let said = "refused [secret] and [secret]\nThe whole log: ";
    rig.says("dev", "Reconciling", "RetryingAfterFailure", said).await;
    let log = std::fs::read_to_string(rig.folder("dev").join("agent.log")).unwrap();
    assert!(log.contains("error: refused [secret]") && !log.contains("-canary"), "{log}");
}

#[tokio::test]
async fn a_prerequisite_is_destroyed_after_the_stack_that_goes_with_it() {
    let rig = Rig::start().await;
    let mut program = rig.thing("one");
    program["resources"]["thing"]["properties"]["path"] =
        format!("{}/${{pulumi.stack}}", rig.path("").display()).into();
    rig.program(program).await;
    rig.stack("net", json!({"destroyOnFinalize": true})).await;
    rig.stack("dev", json!({"destroyOnFinalize": true, "prerequisites": [{"name": "net"}]})).await;
    rig.until(is_ready).await;
    rig.write("dev.fail-delete", "still busy");
    rig.delete(V1, "Stack", "dev").await;
    rig.delete(V1, "Stack", "net").await;
    rig.says("dev", "Reconciling", "RetryingAfterFailure", "still busy").await;
    rig.says("net", "Reconciling", "AwaitingDependents", r#"Stack "dev" depends on it"#).await;
    assert_eq!(rig.read("net.calls"), "create\n");
    rig.remove("dev.fail-delete");
    rig.backdate("dev").await;
    rig.wait_until_gone(V1, "Stack", "net").await;
    assert!(!rig.path("net").exists() && !rig.path("dev").exists());
}
