//! Every program of a release, for one architecture.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use pulumi_testkit::programs as go;
use reconcile_testkit::tools::Tool;
use serde_json::Value;

use super::architecture::Architecture;
use super::sbom::{self, Part};
use super::{cli, debian};
use crate::command::Run;
use crate::image::Source;
use crate::image::catalog::{self, Files, Image, System};
use crate::workspace;

pub struct Programs {
    pub architecture: Architecture,
    profile: String,
    git: debian::Git,
    /// By binary.
    built: BTreeMap<String, PathBuf>,
}

impl Programs {
    /// Downloads what comes from Debian.
    pub fn new(architecture: Architecture, profile: &str) -> Result<Self> {
        eprintln!("downloading git and ssh for {architecture}");
        let git = debian::git(architecture)?;
        Ok(Self { architecture, profile: profile.to_owned(), git, built: BTreeMap::new() })
    }

    /// Builds ours in one run of cargo, so that each dependency is built once.
    pub fn build(&mut self) -> Result<()> {
        eprintln!("building for {}", self.architecture);
        let mut cargo = workspace::static_cargo(workspace::root())?;
        cargo.args(["build", "--locked", "--message-format=json-render-diagnostics"]);
        cargo.args(["--profile", &self.profile]).args(self.selection()?);
        cargo.args(shipped()?.iter().map(|(_, binary)| format!("--bin={binary}")));
        if !self.shares_with_tests() {
            let (target, folder) = (self.architecture.rust_target(), cache()?);
            let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
            cargo.args(["--target", &target]).env(linker, self.architecture.compiler());
            cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
            // Not the builder's own flags, which may ask for this very processor.
            cargo.env("CARGO_ENCODED_RUSTFLAGS", "");
        }
        for line in cargo.stdout_text()?.lines() {
            let message: Value = serde_json::from_str(line).unwrap_or_default();
            if let (Some(name), Some(path)) =
                (message["target"]["name"].as_str(), message["executable"].as_str())
            {
                self.built.insert(name.to_owned(), path.into());
            }
        }
        Ok(())
    }

    /// Whether the tests have built its dependencies already.
    fn shares_with_tests(&self) -> bool {
        self.profile == "dev" && self.architecture.is_native()
    }

    fn selection(&self) -> Result<BTreeSet<String>> {
        if self.shares_with_tests() {
            return Ok(["--workspace".to_owned()].into());
        }
        Ok(shipped()?.iter().map(|(package, _)| format!("--package={package}")).collect())
    }

    pub fn parts_of_image(&self, image: &Image) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        for (package, _) in image.programs() {
            parts.extend(self.parts_of_package(package)?);
        }
        for &tool in image.companions {
            parts.extend(sbom::go_modules(&go::build_information(&self.companion(tool)?)?));
        }
        if image.system != System::None {
            parts.extend(self.git.packages.iter().cloned());
        }
        Ok(parts)
    }

    /// What is linked into the programs of one of our packages.
    pub fn parts_of_package(&self, package: &str) -> Result<Vec<Part>> {
        let mut parts = sbom::crates(self.selection()?, package, &self.architecture.rust_target())?;
        let rustc = Command::new("rustc").current_dir(workspace::root()).arg("-V").stdout_text()?;
        let version = rustc.split(' ').nth(1).context("rustc gave no version")?;
        parts.push(Part::new("generic", "rust-std", version));
        parts.push(debian::installed(&self.architecture.libc_package())?);
        Ok(parts)
    }
}

impl Source for Programs {
    fn program(&self, _: &str, binary: &str) -> Result<PathBuf> {
        self.built.get(binary).cloned().with_context(|| format!("cargo built no {binary}"))
    }

    fn companion(&self, tool: Tool) -> Result<PathBuf> {
        go::build_for(tool, self.architecture.name(), &cache()?.join("go"))
    }

    fn git(&self) -> Result<Files> {
        Ok(self.git.files.clone())
    }
}

/// As package and binary.
fn shipped() -> Result<Vec<(&'static str, &'static str)>> {
    let in_images = catalog::select(None)?.into_iter().flat_map(Image::programs);
    Ok(in_images.chain(cli::PROGRAMS.map(|program| (cli::PACKAGE, program))).collect())
}

/// A folder apart, so that these long builds keep no other waiting.
fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").and_then(|path| std::path::absolute(path).ok());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME")?.join("fixpoint/release-target"))
}
