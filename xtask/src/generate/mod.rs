//! `cargo xtask generate`: each chart's CRDs and the API reference, from what the controllers print,
//! each chart's copy of the library chart, and the protobuf types.

#[cfg(test)]
mod chart_tests;
mod library;
mod protobuf;
mod reference;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// Only this controller [default: every one that has a chart]
    controller: Option<String>,
    /// Write nothing, and fail if a file is stale
    #[arg(long)]
    check: bool,
}

/// What each path should hold. `None` for a file that should no longer exist.
type Files = BTreeMap<PathBuf, Option<String>>;

pub fn run(args: &Args) -> Result<()> {
    let root = workspace::root();
    let mut controllers = controllers(root)?;
    if let Some(name) = &args.controller {
        ensure!(controllers.contains(name), "no chart is named {name}; there are {controllers:?}");
        controllers = vec![name.clone()];
    }
    let mut stale = only_stale(root, protobuf::types(root)?);
    if !args.check {
        // First, since the controllers are compiled from them.
        write(root, &std::mem::take(&mut stale))?;
    }
    for name in &controllers {
        stale.extend(stale_files(root, name, &print_crds(name)?)?);
        stale.extend(only_stale(root, library::copy(root, name)?));
    }
    if args.check {
        let paths: Vec<_> = stale.keys().collect();
        ensure!(paths.is_empty(), "run `cargo xtask generate`; these are stale: {paths:#?}");
    }
    write(root, &stale)
}

fn controllers(root: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root.join("charts")).context("cannot list the charts")? {
        let entry = entry?;
        if entry.file_name() != "library" && entry.path().join("Chart.yaml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

fn print_crds(controller: &str) -> Result<String> {
    let binary = format!("{controller}-controller");
    let mut cargo = workspace::cargo();
    cargo.args(["run", "--quiet", "--bin", &binary, "--", "crds"]).stderr(Stdio::inherit());
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "`{binary} crds` ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The files under `root` that differ from what the YAML stream `printed` calls for.
fn stale_files(root: &Path, controller: &str, printed: &str) -> Result<Files> {
    let folder = Path::new("charts").join(controller).join("files/crds");
    let mut files = Files::new();
    for entry in fs::read_dir(root.join(&folder)).into_iter().flatten() {
        files.insert(folder.join(entry?.file_name()), None);
    }

    let mut crds = Vec::new();
    for document in format!("\n{printed}").split("\n---\n").filter(|text| !text.trim().is_empty()) {
        let crd: Value = serde_saphyr::from_str(document).context("cannot read a printed CRD")?;
        let name = crd["metadata"]["name"].as_str().context("a printed CRD has no name")?;
        let text = format!("# Written by `cargo xtask generate`.\n{}\n", document.trim_end());
        files.insert(folder.join(format!("{name}.yaml")), Some(text));
        crds.push(crd);
    }
    ensure!(!crds.is_empty(), "`{controller}-controller crds` printed nothing");
    let page = reference::page(controller, &crds);
    files.insert(format!("docs/api/{controller}.md").into(), Some(page));
    Ok(only_stale(root, files))
}

fn only_stale(root: &Path, mut files: Files) -> Files {
    // Git may check text out with CRLF.
    let read = |path: &Path| fs::read_to_string(root.join(path)).map(|t| t.replace("\r\n", "\n"));
    files.retain(|path, wanted| read(path).ok() != *wanted);
    files
}

fn write(root: &Path, files: &Files) -> Result<()> {
    for (relative, text) in files {
        let path = root.join(relative);
        match text {
            Some(text) => fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| fs::write(&path, text)),
            None => fs::remove_file(&path),
        }
        .with_context(|| format!("cannot change {}", path.display()))?;
        println!("{} {}", if text.is_some() { "wrote" } else { "removed" }, relative.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_files_are_current() {
        run(&Args { controller: None, check: true }).unwrap();
    }

    #[test]
    fn missing_changed_and_leftover_files_are_stale_until_written() {
        let root = tempfile::tempdir().unwrap();
        let crd = |name: &str, kind: &str| {
            format!("---\nmetadata: {{name: {name}}}\nspec: {{names: {{kind: {kind}}}}}\n")
        };
        let regenerate = |printed: &str| {
            let stale = stale_files(root.path(), "c", printed).unwrap();
            write(root.path(), &stale).unwrap();
            stale.keys().map(|path| path.file_name().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let both = crd("a", "A") + &crd("b", "B");
        assert_eq!(regenerate(&both), ["a.yaml", "b.yaml", "c.md"]);
        assert!(regenerate(&both).is_empty());
        assert_eq!(regenerate(&crd("a", "A")), ["b.yaml", "c.md"]);
        assert_eq!(regenerate(&crd("a", "Z")), ["a.yaml", "c.md"]);
        assert!(!root.path().join("charts/c/files/crds/b.yaml").exists());
    }
}
