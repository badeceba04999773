//! The annotations that say whether an object may be taken, and whether it may be deleted.

use serde_json::Value;

/// With the value `true`, in a manifest or on the live object, an existing object may be adopted.
pub const ADOPT_ANNOTATION: &str = "fixpoint.dev/adopt";
/// Marks a member that was adopted. It is released instead of deleted, unless a policy says `Delete`.
pub const ADOPTED_ANNOTATION: &str = "fixpoint.dev/adopted";
/// An annotation on a member. With the value `Orphan`, it is released instead of deleted.
pub const DELETION_POLICY_ANNOTATION: &str = "fixpoint.dev/deletion-policy";
/// The id of the set that released an object, which that set alone may take back unasked.
pub const RELEASED_ANNOTATION: &str = "fixpoint.dev/released-from";

/// Whether the annotation `key` of a manifest or an object is `true`.
pub(crate) fn is_set(object: &Value, key: &str) -> bool {
    object["metadata"]["annotations"][key] == "true"
}

/// Deleting cannot be undone, so any policy but the plain one keeps the object.
pub(crate) fn keeps(policy: &Value) -> bool {
    !policy.is_null() && policy != "Delete"
}

/// Whether a manifest or an object is to outlive its membership. `keys` name its deletion policies.
pub(super) fn is_kept(object: &Value, keys: &[String]) -> bool {
    let mut policies = keys.iter().map(|key| &object["metadata"]["annotations"][key]);
    policies.clone().any(keeps)
        || (is_set(object, ADOPTED_ANNOTATION) && policies.all(Value::is_null))
}
