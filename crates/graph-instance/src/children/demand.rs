//! Decides whether a child that the walk did not apply could still be wanted. No I/O.

use std::collections::HashSet;

use reconcile_core::object::{GroupKind, Key};

use super::plan::{Planner, State};

/// What one resource of the graph asks for.
pub struct Demand {
    kind: GroupKind,
    /// `None` if the names cannot be worked out yet.
    keys: Option<HashSet<Key>>,
    /// Whether `keys` stand, however the resources that it waits for turn out.
    is_certain: bool,
    /// Whether a resource that reads this one has yet to be brought up to date.
    has_stale_readers: bool,
}

/// By node index. A reference asks for nothing.
pub fn demands(planner: &Planner) -> Vec<Demand> {
    let program = &planner.program;
    let unsettled = program.nodes.iter().zip(&planner.states).filter(|(_, s)| !s.is_settled());
    let read: HashSet<usize> =
        unsettled.flat_map(|(facts, _)| facts.dependencies.iter().copied()).collect();
    let nodes = program.graph.nodes().iter().zip(&program.nodes);
    let demands = nodes.map(|(node, facts)| {
        let expected = planner.evaluation.expected(node);
        let key =
            |(namespace, name): &(Option<String>, String)| Key::new(namespace.as_deref(), name);
        Demand {
            kind: facts.kind.group_kind(),
            keys: expected.as_ref().map(|expected| expected.objects.iter().map(key).collect()),
            is_certain: expected.is_some_and(|expected| expected.is_certain),
            has_stale_readers: read.contains(&node.index())
                && planner.states[node.index()] != State::Skipped,
        }
    });
    demands.collect()
}

/// Whether the child `key` may be pruned. `node` is the resource that made it, if the graph still
/// has that. `exists` says whether a child exists.
pub fn is_unwanted(
    demands: &[Demand],
    (kind, key): (&GroupKind, &Key),
    node: Option<usize>,
    exists: impl Fn(&GroupKind, &Key) -> bool,
) -> bool {
    let mut of_its_kind = demands.iter().filter(|demand| demand.kind == *kind);
    if of_its_kind.clone().any(|demand| demand.keys.as_ref().is_none_or(|keys| keys.contains(key)))
    {
        return false;
    }
    // It may have been renamed, and then stays until its successor has taken over.
    let is_in_place = |demand: &Demand| {
        demand.is_certain
            && !demand.has_stale_readers
            && demand.keys.iter().flatten().all(|key| exists(&demand.kind, key))
    };
    match node.and_then(|index| demands.get(index)) {
        Some(own) => is_in_place(own),
        None => of_its_kind.all(is_in_place),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(kind: &str, names: Option<&[&str]>) -> Demand {
        Demand {
            kind: GroupKind::new("", kind),
            keys: names.map(|names| names.iter().map(|name| Key::new(None, name)).collect()),
            is_certain: names.is_some(),
            has_stale_readers: false,
        }
    }

    /// Whether the Service `old` goes, when only `made` exists besides.
    fn goes(demands: &[Demand], node: Option<usize>) -> bool {
        let old = (&GroupKind::new("", "Service"), &Key::new(None, "old"));
        is_unwanted(demands, old, node, |_, key| key.name() == "made")
    }

    #[test]
    fn what_is_switched_off_goes_unless_another_resource_could_want_it() {
        let off = || demand("Service", Some(&[]));
        assert!(goes(&[off(), demand("Secret", None)], Some(0)));
        assert!(goes(&[off(), demand("Service", Some(&["refused"]))], Some(0)));
        assert!(!goes(&[off(), demand("Service", None)], Some(0)));
        assert!(!goes(&[off(), demand("Service", Some(&["old"]))], Some(0)));
    }

    #[test]
    fn a_renamed_child_stays_until_its_successor_exists_and_is_in_use() {
        let made = || demand("Service", Some(&["made"]));
        for node in [Some(0), None] {
            assert!(goes(&[made()], node));
            assert!(!goes(&[demand("Service", Some(&["refused"]))], node));
            assert!(!goes(&[Demand { has_stale_readers: true, ..made() }], node));
            assert!(!goes(&[Demand { is_certain: false, ..made() }], node));
        }
    }
}
