//! Getting a controller ready to run outside a cluster.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use reconcile_testkit::{Cluster, parse_yaml};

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
