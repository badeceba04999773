//! Deleting what we applied and no longer want, and nothing else.
//!
//! Members of an [`ApplySet`] carry its label, but so does every object to which some controller
//! copied their labels. The proof of ownership is therefore our own Apply entry in the object's
//! `managedFields` owning that label. The parent records an [`Inventory`] of where to look, so
//! teardown needs nothing but the parent.
//!
//! A member is released instead of deleted if its deletion policy says so, if it was adopted, if
//! another controller has claimed it, or if it is the parent itself or the parent's Namespace.
//!
//! A pass records the union of the old and the new inventory, applies, prunes, and then shrinks
//! the record.
//!
//! ```no_run
//! use reconcile_core::{
//!     object::{ApiError, Object, Objects},
//!     prune::{ApplySet, Desired},
//! };
//!
//! async fn prune(parent: &Object, secrets: &Objects, applied: &[Object]) -> Result<(), ApiError> {
//!     let set = ApplySet::of(parent, "example.com/children");
//!     let labelled = secrets.list_live(parent.namespace(), &set.selector()).await?;
//!     for stale in set.unwanted(labelled, &Desired::complete(applied)) {
//!         println!("{stale}: {:?}", set.remove(secrets, &stale).await?);
//!     }
//!     Ok(())
//! }
//! ```

mod inventory;
mod parent;
mod policy;
mod remove;
mod teardown;

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

pub use inventory::{Inventory, InventoryError};
pub use parent::{PARENT_ANNOTATION, Parent};
pub use policy::{
    ADOPT_ANNOTATION, ADOPTED_ANNOTATION, DELETION_POLICY_ANNOTATION, RELEASED_ANNOTATION,
};
pub(crate) use policy::{is_set, keeps};
pub use remove::{Member, Outcome};
pub use teardown::Teardown;

use crate::{managed, object::Object};

/// The label that gives a parent's set id.
pub const ID_LABEL: &str = "applyset.kubernetes.io/id";
/// The label that names a member's set.
pub const PART_OF_LABEL: &str = "applyset.kubernetes.io/part-of";

/// What a pass wants to keep.
#[derive(Clone, Debug)]
pub struct Desired(Option<HashSet<String>>);

impl Desired {
    /// Every wanted object is among these, as the server returned them.
    pub fn complete<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        Self(Some(objects.into_iter().map(|object| object.uid().to_owned()).collect()))
    }

    /// Something could not be worked out or applied, so nothing may be pruned.
    pub fn incomplete() -> Self {
        Self(None)
    }
}

/// What removing an object from a set should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// We applied it, and nobody else has a claim.
    Delete,
    /// We applied it, but it must stay.
    Release,
    /// We applied it, and it is already being deleted.
    Await,
    /// We never applied it as a member of this set, whatever its labels say.
    Spare,
}

/// The objects applied for one parent, as the Kubernetes ApplySet convention identifies them.
#[derive(Clone, Debug)]
pub struct ApplySet {
    id: String,
    manager: String,
    parent: Parent,
    member_labels: Vec<String>,
    member_annotations: Vec<String>,
    policies: Vec<String>,
    /// A label, and the values of it that keep a member.
    kept: Option<(String, Vec<String>)>,
    trace: Option<fn(&Object) -> Option<Parent>>,
}

impl ApplySet {
    /// The set of `parent`, whose members are applied by the field manager `manager`.
    pub fn of(parent: &Object, manager: impl Into<String>) -> Self {
        let parent = Parent::of(parent);
        Self {
            id: parent.set_id(),
            manager: manager.into(),
            parent,
            member_labels: vec![PART_OF_LABEL.to_owned()],
            member_annotations: vec![PARENT_ANNOTATION.to_owned()],
            policies: vec![DELETION_POLICY_ANNOTATION.to_owned()],
            kept: None,
            trace: None,
        }
    }

    /// Names more labels that mark membership, to be removed from an object that is released.
    #[must_use]
    pub fn with_member_labels(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.member_labels.extend(keys.into_iter().map(Into::into));
        self
    }

    /// Names annotations that mark membership, to be removed from an object that is released.
    #[must_use]
    pub fn with_member_annotations(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.member_annotations.extend(keys.into_iter().map(Into::into));
        self
    }

    /// Names another annotation that is read as [`DELETION_POLICY_ANNOTATION`] is.
    #[must_use]
    pub fn with_policy_annotation(mut self, key: impl Into<String>) -> Self {
        self.policies.push(key.into());
        self
    }

    /// Keeps the members whose `label` has one of `values`, whatever their own policy says. It is
    /// for a policy that has been asked for, and may not have been applied yet.
    #[must_use]
    pub fn keeping(mut self, label: impl Into<String>, values: Vec<String>) -> Self {
        self.kept = Some((label.into(), values));
        self
    }

    /// For members that name their parent in a way of their own, which `trace` reads. They are then
    /// not given [`PARENT_ANNOTATION`].
    #[must_use]
    pub fn traced_by(mut self, trace: fn(&Object) -> Option<Parent>) -> Self {
        self.trace = Some(trace);
        self
    }

