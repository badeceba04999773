//! How a provider is obtained and configured, beyond its package and variables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Properties;

/// A provider's settings. Requests share a plugin process only if these are equal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    /// What `CheckConfig` and `Configure` are given, with secrets marked.
    pub config: Properties,
    /// For each variable, the key of the credentials that becomes a file. The variable holds its path.
    pub files: BTreeMap<String, String>,
    /// Where the plugin comes from.
    pub origin: Origin,
}

/// Where a plugin comes from, if not from its publisher on trust.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The URL of the folder that holds its archives.
    pub mirror: Option<String>,
    /// The SHA-256 of its archive in hex, for each platform such as `linux-amd64`.
    pub checksums: BTreeMap<String, String>,
}

impl Origin {
    /// Whether any plugin of the right name and version will do.
    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }
}
