//! The instance's own metadata: what we write there, and what counts as an input.

use std::sync::Arc;

use reconcile_core::{apply, finalize, object::Object, prune::ID_LABEL};
use serde_json::{Value, json};

use super::{Halt, Pass};
use crate::{
    names::{FINALIZER, annotation, label, manager, version_for},
    serving::Release,
};

/// These describe the children, so a template that copied them into a child would never settle.
const HIDDEN: [&str; 2] = [annotation::RECEIPTS, annotation::DEPENDENCIES];

/// Whether a label or annotation says that its object is a parent.
pub fn marks_a_parent(key: &str) -> bool {
    let ours = [
        ID_LABEL,
        label::DEFINITION_ID,
        label::DEFINITION_NAME,
        annotation::INVENTORY_HASH,
        annotation::RECEIPTS,
        annotation::DEPENDENCIES,
    ];
    let inventory = ["tooling", "contains-group-kinds", "additional-namespaces"];
    ours.contains(&key)
        || key.strip_prefix("applyset.kubernetes.io/").is_some_and(|rest| inventory.contains(&rest))
}

/// Whether a step between two versions of an instance calls for a pass. `ours` says that a write of
/// ours returned `after`; even so, that version may hold someone else's edit.
pub fn inputs_differ(before: &Object, after: &Object, ours: bool) -> bool {
    let is_input = |key: &str| {
        let written_by_us = marks_a_parent(key) || [label::OWNED, label::VERSION].contains(&key);
        !(HIDDEN.contains(&key) || (ours && written_by_us))
    };
    let (old, new) = (&before["metadata"], &after["metadata"]);
    let map_differs = |field: &str| {
        let keys = [old, new].into_iter().filter_map(|side| side[field].as_object()).flatten();
        keys.map(|(key, _)| key).any(|key| is_input(key) && old[field][key] != new[field][key])
    };
    ["uid", "generation", "deletionTimestamp", "ownerReferences"]
        .iter()
        .any(|field| old[field] != new[field])
        // A CRD's new default changes the spec, but not the generation.
        || before["spec"] != after["spec"]
        || (!ours && old["finalizers"] != new["finalizers"])
        || map_differs("labels")
        || map_differs("annotations")
}

/// The instance as expressions see it.
pub fn as_input(instance: &Object) -> Arc<Value> {
    let fields = instance.as_object().into_iter().flatten().filter(|(name, _)| *name != "status");
    let mut input: Value = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(Value::Object(annotations)) = input.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !HIDDEN.contains(&key.as_str()));
    }
    Arc::new(input)
}

impl Pass<'_> {
    /// Gives the instance our finalizer and labels, before anything is created for it.
    pub(super) async fn claim(&mut self, release: &Release) -> Result<(), Halt> {
        let labels = json!({
            label::OWNED: "true",
            label::VERSION: version_for(&self.instance),
            label::DEFINITION_ID: release.definition_uid,
            label::DEFINITION_NAME: release.definition_name,
        });
        let claimed = self.instance.has_finalizer(FINALIZER)
            && is_subset(&labels, &self.instance["metadata"]["labels"]);
        if !claimed {
            self.amend(manager::LABELLER, json!({"finalizers": [FINALIZER], "labels": labels}))
                .await?;
        }
        Ok(())
    }

    /// Puts back the finalizer that a `kubectl replace` has wiped, while there is no graph to run.
    pub(super) async fn stay_held(&mut self) -> Result<(), Halt> {
        let was_walked = !self.instance.condition("ResourcesReady").is_null()
            || matches!(self.instance["status"]["state"].as_str(), Some("ACTIVE" | "IN_PROGRESS"));
        if was_walked {
            let held = finalize::add(&self.served.objects, &self.instance, FINALIZER).await?;
            self.instance = held.ok_or(Halt::Superseded)?;
        }
        Ok(())
    }

    /// Applies `metadata` to the instance as `manager`.
    pub(super) async fn amend(&mut self, manager: &str, metadata: Value) -> Result<(), Halt> {
        let subject = format!("the metadata that {manager} keeps on this instance");
        let fields = json!({"metadata": metadata});
        let write = apply::amend(&self.served.objects, &self.instance, manager, fields);
        let attempt = self.memory.guard.attempt(&subject, &metadata, Vec::new, write).await;
        let amended = attempt.map_err(Halt::Slowed)??;
        // A pass must not mix two versions of the spec, or create children for a dying instance.
        let same_wish = |amended: &Object| amended.generation() == self.instance.generation();
        self.instance = amended.filter(same_wish).ok_or(Halt::Superseded)?;
        Ok(())
    }
}

/// Whether every entry of the map `wanted` is in `live`.
pub fn is_subset(wanted: &Value, live: &Value) -> bool {
    wanted.as_object().into_iter().flatten().all(|(key, value)| live[key] == *value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differs(metadata: Value, ours: bool) -> bool {
        let before = Object::new(json!({"metadata": {}}));
        let after = Object::new(Value::from_iter([("metadata", metadata), ("status", json!(1))]));
        inputs_differ(&before, &after, ours)
    }

    #[test]
    fn our_own_writes_cause_no_pass_but_edits_hidden_in_them_do() {
        let claimed =
            json!({"finalizers": [FINALIZER], "labels": {label::OWNED: "true", ID_LABEL: "x"}});
        assert!(!differs(claimed.clone(), true));
        assert!(differs(claimed, false));
        assert!(differs(json!({"generation": 2}), true));
        assert!(differs(json!({"labels": {"team": "a"}}), true));
        assert!(!differs(json!({"annotations": {annotation::RECEIPTS: "v1:"}}), false));
    }
}
