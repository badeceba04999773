//! What an instance records about its children: the inventory, the receipts and their order.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reconcile_core::{
    apply::Receipts,
    object::Object,
    prune::{ApplySet, ID_LABEL, Inventory, InventoryError},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Halt, Pass, parent::is_subset};
use crate::names::{TOOL, VERSION, annotation, manager};

#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    #[error(transparent)]
    Unreadable(#[from] InventoryError),
    #[error(
        "annotation {} does not match the inventory, which may have lost entries",
        annotation::INVENTORY_HASH
    )]
    Altered,
}

/// kro checks this before it deletes anything, so it must stay valid for a rollback to work.
fn hash(set: &ApplySet, inventory: &Inventory) -> String {
    let text = [set.id(), &inventory.kinds_text(), &inventory.namespaces_text()].join("\0");
    format!("sha256:{}", URL_SAFE_NO_PAD.encode(Sha256::digest(text)))
}

/// The inventory, if it can be trusted to be whole. `None` if there never was one.
pub fn trusted(instance: &Object, set: &ApplySet) -> Result<Option<Inventory>, Untrusted> {
    let Some(inventory) = Inventory::read(instance, set, TOOL)? else { return Ok(None) };
    // Older releases of kro wrote no hash.
    match instance.annotation(annotation::INVENTORY_HASH) {
        Some(stored) if stored != hash(set, &inventory) => Err(Untrusted::Altered),
        _ => Ok(Some(inventory)),
    }
}

/// Whether the inventory is sound and as we last wrote it. `kubectl replace` wipes it, and an older
/// export puts back one that is sound but stale.
pub fn is_whole(instance: &Object, set: &ApplySet) -> bool {
    matches!(trusted(instance, set), Ok(Some(_)))
        && Inventory::is_written_by(instance, manager::INVENTORY)
}

/// Whether the instance is just as it was created, with no record from anywhere.
pub fn is_new(instance: &Object, set: &ApplySet) -> bool {
    matches!(trusted(instance, set), Ok(None))
        && instance["status"]["state"].is_null()
        && instance.generation() == Some(1)
}

/// The refusal, if another tool uses this instance as the parent of its own ApplySet.
pub fn foreign_tool(instance: &Object, set: &ApplySet) -> Option<InventoryError> {
    Inventory::read(instance, set, TOOL)
        .err()
        .filter(|error| matches!(error, InventoryError::OtherTool(_)))
}

impl Pass<'_> {
    /// Where children are recorded to be. A damaged record is mended by the next write.
    pub(super) fn recorded(&self) -> Inventory {
        Inventory::salvage(&self.instance)
    }

    pub(super) fn stored_receipts(&self) -> Receipts {
        Receipts::parse(self.instance.annotation(annotation::RECEIPTS).unwrap_or_default())
    }

    /// Writes the record unless the instance has it. Says whether the inventory changed, since
    /// expressions can see that.
    pub(super) async fn record(
        &mut self,
        inventory: &Inventory,
        receipts: &Receipts,
    ) -> Result<bool, Halt> {
        let own_tooling = format!("{TOOL}/{VERSION}");
        let tooling = self.instance.annotation(annotation::TOOLING).unwrap_or(&own_tooling);
        let mut annotations = json!(inventory.annotations(tooling));
        annotations[annotation::INVENTORY_HASH] = hash(&self.set, inventory).into();
        let changed = self.instance.label(ID_LABEL) != Some(self.set.id())
            || !is_whole(&self.instance, &self.set)
            || !is_subset(&annotations, &self.instance["metadata"]["annotations"]);

        let text = (*receipts != Receipts::default()).then(|| receipts.to_string());
        let order = self.dependencies.as_deref();
        // One that is missing can wait for the next write, so that an upgrade makes none.
        let stored_order = self.instance.annotation(annotation::DEPENDENCIES);
        if changed
            || text.as_deref() != self.instance.annotation(annotation::RECEIPTS)
            || stored_order.is_some_and(|stored| Some(stored) != order)
        {
            for (key, text) in
                [(annotation::RECEIPTS, text.as_deref()), (annotation::DEPENDENCIES, order)]
            {
                if let Some(text) = text {
                    annotations[key] = text.into();
                }
            }
            let metadata = json!({"labels": {ID_LABEL: self.set.id()}, "annotations": annotations});
            self.amend(manager::INVENTORY, metadata).await?;
        }
        Ok(changed)
    }
}
