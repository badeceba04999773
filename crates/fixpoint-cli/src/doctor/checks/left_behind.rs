//! Members of an ApplySet whose parent is gone, so that nothing will update or delete them.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::{Check, Finding, listed};
use crate::doctor::{
    applyset::{Member, set_id},
    coverage::Coverage,
    observation::Seen,
};

pub fn findings<'a>(objects: &'a [Seen<'a>], coverage: &Coverage) -> Vec<Finding> {
    let members =
        objects.iter().filter_map(|seen| Some((seen, seen.observation.member.as_deref()?)));
    let labelled: HashSet<_> =
        objects.iter().filter_map(|seen| Some(&*seen.observation.parent.as_ref()?.set)).collect();
    let mut suspects: HashMap<_, Vec<_>> = HashMap::new();
    for (seen, member) in members {
        if !labelled.contains(&*member.set) && would_show_its_parent(seen, member, coverage) {
            suspects.entry(&*member.set).or_default().push((seen, member));
        }
    }
    // A parent that was replaced has lost its label, but the id comes from its name.
    for seen in objects {
        if suspects.is_empty() {
            break;
        }
        suspects.remove(&*set_id(seen.kind, seen.key));
    }
    suspects.into_values().flatten().map(|(seen, member)| finding(seen, member)).collect()
}

/// Whether it is a true member that nothing else will remove, and its parent, if there is one, is
/// among what was read.
fn would_show_its_parent(seen: &Seen, member: &Member, coverage: &Coverage) -> bool {
    let appliers = || member.managers.iter().filter(|(_, applied)| *applied).map(|(name, _)| name);
    let by_kro = appliers().any(|name| name.starts_with("kro.run/"));
    let by_kubectl = member.applied_client_side || appliers().any(|name| &**name == "kubectl");
    let is_settled = member.owners.is_empty()
        && !member.is_terminating
        // A newer one's parent may have come after its kind was listed.
        && seen.observation.created <= coverage.survey.started
        && !coverage.unread_kinds.contains(seen.kind);
    let is_covered = match &member.instance {
        Some(parent) => coverage.includes(&parent.kind, &parent.key.namespace),
        None => coverage.is_complete(),
    };
    (by_kro || by_kubectl) && is_settled && is_covered
}

fn finding(seen: &Seen, member: &Member) -> Finding {
    let managers: Vec<_> = member.managers.iter().map(|(manager, _)| manager).collect();
    let parent = member.instance.as_deref();
    let summary = match parent {
        Some(parent) => format!("applied for {parent}, which is gone"),
        None => "applied for an ApplySet whose parent is gone".to_owned(),
    };
    Finding {
        check: Check::LeftBehind,
        object: seen.subject(),
        summary,
        details: vec![format!("{} applied it as part of {}", listed(&managers), member.set)],
        evidence: json!({"set": member.set, "parent": parent, "managers": managers}),
        advice: "Nothing will update or delete it. Create its parent again under the same name, or \
                 delete it, or keep it and remove its label applyset.kubernetes.io/part-of.",
        gravity: 0,
    }
}

#[cfg(test)]
mod tests {
    use reconcile_core::prune::PART_OF_LABEL;
    use serde_json::Value;

    use super::*;
    use crate::doctor::{
        fixtures::{Staged, merged, object, world_of},
        identity::{Key, Kind},
    };

    const TENT: &str = "example.com/v1 Tent";

    fn member(parent: &str, manager: &str, operation: &str) -> Value {
        let key = Key { namespace: "test".into(), name: parent.into() };
        let fields = json!({"f:metadata": {"f:labels": {format!("f:{PART_OF_LABEL}"): {}}}});
        let metadata = json!({
            "labels": {PART_OF_LABEL: set_id(&Kind::new("example.com/v1", "Tent"), &key)},
            "managedFields": [{"manager": manager, "operation": operation, "fieldsV1": fields}],
        });
        object("v1 Secret", "peg", json!({"metadata": metadata}))
    }

    fn of_instance(name: &str, manager: &str, operation: &str) -> Value {
        let labels = json!({
            "kro.run/instance-group": "example.com", "kro.run/instance-kind": "Tent",
            "kro.run/instance-namespace": "test", "kro.run/instance-name": &name[..name.len().min(63)],
        });
        merged(member(name, manager, operation), &json!({"metadata": {"labels": labels}}))
    }

    fn child(name: &str) -> Value {
        of_instance(name, "kro.run/applyset", "Apply")
    }

    fn is_reported(world: &Staged) -> bool {
        world.findings(0).iter().any(|finding| finding.check == Check::LeftBehind)
    }

    #[test]
    fn a_parent_counts_by_its_name_even_without_its_label() {
        for name in ["t", &"long".repeat(20)] {
            assert!(is_reported(&world_of(&[child(name), object(TENT, "other", json!({}))])));
            assert!(!is_reported(&world_of(&[child(name), object(TENT, name, json!({}))])));
        }
    }

    #[test]
    fn copies_and_objects_that_are_new_owned_or_going_are_not_reported() {
        let with = |metadata| merged(child("t"), &json!({"metadata": metadata}));
        for innocent in [
            of_instance("t", "mirror", "Update"),
            of_instance("t", "mirror", "Apply"),
            member("t", "mirror", "Apply"),
            with(json!({"labels": {PART_OF_LABEL: null}})),
            with(json!({"ownerReferences": [{"uid": "someone"}]})),
            with(json!({"deletionTimestamp": "1970-01-01T00:00:00Z"})),
            with(json!({"creationTimestamp": "1970-01-01T00:00:05Z"})),
        ] {
            assert!(!is_reported(&world_of(std::slice::from_ref(&innocent))), "{innocent}");
        }
    }

    #[test]
    fn a_parent_that_could_not_have_been_seen_is_not_gone() {
        type Blind = fn(&mut Staged);
        // Whether an instance's child is still reported, and a member with an unnamed parent.
        let cases: [(Blind, [bool; 2]); 7] = [
            (|_| (), [true, true]),
            (|world| world.0.survey.namespace = Some("test".into()), [true, false]),
            (|world| world.0.survey.namespace = Some("other".into()), [false, false]),
            (|world| world.0.survey.undiscovered = vec!["example.com/v1".into()], [false, false]),
            (|world| world.0.survey.undiscovered = vec!["metrics.io/v1".into()], [true, false]),
            (|world| world.0.shelf(1).fail("forbidden".into(), 0), [false, false]),
            (|world| world.0.shelf(1).is_listed = false, [false, false]),
        ];
        for (number, (blind, expected)) in cases.into_iter().enumerate() {
            let reported = [child("t"), member("t", "kubectl", "Apply")].map(|member| {
                let mut world = world_of(&[member, object(TENT, "other", json!({}))]);
                blind(&mut world);
                is_reported(&world)
            });
            assert_eq!(reported, expected, "case {number}");
        }
    }
}
