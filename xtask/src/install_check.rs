//! `cargo xtask check-install`: what `cargo install` gives must run on its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::command::Run;
use crate::image::catalog::{self, Role};
use crate::{controller, workspace};

#[derive(clap::Args, Default)]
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
        if args.controller.is_none() && controller.role != Role::Controller {
            continue;
        }
        ensure!(controller.role == Role::Controller, "{} is not a controller", controller.name);
        let path = format!("crates/{}", controller.name);
        for source in [&["--path", &path][..], &["--git", repository.as_str(), controller.name]] {
            let home = tempfile::tempdir()?;
            install(source, home.path())?;
            runtime.block_on(runs_alone(home.path(), controller.program))?;
            println!("ok: cargo install {}", source.join(" "));
        }
    }
    Ok(())
}

/// Installs into `home`, reusing built dependencies but none of our own crates.
///
/// Cargo gives a crate the same fingerprint whether it comes from the checkout or from git, and
/// would pass one build off as the other. That is also why the target folder is not the usual one.
fn install(source: &[&str], home: &Path) -> Result<()> {
    let (root, target) = (workspace::root(), workspace::target_folder()?.join("check-install"));
    for entry in target.join("debug/.fingerprint").read_dir().into_iter().flatten() {
        let entry = entry?;
        if let Some((package, _hash)) = entry.file_name().to_string_lossy().rsplit_once('-')
            && root.join("crates").join(package).is_dir()
        {
            fs::remove_dir_all(entry.path())?;
        }
    }
    let messages = workspace::cargo()
        .args(["install", "--debug", "--locked", "--message-format=json-render-diagnostics"])
        .args(source)
        .arg("--root")
        .arg(home)
        .arg("--target-dir")
        .arg(&target)
        .stdout_text()?;
    let rebuilt = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .any(|artifact| artifact["executable"].is_string() && artifact["fresh"] == false);
    ensure!(rebuilt, "cargo reused an earlier build; delete {}", target.display());
    Ok(())
}

/// With none of our environment and no file but itself, it installs its CRDs, gets ready and stops cleanly.
async fn runs_alone(home: &Path, program: &str) -> Result<()> {
    let command = || {
        let mut command = Command::new(home.join("bin").join(program));
        command.env_clear().current_dir(home);
        command
    };
    let version = command().arg("--version").stdout_text()?;
    ensure!(version.contains(crate::image::VERSION), "{program} --version printed {version:?}");
    controller::check_starts(program, command).await
}
