//! The checkout, and cargo within it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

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

/// Builds a binary and returns its path. `flags` go to rustc for that binary alone.
pub fn build(package: &str, binary: &str, profile: &str, flags: &[&str]) -> Result<PathBuf> {
    let messages = cargo()
        .args(["rustc", "--package", package, "--bin", binary, "--profile", profile])
        .args(["--message-format=json-render-diagnostics", "--"])
        .args(flags)
        .stdout_text()?;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().rev().find_map(executable).with_context(|| format!("cargo built no {binary}"))
}
