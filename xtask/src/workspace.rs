//! The checkout, and cargo within it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::Run;

/// The root of the checkout.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// The cargo that runs this program, at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    // `cargo run` describes xtask in these. Some build scripts rerun when they change.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// The folder that cargo builds in.
pub fn target_folder() -> Result<PathBuf> {
    let metadata = metadata(root(), &["--no-deps"])?;
    Ok(metadata["target_directory"].as_str().context("cargo names no target folder")?.into())
}

/// What `cargo metadata` says of `project`.
pub fn metadata(project: &Path, flags: &[&str]) -> Result<Value> {
    let mut cargo = cargo();
    cargo.current_dir(project).args(["metadata", "--format-version=1"]).args(flags);
    Ok(serde_json::from_str(&cargo.stdout_text()?)?)
}

/// Has `cargo` reuse the usual target folder's builds, but leave the programs there alone, as
/// something may be running them. Its own go to the subfolder `name`.
pub fn build_aside(cargo: &mut Command, name: &str) -> Result<()> {
    let target = target_folder()?;
    cargo.env("CARGO_TARGET_DIR", target.join(name)).env("CARGO_BUILD_BUILD_DIR", target);
    Ok(())
}

/// Builds a binary and returns its path.
pub fn build(package: &str, binary: &str, profile: &str) -> Result<PathBuf> {
    build_with(&mut cargo(), package, binary, profile)
}

/// Builds a static, stripped binary of the checkout at `root`, and returns its path.
pub fn build_static(root: &Path, package: &str, binary: &str, profile: &str) -> Result<PathBuf> {
    build_with(&mut static_cargo(root)?, package, binary, profile)
}

/// Cargo at `root`, set to link programs statically.
pub fn static_cargo(root: &Path) -> Result<Command> {
    const WRAPPER: &str = "xtask/link-statically.sh";
    // Cargo tells builds of one crate apart by the wrapper's path, and not by the checkout's.
    let wrapper = root.join(WRAPPER);
    let ours = root == self::root();
    if !ours {
        fs::copy(self::root().join(WRAPPER), &wrapper)
            .with_context(|| format!("cannot write {}", wrapper.display()))?;
    }
    let mut cargo = cargo();
    cargo.current_dir(root).env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    build_aside(&mut cargo, if ours { "static" } else { "static-other" })?;
    Ok(cargo)
}

fn build_with(cargo: &mut Command, package: &str, binary: &str, profile: &str) -> Result<PathBuf> {
    cargo.args(["build", "--bin", binary, "--profile", profile]);
    // Development builds share their dependencies with the tests. Others hold no more than they need.
    match profile {
        "dev" => cargo.arg("--workspace"),
        _ => cargo.args(["--package", package]),
    };
    let messages = cargo.arg("--message-format=json-render-diagnostics").stdout_text()?;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().rev().find_map(executable).with_context(|| format!("cargo built no {binary}"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Otherwise the tests and the programs each build their own dependencies. Add what is missing to xtask.
    #[test]
    fn tests_turn_on_no_feature_that_the_programs_lack() {
        let features = |edges| {
            let tree = ["tree", "--workspace", "--locked", "--prefix=none", "--format={p}|{f}"];
            let text = cargo().args(tree).args(["--edges", edges]).stdout_text().unwrap();
            text.lines().map(|line| line.replace(" (*)", "")).collect::<BTreeSet<_>>()
        };
        let (programs, tests) = (features("normal,build"), features("normal,build,dev"));
        assert!(programs.len() > 100);
        assert_eq!(programs.difference(&tests).collect::<Vec<_>>(), [""; 0]);
    }
}
