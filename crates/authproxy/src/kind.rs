//! The kinds of object that can be selected: pods, and whatever owns them.

use std::fmt;

use serde::{
    Deserialize, Serialize,
    de::value::{self, StrDeserializer},
};

/// A kind and its API group. Versions do not matter to ownership.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub(crate) enum Kind {
    Pod,
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
    CronJob,
    Custom(Box<CustomKind>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub(crate) struct CustomKind {
    pub kind: String,
    pub group: String,
}

impl Kind {
    /// Reads `Kind`, `Kind.group` or `Kind.version.group`.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, suffix) = text.split_once('.').unwrap_or((text, ""));
        let (first, rest) = suffix.split_once('.').unwrap_or((suffix, ""));
        Self::in_group(kind, if is_version(first) { rest } else { suffix })
    }

    /// The kind that an owner reference names.
    pub fn of_owner(api_version: &str, kind: &str) -> Option<Self> {
        Self::in_group(kind, api_version.split_once('/').map_or("", |(group, _)| group))
    }

    /// The group of a custom resource always has a dot. Without one, only the seven built-in kinds are known.
    fn in_group(kind: &str, group: &str) -> Option<Self> {
        if !group.contains('.') {
            return Self::deserialize(StrDeserializer::<value::Error>::new(kind)).ok();
        }
        let well_formed = kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && crate::syntax::is_dns_subdomain(group);
        well_formed
            .then(|| Self::Custom(Box::new(CustomKind { kind: kind.into(), group: group.into() })))
    }

    /// Its API group, and its name.
    pub fn parts(&self) -> (&str, &str) {
        match self {
            Self::Pod => ("", "Pod"),
            Self::Deployment => ("apps", "Deployment"),
            Self::StatefulSet => ("apps", "StatefulSet"),
            Self::DaemonSet => ("apps", "DaemonSet"),
            Self::ReplicaSet => ("apps", "ReplicaSet"),
            Self::Job => ("batch", "Job"),
            Self::CronJob => ("batch", "CronJob"),
            Self::Custom(custom) => (&custom.group, &custom.kind),
        }
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }

    /// The kind that this one creates to hold its pods.
    pub fn intermediate(&self) -> Option<Self> {
        match self {
            Self::Deployment => Some(Self::ReplicaSet),
            Self::CronJob => Some(Self::Job),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Custom(custom) => write!(f, "{}.{}", custom.kind, custom.group),
            built_in => f.write_str(built_in.name()),
        }
    }
}

/// `v1`, `v2beta1` and the like.
fn is_version(text: &str) -> bool {
    let is_number =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    text.strip_prefix('v').is_some_and(|rest| {
        match rest.split_once("alpha").or_else(|| rest.split_once("beta")) {
            Some((major, minor)) => is_number(major) && is_number(minor),
            None => is_number(rest),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_kind_may_carry_its_version_and_group() {
        for text in ["Deployment", "Deployment.apps", "Deployment.v1", "Deployment.v1.apps"] {
            assert_eq!(Kind::parse(text), Some(Kind::Deployment), "{text}");
        }
    }

    #[test]
    fn another_kind_needs_its_group() {
        for text in ["Rollout.argoproj.io", "Rollout.v1alpha1.argoproj.io"] {
            assert_eq!(Kind::parse(text).unwrap().to_string(), "Rollout.argoproj.io");
        }
        for text in
            ["Rollout", "deployment", "Secret.v1", "", "rollout.argoproj.io", "Rollout.a/b.io"]
        {
            assert_eq!(Kind::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_custom_kind_with_a_built_in_name_is_not_the_built_in_kind() {
        let kruise = Kind::of_owner("apps.kruise.io/v1beta1", "StatefulSet").unwrap();
        assert!(kruise.is_custom());
        assert_eq!(Kind::parse("StatefulSet.apps.kruise.io"), Some(kruise));
        assert_eq!(Kind::of_owner("v1", "Node"), None);
    }
}
