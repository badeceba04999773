//! Server-side apply that sends nothing when there is nothing to change.
//!
//! Comparing a manifest with the live object never settles: defaults, webhooks and canonical
//! quantities all make them differ. So each apply leaves a *receipt*, a keyed digest of the request,
//! the object's UID, and the fields and values that we owned in the server's response. While the
//! request and the live object still give that digest, the apply is skipped. Store the
//! [`Receipts`], and a restart is quiet too.
//!
//! A receipt cannot see that a webhook or a default would now answer differently. To find out,
//! apply without it, or change the [`salt`](Apply::salt).
//!
//! ```no_run
//! use reconcile_core::{apply::{self, Applier, Outcome, Receipts}, object::Objects};
//! use serde_json::json;
//!
//! async fn converge(applier: &Applier, config_maps: &Objects) -> Result<(), apply::Error> {
//!     let menu = json!({"metadata": {"namespace": "shop", "name": "menu"}, "data": {"tea": "2"}});
//!     let mut receipts = Receipts::default();
//!     let first = applier.apply(config_maps, menu.clone()).send().await?;
//!     receipts.extend(first.receipt);
//!
//!     let second = applier.apply(config_maps, menu).unless(&receipts).send().await?;
//!     assert_eq!(second.outcome, Outcome::Skipped);
//!     Ok(())
//! }
//! ```

mod claim;
mod contribute;
mod initial;
mod join;
mod receipts;
mod secrets;
mod send;

use serde_json::Value;

pub use contribute::Contribution;
pub use initial::Step;
pub use receipts::{Receipt, Receipts};
pub use send::prepare;

use crate::{
    fingerprint, managed,
    object::{ApiError, Object, Objects, Patch},
    pace::{Fight, LoopGuard},
    prune::ApplySet,
};

/// Why an object was not applied. No message quotes a Secret's data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The manifest cannot be sent.
    #[error("cannot apply {subject}: {fault}")]
    #[non_exhaustive]
    Invalid {
        /// The object.
        subject: String,
        /// What is wrong with it.
        fault: String,
    },
    /// The object is a member of another set, and was left alone.
    #[error("cannot apply {subject}: resource belongs to a different ApplySet, {holder}")]
    #[non_exhaustive]
    ForeignSet {
        /// The object.
        subject: String,
        /// The other set's id.
        owner: String,
        /// Whose set that is, and what can be done.
        holder: String,
    },
    /// The name is taken by an object that is no member of the set, which was left alone.
    #[error("cannot apply {subject}: {holder}. {remedy}")]
    #[non_exhaustive]
    Conflict {
        /// The object.
        subject: String,
        /// Whose it is.
        holder: String,
        /// What can be done.
        remedy: String,
    },
    /// The name is taken by an object that is not the owner's, which was left alone.
    #[error("cannot apply {subject}: it already exists, and does not belong to {owner}")]
    #[non_exhaustive]
    NotOurs {
        /// The object.
        subject: String,
        /// The owner on whose behalf it was to be applied.
        owner: String,
    },
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// What an apply did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The object was created.
    Created,
    /// The object was changed.
    Configured,
    /// A request was sent, and changed nothing.
    Unchanged,
    /// A receipt showed that there was nothing to change. Nothing was sent.
    Skipped,
    /// The object is being deleted. Nothing was sent; apply again once it is gone.
    Terminating,
    /// The loop guard held the write back. Nothing was sent.
    Slowed,
}

/// The result of an apply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied {
    /// What it did.
    pub outcome: Outcome,
    /// The object as it now is. Missing only if its creation was slowed, or
    /// [not asked for](Apply::creating).
    pub object: Option<Object>,
    /// Present if the object is as requested.
    pub receipt: Option<Receipt>,
    /// Present if the write was slowed, or a fight over the object has not yet settled.
    pub fight: Option<Fight>,
}

/// Applies manifests as one field manager, always with force.
#[derive(Clone, Debug)]
pub struct Applier {
    manager: String,
    key: fingerprint::Key,
    predecessors: Vec<String>,
}

impl Applier {
    /// An applier whose receipts are made with `key`.
    pub fn new(manager: impl Into<String>, key: fingerprint::Key) -> Self {
        Self { manager: manager.into(), key, predecessors: Vec::new() }
    }

    /// Takes over the fields of an earlier field manager, so that those we omit are removed instead
    /// of lingering. It costs one more request, once per object.
    #[must_use]
    pub fn succeeding(mut self, predecessor: impl Into<String>) -> Self {
        self.predecessors.push(predecessor.into());
        self
    }

    /// Whether `owner` controls `object`, or nothing does and this field manager applied it, as after
    /// a deletion that orphaned it.
    pub fn may_control(&self, owner: &Object, object: &Object) -> bool {
        object.is_controlled_by(owner)
            || (object.controller().is_none()
                && !managed::applied_by(object, &self.manager).is_null())
    }

