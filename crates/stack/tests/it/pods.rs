//! What pod mode applies. The end-to-end suite runs the pods.

use pulumi_testkit::Pulumi;
use reconcile_testkit::condition;
use serde_json::{Value, json};

use crate::{
    rig::{AUTO, PROGRAM, Rig, V1, cluster, secret_ref},
    take_over::{synced_by_upstream, true_since_now, update},
};

const SET: &str = "dev-workspace";

async fn start() -> Rig {
    let flags = ["--workspace-mode=pod", "--agent-image=agent", "--pod-sa-name=default"];
    Rig::with(cluster().await, Pulumi::install(), &flags).await
}

#[tokio::test]
async fn the_pod_is_admitted_as_restricted_outlives_config_edits_and_is_repaired() {
    let mut rig = start().await;
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    rig.cluster.patch("v1", "Namespace", rig.name(), restricted).await;
    rig.program(rig.thing("one")).await;
    rig.secret("login", json!({"password": "s3"})).await;
    rig.stack("dev", json!({"config": {"k": 1}})).await;
    rig.wait_until_exists("v1", "Pod", "dev-workspace-0").await;
    rig.says("dev", "Reconciling", "StackProcessing", "the pod is starting").await;
    assert_eq!(rig.get("v1", "Service", SET).await["spec"]["clusterIP"], "None");

    let mark = rig.settle().await;
    rig.patch("v1", "Pod", "dev-workspace-0", json!({"metadata": {"labels": {"seen": "yes"}}}))
        .await;
    rig.restart().await;
    rig.assert_quiet_since(mark).await;

    rig.stack(
        "dev",
        json!({"config": {"k": 2}, "secretsRef": {"p": secret_ref("login", "password")}}),
    )
    .await;
    rig.program(rig.thing("two")).await;
    let caught_up = |workspace: &Value| {
        workspace["spec"]["flux"]["url"].as_str().unwrap().ends_with("/2")
            && workspace["status"]["observedGeneration"] == workspace["metadata"]["generation"]
    };
    rig.wait_for(AUTO, "Workspace", "dev", caught_up).await;
    assert_eq!(rig.get("apps/v1", "StatefulSet", SET).await["metadata"]["generation"], 1);

    rig.patch("apps/v1", "StatefulSet", SET, json!({"spec": {"replicas": 0}})).await;
    rig.wait_for("apps/v1", "StatefulSet", SET, |set| set["spec"]["replicas"] == 1).await;

    rig.stack(
        "dev",
        json!({"workspaceTemplate": {"spec": {"podTemplate": {"spec": {"nodeSelectr": {}}}}}}),
    )
    .await;
    rig.says("dev", "Stalled", "WorkspaceFailed", "nodeSelectr").await;

    let reads = rig.cluster.audit().since(reconcile_testkit::Mark::START).await.by(&rig.user);
    let pods = reads.resource("pods").verb("watch");
    assert!(
        !pods.is_empty() && pods.iter().all(|watch| watch.uri.contains("labelSelector")),
        "{pods}"
    );
    assert!(
        reads.resource("secrets").verb("list").iter().all(|list| list.uri.ends_with("limit=1")),
        "{reads}"
    );
}

#[tokio::test]
async fn a_run_that_is_out_of_reach_says_so_and_fails_only_once_its_pod_is_gone() {
    let mut rig = start().await;
    rig.program(rig.thing("one")).await;
    let stack = rig.stack("dev", json!({"retryLimit": 0})).await;
    let pod = rig.wait_until_exists("v1", "Pod", "dev-workspace-0").await;
    rig.controller.kill();
    let owners = (stack, rig.get(AUTO, "Workspace", "dev").await);
    let agent = json!({"instance": "i", "host": "dev-workspace-0", "pod": pod["metadata"]["uid"]});
    let started = [true_since_now("Progressing", "Progressing")];
    update(&rig, &owners, "dev-1", true, json!({"agent": agent, "conditions": started})).await;
    let run = json!({"currentUpdate": {"name": "dev-1", "generation": 1, "commit": "1"}});
    rig.patch_status(V1, "Stack", "dev", run).await;
    rig.restart().await;

    rig.says("dev", "Reconciling", "StackProcessing", "its agent is out of reach").await;
    let mark = rig.settle().await;
    rig.assert_quiet_since(mark).await;
    rig.delete("v1", "Pod", "dev-workspace-0").await;
    rig.wait_for_condition(AUTO, "Update", "dev-1", "Failed", "True").await;
}

#[tokio::test]
async fn upstreams_pod_stays_until_the_next_run() {
    let mut rig = start().await;
    rig.controller.kill();
    let (_, workspace) = synced_by_upstream(&rig).await;
    let labels =
        json!({"auto.pulumi.com/component": "workspace", "auto.pulumi.com/workspace-name": "dev"});
    let pod = json!({
        "metadata": {"labels": labels, "annotations": {"auto.pulumi.com/initialized": "true"}},
        "spec": {"containers": [{"name": "pulumi", "image": "old", "args": ["--skip-install"]}]},
    });
    let metadata = json!({"name": SET, "labels": labels, "ownerReferences": [crate::rig::owned_by(&workspace, true)]});
    // An early release's policy, which cannot be changed in place.
    let spec = json!({"selector": {"matchLabels": labels}, "serviceName": SET, "podManagementPolicy": "OrderedReady", "template": pod});
    let set =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec});
    let old = rig.as_manager("pulumi-kubernetes-operator").apply(set).await;
    rig.wait_until_exists("v1", "Pod", "dev-workspace-0").await;
    let mark = rig.cluster.audit().mark();
    rig.restart().await;
    rig.until(|stack| stack["status"]["lastUpdate"]["fingerprint"].is_string()).await;
    rig.settle().await;
    let writes = rig.cluster.audit().since(mark).await.by(&rig.user).mutating();
    assert!(
        writes.iter().all(|write| ["stacks", "programs"].contains(&&*write.resource)),
        "{writes}"
    );

    rig.request("again").await;
    let new = rig
        .wait_for("apps/v1", "StatefulSet", SET, |set| {
            set["metadata"]["uid"] != old["metadata"]["uid"]
        })
        .await;
    assert_eq!(new["spec"]["template"]["spec"]["containers"][0]["command"][0], "/share/agent");
    assert_eq!(condition(&rig.get(V1, "Stack", "dev").await, "Ready")["status"], "False");
}

#[tokio::test]
async fn pod_mode_without_its_flags_is_refused() {
    let user = cluster().await.user("stack").await;
    let mut command = std::process::Command::new(PROGRAM);
    command.env_clear().env("KUBECONFIG", user.kubeconfig()).arg("--health-probe-bind-address=0");
    let mut process = reconcile_testkit::Process::spawn(command);
    assert!(!process.wait_for_exit().await.success());
    assert!(process.log().contains("--agent-image is needed, unless --workspace-mode=local"));
}
