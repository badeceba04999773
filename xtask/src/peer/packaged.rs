//! An upstream operator's image and chart, which the user supplies, to run on kind.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use oci_client::Reference;
use serde::{Deserialize, Serialize};

use crate::image::archive::untar;

#[derive(clap::Args)]
#[group(id = "packaged", requires_all = ["peer_image", "peer_chart"])]
pub struct Args {
    /// The Pulumi operator's image, or for `e2e takeover` also kro's, as `docker save` writes it
    #[arg(long, value_name = "ARCHIVE")]
    peer_image: Option<PathBuf>,
    /// That operator's own chart, unpacked
    #[arg(long, value_name = "FOLDER")]
    peer_chart: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packaged {
    /// The chart's name and the image's tag.
    pub title: String,
    /// The controller that replaces it.
    pub controller: String,
    pub archive: PathBuf,
    pub chart: PathBuf,
    /// The chart's values that name the image, as `KEY=VALUE`.
    pub image_values: Vec<String>,
}

impl Args {
    pub fn open(&self) -> Result<Option<Packaged>> {
        let given = self.peer_image.as_deref().zip(self.peer_chart.as_deref());
        given.map(|(archive, chart)| Packaged::open(archive, chart)).transpose()
    }
}

impl Packaged {
    fn open(archive: &Path, chart: &Path) -> Result<Self> {
        let unusable =
            |path: &Path, role| format!("cannot use {} as a peer's {role}", path.display());
        let name = chart_name(chart).with_context(|| unusable(chart, "chart"))?;
        let image = File::open(archive).map_err(Into::into).and_then(image_in);
        let (image, holds) = image.with_context(|| unusable(archive, "image"))?;
        let (controller, image_values) =
            settings(&name, &image).with_context(|| unusable(chart, "chart"))?;
        ensure!(
            holds.is_none_or(|it| it == controller),
            "{} holds another operator than {name}, whose chart is given",
            archive.display()
        );
        Ok(Self {
            title: format!("{name} {}", image.tag().unwrap_or_default()),
            controller: controller.to_owned(),
            archive: archive.canonicalize()?,
            chart: chart.canonicalize()?,
            image_values,
        })
    }
}

fn chart_name(folder: &Path) -> Result<String> {
    #[derive(Deserialize)]
    struct Chart {
        name: String,
    }
    ensure!(folder.join("templates").is_dir(), "it is not the folder of an unpacked chart");
    let text =
        fs::read_to_string(folder.join("Chart.yaml")).context("cannot read its Chart.yaml")?;
    Ok(serde_saphyr::from_str::<Chart>(&text)?.name)
}

/// The name under which an archive's one image is loaded, and the controller that replaces the
/// operator in it. That stays unknown if its layers are compressed.
fn image_in(archive: impl Read) -> Result<(Reference, Option<&'static str>)> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Image {
        repo_tags: Option<Vec<String>>,
    }
    // The reader's own message would quote the file's bytes.
    let files = untar(archive).ok().context("it is compressed, cut short, or no tar archive")?;
    let manifest = files.get("manifest.json").or(files.get("./manifest.json"));
    let manifest = manifest.context("it has no manifest.json; write it with `docker save`")?;
    let images: Vec<Image> = serde_json::from_slice(manifest)?;
    let [Image { repo_tags }] = &images[..] else { bail!("it holds {} images", images.len()) };
    let name = repo_tags.iter().flatten().next();
    let name = name.context("its image has no tag; save it by name, not by id")?.parse()?;
    Ok((name, files.values().find_map(|layer| Some(super::upstream(layer).ok()?.1))))
}

/// The controller that replaces the chart's operator, and the values that give the chart `image`.
fn settings(chart: &str, image: &Reference) -> Result<(&'static str, Vec<String>)> {
    let (registry, repository) = (image.registry(), image.repository());
    let (controller, mut values) = match chart {
        "kro" => ("graph-instance", vec![format!("image.repository={registry}/{repository}")]),
        "pulumi-kubernetes-operator" => (
            "stack",
            vec![format!("image.registry={registry}"), format!("image.repository={repository}")],
        ),
        other => bail!("it is {other}, and neither kro nor pulumi-kubernetes-operator"),
    };
    values.push(format!("image.tag={}", image.tag().unwrap_or("latest")));
    Ok((controller, values))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn archive(path: &str, manifest: &Value) -> Vec<u8> {
        let (mut tar, text) = (tar::Builder::new(Vec::new()), manifest.to_string());
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, path, text.as_bytes()).unwrap();
        tar.into_inner().unwrap()
    }

    #[test]
    fn each_chart_gets_the_image_under_its_own_values() {
        let saved = archive("manifest.json", &json!([{"RepoTags": ["example.com/a/b:v1"]}]));
        let (image, holds) = image_in(&saved[..]).unwrap();
        assert_eq!(holds, None);
        let (controller, values) = settings("kro", &image).unwrap();
        assert_eq!(controller, "graph-instance");
        assert_eq!(values, ["image.repository=example.com/a/b", "image.tag=v1"]);
        let (controller, values) = settings("pulumi-kubernetes-operator", &image).unwrap();
        assert_eq!(controller, "stack");
        assert_eq!(values, ["image.registry=example.com", "image.repository=a/b", "image.tag=v1"]);
        assert!(settings("stack", &image).unwrap_err().to_string().contains("it is stack"));
    }

    #[test]
    fn an_archive_that_names_no_one_image_is_refused() {
        let tagged = json!({"RepoTags": ["a:1"]});
        for (bytes, cause) in [
            (archive("manifest.json", &json!([{"RepoTags": null}])), "has no tag"),
            (archive("manifest.json", &json!([tagged, tagged])), "holds 2 images"),
            (archive("index.json", &json!({})), "no manifest.json"),
            (vec![0x1f; 2048], "no tar archive"),
            (archive("manifest.json", &json!([tagged]))[..520].to_vec(), "cut short"),
        ] {
            let error = image_in(&bytes[..]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
