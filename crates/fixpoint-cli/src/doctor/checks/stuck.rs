//! Deletions that wait on a finalizer.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Check, Finding, listed, span};
use crate::doctor::{
    document::{self, Document},
    identity::Time,
    observation::Seen,
    raw::clip,
};

pub struct Deletion {
    /// The end of the grace period.
    due: Time,
    finalizers: Vec<Finalizer>,
    conditions: Vec<Condition>,
}

#[derive(Serialize)]
struct Finalizer {
    name: String,
    managers: Vec<String>,
}

/// Without its message, which is free text.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl Deletion {
    pub fn of(document: &Document) -> Option<Self> {
        let due = document::time(document.metadata.deletion_timestamp.as_deref())?;
        let is_namespace = document.kind.is("", "Namespace");
        let mut names = document.metadata.finalizers.clone();
        if is_namespace {
            names.extend(document.read::<Vec<String>>("spec", &["finalizers"]).unwrap_or_default());
        }
        let finalizer = |name: String| {
            let managers = document.managers_of("finalizers", &format!("v:{}", json!(name)));
            Finalizer {
                name,
                managers: managers.iter().map(|entry| entry.manager.clone()).collect(),
            }
        };
        let mut conditions: Vec<Condition> =
            document.read("status", &["conditions"]).unwrap_or_default();
        // A Namespace's conditions name troubles; those of other kinds mostly name what is well.
        conditions.retain(|condition| (condition.status == "True") == is_namespace);
        conditions.truncate(5);
        for Condition { r#type, status, reason } in &mut conditions {
            for text in [r#type, status, reason] {
                *text = clip(text, 100);
            }
        }
        let finalizers: Vec<_> = names.into_iter().take(20).map(finalizer).collect();
        (!finalizers.is_empty()).then_some(Self { due, finalizers, conditions })
    }
}

/// A finding if the deletion was overdue by `patience` seconds when the object was last seen.
pub fn finding(seen: &Seen, patience: Time) -> Option<Finding> {
    let Deletion { due, finalizers, conditions } = seen.observation.deletion.as_deref()?;
    let overdue = Some(seen.as_of - due).filter(|&overdue| overdue >= patience)?;
    let names: Vec<_> = finalizers.iter().map(|finalizer| &*finalizer.name).collect();
    let added =
        finalizers.iter().map(|f| format!("{} was added by {}", f.name, listed(&f.managers)));
    let states = conditions.iter().map(|c| format!("{} is {} {}", c.r#type, c.status, c.reason));
    Some(Finding {
        check: Check::StuckDeleting,
        object: seen.subject(),
        summary: format!("has waited {} for {}", span(overdue), names.join(", ")),
        details: added.chain(states).collect(),
        evidence: json!({"seconds": overdue, "finalizers": finalizers, "conditions": conditions}),
        advice: advice(&names),
        gravity: overdue.unsigned_abs(),
    })
}

fn advice(finalizers: &[&str]) -> &'static str {
    match finalizers {
        ["kubernetes" | "foregroundDeletion" | "customresourcecleanup.apiextensions.k8s.io"] => {
            "It waits for the objects that it holds or owns. Resolve their findings, and any API \
             that fails discovery; it then goes by itself."
        }
        ["kubernetes.io/pvc-protection" | "kubernetes.io/pv-protection"] => {
            "The volume is in use. Delete the pods or the claim that use it; it then goes by itself."
        }
        _ => {
            "Check that the finalizer's controller is running, and read its log. Remove the \
             finalizer by hand only if that controller is gone for good: what it would have \
             cleaned up stays behind."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::fixtures::{merged, object, world_of};

    fn deleted(kind: &str, rest: &serde_json::Value) -> serde_json::Value {
        merged(
            object(kind, "a", json!({"metadata": {"deletionTimestamp": "1970-01-01T01:00:00Z"}})),
            rest,
        )
    }

    #[test]
    fn the_wait_counts_from_the_end_of_the_grace_period() {
        let set = json!({"f:metadata": {"f:finalizers": {"v:\"a/b\"": {}}}});
        let metadata =
            json!({"finalizers": ["a/b"], "managedFields": [{"manager": "m", "fieldsV1": set}]});
        let world = world_of(&[deleted("v1 Pod", &json!({"metadata": metadata}))]);
        assert!(world.findings(0).is_empty() && world.findings(3899).is_empty());
        let finding = world.findings(3900).remove(0);
        assert_eq!(finding.summary, "has waited 5m0s for a/b");
        assert_eq!(finding.evidence["finalizers"], json!([{"name": "a/b", "managers": ["m"]}]));
    }

    #[test]
    fn it_takes_a_finalizer_which_a_namespace_has_in_its_spec() {
        let conditions =
            json!([{"type": "Remaining", "status": "True"}, {"type": "Failed", "status": "False"}]);
        let rest =
            json!({"spec": {"finalizers": ["kubernetes"]}, "status": {"conditions": conditions}});
        assert!(world_of(&[deleted("v1 Pod", &rest)]).findings(9999).is_empty());
        let finding = world_of(&[deleted("v1 Namespace", &rest)]).findings(9999).remove(0);
        assert_eq!(
            finding.evidence["conditions"],
            json!([{"type": "Remaining", "status": "True", "reason": ""}])
        );
    }
}
