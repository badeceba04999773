//! Objects as the Pulumi Kubernetes Operator leaves them.

use futures::{StreamExt, stream};
use reconcile_testkit::{condition, eventually};
use serde_json::{Value, json};

use crate::git_servers::Repository;
use crate::rig::{AUTO, FINALIZER, Rig, V1, count, is_ready, last, owned_by, secret_ref};

const UPSTREAM: &str = "pulumi-kubernetes-operator";

pub fn true_since_now(kind: &str, reason: &str) -> Value {
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap();
    json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": now})
}

/// With the controller stopped, makes a Stack whose run `dev-last` succeeded, and its Workspace.
pub async fn synced_by_upstream(rig: &Rig) -> (Value, Value) {
    rig.program(rig.thing("one")).await;
    rig.secret("login", json!({"password": "first"})).await;
    rig.stack("dev", json!({"secretsRef": {"password": secret_ref("login", "password")}, "retryMaxBackoffDurationSeconds": 1})).await;
    let upstream = rig.as_manager(UPSTREAM);
    upstream.patch(V1, "Stack", "dev", json!({"metadata": {"finalizers": [FINALIZER]}})).await;
    let last = json!({
        "name": "dev-last", "type": "up", "generation": 1, "state": "succeeded", "failures": 0,
        "lastAttemptedCommit": "1", "lastSuccessfulCommit": "1", "lastResyncTime": "2020-01-01T00:00:00Z",
    });
    let ready = [true_since_now("Ready", "ProcessingCompleted")];
    let status = json!({"observedGeneration": 1, "lastUpdate": last, "outputs": {"value": "one"}, "conditions": ready});
    let stack = upstream.patch_status(V1, "Stack", "dev", status).await;

    let folder = "/var/run/secrets/stacks.pulumi.com/secrets/login";
    let pulumi =
        json!({"name": "pulumi", "volumeMounts": [{"name": "secret-login", "mountPath": folder}]});
    let spec = json!({
        "flux": {"url": format!("http://operator.system:80/programs/{}/app/1", rig.name()), "digest": "sha256:00"},
        "podTemplate": {"spec": {"containers": [pulumi], "volumes": [{"name": "secret-login", "secret": {"secretName": "login"}}]}},
        "stacks": [{"name": "dev", "create": true, "config": [
            {"key": "password", "secret": true, "valueFrom": {"path": format!("{folder}/password")}},
        ]}],
    });
    let metadata = json!({"name": "dev", "ownerReferences": [owned_by(&stack, true)]});
    upstream
        .apply(json!({"apiVersion": AUTO, "kind": "Workspace", "metadata": metadata, "spec": spec}))
        .await;
    let status =
        json!({"observedGeneration": 1, "conditions": [true_since_now("Ready", "Succeeded")]});
    (stack, upstream.patch_status(AUTO, "Workspace", "dev", status).await)
}

pub async fn update(
    rig: &Rig,
    (stack, workspace): &(Value, Value),
    name: &str,
    held: bool,
    status: Value,
) -> Value {
    let owners = [owned_by(workspace, true), owned_by(stack, false)];
    let metadata =
        json!({"name": name, "ownerReferences": owners, "finalizers": held.then_some([FINALIZER])});
    let spec = json!({"workspaceName": "dev", "stackName": "dev", "type": "up", "ttlAfterCompleted": "24h0m0s"});
    let upstream = rig.as_manager(UPSTREAM);
    upstream
        .create(json!({"apiVersion": AUTO, "kind": "Update", "metadata": metadata, "spec": spec}))
        .await;
    upstream.patch_status(AUTO, "Update", name, status).await
}

async fn finished(rig: &Rig, owners: &(Value, Value), name: &str, held: bool) {
    let secret = format!("{name}-stack-outputs");
    let status = json!({"outputs": secret, "conditions": [true_since_now("Complete", "Updated")]});
    let update = update(rig, owners, name, held, status).await;
    let metadata = json!({
        "name": secret, "labels": {"auto.pulumi.com/component": "update"},
        "annotations": {"pulumi.com/secrets": "[]"}, "ownerReferences": [owned_by(&update, true)],
    });
    rig.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": "\"one\""}})).await;
}

