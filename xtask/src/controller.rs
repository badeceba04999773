//! Getting a controller ready to run outside a cluster.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use reconcile_testkit::{Cluster, parse_yaml};

use crate::command::Run;
use crate::workspace;

/// Builds `<name>-controller`, and returns its path.
pub fn build(name: &str, profile: &str) -> Result<PathBuf> {
    workspace::build(name, &format!("{name}-controller"), profile, &[])
}

/// Installs the CRDs that a controller prints.
pub async fn install_crds(cluster: &Cluster, program: &Path) -> Result<()> {
    for crd in parse_yaml(&Command::new(program).arg("crds").stdout_text()?) {
        cluster.install_crd(crd).await;
    }
    Ok(())
}
