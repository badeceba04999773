//! Generated objects that pile up under one owner.

use std::collections::{BTreeMap, HashMap};

use reconcile_core::prune::PART_OF_LABEL;
use serde_json::json;

use super::{Check, Finding, span};
use crate::doctor::{
    document::Document,
    identity::{Key, Kind, Subject},
    observation::Seen,
    raw::{self, digest},
};

/// Fields of a spec that, by convention, say how many children there may be.
const ALLOWANCES: [&str; 5] = [
    "replicas",
    "revisionHistoryLimit",
    "historyLimit",
    "successfulJobsHistoryLimit",
    "failedJobsHistoryLimit",
];

/// An owned object with a generated name.
pub struct Child {
    /// Its name, with `*` for what varies.
    pub pattern: Box<str>,
    pub owner_uid: u64,
    /// A digest of the template that a StatefulSet or DaemonSet made it from.
    pub revision: u64,
    owner_kind: Kind,
    owner_name: Box<str>,
    /// Nothing shows that it is in use, or on its way out.
    may_be_litter: bool,
}

impl Child {
    pub fn of(document: &Document) -> Option<Self> {
        let (metadata, kind) = (&document.metadata, document.kind);
        let owner = metadata.owner()?;
        let pattern = pattern(&metadata.name, &metadata.generate_name)?;
        let owner_kind = Kind::new(&owner.api_version, &owner.kind);
        let in_use = if kind.is("", "Pod") {
            let phase = document.read::<&str>("status", &["phase"]);
            owner_kind.is("batch", "Job") || !matches!(phase, Some("Succeeded" | "Failed"))
        } else {
            // There is one for each hundred pods, or for each node.
            kind.is_endpoints()
                || kind.is("karpenter.sh", "NodeClaim")
                || kind.is("storage.k8s.io", "CSIStorageCapacity")
        };
        Some(Self {
            pattern: pattern.into(),
            owner_uid: digest(&owner.uid),
            revision: digest(metadata.labels.get("controller-revision-hash")),
            owner_kind,
            owner_name: (*owner.name).into(),
            may_be_litter: !in_use
                && metadata.deletion_timestamp.is_none()
                && !metadata.labels.contains_key(PART_OF_LABEL),
        })
    }
}

/// A part of a name counts as generated if it has five characters or more, and a digit.
fn pattern(name: &str, prefix: &str) -> Option<String> {
    let masked = |name: &str| -> String {
        let mask = |part: &str| {
            let word = part.trim_end_matches(['-', '.']);
            let varies = word.len() >= 5 && word.contains(|c: char| c.is_ascii_digit());
            if varies { format!("*{}", &part[word.len()..]) } else { part.to_owned() }
        };
        name.split_inclusive(['-', '.']).map(mask).collect()
    };
    if prefix.is_empty() {
        Some(masked(name)).filter(|pattern| pattern != name)
    } else {
        Some(masked(prefix) + "*")
    }
}

pub fn allowance(document: &Document) -> u32 {
    let spec = document.parts.get("spec").map(|spec| raw::members(spec)).unwrap_or_default();
    let counts = ALLOWANCES.iter().filter_map(|field| raw::parse::<u32>(spec.get(*field)?));
    counts.fold(0, u32::saturating_add)
}

/// The piles that hold at least `size` objects beyond their owner's allowance.
pub fn findings(objects: &[Seen], size: u32) -> Vec<Finding> {
    let mut piles: BTreeMap<_, Vec<&Seen>> = BTreeMap::new();
    for seen in objects {
        if let Some(child) = seen.observation.child.as_ref().filter(|child| child.may_be_litter) {
            piles.entry((child.owner_uid, seen.kind, &child.pattern)).or_default().push(seen);
        }
    }
    piles.retain(|_, pile| pile.len() as u64 >= size.into());
    let mut owners: HashMap<_, _> = piles.keys().map(|(uid, ..)| (*uid, None)).collect();
    for seen in objects {
        owners.entry(seen.observation.uid).and_modify(|owner| *owner = Some(seen));
    }
    piles.iter().filter_map(|((uid, ..), pile)| judge(pile, *owners.get(uid)?, size)).collect()
}

