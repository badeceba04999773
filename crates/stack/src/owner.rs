//! Owner references, which are how these kinds say what belongs to what.

use reconcile_core::object::{Key, Kind, Object};
use serde_json::{Value, json};

/// A reference to `owner` as one of possibly several.
pub fn reference(owner: &Object) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner.name(),
        "uid": owner.uid(),
        "blockOwnerDeletion": true,
    })
}

/// A reference to `owner` as the controller.
pub fn controller(owner: &Object) -> Value {
    let mut reference = reference(owner);
    reference["controller"] = true.into();
    reference
}

pub fn references(object: &Object) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

pub fn owns(owner: &Object, object: &Object) -> bool {
    references(object).any(|reference| reference["uid"] == owner.uid())
}

pub fn controls(owner: &Object, object: &Object) -> bool {
    object.controller().is_some_and(|reference| reference["uid"] == owner.uid())
}

/// The key and UID of the object's owner of this kind.
pub fn of_kind<'a>(object: &'a Object, kind: &Kind) -> Option<(Key, &'a str)> {
    let group = |reference: &'a Value| reference["apiVersion"].as_str()?.split('/').next();
    let reference = references(object).find(|reference| {
        reference["kind"] == kind.name() && group(reference) == Some(kind.group())
    })?;
    Some((sibling(object, reference["name"].as_str()?), reference["uid"].as_str()?))
}

/// The key of another object in the same namespace.
pub fn sibling(object: &Object, name: &str) -> Key {
    Key::new(object.namespace(), name)
}
