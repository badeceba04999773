//! Chart archives that name the release's images.
//!
//! `helm package` and `helm push` record the time. Here the same files give the same digest, by
//! which a second push knows its own work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use reconcile_testkit::tools::{self, Tool};
use regex::Regex;
use serde_json::{Value, json};

use super::checkout;
use crate::command::Run;
use crate::image::archive::{self, MANIFEST_TYPE};
use crate::image::{Archive, VERSION};

const CONFIG_TYPE: &str = "application/vnd.cncf.helm.config.v1+json";
const CONTENT_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const EXPLANATION: &str =
    "  # Pulled by the digest in Chart.yaml, unless you set a tag, a digest or another repository.";

/// An image of the release.
pub struct Pin {
    pub image: &'static str,
    pub repository: String,
    pub digest: String,
}

/// A chart's keys in `values.yaml` that name an image, with that image.
fn images<'a>(chart: &str, pins: &'a [Pin]) -> Result<Vec<(&'static str, &'a Pin)>> {
    let find = |name: &str| pins.iter().find(|pin| pin.image == name);
    let own = find(chart).with_context(|| format!("there is no image {chart}"))?;
    let runner = find(&format!("{chart}-runner")).map(|pin| ("runnerImage", pin));
    Ok([("image", own)].into_iter().chain(runner).collect())
}

pub struct Chart {
    pub name: String,
    /// By path within the chart.
    files: BTreeMap<String, Vec<u8>>,
}

impl Chart {
    /// Reads `charts/NAME`, without what git ignores, and checks its version.
    pub fn read(root: &Path, name: &str) -> Result<Self> {
        let folder = root.join("charts").join(name);
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let mut files = BTreeMap::new();
        let listed = checkout::git(&folder, &list)?;
        // In a trial, git also lists files that were removed since the last commit.
        for path in listed.split_terminator('\0').filter(|path| folder.join(path).is_file()) {
            let content = fs::read(folder.join(path));
            let content = content.with_context(|| format!("cannot read charts/{name}/{path}"))?;
            files.insert(path.to_owned(), content);
        }
        let chart = Self { name: name.to_owned(), files };
        chart.check_version(VERSION)?;
        Ok(chart)
    }

    fn check_version(&self, version: &str) -> Result<()> {
        let metadata: Value = serde_saphyr::from_str(self.text("Chart.yaml")?)?;
        for key in ["version", "appVersion"] {
            ensure!(
                metadata[key] == version,
                "Cargo.toml says {version}, and charts/{}/Chart.yaml has {key} {}",
                self.name,
                metadata[key],
            );
        }
        Ok(())
    }

    fn text(&self, path: &str) -> Result<&str> {
        let content =
            self.files.get(path).with_context(|| format!("{} has no {path}", self.name))?;
        Ok(str::from_utf8(content)?)
    }

    pub fn package(mut self, pins: &[Pin]) -> Result<Vec<u8>> {
        let mut values = self.text("values.yaml")?.to_owned();
        let mut metadata: Value = serde_saphyr::from_str(self.text("Chart.yaml")?)?;
        for (key, Pin { repository, digest, .. }) in images(&self.name, pins)? {
            values = with_repository(&values, key, repository)
                .with_context(|| format!("in charts/{}", self.name))?;
            // Read by `fixpoint.image`. As a value, it would win over a user's tag, and would
            // outlive `helm upgrade --reuse-values`.
            metadata["annotations"][format!("digest.fixpoint.dev/{repository}")] = json!(digest);
        }
        self.files.insert("Chart.yaml".to_owned(), serde_saphyr::to_string(&metadata)?.into());
        self.files.insert("values.yaml".to_owned(), values.into());
        self.files
            .insert("LICENSE".to_owned(), fs::read(crate::workspace::root().join("LICENSE"))?);
        let paths: Vec<_> = self.files.keys().map(|path| format!("{}/{path}", self.name)).collect();
        let entries = paths.iter().zip(self.files.values());
        let entries: Vec<_> = entries.map(|(path, it)| (path.as_str(), 0o644, &it[..])).collect();
        Ok(archive::gzip(&archive::tar(&entries)?, Compression::default())?)
    }
}

/// Sets `key.repository`. It edits the text, as the other comments are the chart's manual.
fn with_repository(values: &str, key: &str, repository: &str) -> Result<String> {
    let (mut lines, mut inside, mut set) = (Vec::new(), false, false);
    for line in values.lines() {
        if !line.is_empty() && !line.starts_with([' ', '#']) {
            inside = line == format!("{key}:");
        }
        let describes_checkout = (inside && line.starts_with("  #"))
            || (line.starts_with('#') && line.contains("cargo xtask image"));
        if inside && line.starts_with("  repository:") {
            lines.extend([EXPLANATION.to_owned(), format!("  repository: {}", json!(repository))]);
            set = true;
        } else if !describes_checkout {
            lines.push(line.to_owned());
        }
    }
    ensure!(set, "values.yaml has no {key}.repository");
    Ok(lines.join("\n") + "\n")
}

