//! The part of the cluster that one replica reconciles.

mod selector;

use std::fmt;

use reconcile_core::object::{Object, names::is_dns_label};
pub(crate) use selector::LabelSelector;
use sha2::{Digest, Sha256};

use crate::{Error, flags::ShardFlags};

/// The objects that this replica reconciles, from `--watch-namespaces` and `--watch-label-selector`.
///
/// The default is every object. An object that leaves the shard looks deleted to a filtered watch, but is not: it now
/// belongs to another replica, and must be forgotten, not torn down.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Shard {
    namespaces: Vec<String>,
    selector: Option<LabelSelector>,
    name: Option<String>,
}

impl Shard {
    pub(crate) fn new(flags: &ShardFlags) -> Result<Self, Error> {
        let named =
            flags.watch_namespaces.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
        let mut namespaces =
            named.map(|name| namespace("watch-namespaces", name)).collect::<Result<Vec<_>, _>>()?;
        namespaces.sort();
        namespaces.dedup();
        let selector =
            flags.watch_label_selector.clone().filter(|selector| !selector.as_str().is_empty());
        let name = flags.shard_name.clone().filter(|name| !name.is_empty());
        Ok(Self { namespaces, selector, name })
    }

    /// Whether the shard is the whole cluster.
    pub fn is_everything(&self) -> bool {
        self.namespaces.is_empty() && self.selector.is_none()
    }

    /// The namespaces to watch, sorted. Empty means all.
    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    /// The selector for the controller's primary objects, in the API's syntax. Do not apply it to their children.
    pub fn label_selector(&self) -> Option<&str> {
        self.selector.as_ref().map(LabelSelector::as_str)
    }

    /// Whether an object is in the shard. A cluster-scoped object is in no shard that lists namespaces.
    pub fn contains(&self, object: &Object) -> bool {
        let listed = self.namespaces.iter().any(|name| object.namespace() == Some(name));
        (listed || self.namespaces.is_empty())
            && self
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches(|key| object.label(key)))
    }

    /// Names the shard's Lease. Replicas of different releases must agree on it, so it may never change.
    pub(crate) fn id(&self) -> String {
        let text = match &self.name {
            Some(name) => format!("v1 named\n{name}"),
            None => format!(
                "v1\n{}\n{}",
                self.namespaces.join(","),
                self.label_selector().unwrap_or_default()
            ),
        };
        hex::encode(&Sha256::digest(text)[..5])
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespaces.as_slice() {
            [] => f.write_str("all namespaces")?,
            names => write!(f, "namespaces {}", names.join(","))?,
        }
        self.label_selector().map_or(Ok(()), |selector| write!(f, ", labels {selector}"))
    }
}

/// Checks a flag that names a namespace.
pub(crate) fn namespace(flag: &'static str, name: &str) -> Result<String, Error> {
    if is_dns_label(name) {
        Ok(name.to_owned())
    } else {
        Err(Error::Flag { flag, problem: format!("{name:?} is not a namespace name") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(namespaces: &str, selector: &str) -> Result<Shard, Error> {
        let watch_namespaces = namespaces.split(',').map(String::from).collect();
        Shard::new(&ShardFlags {
            watch_namespaces,
            watch_label_selector: Some(selector.parse().unwrap()),
            shard_name: None,
        })
    }

    #[test]
    fn spelling_does_not_change_the_lease() {
        let id = shard("a,b", "tier=web,zone in (x,y)").unwrap().id();
        assert_eq!(id, "07ff19d9bb");
        assert_eq!(shard(" b, a,a,", "zone in (y, x), tier == web").unwrap().id(), id);
        assert_ne!(shard("a", "tier=web,zone in (x,y)").unwrap().id(), id);
        assert!(shard("", " ").unwrap().is_everything());
    }

    #[test]
    fn a_named_shard_keeps_its_lease_whatever_it_watches() {
        for namespaces in ["a", "a,b"] {
            let named = Shard { name: Some("blue".into()), ..shard(namespaces, "").unwrap() };
            assert_eq!(named.id(), "e430b4a6b3");
        }
    }

    #[test]
    fn an_object_must_match_both_flags() {
        let object = |namespace: Option<&str>, tier: &str| {
            Object::new(
                serde_json::json!({"metadata": {"namespace": namespace, "labels": {"tier": tier}}}),
            )
        };
        let narrow = shard("a", "tier=web").unwrap();
        assert!(narrow.contains(&object(Some("a"), "web")));
        assert!(!narrow.contains(&object(Some("b"), "web")));
        assert!(!narrow.contains(&object(Some("a"), "db")));
        assert!(!narrow.contains(&object(None, "web")));
        assert!(shard("", "tier=web").unwrap().contains(&object(None, "web")));
    }

    #[test]
    fn a_bad_namespace_is_named() {
        let error = shard("a,Team/B", "").unwrap_err();
        assert_eq!(error.to_string(), r#"--watch-namespaces: "Team/B" is not a namespace name"#);
    }
}
