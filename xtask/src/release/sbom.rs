//! The software bill of materials, in `CycloneDX` 1.5.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::chart::Pin;
use crate::command::Run;
use crate::image::VERSION;
use crate::workspace;

/// A crate, a Go module or a Debian package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    /// Its package URL.
    pub purl: String,
    pub name: String,
    version: String,
    /// An SPDX expression.
    license: Option<String>,
}

impl Part {
    pub fn new(kind: &str, name: &str, version: &str) -> Self {
        let purl = format!("pkg:{kind}/{}@{}", escape(name), escape(version));
        Self { purl, name: name.to_owned(), version: version.to_owned(), license: None }
    }
}

/// For a package URL. Of the characters that need it, names and versions allow only this one.
pub fn escape(text: &str) -> String {
    text.replace('+', "%2B")
}

/// What a user downloads, and the parts of each.
#[derive(Default)]
pub struct Sbom {
    artifacts: Vec<(Value, BTreeSet<Part>)>,
}

impl Sbom {
    pub fn add_image(&mut self, pin: &Pin, parts: Vec<Part>) {
        let Pin { image, repository, digest } = pin;
        let mut component = artifact("container", repository, digest.trim_start_matches("sha256:"));
        component["purl"] = format!("pkg:oci/{image}@{digest}?repository_url={repository}").into();
        self.artifacts.push((component, parts.into_iter().collect()));
    }

    pub fn add_file(&mut self, name: &str, checksum: &str, parts: Vec<Part>) {
        self.artifacts.push((artifact("application", name, checksum), parts.into_iter().collect()));
    }

    /// It has no time stamp or serial number, so the same release gives the same document.
    pub fn document(&self) -> Value {
        let artifacts: Vec<_> = self.artifacts.iter().map(|(it, _)| &it["bom-ref"]).collect();
        let mut dependencies = vec![json!({"ref": "fixpoint", "dependsOn": artifacts})];
        let (mut components, mut libraries) = (Vec::new(), BTreeMap::new());
        for (artifact, parts) in &self.artifacts {
            let urls: Vec<_> = parts.iter().map(|part| &part.purl).collect();
            dependencies.push(json!({"ref": artifact["bom-ref"], "dependsOn": urls}));
            components.push(artifact.clone());
            libraries.extend(parts.iter().map(|part| (&part.purl, part)));
        }
        components.extend(libraries.into_values().map(library));
        json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": {"component": {
                "bom-ref": "fixpoint",
                "type": "application",
                "name": "fixpoint",
                "version": VERSION,
                "licenses": [{"expression": env!("CARGO_PKG_LICENSE")}],
            }},
            "components": components,
            "dependencies": dependencies,
        })
    }
}

fn artifact(kind: &str, name: &str, checksum: &str) -> Value {
    let hashes = json!([{"alg": "SHA-256", "content": checksum}]);
    json!({"bom-ref": name, "type": kind, "name": name, "version": VERSION, "hashes": hashes})
}

fn library(Part { purl, name, version, license }: &Part) -> Value {
    let mut component =
        json!({"bom-ref": purl, "type": "library", "name": name, "version": version, "purl": purl});
    if let Some(license) = license {
        component["licenses"] = json!([{"expression": license}]);
    }
    component
}

/// The crates that are linked into `package`, with the features of a build of `selection`.
pub fn crates(selection: BTreeSet<String>, package: &str, target: &str) -> Result<Vec<Part>> {
    let mut cargo = workspace::cargo();
    cargo.args(["tree", "--locked", "--edges=normal,no-proc-macro", "--target", target]);
    cargo.args(["--no-dedupe", "--prefix=none", "--color=never", "--format={p}|{l}"]);
    let trees = cargo.args(selection).stdout_text()?;
    let tree = trees.split("\n\n").find(|tree| tree.starts_with(&format!("{package} v")));
    let lines: BTreeSet<_> =
        tree.with_context(|| format!("no package {package}"))?.lines().collect();
    let parse = |line: &str| {
        let ((name, rest), (_, license)) = (line.split_once(" v")?, line.rsplit_once('|')?);
        // One of ours has its path after the version. It is not the crate of that name on crates.io.
        let (version, after) = rest.split_at(rest.find([' ', '|'])?);
        let kind = if after.starts_with(" (/") { "generic/fixpoint" } else { "cargo" };
        // Old manifests write `MIT/Apache-2.0`.
        let choices: Vec<_> = license.split('/').map(str::trim).collect();
        let license = (!license.is_empty()).then(|| choices.join(" OR "));
        Some(Part { license, ..Part::new(kind, name, version) })
    };
    let parts =
        lines.into_iter().map(|line| parse(line).with_context(|| format!("cargo said {line:?}")));
    parts.collect()
}