#[tokio::test]
async fn a_synced_stack_is_not_rerun_and_its_backlog_is_cleared_gradually() {
    let mut rig = Rig::start().await;
    rig.controller.kill();
    let owners = synced_by_upstream(&rig).await;
    // The one in use is the oldest, so that only its use can save it.
    finished(&rig, &owners, "dev-last", true).await;
    let backlog = async |index: u32| {
        finished(&rig, &owners, &format!("dev-{index:x}"), index.is_multiple_of(50)).await;
    };
    stream::iter(1..1000).for_each_concurrent(16, &backlog).await;
    let mark = rig.cluster.audit().mark();
    rig.restart().await;

    let deadline = reconcile_testkit::DEADLINE * 3;
    reconcile_testkit::eventually_within(deadline, "the backlog to go", || async {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        let deleted =
            rig.cluster.audit().since(mark).await.by(&rig.user).resource("updates").verb("delete");
        if deleted.len() >= 990 { Ok(()) } else { Err(deleted.len()) }
    })
    .await;
    rig.settle().await;
    assert_eq!((rig.updates().await.len(), rig.output_secrets().await.len()), (10, 10));
    assert!(rig.get(AUTO, "Update", "dev-last").await["metadata"]["finalizers"].is_null());
    let stack = rig.get(V1, "Stack", "dev").await;
    assert!(is_ready(&stack) && count(&stack) == 0 && !rig.path("thing").exists());
    assert_eq!(stack["status"]["outputsSecret"], "dev-last-stack-outputs");
    rig.get("v1", "Secret", "dev-last-stack-outputs").await;
    let writes = rig.cluster.audit().since(mark).await.by(&rig.user);
    writes.resource("workspaces").assert_quiet();
    let deletes = writes.resource("updates").verb("delete");
    let spread = deletes[deletes.len() - 1].received.duration_since(deletes[0].received);
    assert!(spread.as_secs() >= 15, "the backlog went in {spread:?}");

    rig.secret("login", json!({"password": "second"})).await;
    assert_eq!(last(&rig.ready_after(1).await)["changedInputs"], json!(["secretsRef.password"]));
    assert!(rig.get(AUTO, "Workspace", "dev").await["spec"]["podTemplate"].is_null());
}

#[tokio::test]
async fn a_stack_synced_to_an_annotated_tag_is_not_rerun() {
    let mut rig = Rig::start().await;
    rig.controller.kill();
    let repository = Repository::create(rig.path("repository"));
    repository.commit("app");
    repository.git(&["tag", "--annotate", "--message=v1", "v1"]);
    let url = repository.over_http(&["git:token"], true).await;
    rig.secret("git", json!({"accessToken": "token"})).await;
    let spec = json!({"projectRepo": url, "branch": "refs/tags/v1", "repoDir": "app", "gitAuthSecret": "git"});
    rig.stack("dev", spec).await;
    let tag = repository.git(&["rev-parse", "v1"]);
    let ran = json!({"name": "dev-last", "type": "up", "generation": 1, "state": "succeeded", "lastAttemptedCommit": tag});
    rig.patch_status(V1, "Stack", "dev", json!({"lastUpdate": ran})).await;
    rig.restart().await;
    assert_eq!(count(&rig.ready_after(0).await), 0);

    rig.request("again").await;
    assert_eq!(last(&rig.ready_after(1).await)["changedInputs"], json!(["request"]));
}

#[tokio::test]
async fn a_run_that_upstream_left_unfinished_counts_as_interrupted() {
    let mut rig = Rig::start().await;
    rig.controller.kill();
    let owners = synced_by_upstream(&rig).await;
    update(
        &rig,
        &owners,
        "dev-cut",
        true,
        json!({"conditions": [true_since_now("Progressing", "Progressing")]}),
    )
    .await;
    rig.patch_status(
        V1,
        "Stack",
        "dev",
        json!({"currentUpdate": {"name": "dev-cut", "generation": 1, "commit": "1"}}),
    )
    .await;
    rig.restart().await;

    let retry = rig.update(&rig.ready_after(2).await, "lastUpdate").await;
    assert_eq!(retry["spec"]["recovery"]["deadRuns"][0]["host"], "dev-workspace-0");
    eventually("the finalizer to go", || async {
        let cut = rig.get(AUTO, "Update", "dev-cut").await;
        assert_eq!(condition(&cut, "Failed")["reason"], "Aborted");
        if cut["metadata"]["finalizers"].is_null() { Ok(()) } else { Err(cut) }
    })
    .await;
}
