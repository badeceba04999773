//! Forget what is gone, with the real Kubernetes provider.

use pulumi_testkit::Pulumi;
use reconcile_testkit::Port;
use serde_json::{Value, json};

use crate::rig::{Rig, cluster};

fn deployment(rig: &Rig, selector: &str) -> Value {
    let pod = json!({"metadata": {"labels": {"app": selector}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    // There is no node to run its pods, and a deletion that is not awaited must be immediate.
    let annotations = json!({"pulumi.com/skipAwait": "true", "pulumi.com/deletionPropagationPolicy": "background"});
    let metadata = json!({"name": "web", "namespace": rig.name(), "annotations": annotations});
    let spec =
        json!({"replicas": 0, "selector": {"matchLabels": {"app": selector}}, "template": pod});
    let web = json!({"type": "kubernetes:apps/v1:Deployment", "properties": {"metadata": metadata, "spec": spec}});
    json!({"resources": {"web": web}})
}

async fn uid(rig: &Rig) -> String {
    rig.get("apps/v1", "Deployment", "web").await["metadata"]["uid"].as_str().unwrap().to_owned()
}

async fn delete_by_hand(rig: &Rig) {
    rig.delete("apps/v1", "Deployment", "web").await;
    rig.wait_until_gone("apps/v1", "Deployment", "web").await;
}

#[tokio::test]
async fn a_deployment_that_is_gone_is_recreated_and_one_out_of_reach_is_kept() {
    let mut rig = Rig::with(cluster().await, Pulumi::install_with_kubernetes(), &[]).await;
    let kubeconfig = std::fs::read_to_string(rig.cluster.kubeconfig()).unwrap();
    rig.write("kubeconfig", &kubeconfig);
    let env =
        json!({"KUBECONFIG": {"type": "Literal", "literal": {"value": rig.path("kubeconfig")}}});
    let spec = |refresh: bool, retries: u32| json!({"envRefs": env, "refresh": refresh, "retryLimit": retries, "retryMaxBackoffDurationSeconds": 1});
    rig.program(deployment(&rig, "a")).await;
    rig.stack("dev", spec(true, 0)).await;
    rig.ready_after(1).await;
    let first = uid(&rig).await;

    delete_by_hand(&rig).await;
    rig.request("refresh").await;
    rig.ready_after(2).await;
    assert_ne!(uid(&rig).await, first);

    // A run without a refresh meets nothing to patch, and its retry looks at the cluster.
    delete_by_hand(&rig).await;
    let mut edited = deployment(&rig, "a");
    edited["resources"]["web"]["properties"]["spec"]["minReadySeconds"] = 1.into();
    rig.controller.kill();
    rig.program(edited).await;
    rig.stack("dev", spec(false, 1)).await;
    rig.restart().await;
    let retry = rig.update(&rig.ready_after(4).await, "lastUpdate").await;
    assert_eq!(retry["spec"]["message"], "Backoff time elapsed: 1s");
    uid(&rig).await;

    // A new selector means deleting before creating, and this one the server refuses.
    rig.controller.kill();
    rig.program(deployment(&rig, "not a label")).await;
    rig.stack("dev", spec(false, 0)).await;
    rig.restart().await;
    rig.says("dev", "Stalled", "UpdateFailed", "not a label").await;
    assert!(rig.find("apps/v1", "Deployment", "web").await.is_none());
    rig.program(deployment(&rig, "a")).await;
    rig.ready_after(6).await;
    let recreated = uid(&rig).await;

    let closed = Port::reserve();
    rig.write(
        "kubeconfig",
        &kubeconfig.replace(&rig.cluster.url(), &format!("https://{}", closed.address())),
    );
    rig.stack("dev", spec(true, 0)).await;
    rig.says("dev", "Stalled", "UpdateFailed", "unreachable").await;
    assert!(rig.state().contains(&recreated));
}

#[tokio::test]
async fn the_automatic_retry_of_a_run_that_met_a_missing_resource_recreates_it() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"retryMaxBackoffDurationSeconds": 1})).await;
    rig.remove("thing");
    rig.program(rig.thing("two")).await;
    rig.ready_after(3).await;
    assert_eq!(
        (rig.read("thing"), rig.read("thing.calls")),
        ("two".into(), "create\nread\ncreate\n".into())
    );
}
