//! An image, or an index of images, as an OCI layout in a tar file. `docker load` reads an image.
//!
//! Nothing in it depends on the time or the user, so the same program gives the same digest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar";
const CERTIFICATES: &str = "etc/ssl/certs/ca-certificates.crt";
const USER: u32 = 65532;

pub struct Contents<'a> {
    pub program_name: &'a str,
    pub program: &'a [u8],
    /// Further programs for the image's root, by name.
    pub companions: &'a [(&'a str, Vec<u8>)],
    pub architecture: &'a str,
    pub gzip: bool,
}

pub struct Archive {
    pub manifest: Vec<u8>,
    /// By digest: configurations, layers, and the manifests that an index lists.
    pub blobs: BTreeMap<String, Vec<u8>>,
}

impl Archive {
    pub fn assemble(contents: &Contents) -> Result<Self> {
        let mut blobs = BTreeMap::new();
        let mut store = |media_type: &str, blob: Vec<u8>| {
            let descriptor = describe(media_type, &blob);
            blobs.insert(sha256(&blob), blob);
            descriptor
        };
        let mut programs = vec![(contents.program_name, 0o755, contents.program)];
        programs.extend(contents.companions.iter().map(|(name, bytes)| (*name, 0o755, &bytes[..])));
        let program = tar(&programs)?;
        let (mut diff_ids, mut layers) = (Vec::new(), Vec::new());
        for layer in [base_layer()?, program] {
            diff_ids.push(sha256(&layer));
            layers.push(if contents.gzip {
                store(&format!("{LAYER_TYPE}+gzip"), gzip(&layer, Compression::default())?)
            } else {
                store(LAYER_TYPE, layer)
            });
        }
        let config = json!({
            "architecture": contents.architecture,
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
            "config": {
                // Numeric, so that the kubelet can verify `runAsNonRoot`.
                "User": format!("{USER}:{USER}"),
                "Entrypoint": [format!("/{}", contents.program_name)],
                "Env": [format!("SSL_CERT_FILE=/{CERTIFICATES}")],
                "WorkingDir": "/",
                "Labels": {
                    "org.opencontainers.image.title": contents.program_name,
                    "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
                    "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
                },
            },
        });
        let config = store(CONFIG_TYPE, config.to_string().into());
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers});
        Ok(Self { manifest: manifest.to_string().into(), blobs })
    }

    /// One name for `images`, from which a node picks that of its architecture.
    pub fn index(images: Vec<Self>, annotations: &Value) -> Result<Self> {
        let (mut blobs, mut manifests) = (BTreeMap::new(), Vec::<Value>::new());
        for image in images {
            let config: Value = serde_json::from_slice(image.blob(&image.document()?["config"])?)?;
            let mut entry = describe(MANIFEST_TYPE, &image.manifest);
            entry["platform"] = json!({"os": config["os"], "architecture": config["architecture"]});
            ensure!(
                manifests.iter().all(|other| other["platform"] != entry["platform"]),
                "two images are for {}",
                config["architecture"],
            );
            manifests.push(entry);
            blobs.insert(image.digest(), image.manifest);
            blobs.extend(image.blobs);
        }
        let index = json!({"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": manifests, "annotations": annotations});
        Ok(Self { manifest: index.to_string().into(), blobs })
    }

    /// The manifest or index, parsed.
    pub fn document(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.manifest)?)
    }

    pub fn media_type(&self) -> Result<&'static str> {
        Ok(if self.document()?["mediaType"] == INDEX_TYPE { INDEX_TYPE } else { MANIFEST_TYPE })
    }

    /// The digests of the manifests that an index lists. An image has none.
    pub fn children(&self) -> Result<Vec<String>> {
        let document = self.document()?;
        let entries = document["manifests"].as_array().into_iter().flatten();
        Ok(entries.filter_map(|entry| entry["digest"].as_str().map(str::to_owned)).collect())
    }

    /// Lays out under `root` the files that a node of `architecture` would get from this index.
    pub fn unpack(&self, architecture: &str, root: &Path) -> Result<()> {
        let index = self.document()?;
        let mut entries = index["manifests"].as_array().into_iter().flatten();
        let entry = entries.find(|entry| entry["platform"]["architecture"] == architecture);
        let entry = entry.with_context(|| format!("there is no image for {architecture}"))?;
        let manifest: Value = serde_json::from_slice(self.blob(entry)?)?;
        for layer in manifest["layers"].as_array().into_iter().flatten() {
            let blob = self.blob(layer)?;
            if layer["mediaType"] == LAYER_TYPE {
                tar::Archive::new(blob).unpack(root)?;
            } else {
                tar::Archive::new(GzDecoder::new(blob)).unpack(root)?;
            }
        }
        Ok(())
    }

    fn blob(&self, descriptor: &Value) -> Result<&[u8]> {
        let blob = descriptor["digest"].as_str().and_then(|digest| self.blobs.get(digest));
        Ok(blob.with_context(|| format!("the archive lacks {}", descriptor["digest"]))?)
    }

    pub fn digest(&self) -> String {
        sha256(&self.manifest)
    }

    /// Writes the archive, which loads as `repository:tag`. The file appears only when complete.
    pub fn write(&self, path: &Path, repository: &str, tag: &str) -> Result<()> {
        let reference = format!("{repository}:{tag}");
        let mut entry = describe(self.media_type()?, &self.manifest);
        entry["annotations"] = json!({"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": tag});
        let index = json!({"schemaVersion": 2, "manifests": [entry]}).to_string();

        let manifest = self.document()?;
        let path_of = |descriptor: &Value| descriptor["digest"].as_str().map(blob_path);
        let layers: Vec<_> =
            manifest["layers"].as_array().into_iter().flatten().map(path_of).collect();
        let for_docker =
            json!([{"Config": path_of(&manifest["config"]), "RepoTags": [reference], "Layers": layers}])
                .to_string();

        let mut blobs: Vec<_> = self.blobs.iter().map(|(id, blob)| (blob_path(id), blob)).collect();
        blobs.push((blob_path(&self.digest()), &self.manifest));
        let mut files: Vec<(&str, u32, &[u8])> = vec![
            ("oci-layout", 0o644, br#"{"imageLayoutVersion":"1.0.0"}"#),
            ("index.json", 0o644, index.as_bytes()),
            ("blobs/", 0o755, b""),
            ("blobs/sha256/", 0o755, b""),
        ];
        // Docker's format has no index.
        if self.media_type()? == MANIFEST_TYPE {
            files.push(("manifest.json", 0o644, for_docker.as_bytes()));
        }
        files.extend(blobs.iter().map(|(path, blob)| (path.as_str(), 0o644, blob.as_slice())));

        let partial = path.with_extension(format!("partial-{}", std::process::id()));
        std::fs::write(&partial, tar(&files)?)
            .and_then(|()| std::fs::rename(&partial, path))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let files = untar(file)?;
        let index: Value = serde_json::from_slice(files.get("index.json").context("no index")?)?;
        let mut blobs: BTreeMap<_, _> = files
            .into_iter()
            .filter_map(|(path, blob)| {
                Some((format!("sha256:{}", path.strip_prefix("blobs/sha256/")?), blob))
            })
            .collect();
        let manifest = index["manifests"][0]["digest"].as_str().and_then(|id| blobs.remove(id));
        Ok(Self { manifest: manifest.context("no manifest")?, blobs })
    }
}

