//! Looks at the children that a walk did not apply, for the status and for pruning.

use std::collections::{HashMap, HashSet};

use graph_compiler::{RUN_ONCE_ANNOTATION, footprint};
use reconcile_core::{
    driver::Context,
    object::{GroupKind, Key, Kind, Object},
    prune::{ApplySet, Inventory, Member},
};

use super::{
    Access,
    plan::{State, Walk},
};
use crate::names::{label, label_value};

/// Fills `walk.bystanders` from the caches, and tells the evaluation what earlier passes left
/// for the nodes that this one could not apply. Returns the memory that those objects take.
pub async fn recall(
    context: &Context,
    (set, access): (&ApplySet, &Access),
    walk: &mut Walk,
    recorded: &Inventory,
    share_bytes: usize,
) -> usize {
    let program = std::sync::Arc::clone(&walk.planner.program);
    let unresolved: HashMap<String, usize> = (program.graph.nodes().iter())
        .filter(|node| !walk.planner.states[node.index()].is_settled())
        .map(|node| (label_value(node.id()), node.index()))
        .collect();
    let applied: HashSet<(GroupKind, Key)> =
        walk.children.iter().map(|child| (child.group_kind(), child.key())).collect();
    let mut kinds: HashMap<GroupKind, &Kind> = HashMap::new();
    for (_, kind) in program.templates() {
        kinds.entry(kind.group_kind()).or_insert(kind);
    }
    kinds.retain(|kind, _| recorded.has_kind(kind));

    let mut room = share_bytes.saturating_sub(walk.planner.evaluation.memory());
    let mut forbidden = HashSet::new();
    let (mut left, mut bytes) = (HashMap::<usize, Vec<Object>>::new(), 0);
    for (group_kind, kind) in kinds {
        let cache = context.members(kind);
        if cache.synced().await.is_err() {
            continue;
        }
        // Elsewhere, the label is on copies, such as a restore into another namespace.
        let keys = cache.indexed_keys(set.id()).into_iter().filter(|key| {
            key.namespace().is_none_or(|namespace| recorded.has_namespace(namespace))
                && !applied.contains(&(group_kind.clone(), key.clone()))
        });
        for object in keys.filter_map(|key| cache.get(&key)) {
            let node = object.label(label::NODE_ID).and_then(|id| unresolved.get(id));
            if let Some(&index) = node.filter(|_| set.has_member(&object))
                && program.nodes[index].kind.group_kind() == group_kind
            {
                let size = footprint(&object);
                bytes += size;
                room = room.saturating_sub(size);
                if access.check(context, kind, object.namespace()).await.is_err() {
                    forbidden.insert(index);
                } else if room > 0 {
                    left.entry(index).or_default().push(object.clone());
                }
            }
            walk.bystanders
                .push(Member::new(access.through(cache.objects()), object.metadata_only()));
        }
        walk.cached_kinds.insert(group_kind);
    }

    let reached: HashSet<&str> =
        walk.children.iter().filter_map(|child| child.label(label::NODE_ID)).collect();
    for (id, index) in unresolved {
        let (node, evaluation) = (&program.graph.nodes()[index], &mut walk.planner.evaluation);
        let kind = program.nodes[index].kind.group_kind();
        let unread = match walk.planner.states[index] {
            State::Blocked | State::Failed(_) if node.is_external() => true,
            _ if forbidden.contains(&index) => true,
            // A Job that has run and gone leaves nothing to look at.
            _ if node.names_annotation(RUN_ONCE_ANNOTATION) && !left.contains_key(&index) => {
                !walk.ledger.finished.is_empty()
            }
            _ => {
                bytes > 0 && room == 0
                    || (recorded.has_kind(&kind) && !walk.cached_kinds.contains(&kind))
            }
        };
        if unread {
            evaluation.unknown(node);
        } else if let Some(objects) = left.remove(&index).filter(|_| !reached.contains(&*id)) {
            evaluation.recall(node, &in_order(objects));
        }
    }
    bytes
}

/// A collection's items as they were rendered. Of a renamed object, the newer comes first.
fn in_order(mut objects: Vec<Object>) -> Vec<std::sync::Arc<serde_json::Value>> {
    objects.sort_by_cached_key(|object| {
        let position =
            object.label(label::COLLECTION_INDEX).and_then(|at| at.parse::<usize>().ok());
        (position, std::cmp::Reverse(object.created()))
    });
    objects.iter().map(Object::shared).collect()
}
