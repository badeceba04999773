//! Pool pods, as far as they go without a kubelet. The end-to-end tests run them.

use std::process::Command;

use reconcile_testkit::{Cluster, Controller};
use serde_json::json;

use crate::world::install_crds;

#[tokio::test]
async fn only_our_own_pool_pods_are_removed_and_only_once_they_have_ended() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    let (home, user) = (cluster.namespace("system").await, cluster.admin_user("doresource").await);
    let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
    command.args(["--runner-image=localhost/none", "--metrics-secure=false"]);
    command.args(["--watch-namespaces", home.name(), "--pod-namespace", home.name()]);
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;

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
