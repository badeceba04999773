//! `release.json`: what a release's folder holds, and where it is to go.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oci_client::Reference;
use serde::{Deserialize, Serialize};

use crate::image::{self, VERSION, catalog, push};

const FILE: &str = "release.json";

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub version: String,
    pub commit: String,
    pub trial: bool,
    /// The charts name it, so the release can go nowhere else.
    pub registry: String,
    pub images: Vec<String>,
    pub charts: Vec<String>,
}

impl Record {
    pub fn new(registry: &str, commit: String, trial: bool) -> Result<Self> {
        let record = Self {
            version: VERSION.to_owned(),
            commit,
            trial,
            registry: registry.trim_end_matches('/').to_owned(),
            images: catalog::select(None)?.iter().map(|image| image.name.to_owned()).collect(),
            charts: catalog::controllers().map(|image| image.name.to_owned()).collect(),
        };
        for name in &record.images {
            record.image_reference(name)?;
        }
        Ok(record)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        Ok(fs::write(folder.join(FILE), serde_json::to_string_pretty(self)? + "\n")?)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(folder.join(FILE))?)?);
        read().with_context(|| format!("cannot read {FILE} in {}", folder.display()))
    }

    pub fn image_file(&self, name: &str) -> String {
        format!("{name}-{}.oci.tar", self.version)
    }

    pub fn chart_file(&self, name: &str) -> String {
        format!("{name}-{}.tgz", self.version)
    }

    pub fn image_reference(&self, name: &str) -> Result<Reference> {
        let reference = image::reference(&image::repository(&self.registry, name), &self.version)?;
        // A trial would take the version's place for good.
        ensure!(
            !self.trial || push::is_loopback(reference.registry()),
            "a trial goes only to a registry on loopback, which {} is not",
            self.registry,
        );
        Ok(reference)
    }

    /// Apart from the images, which have the same names and tag.
    pub fn chart_reference(&self, name: &str) -> Result<Reference> {
        self.image_reference(&format!("charts/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_is_for_loopback_alone() {
        let record = |registry, trial| Record::new(registry, "commit".into(), trial);
        assert!(record("127.0.0.1:5000/team", true).is_ok());
        let refusal = record("registry.invalid/team", true).err().unwrap().to_string();
        assert!(refusal.contains("only to a registry on loopback"), "{refusal}");
        let chart = record("registry.invalid/team/", false).unwrap().chart_reference("a").unwrap();
        assert_eq!(chart.whole(), format!("registry.invalid/team/charts/a:{VERSION}"));
    }
}