/// Go's own library and the modules, from what `go version -m` prints.
pub fn go_modules(information: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    for line in information.lines() {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["", "mod" | "dep", name, version, ..] => {
                parts.push(Part::new("golang", name, version));
            }
            // It replaces the module on the line before.
            ["", "=>", name, version, ..] => {
                parts.pop();
                parts.push(Part::new("golang", name, version));
            }
            [heading] => {
                let version = heading.rsplit_once(": go").and_then(|(_, it)| it.split(' ').next());
                parts.extend(version.map(|version| Part::new("golang", "stdlib", version)));
            }
            _ => {}
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_has_the_crates_that_are_linked_into_it() {
        let selection = ["--package=authproxy".into(), "--package=graph-instance".into()];
        let parts = crates(selection.into(), "graph-instance", "x86_64-unknown-linux-gnu").unwrap();
        let find = |name: &str| parts.iter().find(|part| part.name == name);
        let core = find("reconcile-core").unwrap();
        assert_eq!(core.purl, format!("pkg:generic/fixpoint/reconcile-core@{VERSION}"));
        // Both packages use it, and only through others.
        let webpki = find("rustls-webpki").unwrap();
        assert!(webpki.purl.starts_with("pkg:cargo/rustls-webpki@0."), "{webpki:?}");
        assert_eq!(webpki.license.as_deref(), Some("ISC"));
        // Another program, a test's crate, a macro and a build script's crate.
        for name in ["authproxy", "reconcile-testkit", "serde_derive", "cc"] {
            assert_eq!(find(name), None);
        }
    }

    #[test]
    fn a_replaced_go_module_is_listed_as_its_replacement() {
        let information = "/a/b: go1.26.8\n\tpath\ta/cmd\n\tmod\ta\tv1.0.0\th1:x\n\
            \tdep\tb\tv2.0.0\n\t=>\tc\tv3.0.0+incompatible\th1:y\n\t\n\tbuild\t-trimpath=true";
        let urls: Vec<_> = go_modules(information).into_iter().map(|part| part.purl).collect();
        assert_eq!(
            urls,
            [
                "pkg:golang/stdlib@1.26.8",
                "pkg:golang/a@v1.0.0",
                "pkg:golang/c@v3.0.0%2Bincompatible"
            ],
        );
    }

    #[test]
    fn each_part_is_listed_once_and_under_all_that_hold_it() {
        let (shared, own) = (Part::new("cargo", "shared", "1"), Part::new("cargo", "own", "2"));
        let pin = Pin { image: "a", repository: "localhost/a".into(), digest: "sha256:11".into() };
        let mut sbom = Sbom::default();
        sbom.add_image(&pin, vec![shared.clone(), own, shared.clone()]);
        sbom.add_file("b.tar.gz", "22", vec![shared]);
        let document = sbom.document();
        let components = document["components"].as_array().unwrap();
        let references: Vec<_> = components.iter().map(|it| &it["bom-ref"]).collect();
        assert_eq!(
            references,
            ["localhost/a", "b.tar.gz", "pkg:cargo/own@2", "pkg:cargo/shared@1"]
        );
        assert_eq!(components[0]["hashes"][0]["content"], "11");
        let expected = json!([
            {"ref": "fixpoint", "dependsOn": ["localhost/a", "b.tar.gz"]},
            {"ref": "localhost/a", "dependsOn": ["pkg:cargo/own@2", "pkg:cargo/shared@1"]},
            {"ref": "b.tar.gz", "dependsOn": ["pkg:cargo/shared@1"]},
        ]);
        assert_eq!(document["dependencies"], expected);
    }
}
