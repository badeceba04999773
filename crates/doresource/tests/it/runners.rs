//! Runners in the cluster, as far as they go without a kubelet. The end-to-end tests run them.

use std::process::Command;

use reconcile_testkit::{Cluster, Controller, Scope, eventually};
use serde_json::json;

use crate::world::{PACKAGE, install_crds, object};

async fn start(cluster: &Cluster, mode: &str) -> (Scope, Controller) {
    let (home, user) = (cluster.namespace("system").await, cluster.admin_user(mode).await);
    let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
    command.args([
        "--runner-mode",
        mode,
        "--runner-image=localhost/none",
        "--plugin-cache-pvc=plugins",
    ]);
    command.args(["--watch-namespaces", home.name(), "--pod-namespace", home.name()]);
    command.arg("--metrics-secure=false");
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;
    (home, controller)
}

#[tokio::test]
async fn a_call_starts_a_pool_pod_or_a_job_with_the_plugin_cache() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    for (mode, api, kind, name, pod) in [
        ("pool", "v1", "Pod", "do-runner-", "/spec"),
        ("job", "batch/v1", "Job", "do-schema-", "/spec/template/spec"),
    ] {
        let (home, _controller) = start(&cluster, mode).await;
        home.apply(object("DoProviderConfig", "cloud", &json!({"package": PACKAGE}))).await;
        let runner = eventually("a runner", || async {
            home.list(api, kind).await.pop().ok_or("there is none")
        })
        .await;
        assert!(runner["metadata"]["name"].as_str().unwrap().starts_with(name), "{runner}");
        assert_eq!(runner["metadata"]["labels"]["fixpoint.dev/runner"], mode);
        let mount = &runner.pointer(pod).unwrap()["containers"][0]["volumeMounts"][2];
        assert!(mount["name"] == "plugin-cache" && mount["readOnly"] != true, "{mount}");
    }
}

#[tokio::test]
async fn only_our_own_pool_pods_are_removed_and_only_once_they_have_ended() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    let (home, _controller) = start(&cluster, "pool").await;

    // One pod is looked at at a time, so the last goes only after the others have been spared.
    for (name, keys, phase) in [
        ("do-runner-busy", "do-runner-busy-1", "Running"),
        ("do-runner-lookalike", "theirs", "Succeeded"),
        ("do-runner-ended", "do-runner-ended-1", "Succeeded"),
    ] {
        let metadata = json!({"name": name, "labels": {"fixpoint.dev/runner": "pool"}});
        let spec = json!({
            "containers": [{"name": "doplane", "image": "localhost/none"}],
            "volumes": [{"name": "keys", "secret": {"secretName": keys}}],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        home.create(pod).await;
        home.patch_status("v1", "Pod", name, json!({"phase": phase})).await;
    }
    home.wait_until_gone("v1", "Pod", "do-runner-ended").await;
    assert_eq!(home.list("v1", "Pod").await.len(), 2);
}
