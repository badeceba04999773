//! What an instance records about its children, in its annotations.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reconcile_core::{
    apply::Receipts,
    driver::{Context, Error},
    object::Object,
    prune::{ApplySet, ID_LABEL, Inventory, InventoryError},
};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Assignment, ledger::Ledger, order::Dependencies};
use crate::names::{TOOL, VERSION, annotation, label, manager, version_for};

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
        && instance["status"].is_null()
        && instance.generation() == Some(1)
}

/// They are in the status, or in an annotation if the CRD has no room for them.
pub fn receipts(instance: &Object) -> Receipts {
    #[derive(Default, Deserialize)]
    struct View {
        #[serde(rename = "fixpoint.dev/receipts")]
        text: Option<String>,
    }
    let in_status = instance.status::<View>().unwrap_or_default().text;
    let text = in_status.as_deref().or(instance.annotation(annotation::RECEIPTS));
    Receipts::parse(text.unwrap_or_default())
}

pub struct Recorder<'a> {
    pub set: &'a ApplySet,
    pub assignment: &'a Assignment<'a>,
}

impl Recorder<'_> {
    /// The labels that say whose instance it is.
    pub fn labels(&self, instance: &Object) -> BTreeMap<&str, String> {
        let own = [(label::OWNED, "true"), (label::VERSION, version_for(instance))];
        let more = self.assignment.labels.iter().map(|(key, value)| (*key, (*value).to_owned()));
        own.map(|(key, value)| (key, value.to_owned())).into_iter().chain(more).collect()
    }

    /// Writes the record unless the instance has it. Says whether the inventory changed, since
    /// expressions can see that.
    pub async fn write(
        &self,
        context: &mut Context,
        inventory: &Inventory,
        receipts: &Receipts,
        ledger: &Ledger,
    ) -> Result<bool, Error> {
        let Assignment { program, access, revision_hash, has_receipts_in_status, .. } =
            self.assignment;
        let mut notes = vec![
            (annotation::FINISHED_JOBS, ledger.finished_text()),
            (annotation::PATCHES, ledger.patches_text()),
            (annotation::REVISION_HASH, revision_hash.map(str::to_owned)),
            (annotation::APPLIED_AS, access.user().map(str::to_owned)),
        ];
        if !has_receipts_in_status {
            let text = (*receipts != Receipts::default()).then(|| receipts.to_string());
            notes.push((annotation::RECEIPTS, text));
        }
        let order = Dependencies::of(&program.graph).to_text();
        let update = update(context.object(), self.set, inventory, notes, order);
        let Some((mut metadata, changed)) = update else { return Ok(false) };
        if context.has_finalizer() {
            context.apply_metadata(manager::INVENTORY, metadata).await?;
        } else {
            for (key, value) in self.labels(context.object()) {
                metadata["labels"][key] = value.into();
            }
            context.add_finalizer_with(manager::INVENTORY, metadata).await?;
        }
        Ok(changed)
    }
}

/// The metadata to apply, if any, and whether it changes the inventory. `notes` are more
/// annotations, each with its value if it is to have one.
fn update(
    instance: &Object,
    set: &ApplySet,
    inventory: &Inventory,
    notes: Vec<(&'static str, Option<String>)>,
    order: Option<String>,
) -> Option<(Value, bool)> {
    let own_tooling = format!("{TOOL}/{VERSION}");
    let tooling = instance.annotation(annotation::TOOLING).unwrap_or(&own_tooling);
    let mut annotations = inventory.annotations(tooling);
    annotations.insert(annotation::INVENTORY_HASH, hash(set, inventory));
    let changed = instance.label(ID_LABEL) != Some(set.id())
        || !is_whole(instance, set)
        || annotations.iter().any(|(key, value)| instance.annotation(key) != Some(value));

    let stored = |key| instance.annotation(key).filter(|text| !text.is_empty());
    let is_due = changed
        || notes.iter().any(|(key, value)| stored(key) != value.as_deref())
        // An order that is missing can wait for the next write.
        || stored(annotation::DEPENDENCIES).is_some_and(|it| Some(it) != order.as_deref());
    for (key, value) in notes.into_iter().chain([(annotation::DEPENDENCIES, order)]) {
        // An apply removes only what an apply has set. So one is emptied now, and goes next time.
        let value = value.or_else(|| stored(key).map(|_| String::new()));
        annotations.extend(value.map(|value| (key, value)));
    }
    is_due.then(|| (json!({"labels": {ID_LABEL: set.id()}, "annotations": annotations}), changed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_trusted_until_it_is_altered_and_a_copy_is_never_whole() {
        let blank = Object::new(json!({"metadata": {"generation": 1}}));
        let (set, inventory) = (ApplySet::of(&blank, manager::CHILDREN), Inventory::empty(&blank));
        assert!(is_new(&blank, &set));
        let (mut metadata, _) = update(&blank, &set, &inventory, Vec::new(), None).unwrap();
        let copy = Object::new(json!({"metadata": metadata}));
        assert!(matches!(trusted(&copy, &set), Ok(Some(_))) && !is_whole(&copy, &set));

        metadata["annotations"]["applyset.kubernetes.io/contains-group-kinds"] = "Secret".into();
        let altered = Object::new(json!({"metadata": metadata}));
        assert!(matches!(trusted(&altered, &set), Err(Untrusted::Altered)));
    }
}
