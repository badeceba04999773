use serde::{Deserialize, Serialize};

/// What a plan would do to the resources' properties, redacted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Diff {
    /// The changes that matter most: those that force a replacement, then other edits, then the
    /// properties of new resources.
    pub properties: Vec<PropertyChange>,
    /// How many there are in all.
    pub total: u64,
    /// All of it as text for people, in gzip and base64. It fits in a `ConfigMap`.
    pub packed: String,
}

/// One property that would change. Long texts are cut.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PropertyChange {
    /// The resource.
    pub urn: String,
    /// Such as `rules[0].port`.
    pub path: String,
    /// JSON, or a word in brackets such as `[secret]`. `None` if it is added.
    pub old: Option<String>,
    /// `None` if it is removed.
    pub new: Option<String>,
    /// Whether the resource is replaced because of it.
    pub forces_replacement: bool,
}
