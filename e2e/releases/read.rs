//! The samples of every release, for the `samples::` tests of each crate, which include this file.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// What one release wrote.
pub struct Release(PathBuf);

pub fn releases() -> Vec<Release> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../e2e/releases");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = paths.filter(|path| path.is_dir()).map(Release).collect();
    assert!(!releases.is_empty());
    releases
}

impl Release {
    pub fn text(&self, file: &str) -> String {
        // A failed test then shows which release it had come to.
        println!("reading {}", self.0.join(file).display());
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    /// The objects of a kind whose names start with `prefix`. There is at least one.
    pub fn all(&self, kind: &str, prefix: &str) -> Vec<Value> {
        let is_wanted = |object: &Value| {
            object["kind"] == kind
                && object["metadata"]["name"].as_str().unwrap().starts_with(prefix)
        };
        let text = self.text("objects.jsonl");
        let objects = text.lines().map(|line| serde_json::from_str(line).unwrap());
        let objects: Vec<_> = objects.filter(is_wanted).collect();
        assert!(!objects.is_empty(), "there is no {kind} {prefix}");
        objects
    }

    pub fn one(&self, kind: &str, prefix: &str) -> Value {
        let [object] = self.all(kind, prefix).try_into().unwrap();
        object
    }
}