/// Has helm lint and render a chart archive, which must name its own images and no other of ours.
pub fn check(path: &Path, pins: &[Pin]) -> Result<()> {
    let metadata = metadata(&fs::read(path)?)?;
    let name = metadata["name"].as_str().context("the chart has no name")?;
    let helm = tools::path(Tool::HELM)?;
    Command::new(&helm).args(["lint", "--strict", "--quiet"]).arg(path).run()?;
    let rendered = Command::new(&helm).args(["template", "release"]).arg(path).stdout_text()?;

    let names = pins.iter().map(|pin| regex::escape(pin.image)).collect::<Vec<_>>().join("|");
    let reference = Regex::new(&format!(r"[\w.:/-]+/({names})[:@][\w.:@-]+"))?;
    let found: BTreeSet<_> =
        reference.find_iter(&rendered).map(|it| it.as_str().to_owned()).collect();
    let expected = images(name, pins)?.into_iter();
    let expected = expected.map(|(_, pin)| format!("{}@{}", pin.repository, pin.digest)).collect();
    ensure!(found == expected, "the chart {name} names {found:?}, and not {expected:?}");
    Ok(())
}

/// A chart archive as a registry holds it.
pub fn artifact(content: Vec<u8>) -> Result<Archive> {
    let metadata = metadata(&content)?;
    let config = metadata.to_string().into_bytes();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": archive::describe(CONFIG_TYPE, &config),
        "layers": [archive::describe(CONTENT_TYPE, &content)],
        "annotations": {
            "org.opencontainers.image.title": metadata["name"],
            "org.opencontainers.image.version": metadata["version"],
        },
    });
    let blobs = [config, content].map(|blob| (archive::sha256(&blob), blob)).into();
    Ok(Archive { manifest: manifest.to_string().into(), blobs })
}

fn metadata(content: &[u8]) -> Result<Value> {
    let files = archive::untar(GzDecoder::new(content))?;
    let is_metadata = |path: &str| path.split_once('/').is_some_and(|(_, it)| it == "Chart.yaml");
    let (_, text) = files.iter().find(|(path, _)| is_metadata(path)).context("no Chart.yaml")?;
    Ok(serde_saphyr::from_str(str::from_utf8(text)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::catalog;
    use crate::workspace::root;

    fn pins(content: &str) -> Vec<Pin> {
        let pin = |image: &'static str| Pin {
            image,
            repository: format!("registry.invalid:5000/team/{image}"),
            digest: archive::sha256(format!("{image}{content}").as_bytes()),
        };
        catalog::select(None).unwrap().into_iter().map(|image| pin(image.name)).collect()
    }

    fn package(name: &str) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::with_suffix(".tgz").unwrap();
        fs::write(&file, Chart::read(root(), name).unwrap().package(&pins("")).unwrap()).unwrap();
        file
    }

    #[test]
    fn every_chart_names_its_images_by_digest() {
        for controller in catalog::controllers() {
            check(package(controller.name).path(), &pins("")).unwrap();
        }
        let error = check(package("doresource").path(), &pins("other")).unwrap_err().to_string();
        assert!(error.contains("team/doresource-runner@sha256:"), "{error}");
    }

    #[test]
    fn a_users_own_tag_digest_or_repository_wins() {
        let (chart, digest) = (package("authproxy"), archive::sha256(b""));
        for (setting, ending) in [
            ("image.tag=mine".to_owned(), ":mine".to_owned()),
            (format!("image.digest={digest}"), format!("@{digest}")),
            ("image.repository=mirror.invalid/team/authproxy".to_owned(), format!(":{VERSION}")),
        ] {
            let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
            helm.args(["template", "a", "--set", &setting]).arg(chart.path());
            assert!(helm.stdout_text().unwrap().contains(&format!("team/authproxy{ending}\"")));
        }
    }

    /// `helm upgrade --reuse-values` renders the new chart with all values of the old one.
    #[test]
    fn the_values_of_an_earlier_release_do_not_hold_its_image() {
        let earlier = Chart::read(root(), "stack").unwrap().package(&pins("earlier")).unwrap();
        let files = archive::untar(GzDecoder::new(&earlier[..])).unwrap();
        let (values, chart) = (tempfile::NamedTempFile::new().unwrap(), package("stack"));
        fs::write(&values, &files["stack/values.yaml"]).unwrap();
        let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
        helm.args(["template", "a", "--values"]).arg(values.path()).arg(chart.path());
        let (rendered, pins) = (helm.stdout_text().unwrap(), pins(""));
        assert!(rendered.contains(&images("stack", &pins).unwrap()[0].1.digest));
    }

    #[test]
    fn nothing_but_the_repository_changes_in_the_values() {
        let rest = "  tag: ''\n# Kept.\nother:\n  # Kept too.\n  repository: b\n";
        let values =
            format!("# Run `cargo xtask image`.\nimage:\n  # Build one.\n  repository: a\n{rest}");
        let expected = format!("image:\n{EXPLANATION}\n  repository: \"localhost/a\"\n{rest}");
        assert_eq!(with_repository(&values, "image", "localhost/a").unwrap(), expected);
        assert!(with_repository(rest, "image", "localhost/a").is_err());
    }

    #[test]
    fn a_chart_of_another_version_is_refused() {
        let error = Chart::read(root(), "stack").unwrap().check_version("99.0.0").unwrap_err();
        assert!(error.to_string().contains("charts/stack/Chart.yaml has version"), "{error}");
    }
}
