//! The instance's own metadata: what we write there, and what counts as an input. No I/O.

use std::{collections::BTreeMap, sync::Arc};

use reconcile_core::{object::Object, prune::ID_LABEL};
use serde_json::Value;

use crate::names::{annotation, label};

/// These describe the children, so a template that copied them into a child would never settle.
const HIDDEN: [&str; 6] = [
    annotation::RECEIPTS,
    annotation::DEPENDENCIES,
    annotation::FINISHED_JOBS,
    annotation::PATCHES,
    annotation::REVISION_HASH,
    annotation::APPLIED_AS,
];
/// These choose the revision. Copied into a pod template, they would restart it for no change.
const STEERING: [&str; 2] = [annotation::PIN, annotation::ADMITTED];

/// Whether a label or annotation says that its object is a parent.
pub fn marks_a_parent(key: &str) -> bool {
    let ours = [ID_LABEL, label::DEFINITION_ID, label::DEFINITION_NAME, annotation::INVENTORY_HASH];
    let inventory = ["tooling", "contains-group-kinds", "additional-namespaces"];
    ours.contains(&key)
        || HIDDEN.contains(&key)
        || key.strip_prefix("applyset.kubernetes.io/").is_some_and(|rest| inventory.contains(&rest))
}

/// Whether a step between two versions of an instance calls for a pass. `ours` says that a write of
/// ours returned `after`; even so, that version may hold someone else's edit.
pub fn inputs_differ(before: &Object, after: &Object, ours: bool) -> bool {
    let is_input = |key: &str| {
        let written_by_us = marks_a_parent(key) || [label::OWNED, label::VERSION].contains(&key);
        !(HIDDEN.contains(&key) || (ours && written_by_us))
    };
    let differ = |old: BTreeMap<&str, &str>, new: BTreeMap<&str, &str>| {
        old.keys().chain(new.keys()).any(|key| is_input(key) && old.get(key) != new.get(key))
    };
    (before.uid(), before.generation(), before.deleted())
        != (after.uid(), after.generation(), after.deleted())
        || before.owner_references().ne(after.owner_references())
        // A CRD's new default changes the spec, but not the generation.
        || before["spec"] != after["spec"]
        || (!ours && before.finalizers().ne(after.finalizers()))
        || differ(before.labels(), after.labels())
        || differ(before.annotations(), after.annotations())
}

/// Whether an annotation stops all applying and pruning for the instance.
pub fn is_suspended(instance: &Object) -> bool {
    let setting = instance.annotation(annotation::RECONCILE).unwrap_or_default();
    ["suspended", "disabled"].iter().any(|word| setting.eq_ignore_ascii_case(word))
}

/// The instance as expressions see it.
pub fn as_input(instance: &Object) -> Arc<Value> {
    let fields = instance.as_object().into_iter().flatten().filter(|(name, _)| *name != "status");
    let mut input: Value = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(Value::Object(annotations)) = input.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !HIDDEN.iter().chain(&STEERING).any(|hidden| hidden == key));
    }
    Arc::new(input)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::names::FINALIZER;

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
