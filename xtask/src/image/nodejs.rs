//! Node.js and npm for a test image, copied from this machine, with Pulumi's SDK under `/opt/sdk`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use pulumi_testkit::languages::NODE_SDK;
use reconcile_testkit::tools;

use super::catalog::Files;
use super::git::with_libraries;
use crate::command::Run;

const NEEDS: &str = "this image needs Node.js 20 or later with npm, as nodejs.org builds it";

pub fn files() -> Result<Files> {
    let node = Command::new("node").args(["--print", "process.execPath"]).stdout_text();
    let node = node.context(NEEDS)?.trim().to_owned();
    let npm = Path::new(&node).with_file_name("../lib/node_modules/npm");
    let script = |command: &str| format!("#!/bin/sh\nexec {command} \"$@\"\n").into_bytes();
    let mut files = vec![
        ("node".to_owned(), script(&format!("'{node}'"))),
        ("npm".to_owned(), script("node /opt/npm/bin/npm-cli.js")),
    ];
    files.extend(with_libraries([node])?);
    copy(&npm, "opt/npm", &mut files).context(NEEDS)?;
    copy(&tools::path(NODE_SDK)?, "opt/sdk", &mut files)?;
    Ok(files)
}

fn copy(from: &Path, to: &str, files: &mut Files) -> Result<()> {
    let unreadable = || format!("cannot read {}", from.display());
    if !from.is_dir() {
        files.push((to.to_owned(), fs::read(from).with_context(unreadable)?));
        return Ok(());
    }
    for entry in fs::read_dir(from).with_context(unreadable)? {
        let name = entry?.file_name();
        // Source maps are much of the size, and nothing needs them.
        if Path::new(&name).extension().is_none_or(|extension| extension != "map") {
            copy(&from.join(&name), &format!("{to}/{}", name.display()), files)?;
        }
    }
    Ok(())
}
