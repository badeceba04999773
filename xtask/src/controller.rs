//! Getting a controller ready to run outside a cluster.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use reconcile_testkit::{Cluster, Controller, parse_yaml};

use crate::command::Run;
use crate::image::program;
use crate::workspace;

/// Builds `<name>-controller`, and returns its path. A release is the very program of its image.
pub fn build(name: &str, profile: &str) -> Result<PathBuf> {
    let binary = format!("{name}-controller");
    match profile {
        "release" => program::rust(name, &binary, profile),
        _ => workspace::build(name, &binary, profile),
    }
}

/// Installs the CRDs that a controller prints.
pub async fn install_crds(cluster: &Cluster, program: &Path) -> Result<()> {
    for crd in parse_yaml(&Command::new(program).arg("crds").stdout_text()?) {
        cluster.install_crd(crd).await;
    }
    Ok(())
}

/// Against a real API server, the controller installs its CRDs, gets ready and stops cleanly.
pub async fn check_starts(program: &str, command: impl Fn() -> Command) -> Result<()> {
    let cluster = Cluster::start().await;
    let crds = cluster.apply_yaml(&command().arg("crds").stdout_text()?).await;
    ensure!(!crds.is_empty(), "{program} crds printed nothing");
    let mut command = command();
    // By default, webhooks are served on every interface.
    command.env("WEBHOOK_BIND_ADDRESS", "127.0.0.1:0");
    // In a cluster, stack's chart supplies these.
    command.env("AGENT_IMAGE", "agent").env("POD_SA_NAME", "default");
    let mut controller = Controller::spawn(command, &cluster.admin_user(program).await);
    controller.wait_until_ready().await;
    let status = controller.stop().await;
    ensure!(status.success(), "{program} ended with {status}:\n{}", controller.log());
    Ok(())
}
