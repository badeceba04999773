//! Always deletable.

use serde_json::json;

use crate::rig::{AUTO, FINALIZER, Rig, V1, count, last, secret_ref};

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
