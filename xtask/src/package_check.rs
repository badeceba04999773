//! `cargo xtask check-package`: the published crates must be enough to build and test an operator.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::command::Run;
use crate::image::VERSION;
use crate::workspace;

const PUBLISHED: [&str; 5] =
    ["secret-redactor", "server-kit", "reconcile-core", "operator-shell", "reconcile-testkit"];
/// Those that an operator names itself. They bring the others.
const DIRECT: [&str; 3] = ["reconcile-core", "operator-shell", "reconcile-testkit"];
const EXAMPLE: &str = "crates/example-operator";

pub fn run() -> Result<()> {
    let (outside, target) = (tempfile::tempdir()?, workspace::target_folder()?);
    let project = outside.path().join("site");
    copy(&workspace::root().join(EXAMPLE), &project)?;
    // With the same versions and profile, most dependencies are already built.
    fs::copy(workspace::root().join("Cargo.lock"), project.join("Cargo.lock"))?;
    let manifest = project.join("Cargo.toml");
    fs::write(&manifest, standalone(&fs::read_to_string(&manifest)?)?)?;

    workspace::cargo()
        .args(["package", "--no-verify", "--allow-dirty", "--exclude-lockfile"])
        .args(PUBLISHED.map(|name| format!("--package={name}")))
        .run()?;
    for name in PUBLISHED {
        let unpacked = project.join(format!("packaged/{name}-{VERSION}"));
        unpack(&target.join(format!("package/{name}-{VERSION}.crate")), &project.join("packaged"))?;
        for file in ["README.md", "LICENSE"] {
            ensure!(unpacked.join(file).is_file(), "the package of {name} has no {file}");
        }
    }
    check_features(&project)?;

    let mut test = workspace::cargo();
    test.current_dir(&project).arg("test").arg("--target-dir").arg(&target);
    // With an empty cache and no override, the testkit has to fetch its own control plane.
    test.env("XDG_CACHE_HOME", outside.path().join("cache"));
    for (name, _) in env::vars_os().filter(|(name, _)| names_a_program(name)) {
        test.env_remove(name);
    }
    test.run()?;
    ensure!(outside.path().join("cache/fixpoint/tools").is_dir(), "no control plane was fetched");
    println!("ok: {EXAMPLE} passes its tests on the packages of {}", PUBLISHED.join(", "));
    Ok(())
}

/// The example's manifest as a user would write it, with the packages in the registry's place.
fn standalone(manifest: &str) -> Result<String> {
    let mut manifest = manifest.replace("[lints]\nworkspace = true\n", "");
    manifest += "[profile.dev]\ndebug = \"line-tables-only\"\n";
    manifest += "[profile.dev.package.\"*\"]\ndebug = false\n[patch.crates-io]\n";
    for name in DIRECT {
        let by_path = format!("path = \"../{name}\"");
        ensure!(manifest.contains(&by_path), "the example does not depend on {name}");
        manifest = manifest.replace(&by_path, &format!("version = \"={VERSION}\""));
    }
    for name in PUBLISHED {
        writeln!(manifest, "{name} = {{ path = \"packaged/{name}-{VERSION}\" }}")?;
    }
    Ok(manifest)
}

/// The Kubernetes version is the user's to choose, and kube's unstable types stay switched off.
fn check_features(project: &Path) -> Result<()> {
    let packages = workspace::metadata(project, &[])?["packages"].take();
    let packages = packages.as_array().into_iter().flatten();
    let ours: Vec<_> = packages.filter(|it| PUBLISHED.iter().any(|n| it["name"] == *n)).collect();
    ensure!(ours.len() == PUBLISHED.len(), "the example does not use each package once");
    for package in ours {
        let imposed = imposed_features(&package["dependencies"]);
        ensure!(imposed.is_empty(), "{} imposes {}", package["name"], imposed.join(", "));
    }
    Ok(())
}

fn imposed_features(dependencies: &Value) -> Vec<String> {
    let mut imposed = Vec::new();
    for dependency in dependencies.as_array().into_iter().flatten().filter(|it| it["kind"] != "dev")
    {
        let name = dependency["name"].as_str().unwrap_or_default();
        let features = dependency["features"].as_array().into_iter().flatten();
        let forbidden = |feature: &&str| match name {
            "k8s-openapi" => feature.starts_with("v1_") || ["earliest", "latest"].contains(feature),
            _ => name.starts_with("kube") && feature.starts_with("unstable"),
        };
        let features = features.filter_map(Value::as_str).filter(forbidden);
        imposed.extend(features.map(|feature| format!("{name}/{feature}")));
    }
    imposed
}

fn names_a_program(variable: &OsStr) -> bool {
    variable.to_string_lossy().starts_with("FIXPOINT_") && variable != "FIXPOINT_CONDA_CHANNEL"
}

fn unpack(package: &Path, into: &Path) -> Result<()> {
    let file = fs::File::open(package).with_context(|| format!("no {}", package.display()))?;
    let mut archive = tar::Archive::new(GzDecoder::new(file));
    // A package's files all carry one old date, by which cargo would reuse an earlier build.
    archive.set_preserve_mtime(false);
    Ok(archive.unpack(into)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        fs::copy(from, to)?;
        return Ok(());
    }
    fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_or_unstable_feature_is_imposed_unless_only_tests_ask_for_it() {
        let dependencies = json!([
            {"name": "k8s-openapi", "kind": null, "features": ["schemars", "v1_34"]},
            {"name": "k8s-openapi", "kind": "dev", "features": ["latest"]},
            {"name": "kube", "kind": null, "features": ["runtime", "unstable-runtime"]},
        ]);
        assert_eq!(imposed_features(&dependencies), ["k8s-openapi/v1_34", "kube/unstable-runtime"]);
    }
}
