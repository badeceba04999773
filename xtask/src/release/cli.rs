//! The `fixpoint` command as an archive, and the manifest by which krew installs it.

use std::fs;

use anyhow::{Result, ensure};
use flate2::Compression;
use serde_json::json;
use url::Url;

use super::architecture::Architecture;
use crate::image::{self, Source, VERSION, archive};
use crate::workspace;

pub const PACKAGE: &str = "fixpoint-cli";
const PLUGIN: &str = "kubectl-fixpoint";
pub const PROGRAMS: [&str; 2] = ["fixpoint", PLUGIN];
/// In an index, krew wants the plugin's name.
pub const KREW_FILE: &str = "fixpoint.yaml";

pub fn file(architecture: Architecture) -> String {
    format!("fixpoint-{VERSION}-linux-{architecture}.tar.gz")
}

pub fn archive(source: &impl Source, profile: &str) -> Result<Vec<u8>> {
    let mut files = vec![("LICENSE", 0o644, fs::read(workspace::root().join("LICENSE"))?)];
    for name in PROGRAMS {
        files.push((name, 0o755, fs::read(source.program(PACKAGE, name)?)?));
    }
    let entries: Vec<_> = files.iter().map(|(name, mode, it)| (*name, *mode, &it[..])).collect();
    let level =
        if image::compresses(profile) { Compression::default() } else { Compression::none() };
    Ok(archive::gzip(&archive::tar(&entries)?, level)?)
}

/// Reads the address of a folder, to which a file's name can be joined.
pub fn download_url(text: &str) -> Result<Url> {
    let mut url = Url::parse(text)?;
    ensure!(["http", "https"].contains(&url.scheme()), "krew downloads only over HTTP and HTTPS");
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "the manifest is published, so it must hold no login",
    );
    ensure!(url.query().is_none() && url.fragment().is_none(), "it must end with a folder's name");
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

/// `downloads` has each archive's checksum.
pub fn krew_manifest(folder: &Url, downloads: &[(Architecture, String)]) -> Result<String> {
    let mut platforms = Vec::new();
    for (architecture, checksum) in downloads {
        platforms.push(json!({
            "selector": {"matchLabels": {"os": "linux", "arch": architecture.name()}},
            "uri": folder.join(&file(*architecture))?.as_str(),
            "sha256": checksum,
            "bin": PLUGIN,
        }));
    }
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "fixpoint"},
        "spec": {
            "version": format!("v{VERSION}"),
            "shortDescription": "Find operators that loop, leak or wedge",
            "description": "Watches a cluster, read-only, and reports what its operators get wrong. \
                Also checks, renders and draws ResourceGraphDefinitions.",
            "platforms": platforms,
        },
    }))?)
}

#[cfg(test)]
mod tests {
    use reconcile_testkit::parse_yaml;

    use super::*;

    #[test]
    fn krew_gets_each_architectures_own_archive() {
        let downloads =
            [(Architecture::Amd64, "a".repeat(64)), (Architecture::Arm64, "1".repeat(64))];
        for folder in ["https://files.invalid/v1", "https://files.invalid/v1/"] {
            let manifest = krew_manifest(&download_url(folder).unwrap(), &downloads).unwrap();
            let spec = &parse_yaml(&manifest)[0]["spec"];
            assert_eq!(spec["version"], format!("v{VERSION}"));
            assert_eq!(spec["platforms"][0]["selector"]["matchLabels"]["arch"], "amd64");
            let arm = json!({
                "selector": {"matchLabels": {"os": "linux", "arch": "arm64"}},
                "uri": format!("https://files.invalid/v1/fixpoint-{VERSION}-linux-arm64.tar.gz"),
                "sha256": "1".repeat(64),
                "bin": "kubectl-fixpoint",
            });
            assert_eq!(spec["platforms"][1], arm);
        }
    }

    #[test]
    fn an_address_that_krew_could_not_use_is_refused() {
        for text in ["a.invalid/b", "file:///b", "https://me:pw@a.invalid", "https://a.invalid/?b"]
        {
            assert!(download_url(text).is_err(), "{text}");
        }
    }
}