    /// The parent.
    pub fn parent(&self) -> &Parent {
        &self.parent
    }

    /// The parent that an object says it has. That proves nothing.
    pub(crate) fn parent_named_by(&self, object: &Object) -> Option<Parent> {
        self.trace.and_then(|trace| trace(object)).or_else(|| Parent::annotated_on(object))
    }

    /// The value of [`PARENT_ANNOTATION`], unless members do without it.
    pub(crate) fn parent_annotation(&self) -> Option<String> {
        self.trace.is_none().then(|| self.parent.annotation())
    }

    /// Whether `object` still has an annotation that we gave it as a member.
    pub(crate) fn has_annotated(&self, object: &Object) -> bool {
        let ours = managed::applied_by(object, &self.manager);
        self.member_annotations.iter().any(|key| managed::owns_annotation(ours, key))
    }

    pub(crate) fn policies(&self) -> &[String] {
        &self.policies
    }

    /// Whether the annotations of a manifest or an object say that it is to be kept.
    pub(crate) fn is_kept(&self, object: &Value) -> bool {
        policy::is_kept(object, &self.policies)
    }

    /// The id. It depends on the parent's name, not its UID, so a recreated parent inherits it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The label selector that finds members, along with any copies of their labels.
    pub fn selector(&self) -> String {
        format!("{PART_OF_LABEL}={}", self.id)
    }

    /// Whether we applied `object` as a member. It must have its `managedFields`.
    pub fn has_member(&self, object: &Object) -> bool {
        object.label(PART_OF_LABEL) == Some(&self.id)
            && managed::owns_label(managed::applied_by(object, &self.manager), PART_OF_LABEL)
    }

    /// Decides what removing `object` should do. The object must have its `managedFields`; without
    /// them it is spared.
    pub fn judge(&self, object: &Object) -> Verdict {
        if !self.has_member(object) {
            return Verdict::Spare;
        }
        // An owner reference that we applied ourselves is no claim by anyone else.
        let claimed = object.controller().is_some_and(|owner| {
            owner["uid"] != *self.parent.uid && !self.has_applied_owner(object, owner)
        });
        let holds_parent = object.uid() == self.parent.uid
            || (object.is_namespace() && self.parent.key.namespace() == Some(object.name()));
        if claimed || holds_parent || self.outlives_membership(object) {
            Verdict::Release
        } else if object.is_terminating() {
            Verdict::Await
        } else {
            Verdict::Delete
        }
    }

    fn has_applied_owner(&self, object: &Object, owner: &Value) -> bool {
        let ours = &managed::applied_by(object, &self.manager)["f:metadata"]["f:ownerReferences"];
        !ours[format!("k:{}", json!({"uid": owner["uid"]}))].is_null()
    }

    /// Whether our last apply to `object` is older than the object, as in a backup tool's copy.
    pub fn is_copy(&self, object: &Object) -> bool {
        /// A create is stamped as applied before its admission, and as created after it.
        const LONGEST_CREATE: i64 = 60;
        let second = |time: &Value| Some(time.as_str()?.parse::<Timestamp>().ok()?.as_second());
        let applied = second(managed::applied_at(object, &self.manager));
        let created = second(&object["metadata"]["creationTimestamp"]);
        applied.zip(created).is_some_and(|(applied, created)| applied + LONGEST_CREATE < created)
    }

    /// Whether `object` is a member that its policy, or its adoption, keeps.
    fn outlives_membership(&self, object: &Object) -> bool {
        let is_listed = |(label, values): &(String, Vec<String>)| {
            object.label(label).is_some_and(|value| values.iter().any(|kept| kept == value))
        };
        (self.is_kept(object) || self.kept.as_ref().is_some_and(is_listed))
            && self.has_member(object)
    }

    /// Whether `object` carries the set's label and the pass does not want it, so that it is one to
    /// hand to [`remove`](Self::remove). Nothing is unwanted while `desired` is incomplete.
    pub fn is_unwanted(&self, object: &Object, desired: &Desired) -> bool {
        object.label(PART_OF_LABEL) == Some(&self.id)
            && desired.0.as_ref().is_some_and(|wanted| !wanted.contains(object.uid()))
    }

    /// Those of `labelled` that [are unwanted](Self::is_unwanted).
    pub fn unwanted(
        &self,
        labelled: impl IntoIterator<Item = Object>,
        desired: &Desired,
    ) -> Vec<Object> {
        labelled.into_iter().filter(|object| self.is_unwanted(object, desired)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_create_is_no_copy() {
        let set = ApplySet::of(&Object::new(json!({})), "us");
        for (created, is_copy) in [("2026-01-01T00:00:30Z", false), ("2026-01-01T01:00:00Z", true)]
        {
            let entry =
                json!({"manager": "us", "operation": "Apply", "time": "2026-01-01T00:00:00Z"});
            let metadata = json!({"creationTimestamp": created, "managedFields": [entry]});
            assert_eq!(set.is_copy(&Object::new(json!({"metadata": metadata}))), is_copy);
        }
    }
}
