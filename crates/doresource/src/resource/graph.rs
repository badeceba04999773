//! The references between the resources of one namespace.

use std::collections::{HashMap, VecDeque};

use reconcile_core::object::Object;

use super::annotations;
use crate::api::{ResourceView, StatusView, view};

const MAX_CYCLE: usize = 32;

/// Finds a resource by name.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<Object>;

/// The shortest way from a resource back to itself.
pub fn cycle(resource: &Object, lookup: Lookup<'_>) -> Option<Vec<String>> {
    route(resource, resource.name(), lookup, MAX_CYCLE)
}

/// Whether an object shows that it has, or may have, an external resource.
pub fn may_exist(resource: &Object) -> bool {
    StatusView::of(resource).id.is_some_and(|id| !id.is_empty())
        || annotations::pending_create(resource).is_some()
}

/// Whether `referrer` keeps `resource` from being deleted.
pub fn blocks(referrer: &Object, resource: &Object, lookup: Lookup<'_>) -> bool {
    if referrer.name() == resource.name() {
        return false;
    }
    // In a cycle that is being deleted, somebody has to go first.
    let yields = || {
        resource.name() > referrer.name()
            && route(resource, referrer.name(), lookup, usize::MAX).is_some()
    };
    !referrer.is_terminating() || (may_exist(referrer) && !yields())
}

fn route(from: &Object, to: &str, lookup: Lookup<'_>, max_steps: usize) -> Option<Vec<String>> {
    let mut reached_from = HashMap::<String, String>::new();
    let mut frontier = VecDeque::from([(from.clone(), 1)]);
    while let Some((node, steps)) = frontier.pop_front() {
        for next in view::<ResourceView<'_>>(&node).sources() {
            if next == to {
                let back = std::iter::successors(Some(node.name()), |name| {
                    reached_from.get(*name).map(String::as_str)
                });
                let mut route: Vec<String> =
                    std::iter::once(to).chain(back).map(Into::into).collect();
                route.reverse();
                return Some(route);
            }
            if steps < max_steps && next != from.name() && !reached_from.contains_key(next) {
                reached_from.insert(next.to_owned(), node.name().to_owned());
                frontier.extend(lookup(next).map(|source| (source, steps + 1)));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// a -> b -> c -> a, and d -> a. All are being deleted; all but d have ids.
    fn ring(name: &str) -> Option<Object> {
        let all = [("a", ("b", "1")), ("b", ("c", "2")), ("c", ("a", "3")), ("d", ("a", ""))];
        let (source, id) = HashMap::from(all).remove(name)?;
        Some(Object::new(json!({
            "metadata": {"name": name, "deletionTimestamp": "2026-01-01T00:00:00Z"},
            "spec": {"references": [{"from": {"name": "absent"}}, {"from": {"name": source}}]},
            "status": {"id": id},
        })))
    }

    #[test]
    fn only_the_members_of_a_cycle_report_it() {
        assert_eq!(cycle(&ring("b").unwrap(), &ring).unwrap(), ["b", "c", "a", "b"]);
        assert_eq!(cycle(&ring("d").unwrap(), &ring), None);
    }

    #[test]
    fn a_terminating_cycle_lets_greater_names_go_first() {
        let blocks =
            |referrer, resource| blocks(&ring(referrer).unwrap(), &ring(resource).unwrap(), &ring);
        assert_eq!(
            [blocks("c", "a"), blocks("a", "b"), blocks("b", "c"), blocks("d", "a")],
            [true, false, false, false]
        );
    }
}
