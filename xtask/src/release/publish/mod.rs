//! Pushes a release's folder, and changes no tag that the registry already has.

#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oci_client::Reference;

use super::record::Record;
use super::{chart, checksums};
use crate::image::Archive;
use crate::image::push::Registry;

type Artifact = (Reference, Archive);

pub fn run(folder: &Path) -> Result<()> {
    checksums::verify(folder)?;
    let artifacts = read(folder)?;
    let (first, _) = artifacts.first().context("the release is empty")?;
    let registry = Registry::of(first)?;
    let mut missing = Vec::new();
    for artifact in &artifacts {
        if is_missing(&registry, artifact).context("nothing was pushed")? {
            missing.push(artifact);
        }
    }
    push(&registry, &missing).with_context(|| {
        format!("the push is unfinished; `cargo xtask release push {}` goes on", folder.display())
    })?;
    for (reference, archive) in &artifacts {
        println!("{reference}@{}", archive.digest());
    }
    Ok(())
}

/// Images come first, so that no chart can be installed before its images are there.
fn read(folder: &Path) -> Result<Vec<Artifact>> {
    let record = Record::read(folder)?;
    let mut artifacts = Vec::new();
    for name in &record.images {
        let index = Archive::read(&folder.join(record.image_file(name)))?;
        artifacts.push((record.image_reference(name)?, index));
    }
    for name in &record.charts {
        let chart = chart::artifact(fs::read(folder.join(record.chart_file(name)))?)?;
        artifacts.push((record.chart_reference(name)?, chart));
    }
    Ok(artifacts)
}

fn push(registry: &Registry, artifacts: &[&Artifact]) -> Result<()> {
    // The long part first: if it fails, the version is still free.
    for (reference, archive) in artifacts {
        eprintln!("uploading {reference}");
        registry.upload(archive, reference)?;
    }
    for artifact @ (reference, archive) in artifacts {
        // Someone may have pushed it during the upload.
        if is_missing(registry, artifact)? {
            registry.tag(archive, reference)?;
            ensure!(!is_missing(registry, artifact)?, "the registry did not keep {reference}");
        }
    }
    Ok(())
}

/// Fails if the tag holds something else.
fn is_missing(registry: &Registry, (reference, archive): &Artifact) -> Result<bool> {
    let Some(theirs) = registry.digest(reference)? else { return Ok(true) };
    ensure!(
        theirs == archive.digest(),
        "{reference} is already {theirs}, and this build is {}. A version is never replaced: \
         push the folder that it came from, or release a new version",
        archive.digest(),
    );
    Ok(false)
}
