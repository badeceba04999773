//! Removes the children that a complete walk no longer wants.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use reconcile_core::{
    object::{ApiError, Key, Kind, Object, Objects},
    pace::Fight,
    prune::{Desired, Inventory, Member, Outcome, Verdict},
};

use super::{Halt, Pass, act::CONCURRENT_REQUESTS, walk::Walk};
use crate::{compiler::Program, names::label};

pub struct Pruned {
    /// What to record. It shrinks only once everything outside it is confirmed gone.
    pub inventory: Inventory,
    pub failures: Vec<ApiError>,
    pub fights: Vec<Fight>,
}

impl Pass<'_> {
    pub(super) async fn prune(&mut self, program: &Program, walk: &Walk) -> Result<Pruned, Halt> {
        let mut pruned =
            Pruned { inventory: self.recorded(), failures: Vec::new(), fights: Vec::new() };
        if !walk.is_complete() {
            // Children that the walk did not reach stay watched, so their caches are not rebuilt.
            for facts in &program.nodes {
                if pruned.inventory.kinds().any(|kind| *kind == facts.kind.group_kind()) {
                    self.children(&facts.kind);
                }
            }
            return Ok(pruned);
        }
        let labelled = if walk.inventory.covers(&pruned.inventory) {
            Ok(self.cached_strays(walk))
        } else {
            // Only the server can confirm that a kind or namespace is empty.
            self.list_members(&pruned.inventory, Some(program)).await
        };
        let mut unwanted = match labelled {
            Ok(labelled) => self.unwanted(labelled, walk),
            Err(error) => return Ok(Pruned { failures: vec![error], ..pruned }),
        };
        unwanted.retain(|member| self.may_remove(&member.object, &mut pruned.fights));
        if unwanted.iter().any(|member| {
            matches!(self.set.judge(&member.object), Verdict::Delete | Verdict::Release)
        }) {
            self.confirm_current().await?;
        }

        // Dependents go first, and children of nodes that no longer exist before all.
        let rank = |member: &Member| {
            let node = member.object.label(label::NODE_ID).and_then(|id| program.graph.node(id));
            std::cmp::Reverse(node.map_or(usize::MAX, graph_compiler::Node::index))
        };
        unwanted.sort_by_key(rank);
        let mut lingering = false;
        for group in unwanted.chunk_by(|a, b| rank(a) == rank(b)).collect::<Vec<&[Member]>>() {
            let removals: Vec<_> = group.iter().map(|member| self.remove(member)).collect();
            let results: Vec<Result<Outcome, ApiError>> =
                stream::iter(removals).buffered(CONCURRENT_REQUESTS).collect().await;
            lingering |= results.iter().flatten().any(|outcome| outcome.lingers());
            pruned.failures.extend(results.into_iter().filter_map(Result::err));
        }
        if !lingering && pruned.failures.is_empty() && pruned.fights.is_empty() {
            pruned.inventory = walk.inventory.clone();
        }
        Ok(pruned)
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
            let mut known =
                program.iter().flat_map(|program| &program.nodes).map(|facts| &facts.kind);
            let kind = match known.find(|kind| kind.group_kind() == *wanted) {
                Some(known) => Some(known.clone()),
                None => Kind::discover(&self.shared.client, wanted, None).await?,
            };
            if let Some(kind) = kind {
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

    /// What carries the set's label in the caches of this pass, and was not just applied.
    fn cached_strays(&mut self, walk: &Walk) -> Vec<Member> {
        let applied: HashSet<(&str, &str, Key)> = walk.children.iter().map(identity).collect();
        let mut strays = Vec::new();
        for kind in self.holdings.caches.keys().cloned().collect::<Vec<Kind>>() {
            let (cache, objects) = self.children(&kind);
            for key in cache.indexed_keys(self.set.id()) {
                if !applied.contains(&(kind.api_version(), kind.name(), key.clone())) {
                    strays
                        .extend(cache.get(&key).map(|object| Member::new(objects.clone(), object)));
                }
            }
        }
        strays
    }

    fn unwanted(&self, labelled: Vec<Member>, walk: &Walk) -> Vec<Member> {
        let desired = Desired::complete(&walk.children);
        labelled
            .into_iter()
            .filter(|member| self.set.is_unwanted(&member.object, &desired))
            .collect()
    }

    fn may_remove(&self, object: &Object, fights: &mut Vec<Fight>) -> bool {
        let writes = matches!(self.set.judge(object), Verdict::Delete | Verdict::Release);
        let held =
            writes.then(|| self.memory.guard.admit(&unwanted_subject(object), (), Vec::new).err());
        let Some(fight) = held.flatten() else { return true };
        self.shared.laws.slowed(&fight);
        fights.push(fight);
        false
    }

    async fn remove(&self, member: &Member) -> Result<Outcome, ApiError> {
        let removal = self.set.remove(&member.objects, &member.object).await;
        let outcome =
            removal.inspect_err(|_| self.memory.guard.refund(&unwanted_subject(&member.object)))?;
        self.note_removal(&member.object, outcome);
        Ok(outcome)
    }

    pub(super) fn note_removal(&self, object: &Object, outcome: Outcome) {
        self.shared.laws.pruned(outcome);
        if !matches!(outcome, Outcome::Spared | Outcome::Terminating) {
            tracing::info!(%object, ?outcome, "removed a child");
        }
    }

    /// Deleting cannot be undone, so it is never done on the word of a cache alone.
    async fn confirm_current(&self) -> Result<(), Halt> {
        let live = self.served.objects.get_live(&self.key.key).await?.ok_or(Halt::Superseded)?;
        if super::inputs_differ(&self.instance, &live, true) {
            Err(Halt::Superseded)
        } else {
            Ok(())
        }
    }
}

fn identity(object: &Object) -> (&str, &str, Key) {
    let text = |field| object[field].as_str().unwrap_or_default();
    (text("apiVersion"), text("kind"), object.key())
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
    }
}
