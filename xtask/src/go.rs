//! Go programs, each pinned by its own module in `xtask/tools`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::Run;
use crate::workspace;

/// Builds the tool `name` of the module `xtask/tools/name`, statically, into Go's build cache.
pub fn tool(name: &str) -> Result<PathBuf> {
    let mut go = Command::new("go");
    go.current_dir(workspace::root().join("xtask/tools").join(name)).env("CGO_ENABLED", "0");
    let path = go.args(["tool", "-n", name]).stdout_text();
    Ok(path.with_context(|| format!("cannot build {name}, which needs Go 1.24 or later"))?.into())
}
