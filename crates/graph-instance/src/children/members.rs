//! Finds and removes an instance's children on the server.

use std::collections::BTreeSet;

use reconcile_core::{
    driver::Context,
    object::{ApiError, GroupKind, Kind, Object, Objects},
    prune::{ApplySet, Inventory, Member, Teardown},
};

use super::{Access, crds, order::Dependencies};
use crate::{compiler::Program, names::label};

pub type Kinds = BTreeSet<GroupKind>;

/// The controller finds them with its own rights, since an account may have lost its own, as when
/// its namespace is being deleted. Only metadata is read, and only members are ever named.
pub struct Members<'a> {
    pub context: &'a Context,
    pub set: &'a ApplySet,
    pub program: Option<&'a Program>,
    /// What they are removed with.
    pub access: &'a Access,
}

impl Members<'_> {
    /// Everything with the set's label in `inventory`. Each kind is watched too, so that a member
    /// that lingers wakes the instance when it goes. Also returns why one could vanish unnoticed.
    pub async fn list(
        &self,
        inventory: &Inventory,
    ) -> Result<(Vec<Member>, Option<ApiError>), ApiError> {
        let (mut kinds, mut unwatched) = (Vec::new(), None);
        for wanted in inventory.kinds() {
            if let Some(kind) = self.find_kind(wanted).await? {
                let cache = self.context.members(&kind);
                // The list may still work, and if not, its error is the clearer one.
                unwatched = cache.synced().await.err().or(unwatched);
                kinds.push(cache.objects());
            }
        }
        let mut listed = self.set.list(&kinds, inventory).await?;
        for member in &mut listed {
            member.objects = self.access.through(member.objects.clone());
        }
        Ok((listed, unwatched))
    }

    /// For an inventory that cannot be trusted to name all children: the recorded one, and every
    /// other place in which a child of those or of `kinds` is found.
    pub async fn search(&self, mut kinds: Kinds) -> Result<Inventory, ApiError> {
        let mut inventory = Inventory::salvage(self.context.object());
        kinds.extend(inventory.kinds().cloned());
        for wanted in kinds {
            let Some(kind) = self.find_kind(&wanted).await? else { continue };
            let objects = Objects::new(self.context.client(), kind);
            let labelled = match objects.list_metadata(None, &self.set.selector()).await {
                // Nothing is applied of a kind that cannot be listed.
                Err(error) if matches!(error.code(), Some(403 | 404)) => continue,
                listed => listed?,
            };
            for child in labelled.iter().filter(|found| self.is_child(found)) {
                inventory.add_kind(wanted.clone());
                inventory.add_namespace(child.namespace().unwrap_or_default());
            }
        }
        Ok(inventory)
    }

    /// Removes members, each before those that it depends on.
    pub async fn remove(&self, all: Vec<Member>, order: &Dependencies) -> Teardown {
        let (mut members, mut failures) = (Vec::new(), Vec::new());
        for member in all {
            match crds::is_in_use(&self.context.client(), self.set, &member.object).await {
                Ok(false) => members.push(member),
                Ok(true) => {
                    tracing::info!(object = %member.object, "kept, as others have objects of its kind");
                    failures.extend(self.set.release(&member.objects, &member.object).await.err());
                }
                Err(error) => failures.push(error),
            }
        }
        let needs = order.needs(members.iter().map(|member| order.group(&member.object)).collect());
        let mut teardown =
            self.context.remove(self.set, members, |child| order.group(child), needs).await;
        teardown.failures.append(&mut failures);
        teardown
    }

    /// A backup tool's copy in another namespace has all the marks of a member.
    fn is_child(&self, found: &Object) -> bool {
        let node = found.label(label::NODE_ID).and_then(|id| self.program?.graph.node(id));
        let is_copy = node.is_some_and(graph_compiler::Node::shares_namespace)
            && found.namespace() != self.context.object().namespace();
        self.set.has_member(found) && !is_copy && !self.set.is_copy(found)
    }

    /// The version of a kind that the graph uses, or else the server's choice.
    async fn find_kind(&self, wanted: &GroupKind) -> Result<Option<Kind>, ApiError> {
        let nodes = self.program.map_or(&[][..], |program| &program.nodes);
        match nodes.iter().find(|known| known.kind.group_kind() == *wanted) {
            Some(known) => Ok(Some(known.kind.clone())),
            None => Kind::discover(&self.context.client(), wanted, None).await,
        }
    }
}
