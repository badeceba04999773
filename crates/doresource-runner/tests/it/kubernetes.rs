//! Pulumi's own Kubernetes provider, on a real API server.

use std::fs;

use doresource_runner::protocol::{Code, Reply, Request, as_secret, secret};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, DeleteParams, Patch, PatchParams};
use pulumi_testkit::Pulumi;
use reconcile_testkit::Cluster;
use serde_json::json;

use crate::harness::{CANARY, World, create, credentials, delete, import, read, update};

#[tokio::test]
async fn objects_are_created_changed_missed_and_deleted() {
    let (world, cluster) = (World::with(Pulumi::install_with_kubernetes()), Cluster::start().await);
    let runner = world.start(&[]).await;
    let credentials =
        credentials(&[("KUBECONFIG_CONTENT", &fs::read_to_string(cluster.kubeconfig()).unwrap())]);
    let on = |kind: &str, request| Request {
        package: "kubernetes".into(),
        token: format!("kubernetes:{kind}"),
        credentials: credentials.clone(),
        ..request
    };
    let map = |request| on("core/v1:ConfigMap", request);
    let inputs =
        |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"k": value}});
    let config = kube::config::Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
    let maps: Api<ConfigMap> = Api::namespaced(config.try_into().unwrap(), "default");

    let state = runner.applied(&map(create("", inputs("one")))).await;
    let name = state.outputs.0["metadata"]["name"].as_str().unwrap();
    assert!(name.starts_with("demo-"), "{name}");
    assert_eq!(maps.get(name).await.unwrap().data.unwrap()["k"], "one");
    assert!(matches!(
        runner.call(&map(update("", &state, inputs("one")))).await,
        Reply::Unchanged(_)
    ));
    let replace = runner.call(&map(update("", &state, inputs("two")))).await;
    assert!(matches!(replace, Reply::NeedsReplacement { delete_first: false, .. }), "{replace:?}");
    let mut labelled = inputs("one");
    labelled["metadata"] = json!({"labels": {"a": "b"}});
    let state = runner.applied(&map(update("", &state, labelled))).await;
    assert_eq!(maps.get(name).await.unwrap().metadata.labels.unwrap()["a"], "b");
    assert_eq!(runner.present(&map(read("", &state))).await.1, [""; 0]);
    assert_eq!(runner.present(&map(import("", &state.id))).await.0.outputs.0["data"]["k"], "one");

    let edit = Patch::Merge(json!({"metadata": {"labels": {"a": "edited"}}}));
    maps.patch(name, &PatchParams::default(), &edit).await.unwrap();
    assert_eq!(runner.present(&map(read("", &state))).await.1, ["metadata.labels.a"]);

    // Unreachable is not absent, and a plugin that was started meanwhile does not stay blind.
    cluster.stop_api_server();
    let second = world.start(&[]).await;
    for runner in [&runner, &second] {
        assert_eq!(runner.failed(&map(read("", &state))).await.code, Code::OperationFailed);
    }
    cluster.start_api_server().await;
    second.present(&map(read("", &state))).await;
    maps.delete(name, &DeleteParams::default()).await.unwrap();
    assert_eq!(second.call(&map(read("", &state))).await, Reply::Absent);

    let hidden =
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"k": secret(json!(CANARY))}});
    let state = second.applied(&on("core/v1:Secret", create("", hidden))).await;
    assert!(as_secret(&state.outputs.0["data"]).is_some());
    assert_eq!(second.call(&on("core/v1:Secret", delete("", &state))).await, Reply::Deleted);
    assert_eq!(second.call(&on("core/v1:Secret", read("", &state))).await, Reply::Absent);

    // No pod runs here, so the provider gives up waiting with the object made.
    let labels = json!({"app": "a"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec});
    let waiting = Request { change_seconds: 8, ..on("apps/v1:Deployment", create("", workload)) };
    let failure = second.failed(&waiting).await;
    let half = failure.partial.as_ref().unwrap_or_else(|| panic!("no state: {failure:?}"));
    assert!(half.incomplete && !failure.indeterminate);
    assert_eq!(second.present(&on("apps/v1:Deployment", read("", half))).await.0.id, half.id);
    assert!(!world.log().contains(CANARY));
}
