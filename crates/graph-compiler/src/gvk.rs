//! The name of a kind.

use std::fmt;

use serde_json::Value;

/// A group, version and kind. It displays as `apps/v1 Deployment`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk {
    /// The API group; empty for the core group.
    pub group: String,
    /// The version, such as `v1`.
    pub version: String,
    /// The kind, such as `Deployment`.
    pub kind: String,
}

impl Gvk {
    /// From its parts, unchecked.
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), version: version.to_owned(), kind: kind.to_owned() }
    }

    /// From an `apiVersion` and a `kind`; `None` if either is malformed.
    ///
    /// Every part of the result is safe to use as one segment of a URL path.
    pub fn parse(api_version: &str, kind: &str) -> Option<Self> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let is_label = |text: &str| {
            !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        };
        let is_valid = (group.is_empty() || group.split('.').all(is_label))
            && is_label(version)
            && is_label(kind);
        is_valid.then(|| Self::new(group, version, kind))
    }

    /// Of an object; `None` if its `apiVersion` or `kind` is missing or malformed.
    pub fn of(object: &Value) -> Option<Self> {
        Self::parse(object["apiVersion"].as_str()?, object["kind"].as_str()?)
    }

    /// Whether it is the kind CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.kind == "CustomResourceDefinition"
    }

    /// `group/version`, or the version alone in the core group.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.kind)
    }
}