/// The same in every image, so that a node and a registry store it once.
fn base_layer() -> io::Result<Vec<u8>> {
    let passwd = format!("root:x:0:0::/:/sbin/nologin\nnonroot:x:{USER}:{USER}::/:/sbin/nologin\n");
    let group = format!("root:x:0:\nnonroot:x:{USER}:\n");
    tar(&[
        ("etc/", 0o755, b""),
        ("etc/group", 0o644, group.as_bytes()),
        ("etc/nsswitch.conf", 0o644, b"hosts: files dns\n"),
        ("etc/passwd", 0o644, passwd.as_bytes()),
        ("etc/ssl/", 0o755, b""),
        ("etc/ssl/certs/", 0o755, b""),
        (CERTIFICATES, 0o644, &mozilla_roots()),
        ("tmp/", 0o1777, b""),
    ])
}

/// From the lockfile, not from the build machine, which may trust a company's own authorities.
fn mozilla_roots() -> Vec<u8> {
    let mut pem = Vec::new();
    for certificate in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem.extend(b"-----BEGIN CERTIFICATE-----\n");
        for line in BASE64_STANDARD.encode(certificate).as_bytes().chunks(64) {
            pem.extend(line);
            pem.push(b'\n');
        }
        pem.extend(b"-----END CERTIFICATE-----\n");
    }
    pem
}

