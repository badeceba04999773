//! Real Pulumi for Fixpoint's tests, kept to a scratch folder.
//!
//! Like `reconcile-testkit`, it fails a test by panicking, with the cause.

#![expect(clippy::panic, reason = "a test fails by panicking")]

mod go;
pub mod languages;
pub mod loopback;
pub mod moto;
pub mod programs;
pub mod terraform;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use programs::{PULUMI_SUITE, PULUMI_WITH_FIXTURE};
use reconcile_testkit::tools::{self, Tool};
use tempfile::TempDir;

/// A `file://` backend and a `PULUMI_HOME` of the test's own. Dropping it removes them.
pub struct Pulumi {
    programs: PathBuf,
    scratch: TempDir,
}

impl Pulumi {
    /// The CLI, the YAML language and the fixture provider, built first if need be. Blocks.
    pub fn install() -> Self {
        Self::with(PULUMI_WITH_FIXTURE)
    }

    /// [`install`](Self::install), and the Kubernetes provider too.
    pub fn install_with_kubernetes() -> Self {
        Self::with(PULUMI_SUITE)
    }

    /// [`install`](Self::install), and one of the [`languages`].
    pub fn install_with_language(language: &[Tool]) -> Self {
        Self::with(&[PULUMI_WITH_FIXTURE, language].concat())
    }

    /// [`install`](Self::install), the dynamic bridge, and these of the [`terraform`] tools.
    pub fn install_with_terraform(wanted: &[Tool]) -> Self {
        Self::with(&[PULUMI_WITH_FIXTURE, &[terraform::BRIDGE], wanted].concat())
    }

    /// Where one of the programs or SDKs that were installed is.
    pub fn path_of(&self, tool: Tool) -> PathBuf {
        self.programs.join(tool.name())
    }

    fn with(wanted: &[Tool]) -> Self {
        Self::try_with(wanted).unwrap_or_else(|error| panic!("cannot install Pulumi: {error:#}"))
    }

    fn try_with(wanted: &[Tool]) -> anyhow::Result<Self> {
        let programs = tools::install(wanted)?;
        let scratch = TempDir::with_prefix("pulumi-")?;
        fs::create_dir(scratch.path().join("backend"))?;
        Ok(Self { programs, scratch })
    }

    /// A folder for the test's own files.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The folder that the backend keeps its state and locks in.
    pub fn backend(&self) -> PathBuf {
        self.scratch().join("backend")
    }

    /// The variables under which `pulumi` is found, uses this backend, and contacts nothing.
    pub fn env(&self) -> BTreeMap<String, String> {
        let path = format!("{}:{}", self.programs.display(), env::var("PATH").unwrap_or_default());
        [
            ("PATH", path.as_str()),
            ("PULUMI_HOME", &self.scratch().join("home").to_string_lossy()),
            ("PULUMI_BACKEND_URL", &format!("file://{}", self.backend().display())),
            ("PULUMI_CONFIG_PASSPHRASE", "a passphrase for tests"),
            ("PULUMI_SKIP_UPDATE_CHECK", "true"),
            ("npm_config_offline", "true"),
            ("npm_config_update_notifier", "false"),
            ("PIP_NO_INDEX", "1"),
            ("PULUMI_DISABLE_REGISTRY_RESOLVE", "true"),
            ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
    }
}
