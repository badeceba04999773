//! What kinds and objects are called.

use std::fmt;

use serde::Serialize;

/// Seconds since 1970, by the API server's clock.
pub type Time = i64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Kind {
    pub group: Box<str>,
    #[serde(rename = "kind")]
    pub name: Box<str>,
}

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self { group: group.into(), name: name.into() }
    }

    pub fn is(&self, group: &str, name: &str) -> bool {
        (&*self.group, &*self.name) == (group, name)
    }

    /// Whether it is in the core, `apps`, `batch`, `autoscaling` or `policy` group. No CRD can be:
    /// its group needs a dot.
    pub fn is_basic(&self) -> bool {
        !self.group.contains('.')
    }

    pub fn is_endpoints(&self) -> bool {
        self.is("", "Endpoints") || self.is("discovery.k8s.io", "EndpointSlice")
    }
}

/// As in an ApplySet's inventory: `Deployment.apps`, `Secret`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.name, self.group)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: Box<str>,
    pub name: Box<str>,
}

/// The object that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Subject {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(flatten)]
    pub key: Key,
}

impl Subject {
    pub fn new(kind: &Kind, key: &Key) -> Self {
        Self { kind: kind.clone(), key: key.clone() }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.key.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.key.namespace, self.key.name)
    }
}
