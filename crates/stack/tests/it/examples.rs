//! The guide's quick start and `examples/stack`, as they are written.

#[path = "../../../../xtask/tests/support/walkthrough.rs"]
mod walkthrough;

use std::process::Command;

use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, Controller};
use serde_json::json;

use crate::rig::PROGRAM;

#[tokio::test]
async fn the_quick_start_and_the_examples_do_what_they_say() {
    let (pulumi, cluster) = (Pulumi::install_with_kubernetes(), Cluster::start().await);
    for crd in stack::crds() {
        cluster.install_crd(json!(crd)).await;
    }
    let mut command = Command::new(PROGRAM);
    // The examples must bring their own backend and passphrase.
    command.envs(pulumi.env());
    command.env_remove("PULUMI_BACKEND_URL").env_remove("PULUMI_CONFIG_PASSPHRASE");
    command.arg("--workspace-mode=local").arg("--kubeconfig").arg(cluster.kubeconfig());
    command.arg("--workspace-root").arg(pulumi.scratch().join("workspaces"));
    // Programs inherit KUBECONFIG, and so have the rights that they would have in a pod.
    let pod = cluster.user_named("system:serviceaccount:stack-example:default", None).await;
    let mut controller = Controller::spawn(command, &pod);
    controller.wait_until_ready().await;
    walkthrough::Reader::new(&cluster).follow("stack").await;
}