fn judge(pile: &[&Seen], owner: Option<&Seen>, size: u32) -> Option<Finding> {
    let newest = pile.iter().max_by_key(|seen| seen.observation.created)?;
    let oldest = pile.iter().map(|seen| seen.observation.created).min()?;
    let child = newest.observation.child.as_ref()?;
    let (object, allowance) = match owner {
        Some(owner) => (owner.subject(), owner.observation.allowance),
        // A workload that we may not read could be retaining any number.
        None if matches!(&*child.owner_kind.group, "apps" | "batch") => return None,
        None => {
            let key =
                Key { namespace: newest.key.namespace.clone(), name: child.owner_name.clone() };
            (Subject::new(&child.owner_kind, &key), 0)
        }
    };
    let (count, kind, pattern) = (pile.len() as u64, newest.kind, &child.pattern);
    let (oldest, latest) = (newest.as_of - oldest, newest.as_of - newest.observation.created);
    let mut details = vec![format!(
        "the oldest is {} old, and the newest, {}, is {} old",
        span(oldest),
        newest.key.name,
        span(latest)
    )];
    details.extend((allowance > 0).then(|| format!("the owner's spec accounts for {allowance}")));
    (count >= u64::from(allowance) + u64::from(size)).then(|| Finding {
        check: Check::PilingUp,
        object,
        summary: format!("owns {count} of {kind} named {pattern}"),
        details,
        evidence: json!({
            "count": count, "kind": kind.to_string(), "pattern": pattern, "allowance": allowance,
            "oldestSeconds": oldest.max(0), "newestSeconds": latest.max(0),
        }),
        advice: "If the newest is recent, find out why the owner's controller keeps making more. \
                 Set its history limit or TTL, and delete those that nothing refers to.",
        gravity: count,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::doctor::fixtures::{child, merged, object, world_of};

    /// Whether `count` children are a finding, with an owner that has `spec` or cannot be read.
    fn piles(owner: &str, spec: Option<Value>, kind: &str, count: usize, rest: &Value) -> bool {
        let one = |index| merged(child(kind, &format!("run-{index:05}"), owner), rest);
        let owner = spec.map(|spec| object(owner, "owner", json!({"spec": spec})));
        let objects: Vec<_> = (0..count).map(one).chain(owner).collect();
        let findings = world_of(&objects).findings(0);
        assert!(
            findings.iter().all(|f| f.check == Check::PilingUp && &*f.object.key.name == "owner")
        );
        !findings.is_empty()
    }

    #[test]
    fn names_are_generated_by_a_prefix_a_hash_or_a_time() {
        assert_eq!(pattern("web-bcdfg", "web-").unwrap(), "web-*");
        assert_eq!(pattern("run-19a2b3c4-outputs", "").unwrap(), "run-*-outputs");
        assert_eq!(pattern("run.1766638453", "").unwrap(), "run.*");
        assert_eq!(pattern("worker-999", ""), None);
    }

    #[test]
    fn a_pile_begins_beyond_what_the_owner_retains() {
        let none = json!({});
        for (owner, spec, kind, allowed) in [
            ("example.com/v1 Stack", None, "v1 Secret", 0),
            (
                "apps/v1 Deployment",
                Some(json!({"revisionHistoryLimit": 99})),
                "apps/v1 ReplicaSet",
                99,
            ),
            (
                "batch/v1 CronJob",
                Some(json!({"successfulJobsHistoryLimit": 60, "failedJobsHistoryLimit": 9})),
                "batch/v1 Job",
                69,
            ),
        ] {
            assert!(!piles(owner, spec.clone(), kind, allowed + 49, &none), "{owner}");
            assert!(piles(owner, spec, kind, allowed + 50, &none), "{owner}");
        }
        assert!(!piles("apps/v1 Deployment", None, "apps/v1 ReplicaSet", 200, &none));
    }

    #[test]
    fn only_pods_that_have_ended_pile_up_and_never_a_jobs() {
        let pods = |owner, phase| {
            piles(owner, Some(json!({})), "v1 Pod", 60, &json!({"status": {"phase": phase}}))
        };
        assert!(pods("apps/v1 ReplicaSet", "Failed"));
        assert!(!pods("apps/v1 DaemonSet", "Running"));
        assert!(!pods("batch/v1 Job", "Succeeded"));
    }

    #[test]
    fn what_is_declared_or_leaving_is_no_litter() {
        for metadata in [
            json!({"labels": {PART_OF_LABEL: "set"}}),
            json!({"deletionTimestamp": "1970-01-01T00:00:00Z"}),
        ] {
            assert!(!piles(
                "example.com/v1 Site",
                None,
                "v1 Secret",
                60,
                &json!({"metadata": metadata})
            ));
        }
    }
}
