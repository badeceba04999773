//! The order in which children are removed. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use graph_compiler::Graph;
use reconcile_core::{object::Object, prune::ID_LABEL};

use crate::names::{annotation, label, label_value};

const VERSION: &str = "v1:";
/// Annotations share 256 KiB with the receipts. A larger graph is not recorded.
const LONGEST_TEXT: usize = 32 * 1024;

/// What each resource reads, by the value of its children's label. An instance records it, so that
/// teardown needs no definition.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Dependencies(BTreeMap<String, Vec<String>>);

impl Dependencies {
    pub fn of(graph: &Graph) -> Self {
        let entries = graph.nodes().iter().map(|node| {
            (label_value(node.id()), node.dependencies().iter().map(|id| label_value(id)).collect())
        });
        Self(entries.collect())
    }

    pub fn recorded_on(instance: &Object) -> Option<Self> {
        let text = instance.annotation(annotation::DEPENDENCIES)?.strip_prefix(VERSION)?;
        serde_json::from_str(text).ok().map(Self)
    }

    pub fn to_text(&self) -> Option<String> {
        let text = format!("{VERSION}{}", serde_json::to_string(&self.0).ok()?);
        (text.len() <= LONGEST_TEXT).then_some(text)
    }

    /// The group that a child is removed with.
    pub fn group(&self, child: &Object) -> Group<'_> {
        let known = child.label(label::NODE_ID).and_then(|id| self.0.get_key_value(id));
        Group {
            node: known.map(|(id, _)| id.as_str()),
            // Children from releases of kro that wrote no order go last.
            order: child
                .annotation(annotation::APPLY_ORDER)
                .and_then(|order| order.parse().ok())
                .unwrap_or_default(),
            role: Role::of(child),
        }
    }

    /// A test of whether one of `groups` must vanish before another is removed.
    pub fn needs<'a>(
        &'a self,
        groups: BTreeSet<Group<'a>>,
    ) -> impl Fn(&Group<'_>, &Group<'_>) -> bool {
        let reached: BTreeMap<&str, BTreeSet<&str>> =
            self.0.keys().map(|id| (id.as_str(), self.reached_from(id))).collect();
        let active: Vec<Group<'a>> =
            groups.into_iter().filter(|it| it.role.may_run_pods()).collect();
        let depends = move |first: &Group<'_>, then: &Group<'_>| match first.node.zip(then.node) {
            Some((first, then)) => reached.get(first).is_some_and(|ids| ids.contains(then)),
            // Of a resource that has left the graph, only its place is known.
            None => first.order > then.order,
        };
        move |first, then| match (&first.role, &then.role) {
            // A nested instance may have children to keep, which would go with the Namespace.
            (Role::Parent(home), Role::Namespace(name)) if home == name => true,
            (Role::Namespace(name), Role::Parent(home)) if home == name => false,
            // Kubernetes holds a claim for as long as a pod mounts it.
            (Role::Claim, role) => {
                depends(first, then)
                    && !role.may_run_pods()
                    && !active.iter().any(|other| depends(then, other))
            }
            _ => depends(first, then),
        }
    }

    fn reached_from(&self, id: &str) -> BTreeSet<&str> {
        let direct = |id: &str| self.0.get(id).into_iter().flatten().map(String::as_str);
        let (mut reached, mut next) = (BTreeSet::new(), direct(id).collect::<Vec<_>>());
        while let Some(id) = next.pop() {
            if reached.insert(id) {
                next.extend(direct(id));
            }
        }
        reached
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group<'a> {
    node: Option<&'a str>,
    order: u32,
    role: Role,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Claim,
    /// By its name.
    Namespace(String),
    /// What a volume may need until it is gone, such as its class or its driver's Secret.
    Inert,
    /// An instance, with its namespace.
    Parent(String),
    Other,
}

impl Role {
    fn of(child: &Object) -> Self {
        match child.group_kind().to_string().as_str() {
            "PersistentVolumeClaim" => Self::Claim,
            "Namespace" => Self::Namespace(child.name().to_owned()),
            "Secret" | "ConfigMap" | "PersistentVolume" | "StorageClass.storage.k8s.io" => {
                Self::Inert
            }
            _ if child.label(ID_LABEL).is_some() => {
                Self::Parent(child.namespace().unwrap_or_default().to_owned())
            }
            _ => Self::Other,
        }
    }

    /// Any kind may, through its own controller.
    fn may_run_pods(&self) -> bool {
        matches!(self, Self::Parent(_) | Self::Other)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored(text: &str) -> Option<Dependencies> {
        let metadata = json!({"annotations": {annotation::DEPENDENCIES: text}});
        Dependencies::recorded_on(&Object::new(json!({"metadata": metadata})))
    }

    type Child<'a> = (&'a str, &'a str, u32);

    fn holds_back(first: Child, then: Child) -> bool {
        holds_back_beside(first, then, &[])
    }

    fn holds_back_beside(first: Child, then: Child, others: &[Child]) -> bool {
        let graph = stored(r#"v1:{"a":[],"b":["a"],"c":["b"],"lone":[]}"#).unwrap();
        let child = |&(node, kind, order): &Child| {
            Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": {
                "name": "ns", "namespace": "ns",
                "labels": {label::NODE_ID: node, ID_LABEL: (kind == "Instance").then_some("id")},
                "annotations": {annotation::APPLY_ORDER: order.to_string()},
            }}))
        };
        let children: Vec<_> = [first, then].iter().chain(others).map(child).collect();
        let needs = graph.needs(children.iter().map(|child| graph.group(child)).collect());
        needs(&graph.group(&children[0]), &graph.group(&children[1]))
    }

    #[test]
    fn a_child_holds_back_only_what_it_depends_on() {
        assert!(holds_back(("c", "Secret", 3), ("a", "Secret", 1)));
        assert!(!holds_back(("a", "Secret", 1), ("c", "Secret", 3)));
        assert!(!holds_back(("lone", "Secret", 3), ("a", "Secret", 1)));
        assert!(holds_back(("dropped", "Secret", 3), ("a", "Secret", 1)));
    }

    #[test]
    fn a_claim_never_waits_with_the_pods_that_hold_it() {
        for node in ["c", "dropped"] {
            assert!(!holds_back((node, "PersistentVolumeClaim", 3), ("a", "Pod", 1)));
            assert!(holds_back((node, "PersistentVolumeClaim", 3), ("a", "Secret", 1)));
            let claim = (node, "PersistentVolumeClaim", 3);
            assert!(!holds_back(claim, ("a", "Instance", 1)));
            assert!(!holds_back_beside(claim, ("b", "Secret", 2), &[("a", "Pod", 1)]));
        }
    }

    #[test]
    fn a_namespace_waits_for_the_instances_in_it() {
        assert!(holds_back(("a", "Instance", 1), ("lone", "Namespace", 1)));
        assert!(!holds_back(("c", "Namespace", 3), ("a", "Instance", 1)));
    }

    #[test]
    fn the_record_reads_back_and_damage_reads_as_nothing() {
        let text = r#"v1:{"a":[],"b":["a"]}"#;
        assert_eq!(stored(text).unwrap().to_text().as_deref(), Some(text));
        for damaged in ["", "v1:{", "v2:{}"] {
            assert_eq!(stored(damaged), None);
        }
    }
}
