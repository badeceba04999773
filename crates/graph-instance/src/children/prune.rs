//! Removes the children that no resource wants, or could still want.

use std::{collections::HashSet, sync::Arc};

use graph_compiler::Purpose;
use reconcile_core::{
    driver::{Context, Error},
    object::{ApiError, GroupKind, Key, Object},
    prune::{ApplySet, Inventory, Member, Verdict},
};

use super::{
    Assignment,
    demand::{self, Demand},
    members::Members,
    order::Dependencies,
    plan::Walk,
};
use crate::{
    compiler::{Program, off_runtime},
    names::label,
};

/// Also returns the inventory to record, which shrinks only once all outside it is confirmed gone.
pub async fn prune(
    context: &Context,
    set: &ApplySet,
    mut walk: Walk,
    assignment: &Assignment<'_>,
) -> Result<(Walk, Inventory), Error> {
    let recorded = Inventory::salvage(context.object());
    // A failed expression ends the walk wherever it is, so little is known of any resource.
    if walk.fatal.is_some() {
        return Ok((walk, recorded));
    }
    let program = Arc::clone(&walk.planner.program);
    let members = Members { context, set, program: Some(&program), access: &assignment.access };
    let labelled = match labelled(&members, &mut walk, &recorded).await {
        Ok(labelled) => labelled,
        Err(error) => {
            return Ok((Walk { prune_failures: vec![error.to_string()], ..walk }, recorded));
        }
    };
    let (mut unwanted, mut lingers) = (Vec::new(), false);
    if !labelled.is_empty() {
        let demands;
        (demands, walk) = off_runtime(move || (demand::demands(&walk.planner), walk)).await;
        (unwanted, lingers) = select_unwanted(set, labelled, &demands, &walk);
    }
    let would_write =
        |it: &Member| matches!(set.judge(&it.object), Verdict::Delete | Verdict::Release);
    if unwanted.iter().any(would_write) {
        assignment.confirm(context).await?;
    }
    let fights = walk.fights.len();
    unwanted.retain(|it| !would_write(it) || may_remove(context, &it.object, &mut walk.fights));
    lingers |= walk.fights.len() > fights;
    let is_read = |Member { object, .. }: &mut Member| {
        let is_patched = walk.patches.iter().any(|it| super::patch::is_of(it, object));
        is_patched || became_reference(&program, object) || context.refers_to(object)
    };
    for Member { objects, object, .. } in unwanted.extract_if(.., is_read).collect::<Vec<_>>() {
        match set.release(&objects, &object).await {
            Ok(outcome) => context.metrics().pruned(outcome),
            Err(error) => walk.prune_failures.push(error.to_string()),
        }
    }
    // Its Namespace may be among the rest, and is protected only by now.
    if !unwanted.is_empty() && walk.prune_failures.is_empty() {
        let admitted: Vec<Object> = unwanted.iter().map(|m| m.object.clone()).collect();
        let teardown = members.remove(unwanted, &Dependencies::of(&program.graph)).await;
        let reached: HashSet<&str> = teardown.outcomes.iter().map(|(o, _)| o.uid()).collect();
        for object in admitted.iter().filter(|object| !reached.contains(object.uid())) {
            context.guard().refund(&unwanted_subject(object));
        }
        lingers |= !teardown.is_complete();
        walk.prune_failures.extend(teardown.failures.iter().map(ToString::to_string));
    }
    let is_done = walk.is_complete() && !lingers && walk.prune_failures.is_empty();
    let inventory = if is_done { walk.inventory.clone() } else { recorded };
    Ok((walk, inventory))
}

/// What carries the set's label, less what the walk is known to have applied.
async fn labelled(
    members: &Members<'_>,
    walk: &mut Walk,
    recorded: &Inventory,
) -> Result<Vec<Member>, ApiError> {
    let mut labelled = std::mem::take(&mut walk.bystanders);
    let mut uncached = recorded.clone();
    // Only the server can confirm that a kind or namespace is empty, so that the record shrinks.
    if walk.is_complete() && !walk.inventory.covers(recorded) {
        labelled.clear();
    } else {
        uncached.retain_kinds(|kind| !walk.cached_kinds.contains(kind));
    }
    labelled.extend(members.list(&uncached).await?.0);
    Ok(labelled)
}

/// Also says whether a Namespace was left out, because it holds a child that stays.
pub fn select_unwanted(
    set: &ApplySet,
    labelled: Vec<Member>,
    demands: &[Demand],
    walk: &Walk,
) -> (Vec<Member>, bool) {
    let others = labelled.iter().map(|member| &member.object);
    let existing: HashSet<(GroupKind, Key)> = others
        .chain(&walk.children)
        .filter(|child| !child.is_terminating() && set.has_member(child))
        .chain(&walk.stand_ins)
        .map(|child| (child.group_kind(), child.key()))
        .collect();
    let applied: HashSet<&str> = walk.children.iter().map(Object::uid).collect();
    let is_unwanted = |member: &Member| {
        let (object, graph) = (&member.object, &walk.planner.program.graph);
        let node = object.label(label::NODE_ID).and_then(|id| graph.node(id));
        let exists = |kind: &GroupKind, key: &Key| existing.contains(&(kind.clone(), key.clone()));
        let child = (&object.group_kind(), &object.key());
        // One object can be served under two kinds, so its name alone would not do.
        !applied.contains(object.uid())
            && demand::is_unwanted(demands, child, node.map(graph_compiler::Node::index), exists)
    };
    let (mut unwanted, staying): (Vec<_>, Vec<_>) = labelled.into_iter().partition(is_unwanted);
    let staying = staying.iter().map(|member| &member.object).chain(&walk.children);
    let in_use: HashSet<&str> = staying.filter_map(Object::namespace).collect();
    let count = unwanted.len();
    unwanted.retain(|it| !(it.object.is_namespace() && in_use.contains(it.object.name())));
    let is_held_back = unwanted.len() < count;
    (unwanted, is_held_back)
}

/// Whether the resource that made the child now reads or patches its kind instead.
pub fn became_reference(program: &Program, child: &Object) -> bool {
    let node = child.label(label::NODE_ID).and_then(|id| program.graph.node(id));
    node.is_some_and(|node| {
        matches!(node.purpose(), Purpose::Read | Purpose::Patch)
            && program.nodes[node.index()].kind.group_kind() == child.group_kind()
    })
}

fn may_remove(context: &Context, object: &Object, fights: &mut Vec<String>) -> bool {
    let Err(fight) = context.guard().admit(&unwanted_subject(object), (), Vec::new) else {
        return true;
    };
    context.metrics().slowed(&fight);
    context.requeue_after(fight.retry_after);
    fights.push(fight.to_string());
    false
}

fn unwanted_subject(object: &Object) -> String {
    format!("{object}, which is no longer wanted,")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_compiler_writes_the_deletion_policy_that_the_pruner_reads() {
        assert_eq!(
            graph_compiler::DELETION_POLICY_ANNOTATION,
            reconcile_core::prune::DELETION_POLICY_ANNOTATION
        );
        assert_eq!(graph_compiler::ADOPT_ANNOTATION, reconcile_core::prune::ADOPT_ANNOTATION);
    }
}
