//! Objects that carry an ApplySet's label, although the set never applied them.

use std::collections::HashMap;

use reconcile_core::prune::PART_OF_LABEL;
use serde_json::json;

use super::{Check, Finding, listed};
use crate::doctor::{
    applyset::{Member, Parent},
    observation::Seen,
};

/// How far up its owners a label is traced.
const MAX_GENERATIONS: usize = 8;

pub fn findings<'a>(objects: &'a [Seen<'a>]) -> impl Iterator<Item = Finding> {
    let members =
        objects.iter().filter_map(|seen| Some((seen, seen.observation.member.as_deref()?)));
    let parents =
        objects.iter().filter_map(|seen| Some((seen, seen.observation.parent.as_deref()?)));
    let by_uid: HashMap<_, _> =
        members.clone().map(|pair| (pair.0.observation.uid, pair)).collect();
    let by_set: HashMap<_, _> = parents.map(|pair| (&pair.1.set, pair)).collect();
    members.filter_map(move |(seen, member)| {
        let owner_in_set = |&(_, below): &(&Seen, &Member)| {
            let mut owners = below.owners.iter().filter_map(|uid| by_uid.get(uid).copied());
            owners.find(|(_, owner)| owner.set == member.set)
        };
        let lineage = std::iter::successors(Some((seen, member)), owner_in_set);
        let source = lineage.skip(1).take(MAX_GENERATIONS).last();
        let parent = by_set.get(&member.set).copied();
        let tool = parent.map(|(_, parent)| &*parent.tool);
        let at_risk = parent.map(|(home, parent)| is_in_reach(seen, home, parent));
        // Kubernetes copies the labels of every Service to its endpoints.
        let is_routine = seen.kind.is_endpoints() && at_risk != Some(true);
        (is_inherited(member, source.map(|pair| pair.1), tool) && !is_routine).then(|| {
            finding(seen, member, parent.map(|pair| pair.0), source.map(|pair| pair.0), at_risk)
        })
    })
}

/// `source` is its furthest owner in the same set. Where the evidence is lacking, the answer is no.
fn is_inherited(member: &Member, source: Option<&Member>, tool: Option<&str>) -> bool {
    let appliers = member.managers.iter().filter(|(_, applied)| *applied);
    let mut appliers = appliers.map(|(manager, _)| &**manager).peekable();
    if member.managers.is_empty() || member.applied_client_side {
        return false;
    }
    match (tool, source) {
        (Some("kro"), _) => !appliers.any(|manager| manager.starts_with("kro.run/")),
        // kubectl applies under any name that it is given.
        (Some("kubectl"), _) if appliers.peek().is_none() => true,
        (_, Some(source)) => {
            !source.managers.is_empty()
                && !member.shares_a_manager_with(source)
                && !appliers.any(|manager| manager == "kubectl")
        }
        (_, None) => false,
    }
}

/// Whether pruning the set lists this kind in this namespace.
fn is_in_reach(seen: &Seen, home: &Seen, parent: &Parent) -> bool {
    let has = |list: &str, wanted: &str| list.split(',').any(|entry| entry.trim() == wanted);
    let namespace = &seen.key.namespace;
    has(&parent.kinds, &seen.kind.to_string())
        && (namespace.is_empty()
            || *namespace == home.key.namespace
            || has(&parent.other_namespaces, namespace))
}

fn finding(
    seen: &Seen,
    member: &Member,
    parent: Option<&Seen>,
    source: Option<&Seen>,
    at_risk: Option<bool>,
) -> Finding {
    let (parent, source) = (parent.map(Seen::subject), source.map(Seen::subject));
    let managers: Vec<_> = member.managers.iter().map(|(manager, _)| manager).collect();
    let set = parent.as_ref().map_or_else(|| member.set.to_string(), ToString::to_string);
    let mut details = vec![format!("{PART_OF_LABEL} was written by {}", listed(&managers))];
    details.extend(source.as_ref().map(|source| format!("it descends from the member {source}")));
    details.push(String::from(match at_risk {
        Some(true) => "the set prunes this kind in this namespace, so its next prune may delete it",
        Some(false) => "it is at risk once the set has a member of this kind in this namespace",
        None => "the set's parent was not seen, so what it prunes is unknown",
    }));
    Finding {
        check: Check::InheritedLabel,
        object: seen.subject(),
        summary: format!("labelled as part of the ApplySet of {set}, which never applied it"),
        details,
        evidence: json!({
            "set": member.set, "parent": parent, "source": source, "managers": managers,
            "atRisk": at_risk,
        }),
        advice: "Stop that manager from copying labels under applyset.kubernetes.io/, often by giving \
                 it an explicit template or a list of labels to leave out. Then remove the label.",
        gravity: (at_risk == Some(true)).into(),
    }
}

