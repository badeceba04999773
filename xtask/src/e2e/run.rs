//! What every driver starts from: a folder with the images and the suite.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use reconcile_testkit::tools::{self, Tool};

use super::{DOCTOR_SUITE, previous};
use crate::image::{self, Archive, catalog};
use crate::peer::packaged::Packaged;
use crate::workspace;

pub struct Run {
    /// Unique, so that runs can share a machine.
    pub name: String,
    pub folder: PathBuf,
    pub images: Vec<String>,
    pub suites: Vec<String>,
    pub helm: PathBuf,
    pub test_args: Vec<String>,
    /// How many objects a benchmark makes.
    pub size: usize,
    pub peer: Option<Packaged>,
}

/// How the suite causes faults and counts requests. Without it, the tests that do are skipped.
pub struct NodeAccess<'a> {
    /// Put before a command, runs it on the node.
    pub exec: &'a [&'a str],
    pub audit_log: &'a Path,
}

impl Run {
    pub fn prepare(suites: &[&str], profile: &str, test_args: &[String]) -> Result<Self> {
        let name = reconcile_testkit::unique("fixpoint-e2e");
        let has_doctor = suites.contains(&DOCTOR_SUITE);
        let upgrades = suites.contains(&previous::SUITE);
        let releases = if upgrades { previous::releases()? } else { Vec::new() };
        let controllers =
            catalog::controllers().filter(|_| has_doctor || upgrades).map(|image| image.name);
        let served = [suites, &controllers.collect::<Vec<_>>()].concat();
        let wanted = |image: &&catalog::Image| served.iter().any(|suite| image.serves(suite));
        let images = catalog::IMAGES.iter().filter(wanted);
        let archives =
            images.map(|image| Ok((image.name.to_owned(), image::build(image, profile)?)));
        let mut archives = archives.collect::<Result<Vec<_>>>()?;
        for release in &releases {
            archives.extend(release.images()?);
        }
        let suite = workspace::build("e2e", "e2e-suite", profile)?;
        let run = Self {
            folder: workspace::root().join("dist").join(&name),
            name,
            images: archives.iter().map(|(name, _)| name.clone()).collect(),
            suites: suites.iter().map(ToString::to_string).collect(),
            helm: tools::path(Tool::HELM)?,
            test_args: test_args.to_vec(),
            size: 0,
            peer: None,
        };
        for folder in [run.logs(), run.inputs()] {
            fs::create_dir_all(&folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        // A copy, so that a build during the run does not change it.
        fs::copy(suite, run.inputs().join("e2e-suite")).context("cannot copy the suite")?;
        if has_doctor || suites.contains(&"doresource") {
            let fixpoint = workspace::build("fixpoint-cli", "fixpoint", profile)?;
            fs::copy(fixpoint, run.inputs().join("fixpoint")).context("cannot copy fixpoint")?;
        }
        releases.iter().try_for_each(|release| release.lay_out(&run.previous()))?;
        for (name, archive) in &archives {
            archive.write(
                &run.archive(name),
                &image::repository(image::LOCAL, name),
                image::VERSION,
            )?;
        }
        Ok(run)
    }

    /// One suite, with the images of a controller's own, and a peer's.
    pub fn prepare_one(
        [controller, suite]: [&str; 2],
        profile: &str,
        test_args: &[String],
        peer: Option<&Packaged>,
    ) -> Result<Self> {
        let run = Self::prepare(&[controller, suite], profile, test_args)?;
        Ok(Self { suites: vec![suite.to_owned()], peer: peer.cloned(), ..run })
    }

    /// Runs `test`, and keeps only the logs of a failure.
    pub fn conclude(self, test: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let result = test(&self);
        // What an earlier release stored is a sample, whatever ours then made of it.
        let keep = |release: &previous::Release| release.keep_samples(&self.previous());
        let result = result.and(previous::releases().and_then(|all| all.iter().try_for_each(keep)));
        let has_logs = self.logs().read_dir().is_ok_and(|mut logs| logs.next().is_some());
        if result.is_ok() || !has_logs {
            let _ = fs::remove_dir_all(&self.folder);
            return result;
        }
        let _ = fs::remove_dir_all(self.inputs());
        result.with_context(|| {
            format!("the end-to-end run failed; logs are in {}", self.logs().display())
        })
    }

    pub fn logs(&self) -> PathBuf {
        self.folder.join("logs")
    }

    pub fn inputs(&self) -> PathBuf {
        self.folder.join("inputs")
    }

    fn previous(&self) -> PathBuf {
        self.inputs().join("previous")
    }

    pub fn archive(&self, image: &str) -> PathBuf {
        image::archive_path(&self.inputs(), image)
    }

    pub fn push_images(&self, registry: &str, tag: &str) -> Result<()> {
        self.images.iter().try_for_each(|name| {
            let reference = image::reference(&image::repository(registry, name), tag)?;
            eprintln!("pushing {reference}");
            image::push(&Archive::read(&self.archive(name))?, &reference)
        })
    }

    /// The suite, against a cluster that can run the images `registry/NAME:tag`.
    pub fn suite(
        &self,
        kubeconfig: &Path,
        registry: &str,
        tag: &str,
        node: Option<&NodeAccess>,
    ) -> Command {
        let mut suite = Command::new(self.inputs().join("e2e-suite"));
        suite.arg("--kubeconfig").arg(kubeconfig).arg("--helm").arg(&self.helm);
        suite.arg("--fixpoint").arg(self.inputs().join("fixpoint"));
        suite.arg("--charts").arg(workspace::root().join("charts")).arg("--logs").arg(self.logs());
        suite.arg("--previous").arg(self.previous());
        suite.args(["--registry", registry.trim_end_matches('/'), "--tag", tag]);
        suite.arg(format!("--size={}", self.size));
        suite.args(self.suites.iter().map(|name| format!("--suite={name}")));
        if let Some(peer) = &self.peer {
            suite.arg("--peer-chart").arg(&peer.chart);
            suite.args(peer.image_values.iter().map(|value| format!("--peer-value={value}")));
        }
        if let Some(node) = node {
            suite.args(node.exec.iter().map(|word| format!("--node-exec={word}")));
            suite.arg("--audit-log").arg(node.audit_log);
        }
        suite.arg("--").args(&self.test_args);
        suite
    }
}

/// From now on Ctrl-C ends only the child in the foreground, and this process goes on to clean up.
pub fn outlive_interrupts() -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    // Tokio's handler stays installed for the life of the process.
    tokio::runtime::Runtime::new()?
        .block_on(async { signal(SignalKind::interrupt()).map(drop) })?;
    Ok(())
}
