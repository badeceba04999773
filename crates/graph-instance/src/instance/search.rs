//! Finds an instance's children when its inventory cannot be trusted to name them all.

use std::collections::BTreeSet;

use reconcile_core::{
    object::{ApiError, GroupKind, Kind, Object, Objects},
    prune::Inventory,
};

use super::Pass;
use crate::{compiler::Program, names::label};

impl Pass<'_> {
    /// The kinds that the definition makes, or made in a revision that is still kept.
    pub(super) fn templated_kinds(&self) -> BTreeSet<GroupKind> {
        self.shared.serving.templated_kinds(self.served)
    }

    /// The recorded inventory, and every other place in which a child is found.
    pub(super) async fn search(&self, program: Option<&Program>) -> Result<Inventory, ApiError> {
        let mut inventory = self.recorded();
        let mut kinds = self.templated_kinds();
        kinds.extend(inventory.kinds().cloned());
        for wanted in kinds {
            let Some(kind) = self.find_kind(&wanted, program).await? else { continue };
            let objects = Objects::new(self.shared.client.clone(), kind);
            let labelled = match objects.list_metadata(None, &self.set.selector()).await {
                // Nothing is applied of a kind that cannot be listed.
                Err(error) if matches!(error.code(), Some(403 | 404)) => continue,
                listed => listed?,
            };
            for child in labelled.iter().filter(|found| self.is_child(found, program)) {
                inventory.add_kind(wanted.clone());
                inventory.add_namespace(child.namespace().unwrap_or_default());
            }
        }
        Ok(inventory)
    }

    /// A backup tool's copy in another namespace has all the marks of a member.
    fn is_child(&self, found: &Object, program: Option<&Program>) -> bool {
        let node = found.label(label::NODE_ID).and_then(|id| program?.graph.node(id));
        let is_copy = node.is_some_and(graph_compiler::Node::shares_namespace)
            && found.namespace() != self.instance.namespace();
        self.set.has_member(found) && !is_copy && !self.set.is_copy(found)
    }

    /// The version of a kind that the graph uses, or else the server's choice.
    pub(super) async fn find_kind(
        &self,
        wanted: &GroupKind,
        program: Option<&Program>,
    ) -> Result<Option<Kind>, ApiError> {
        let mut known = program.iter().flat_map(|program| &program.nodes).map(|facts| &facts.kind);
        match known.find(|kind| kind.group_kind() == *wanted) {
            Some(known) => Ok(Some(known.clone())),
            None => Kind::discover(&self.shared.client, wanted, None).await,
        }
    }
}
