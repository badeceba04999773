//! `cargo xtask check-install`: what `cargo install` gives must run on its own.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use reconcile_testkit::{Cluster, Controller};

use crate::command::Run;
use crate::image::catalog::{self, Role};
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// The controller to check [default: all]
    controller: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let root = workspace::root();
    let repository =
        url::Url::from_file_path(root).map_err(|()| anyhow!("the checkout has no URL"))?;
    let runtime = tokio::runtime::Runtime::new()?;
    for controller in catalog::select(args.controller.as_deref())? {
        ensure!(controller.role == Role::Controller, "{} is not a controller", controller.name);
        let path = format!("crates/{}", controller.name);
        for source in [&["--path", &path][..], &["--git", repository.as_str(), controller.name]] {
            let home = tempfile::tempdir()?;
            let mut install = workspace::cargo();
            install
                .args(["install", "--debug", "--locked"])
                .args(source)
                .arg("--root")
                .arg(home.path());
            // Its own folder: `--git` builds another copy of the sources under the same names.
            install.arg("--target-dir").arg(root.join("target/check-install")).run()?;
            runtime.block_on(runs_alone(home.path(), controller.program))?;
            println!("ok: cargo install {}", source.join(" "));
        }
    }
    Ok(())
}

/// With no environment and no file but itself, it installs its CRDs, gets ready and stops cleanly.
async fn runs_alone(home: &Path, program: &str) -> Result<()> {
    let command = || {
        let mut command = Command::new(home.join("bin").join(program));
        command.env_clear().current_dir(home);
        command
    };
    let version = command().arg("--version").stdout_text()?;
    ensure!(version.contains(crate::image::VERSION), "{program} --version printed {version:?}");

    let cluster = Cluster::start().await;
    let crds = cluster.apply_yaml(&command().arg("crds").stdout_text()?).await;
    ensure!(!crds.is_empty(), "{program} crds printed nothing");
    let mut controller = Controller::spawn(command(), &cluster.admin_user(program).await);
    controller.wait_until_ready().await;
    let status = controller.stop().await;
    ensure!(status.success(), "{program} ended with {status}:\n{}", controller.log());
    Ok(())
}
