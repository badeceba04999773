//! The guide's quick start and `examples/doresource`, as they are written.

#[path = "../../../../xtask/tests/support/walkthrough.rs"]
mod walkthrough;

use std::process::Command;

use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, Controller};
use serde_json::json;

use crate::world::install_crds;

#[tokio::test]
async fn the_quick_start_and_the_examples_do_what_they_say() {
    let (pulumi, cluster) = (Pulumi::install_with_kubernetes(), Cluster::start().await);
    install_crds(&cluster).await;
    let namespace = json!({"name": "doresource"});
    cluster.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})).await;
    let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
    command.envs(pulumi.env()).arg("--runner-work-dir").arg(pulumi.scratch().join("runners"));
    command.args(["--runner-mode=exec", "--pod-namespace=doresource"]);
    let mut controller = Controller::spawn(command, &cluster.admin_user("doresource").await);
    controller.wait_until_ready().await;
    walkthrough::Reader::new(&cluster).follow("doresource").await;
}