/// Entries are a path, a mode and content. A path that ends in `/` is a folder.
pub fn tar(entries: &[(&str, u32, &[u8])]) -> io::Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(path, mode, content) in entries {
        let mut header = tar::Header::new_ustar();
        let is_folder = path.ends_with('/');
        header.set_entry_type(if is_folder {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content)?;
    }
    builder.into_inner()
}

pub fn untar(archive: impl Read) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        if entry.header().entry_type().is_file() {
            entry.read_to_end(&mut content)?;
            files.insert(entry.path()?.display().to_string(), content);
        }
    }
    Ok(files)
}

pub fn gzip(bytes: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(bytes)?;
    encoder.finish()
}

pub fn describe(media_type: &str, blob: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": sha256(blob), "size": blob.len()})
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", checksum(bytes))
}

/// As `sha256sum` prints it.
pub fn checksum(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(program: &[u8]) -> Archive {
        let contents = Contents {
            program_name: "x-controller",
            program,
            companions: &[],
            architecture: "amd64",
            gzip: true,
        };
        Archive::assemble(&contents).unwrap()
    }

    #[test]
    fn holds_the_program_and_certificates_and_no_shell() {
        let image = image(b"program");
        let manifest: Value = serde_json::from_slice(&image.manifest).unwrap();
        let blob = |descriptor: &Value| &image.blobs[descriptor["digest"].as_str().unwrap()][..];
        let config: Value = serde_json::from_slice(blob(&manifest["config"])).unwrap();
        assert_eq!(config["config"]["User"], "65532:65532");
        assert_eq!(config["config"]["Entrypoint"], json!(["/x-controller"]));

        let mut files = BTreeMap::new();
        for (index, layer) in manifest["layers"].as_array().unwrap().iter().enumerate() {
            let mut plain = Vec::new();
            GzDecoder::new(blob(layer)).read_to_end(&mut plain).unwrap();
            assert_eq!(config["rootfs"]["diff_ids"][index], sha256(&plain));
            files.extend(untar(&plain[..]).unwrap());
        }
        let names: Vec<_> = files.keys().collect();
        assert_eq!(
            names,
            ["etc/group", "etc/nsswitch.conf", "etc/passwd", CERTIFICATES, "x-controller"]
        );
        assert_eq!(files["x-controller"], b"program");
        assert!(reqwest::Certificate::from_pem_bundle(&files[CERTIFICATES]).unwrap().len() > 100);
    }

    #[test]
    fn the_archive_depends_on_the_program_alone_and_reads_back() {
        let folder = tempfile::tempdir().unwrap();
        let written = |name: &str, program: &[u8]| {
            image(program).write(&folder.path().join(name), "localhost/x", "1").unwrap();
            std::fs::read(folder.path().join(name)).unwrap()
        };
        let first = written("a.tar", b"one");
        assert!(first == written("b.tar", b"one"));
        assert!(first != written("c.tar", b"two"));

        let read = Archive::read(&folder.path().join("a.tar")).unwrap();
        assert_eq!(read.digest(), image(b"one").digest());
        assert!(read.blobs == image(b"one").blobs);
    }
}
