//! Removes the children that no resource wants, or could still want.

use std::collections::HashSet;

use reconcile_core::{
    object::{ApiError, GroupKind, Key, Object, Objects},
    pace::Fight,
    prune::{Inventory, Member, Outcome, Teardown, Verdict},
};

use super::{
    Halt, Pass,
    demand::{self, Demand},
    order::{self, Dependencies},
    walk::Walk,
};
use crate::{
    compiler::{Program, off_runtime},
    names::label,
    serving::Release,
};

pub struct Pruned {
    /// What to record. It shrinks only once everything outside it is confirmed gone.
    pub inventory: Inventory,
    pub failures: Vec<ApiError>,
    pub fights: Vec<Fight>,
}

impl Pass<'_> {
    pub(super) async fn prune(
        &mut self,
        release: &Release,
        mut walk: Walk,
    ) -> Result<(Walk, Pruned), Halt> {
        let mut pruned =
            Pruned { inventory: self.recorded(), failures: Vec::new(), fights: Vec::new() };
        // A failed expression ends the walk wherever it is, so little is known of any resource.
        if walk.fatal.is_some() {
            return Ok((walk, pruned));
        }
        let labelled = match self.labelled(&mut walk, &pruned.inventory).await {
            Ok(labelled) => labelled,
            Err(error) => return Ok((walk, Pruned { failures: vec![error], ..pruned })),
        };
        let (mut unwanted, mut lingers) = (Vec::new(), false);
        if !labelled.is_empty() {
            let demands;
            (demands, walk) = off_runtime(move || (demand::demands(&walk.planner), walk)).await;
            (unwanted, lingers) = self.unwanted(labelled, &demands, &walk);
        }
        if unwanted.iter().any(|member| self.would_write(&member.object)) {
            self.confirm_current(release).await?;
        }
        unwanted.retain(|member| self.may_remove(&member.object, &mut pruned.fights));
        let referred: Vec<_> =
            unwanted.extract_if(.., |member| self.is_referred_to(&member.object, &walk)).collect();
        for Member { objects, object, .. } in &referred {
            match self.set.release(objects, object).await {
                Ok(outcome) => self.shared.laws.pruned(outcome),
                Err(error) => pruned.failures.push(error),
            }
        }
        // Its Namespace may be among the rest, and is protected only by now.
        if !unwanted.is_empty() && pruned.failures.is_empty() {
            let admitted: Vec<Object> = unwanted.iter().map(|m| m.object.clone()).collect();
            let teardown = self.remove(unwanted, &Dependencies::of(&release.program.graph)).await;
            let reached: HashSet<&str> = teardown.outcomes.iter().map(|(o, _)| o.uid()).collect();
            for object in admitted.iter().filter(|object| !reached.contains(object.uid())) {
                self.memory.guard.refund(&unwanted_subject(object));
            }
            lingers |= !teardown.is_complete();
            pruned.failures = teardown.failures;
        }
        if walk.is_complete() && !lingers && pruned.fights.is_empty() && pruned.failures.is_empty()
        {
            pruned.inventory = walk.inventory.clone();
        }
        Ok((walk, pruned))
    }

    /// What carries the set's label, less what the walk is known to have applied.
    async fn labelled(
        &mut self,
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
        labelled.extend(self.list_members(&uncached, Some(&walk.planner.program)).await?);
        Ok(labelled)
    }

    /// Everything with the set's label in `inventory`, from the server. Each kind is watched too,
    /// so that a member that lingers wakes the instance when it goes.
    pub(super) async fn list_members(
        &mut self,
        inventory: &Inventory,
        program: Option<&Program>,
    ) -> Result<Vec<Member>, ApiError> {
        let mut kinds: Vec<Objects> = Vec::new();
        for wanted in inventory.kinds() {
            if let Some(kind) = self.find_kind(wanted, program).await? {
                let (cache, objects) = self.children(&kind);
                // The list may still work, and if not, its error is the clearer one.
                if let Err(error) = cache.synced().await {
                    self.holdings.unwatched = Some(error);
                }
                kinds.push(objects);
            }
        }
        self.set.list(&kinds, inventory).await
    }

    /// Also says whether a Namespace was left out, because it holds a child that stays.
    fn unwanted(
        &self,
        labelled: Vec<Member>,
        demands: &[Demand],
        walk: &Walk,
    ) -> (Vec<Member>, bool) {
        let others = labelled.iter().map(|member| &member.object);
        let existing: HashSet<(GroupKind, Key)> = others
            .chain(&walk.children)
            .filter(|child| !child.is_terminating() && self.set.has_member(child))
            .map(|child| (child.group_kind(), child.key()))
            .collect();
        let applied: HashSet<&str> = walk.children.iter().map(Object::uid).collect();
        let is_unwanted = |member: &Member| {
            let (object, graph) = (&member.object, &walk.planner.program.graph);
            let node = object.label(label::NODE_ID).and_then(|id| graph.node(id));
            let exists =
                |kind: &GroupKind, key: &Key| existing.contains(&(kind.clone(), key.clone()));
            let child = (&object.group_kind(), &object.key());
            // One object can be served under two kinds, so its name alone would not do.
            !applied.contains(object.uid())
                && demand::is_unwanted(
                    demands,
                    child,
                    node.map(graph_compiler::Node::index),
                    exists,
                )
        };
        let (mut unwanted, staying): (Vec<_>, Vec<_>) = labelled.into_iter().partition(is_unwanted);
        let staying = staying.iter().map(|member| &member.object).chain(&walk.children);
        let in_use: HashSet<&str> = staying.filter_map(Object::namespace).collect();
        let count = unwanted.len();
        unwanted
            .retain(|it| !(order::is_namespace(&it.object) && in_use.contains(it.object.name())));
        let is_held_back = unwanted.len() < count;
        (unwanted, is_held_back)
    }

    /// Whether the definition now reads the child, where it used to make it.
    fn is_referred_to(&self, child: &Object, walk: &Walk) -> bool {
        let program = &walk.planner.program;
        let node = child.label(label::NODE_ID).and_then(|id| program.graph.node(id));
        node.is_some_and(|node| {
            node.is_external()
                && program.nodes[node.index()].kind.group_kind() == child.group_kind()
        }) || self.holdings.references.iter().any(|lease| lease.names(child))
    }

    fn would_write(&self, object: &Object) -> bool {
        matches!(self.set.judge(object), Verdict::Delete | Verdict::Release)
    }

    fn may_remove(&self, object: &Object, fights: &mut Vec<Fight>) -> bool {
        let admit = || self.memory.guard.admit(&unwanted_subject(object), (), Vec::new).err();
        let Some(fight) = self.would_write(object).then(admit).flatten() else { return true };
        self.shared.laws.slowed(&fight);
        fights.push(fight);
        false
    }

    /// Removes members, each before those that it depends on.
    pub(super) async fn remove(&self, members: Vec<Member>, order: &Dependencies) -> Teardown {
        let needs = order.needs(members.iter().map(|member| order.group(&member.object)).collect());
        let teardown = self.set.tear_down_graph(members, |child| order.group(child), needs).await;
        for (object, outcome) in &teardown.outcomes {
            self.shared.laws.pruned(*outcome);
            if !matches!(outcome, Outcome::Spared | Outcome::Terminating) {
                tracing::info!(%object, ?outcome, "removed a child");
            }
        }
        teardown
    }

    /// Deleting cannot be undone, so it is never done on the word of a cache alone: not of the
    /// instance, nor of the revision, nor of a reference.
    async fn confirm_current(&self, release: &Release) -> Result<(), Halt> {
        let live = self.served.objects.get_live(&self.key.key).await?.ok_or(Halt::Superseded)?;
        if super::inputs_differ(&self.instance, &live, true)
            || !self.shared.serving.is_current(release).await?
        {
            return Err(Halt::Superseded);
        }
        for reference in &self.holdings.references {
            if !reference.is_current().await? {
                return Err(Halt::Superseded);
            }
        }
        Ok(())
    }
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
