//! Builds a program from a pinned Go module under `xtask/tools`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use aws_lc_rs::digest;
use reconcile_testkit::tools::{self, Tool};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("it is built with Go: put `go` 1.26 or later on PATH (https://go.dev/dl)")]
    NoGo(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("Go failed:\n{0}")]
    Build(String),
    #[error("cannot use {path}")]
    Io { path: PathBuf, source: io::Error },
}

/// Inlining and debug information cost much build time, and tests need neither.
const FLAGS: [&str; 4] =
    ["-mod=readonly", "-trimpath", "-buildvcs=false", "-gcflags=all=-l -dwarf=false"];

/// How to build one program. Its `Debug` form is part of the key under which the build is kept.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe {
    /// The folder under `xtask/tools` whose `go.mod` and `go.sum` pin it.
    pub module: &'static str,
    /// An import path, or `./FOLDER` for sources of ours.
    pub package: &'static str,
    /// `IMPORT_PATH.VARIABLE=VALUE`, for programs that get their version from the linker.
    pub version: Option<&'static str>,
    pub stand_in: Option<StandIn>,
}

/// A placeholder among our sources, and the dependency's file that is built in its place.
#[derive(Clone, Copy, Debug)]
pub(super) struct StandIn {
    pub placeholder: &'static str,
    pub dependency: &'static str,
    pub file: &'static str,
}

/// Returns the program's path under `cache`, building it unless these very sources were built.
pub(super) fn ensure(name: &str, recipe: Recipe, cache: &Path) -> Result<PathBuf, Error> {
    ensure_for(name, recipe, None, cache)
}

/// [`ensure`] for Linux on this `GOARCH`, or for this machine.
pub(super) fn ensure_for(
    name: &str,
    recipe: Recipe,
    architecture: Option<&str>,
    cache: &Path,
) -> Result<PathBuf, Error> {
    let sources = module(recipe.module)?;
    let folder = cache.join(format!("{name}-{}", key(recipe, &sources).map_err(at(&sources))?));
    let folder = folder.join(architecture.unwrap_or_default());
    let program = folder.join(name);
    if program.is_file() {
        return Ok(program);
    }
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    // One build at a time: each uses every core, and reuses the packages that the last compiled.
    let lock = File::create(cache.join(".go-lock")).map_err(at(cache))?;
    lock.lock().map_err(at(cache))?;
    if program.is_file() {
        return Ok(program);
    }

    // Written past the test harness's capture, so that a first test run does not look hung.
    let _ = writeln!(io::stderr(), "{name}: building with Go, once; this can take minutes");
    let partial = folder.join(".partial");
    let version = recipe.version.map(|version| format!(" -X {version}")).unwrap_or_default();
    let mut build = go()?;
    build.arg("build").args(FLAGS).arg(format!("-ldflags=-s -w{version}")).arg("-o").arg(&partial);
    if let Some(architecture) = architecture {
        build.env("GOOS", "linux").env("GOARCH", architecture);
    }
    if let Some(stand_in) = recipe.stand_in {
        build.arg("-overlay").arg(overlay(stand_in, &sources, &folder)?);
    }
    run(build.arg(recipe.package), &sources)?;
    fs::rename(partial, &program).map_err(at(&folder))?;
    Ok(program)
}

/// The folder `name` under `xtask/tools`.
pub(super) fn module(name: &str) -> Result<PathBuf, Error> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../xtask/tools").join(name);
    folder.canonicalize().map_err(at(&folder))
}

/// The folder of the module `dependency`, at the version that the module in `sources` pins.
pub(super) fn dependency(dependency: &str, sources: &Path) -> Result<PathBuf, Error> {
    run(go()?.args(["mod", "download", dependency]), sources)?;
    let folder = run(go()?.args(["list", "-m", "-f", "{{.Dir}}", dependency]), sources)?;
    Ok(folder.trim_end().into())
}

/// What `go version -m` says of `program`.
pub(super) fn build_information(program: &Path) -> Result<String, Error> {
    run(go()?.args(["version", "-m"]).arg(program), Path::new("."))
}

/// The user's Go if there is one, and else the pinned one.
fn go() -> Result<Command, Error> {
    if Command::new("go").arg("version").output().is_ok() {
        return Ok(Command::new("go"));
    }
    pinned_go()
}

fn pinned_go() -> Result<Command, Error> {
    let mut go = Command::new(tools::path(Tool::GO).map_err(|error| Error::NoGo(error.into()))?);
    // A module may ask for a later patch release, which Go then fetches and verifies itself.
    go.env_remove("GOROOT").env("GOTOOLCHAIN", "auto");
    Ok(go)
}

fn key(recipe: Recipe, sources: &Path) -> io::Result<String> {
    let mut files = vec![sources.join("go.mod"), sources.join("go.sum")];
    if let Some(ours) = recipe.package.strip_prefix("./") {
        for entry in fs::read_dir(sources.join(ours))? {
            files.push(entry?.path());
        }
    }
    files.sort();
    let mut hash = digest::Context::new(&digest::SHA256);
    hash.update(format!("{recipe:?}{FLAGS:?}").as_bytes());
    for file in files {
        hash.update(&fs::read(file)?);
    }
    Ok(hex::encode(&hash.finish().as_ref()[..6]))
}

fn overlay(stand_in: StandIn, sources: &Path, into: &Path) -> Result<PathBuf, Error> {
    let file = dependency(stand_in.dependency, sources)?.join(stand_in.file);
    let replace = serde_json::json!({"Replace": {stand_in.placeholder: file}});
    let path = into.join(".overlay.json");
    fs::write(&path, replace.to_string()).map_err(at(into))?;
    Ok(path)
}

fn run(go: &mut Command, sources: &Path) -> Result<String, Error> {
    // Without cgo the program is static, so it runs in any image.
    let output = go.current_dir(sources).env("CGO_ENABLED", "0").env("GOWORK", "off").output();
    let output = output.map_err(|source| Error::NoGo(source.into()))?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        return Err(Error::Build(log));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Io { path: path.to_owned(), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pinned_go_builds_a_program() {
        let sources = tempfile::tempdir().unwrap();
        fs::write(sources.path().join("go.mod"), "module greeting\n\ngo 1.26\n").unwrap();
        fs::write(sources.path().join("main.go"), "package main\nfunc main() { print(42) }\n")
            .unwrap();
        let mut go = pinned_go().unwrap();
        run(go.arg("build").args(FLAGS), sources.path()).unwrap();
        assert_eq!(Command::new(sources.path().join("greeting")).output().unwrap().stderr, b"42");
    }
}