    /// Like [`apply`](Self::apply), for a typed resource.
    ///
    /// # Errors
    /// If it cannot be written as JSON.
    pub fn apply_typed<'a>(
        &'a self,
        objects: &'a Objects,
        resource: &impl serde::Serialize,
    ) -> Result<Apply<'a>, Error> {
        let subject = objects.kind().to_string();
        let invalid =
            |error: serde_json::Error| Error::Invalid { subject, fault: error.to_string() };
        Ok(self.apply(objects, serde_json::to_value(resource).map_err(invalid)?))
    }

    /// Prepares to apply `manifest`, which needs a name, and a namespace if its kind has them.
    pub fn apply<'a>(&'a self, objects: &'a Objects, manifest: Value) -> Apply<'a> {
        Apply {
            applier: self,
            objects,
            manifest,
            receipts: None,
            set: None,
            owner: None,
            guard: None,
            adapt: None,
            salt: "",
            confidential: false,
            looks_first: false,
            creates: true,
            initial: &[],
            recorded_uid: None,
        }
    }
}

type Adapt<'a> = &'a (dyn Fn(&mut Value, &Object) + Sync);

/// An apply that has not been sent.
#[must_use]
pub struct Apply<'a> {
    applier: &'a Applier,
    objects: &'a Objects,
    manifest: Value,
    receipts: Option<&'a Receipts>,
    set: Option<&'a ApplySet>,
    owner: Option<&'a Object>,
    guard: Option<&'a LoopGuard>,
    adapt: Option<Adapt<'a>>,
    salt: &'a str,
    confidential: bool,
    looks_first: bool,
    creates: bool,
    initial: &'a [Vec<Step>],
    recorded_uid: Option<&'a str>,
}

impl<'a> Apply<'a> {
    /// Skips the request if one of these receipts still holds.
    pub fn unless(mut self, receipts: &'a Receipts) -> Self {
        self.receipts = Some(receipts);
        self
    }

    /// Labels the object as a member of `set`. Record its kind and namespace in the parent's
    /// inventory first.
    ///
    /// An existing object that is no member is refused, unless it has no other controller and:
    ///
    /// - it is a member that was restored with its parent, or that this set released;
    /// - its set's parent is confirmed gone; or
    /// - it is in no set, and it or the manifest has [`ADOPT_ANNOTATION`](crate::prune::ADOPT_ANNOTATION).
    ///
    /// In the last two cases it is [adopted](crate::prune::ADOPTED_ANNOTATION).
    pub fn member_of(mut self, set: &'a ApplySet) -> Self {
        self.set = Some(set);
        self
    }

    /// Puts the object in the namespace of `owner` and under its control, so that the garbage
    /// collector removes it with the owner. An existing object that the owner
    /// [may not control](Applier::may_control) is refused. A [member](Self::member_of) follows its
    /// set's rules instead, and one that is to be kept gets no owner reference.
    pub fn controlled_by(mut self, owner: &'a Object) -> Self {
        self.owner = Some(owner);
        self
    }

    /// Asks the server before creating an object that the cache lacks. Use it when the name may be
    /// taken, as after a conflict, so that each retry costs a read and not a refused write.
    pub fn looking_first(mut self, looks: bool) -> Self {
        self.looks_first = looks;
        self
    }

    /// Says whether a missing object is created. If not, the apply is [skipped](Outcome::Skipped).
    pub fn creating(mut self, creates: bool) -> Self {
        self.creates = creates;
        self
    }

    /// Sets the fields at these paths only when the object, or the list item that holds them, is
    /// created. From then on they keep whatever value they have.
    pub fn initially(mut self, paths: &'a [Vec<Step>]) -> Self {
        self.initial = paths;
        self
    }

    /// Gives the UID that the parent recorded when it, or a predecessor, created the object. That
    /// object is a [member](Self::member_of) even without the set's label.
    pub fn recorded_as(mut self, uid: Option<&'a str>) -> Self {
        self.recorded_uid = uid;
        self
    }

    /// Lets `guard` hold the write back if it keeps being undone.
    pub fn guarded_by(mut self, guard: &'a LoopGuard) -> Self {
        self.guard = Some(guard);
        self
    }

    /// Lets `adapt` adjust the manifest to the live object, if there is one: to keep a value that
    /// should not count as drift, for example.
    pub fn adapting(mut self, adapt: Adapt<'a>) -> Self {
        self.adapt = Some(adapt);
        self
    }

    /// Mixes `salt` into the receipt, so that a new salt causes one more apply.
    pub fn salt(mut self, salt: &'a str) -> Self {
        self.salt = salt;
        self
    }

    /// Says whether the manifest may hold secret values. If so, and always for a Secret, values are
    /// removed from the server's error messages.
    pub fn confidential(mut self, confidential: bool) -> Self {
        self.confidential = confidential;
        self
    }
}

/// Applies `fields` to an object that must already exist, such as a parent's own labels. It always
/// sends a request, which carries the object's UID, so a deleted object cannot come back.
///
/// Returns `None` if the object is gone, or another has taken its name.
///
/// # Errors
/// If the request fails.
pub async fn amend(
    objects: &Objects,
    object: &Object,
    manager: &str,
    mut fields: Value,
) -> Result<Option<Object>, ApiError> {
    send::address(&mut fields, objects.kind(), &object.key());
    crate::json::set(&mut fields, &["metadata", "uid"], object.uid().into());
    match objects.patch(&object.key(), Patch::Apply(manager, &fields)).await {
        Ok(amended) => Ok(Some(amended)),
        Err(error) => objects.reread(object, error.clone()).await?.map_or(Ok(None), |_| Err(error)),
    }
}