#[cfg(test)]
mod tests {
    use reconcile_core::prune::ID_LABEL;
    use serde_json::Value;

    use super::*;
    use crate::doctor::{
        applyset::LAST_APPLIED,
        fixtures::{merged, object, world_of},
    };

    /// From kubectl's tests: the Secret `my-set` in the namespace `test`.
    const SET: &str = "applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1";

    fn parent(name: &str, tool: &str) -> Value {
        let annotations = json!({
            "applyset.kubernetes.io/tooling": format!("{tool}/v1"),
            "applyset.kubernetes.io/contains-group-kinds": "Deployment.apps,Secret",
        });
        object(
            "v1 Secret",
            name,
            json!({"metadata": {"labels": {ID_LABEL: SET}, "annotations": annotations}}),
        )
    }

    /// `writer` is a manager and its operation.
    fn member(kind: &str, name: &str, writer: &str, owner: Option<&str>) -> Value {
        let (manager, operation) = writer.split_once(' ').unwrap();
        let set = json!({"f:metadata": {"f:labels": {format!("f:{PART_OF_LABEL}"): {}}}});
        let metadata = json!({
            "labels": {PART_OF_LABEL: SET},
            "managedFields": [{"manager": manager, "operation": operation, "fieldsV1": set}],
            "ownerReferences": Vec::from_iter(owner.map(|uid| json!({"uid": uid}))),
        });
        object(kind, name, json!({"metadata": metadata}))
    }

    fn flagged(objects: &[Value]) -> Vec<(String, Value)> {
        let describe = |f: Finding| (f.object.key.name.into(), f.evidence["atRisk"].clone());
        world_of(objects).findings(0).into_iter().map(describe).collect()
    }

    #[test]
    fn descendants_that_another_manager_labelled_are_found_whatever_the_tool() {
        let mut objects = vec![
            member("apps/v1 Deployment", "top", "tool Apply", None),
            member("v1 Secret", "sibling", "tool Apply", Some("top")),
            member("v1 ConfigMap", "child", "operator Apply", Some("top")),
            member("v1 Secret", "grandchild", "operator Update", Some("child")),
            member("v1 Endpoints", "routine", "kube-controller-manager Update", Some("top")),
            member("v1 Secret", "unproven", "operator Update", None),
            member("v1 Secret", "circular", "operator Update", Some("circular")),
            parent("a-copy", "kubectl"),
        ];
        assert_eq!(
            flagged(&objects),
            [("child".into(), json!(null)), ("grandchild".into(), json!(null))]
        );
        objects.push(parent("my-set", "tool"));
        assert_eq!(
            flagged(&objects),
            [("grandchild".into(), json!(true)), ("child".into(), json!(false))]
        );
    }

    #[test]
    fn a_known_tool_needs_no_owner_as_proof() {
        for (tool, writer, inherited) in [
            ("kro", "kro.run/applyset Apply", false),
            ("kro", "operator Apply", true),
            ("kubectl", "pipeline Apply", false),
            ("kubectl", "operator Update", true),
        ] {
            let objects = [parent("my-set", tool), member("v1 Secret", "a", writer, None)];
            assert_eq!(!flagged(&objects).is_empty(), inherited, "{tool}, {writer}");
        }
    }

    #[test]
    fn a_last_applied_annotation_vouches_only_for_the_object_that_it_describes() {
        let original = member("v1 Secret", "original", "kubectl-client-side-apply Update", None);
        let annotated = json!({"metadata": {"annotations": {LAST_APPLIED: original.to_string()}}});
        let copy = member("v1 Secret", "copy", "mirror Update", None);
        let objects =
            [parent("my-set", "kubectl"), merged(original, &annotated), merged(copy, &annotated)];
        assert_eq!(flagged(&objects), [("copy".into(), json!(true))]);
    }
}
