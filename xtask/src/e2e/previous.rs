//! Earlier releases, built from their commits, for the suite that upgrades from them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use reconcile_testkit::tools::{self, Tool};
use serde::Deserialize;

use crate::command::Run;
use crate::image::catalog::{self, Files, Image, Role};
use crate::image::{self, Archive, Source};
use crate::workspace;

pub const SUITE: &str = "upgrade";
const FOLDER: &str = "e2e/releases";
/// The shipped runner has no provider. This one has the same program, and the fixture.
const RUNNER: &str = "doresource-test-runner";
/// The programs that write the formats which no controller does.
const RECORDERS: [&str; 2] = ["fixpoint", "site-controller"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    commit: String,
    #[serde(default)]
    features: Vec<String>,
}

pub fn releases() -> Result<Vec<Release>> {
    let path = workspace::root().join(FOLDER).join("list.yaml");
    let read = || parse(&fs::read_to_string(&path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn parse(list: &str) -> Result<Vec<Release>> {
    let releases: Vec<Release> = serde_saphyr::from_str(list)?;
    for Release { commit, .. } in &releases {
        let is_whole = commit.len() == 40 && hex::decode(commit).is_ok();
        ensure!(is_whole, "{commit:?} is not a commit's 40 hex digits");
    }
    Ok(releases)
}

impl Release {
    fn name(&self) -> &str {
        &self.commit[..7]
    }

    /// Its images, each named `IMAGE-RELEASE`.
    pub fn images(&self) -> Result<Vec<(String, Archive)>> {
        let wanted = |image: &&Image| image.role == Role::Controller || image.name == RUNNER;
        let images: Vec<_> = catalog::IMAGES.iter().filter(wanted).collect();
        let programs = images.iter().flat_map(|image| image.programs());
        self.build(&programs.map(|(_, binary)| binary).collect::<Vec<_>>())?;
        let assemble = |image: &Image| {
            Ok((format!("{}-{}", image.name, self.name()), image::assemble(image, self, "dev")?))
        };
        images.into_iter().map(assemble).collect()
    }

    /// Gives the suite its charts in `inputs/RELEASE`, and its recorders if it has no samples yet.
    pub fn lay_out(&self, inputs: &Path) -> Result<()> {
        let mut links = vec![("charts", self.source()?.join("charts"))];
        if !self.samples().exists() {
            let programs = self.build(&RECORDERS)?;
            links.extend(RECORDERS.map(|name| (name, programs.join(name))));
        }
        let folder = inputs.join(self.name());
        let link = |(name, target)| std::os::unix::fs::symlink(target, folder.join(name));
        fs::create_dir_all(&folder)
            .and_then(|()| links.into_iter().try_for_each(link))
            .with_context(|| format!("cannot fill {}", folder.display()))
    }

    /// Moves the samples that the suite recorded in `inputs`, if any, into the checkout.
    pub fn keep_samples(&self, inputs: &Path) -> Result<()> {
        let Ok(recorded) = inputs.join(self.name()).join("samples").read_dir() else {
            return Ok(());
        };
        fs::create_dir_all(self.samples())?;
        for file in recorded {
            let file = file?;
            fs::copy(file.path(), self.samples().join(file.file_name()))?;
        }
        eprintln!("recorded {}; commit it", self.samples().display());
        Ok(())
    }

    fn samples(&self) -> PathBuf {
        workspace::root().join(FOLDER).join(self.name())
    }

    fn cache(&self) -> Result<PathBuf> {
        let base = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
        let base = base.context("there is no cache folder: set HOME or XDG_CACHE_HOME")?;
        Ok(std::path::absolute(base)?.join("fixpoint/releases").join(self.name()))
    }

    fn source(&self) -> Result<PathBuf> {
        let source = self.cache()?.join("source");
        if !source.exists() {
            export(workspace::root(), &self.commit, &source)?;
        }
        Ok(source)
    }

    /// Builds those of `binaries` that are not in the cache, and returns their folder there.
    fn build(&self, binaries: &[&str]) -> Result<PathBuf> {
        let folder = self.cache()?.join("bin");
        let missing: Vec<_> = binaries.iter().filter(|name| !folder.join(name).exists()).collect();
        if missing.is_empty() {
            return Ok(folder);
        }
        eprintln!("building release {}, once", self.name());
        image::program::check_host()?;
        let mut cargo = workspace::static_cargo(&self.source()?)?;
        cargo.args(["build", "--locked", "--workspace", "--features", &self.features.join(",")]);
        cargo.args(missing.iter().map(|name| format!("--bin={name}")));
        let messages = cargo.arg("--message-format=json-render-diagnostics").stdout_text()?;
        fs::create_dir_all(&folder)?;
        for line in messages.lines() {
            let message: serde_json::Value = serde_json::from_str(line)?;
            if let (Some(built), Some(name)) =
                (message["executable"].as_str(), message["target"]["name"].as_str())
            {
                let partial = tempfile::NamedTempFile::new_in(&folder)?.into_temp_path();
                fs::copy(built, &partial).with_context(|| format!("cannot cache {built}"))?;
                partial.persist(folder.join(name))?;
            }
        }
        Ok(folder)
    }
}

impl Source for Release {
    fn program(&self, _package: &str, binary: &str) -> Result<PathBuf> {
        Ok(self.build(&[binary])?.join(binary))
    }

    fn companion(&self, tool: Tool) -> Result<PathBuf> {
        Ok(tools::path(tool)?)
    }

    fn git(&self) -> Result<Files> {
        image::git::files()
    }
}

/// Writes the files of `commit` to the new folder `to`, which appears only when complete.
fn export(repository: &Path, commit: &str, to: &Path) -> Result<()> {
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(repository);
        git
    };
    let found = git().args(["cat-file", "-e", commit]).output().context("cannot run git")?;
    ensure!(
        found.status.success(),
        "the upgrade test builds commit {commit}, which this checkout lacks; it needs a git clone \
         with its history, which `git fetch --unshallow` adds to a shallow one",
    );
    let parent = to.parent().context("the cache is at the root")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let draft = tempfile::tempdir_in(parent)?;
    let (archive, files) = (draft.path().join("source.tar"), draft.path().join("source"));
    git().args(["archive", "--output"]).arg(&archive).arg(commit).run()?;
    tar::Archive::new(fs::File::open(archive)?).unpack(&files)?;
    match fs::rename(files, to) {
        // Another run was faster.
        Err(_) if to.exists() => Ok(()),
        renamed => renamed.with_context(|| format!("cannot create {}", to.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_release_has_its_samples() {
        let releases = releases().unwrap();
        assert!(!releases.is_empty());
        for release in releases {
            let name = release.name();
            assert!(
                release.samples().is_dir(),
                "`cargo xtask e2e upgrade` records those of {name}"
            );
        }
        assert!(parse("- commit: main").err().unwrap().to_string().contains("40 hex digits"));
    }

    #[test]
    fn a_commit_is_exported_from_a_full_clone_and_a_shallow_one_is_told_what_to_do() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        let git = |line: &str| {
            let mut git = Command::new("git");
            git.current_dir(folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
            git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
            git.args(line.split(' ')).stdout_text().unwrap()
        };
        git("init --quiet full");
        for text in ["old", "new"] {
            fs::write(at("full/file"), text).unwrap();
            git("-C full add file");
            git("-C full commit --quiet --message=edit");
        }
        let old = git("-C full rev-parse HEAD~");
        export(&at("full"), &old, &at("cache/a")).unwrap();
        assert_eq!(fs::read_to_string(at("cache/a/file")).unwrap(), "old");

        git("clone --quiet --no-local --depth=1 full shallow");
        let error = export(&at("shallow"), &old, &at("cache/b")).unwrap_err().to_string();
        assert!(error.contains("git fetch --unshallow") && !at("cache/b").exists(), "{error}");
    }
}
