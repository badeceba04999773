//! Deleting what we applied and no longer want, and nothing else.
//!
//! Members of an [`ApplySet`] carry its label, but so does every object to which some controller
//! copied their labels. The proof of ownership is therefore our own Apply entry in the object's
//! `managedFields` owning that label. The parent records an [`Inventory`] of where to look, so
//! teardown needs nothing but the parent.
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
mod remove;

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

pub use inventory::{Inventory, InventoryError};
pub use remove::{Member, Outcome, Teardown};

use crate::{fingerprint::sha256, managed, object::Object};

/// The label that gives a parent's set id.
pub const ID_LABEL: &str = "applyset.kubernetes.io/id";
/// The label that names a member's set.
pub const PART_OF_LABEL: &str = "applyset.kubernetes.io/part-of";
/// An annotation on a member. With the value `Orphan`, it is released instead of deleted.
pub const DELETION_POLICY_ANNOTATION: &str = "fixpoint.dev/deletion-policy";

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
    /// We applied it, but another controller has since claimed it, or its policy is `Orphan`.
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
    parent_uid: String,
    member_labels: Vec<String>,
}

impl ApplySet {
    /// The set of `parent`, whose members are applied by the field manager `manager`.
    pub fn of(parent: &Object, manager: impl Into<String>) -> Self {
        let api_version = parent["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = parent["kind"].as_str().unwrap_or_default();
        let namespace = parent.namespace().unwrap_or_default();
        let identity = [parent.name(), namespace, kind, group].join(".");
        let hash = URL_SAFE_NO_PAD.encode(sha256(|sink| sink.update(identity.as_bytes())));
        Self {
            id: format!("applyset-{hash}-v1"),
            manager: manager.into(),
            parent_uid: parent.uid().to_owned(),
            member_labels: vec![PART_OF_LABEL.to_owned()],
        }
    }

    /// Names more labels that mark membership, to be removed from an object that is released.
    #[must_use]
    pub fn with_member_labels(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.member_labels.extend(keys.into_iter().map(Into::into));
        self
    }

    /// The id. It depends on the parent's name, not its UID, so a recreated parent inherits it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The label selector that finds members, along with any copies of their labels.
    pub fn selector(&self) -> String {
        format!("{PART_OF_LABEL}={}", self.id)
    }

    /// Decides what removing `object` should do. The object must have its `managedFields`; without
    /// them it is spared.
    pub fn judge(&self, object: &Object) -> Verdict {
        let ours = &managed::applied_by(object, &self.manager)["f:metadata"];
        let owns_label = !ours["f:labels"][format!("f:{PART_OF_LABEL}")].is_null();
        if object.label(PART_OF_LABEL) != Some(&self.id) || !owns_label {
            return Verdict::Spare;
        }
        // An owner reference that we applied ourselves is no claim by anyone else.
        let claimed = object.controller().is_some_and(|owner| {
            let step = format!("k:{}", json!({"uid": owner["uid"]}));
            owner["uid"] != *self.parent_uid && ours["f:ownerReferences"][step].is_null()
        });
        // Deleting cannot be undone, so any policy but the plain one keeps the object.
        let kept = object.annotation(DELETION_POLICY_ANNOTATION).is_some_and(|p| p != "Delete");
        if claimed || kept {
            Verdict::Release
        } else if object.is_terminating() {
            Verdict::Await
        } else {
            Verdict::Delete
        }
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
