//! Finding members, and removing one.

use serde_json::{Map, Value, json};

use super::{
    ADOPT_ANNOTATION, ApplySet, DELETION_POLICY_ANNOTATION, Inventory, PART_OF_LABEL,
    RELEASED_ANNOTATION, Verdict,
};
use crate::{
    managed,
    object::{ApiError, Deletion, Key, Kind, Object, Objects},
};

const ATTEMPTS: usize = 5;

/// What removing an object did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is gone.
    Deleted,
    /// Its deletion was requested, and something holds it for now.
    Deleting,
    /// It was already being deleted. Nothing was sent.
    Terminating,
    /// It lost its membership labels, and stays.
    Released,
    /// It is not ours. Nothing was sent.
    Spared,
}

impl Outcome {
    /// Whether the object is still a member, and so must stay in the inventory.
    pub fn lingers(self) -> bool {
        matches!(self, Self::Deleting | Self::Terminating)
    }
}

/// An object that carries a set's label, and the way to reach it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// The objects of its kind.
    pub objects: Objects,
    /// The object.
    pub object: Object,
}

impl Member {
    /// Pairs an object with the objects of its kind.
    pub fn new(objects: Objects, object: Object) -> Self {
        Self { objects, object }
    }
}

impl ApplySet {
    /// Lists, from the server, all that carries the set's label among `kinds` in the inventory's
    /// namespaces. The objects have only their metadata. A kind that the server no longer serves has nothing.
    ///
    /// # Errors
    /// If any list fails. The inventory must not shrink then.
    pub async fn list(
        &self,
        kinds: &[Objects],
        inventory: &Inventory,
    ) -> Result<Vec<Member>, ApiError> {
        let selector = self.selector();
        let mut members = Vec::new();
        for objects in kinds {
            let namespaces: Vec<Option<&str>> = if objects.kind().is_namespaced() {
                inventory.namespaces().map(Some).collect()
            } else {
                vec![None]
            };
            for namespace in namespaces {
                let found = match objects.list_metadata(namespace, &selector).await {
                    // Only this version may be gone, with the objects living on under another.
                    Err(error) if error.is_not_found() && objects.kind_is_gone().await? => break,
                    found => found?,
                };
                members
                    .extend(found.into_iter().map(|object| Member::new(objects.clone(), object)));
            }
        }
        Ok(members)
    }

    /// Carries out the [`judge`](Self::judge)'s verdict on `object`.
    ///
    /// Each write demands the UID and version that were judged. If the object has changed it is
    /// judged again, and one that has taken its name is left alone. Dependents of a deleted object
    /// are collected in the background.
    ///
    /// # Errors
    /// If a request fails, or the object changes under five attempts in a row.
    pub async fn remove(&self, objects: &Objects, object: &Object) -> Result<Outcome, ApiError> {
        self.settle(objects, object, Verdict::Delete).await
    }

    /// Like [`remove`](Self::remove), but it releases what that would delete.
    ///
    /// # Errors
    /// As for `remove`.
    pub async fn release(&self, objects: &Objects, object: &Object) -> Result<Outcome, ApiError> {
        self.settle(objects, object, Verdict::Release).await
    }

    /// `deletable` is what becomes of an object that may be deleted.
    async fn settle(
        &self,
        objects: &Objects,
        object: &Object,
        deletable: Verdict,
    ) -> Result<Outcome, ApiError> {
        let mut current = object.clone();
        let mut attempts = 1;
        loop {
            let verdict = Some(self.judge(&current)).filter(|verdict| *verdict != Verdict::Delete);
            match self.carry_out(objects, &current, verdict.unwrap_or(deletable)).await {
                Err(error) if attempts < ATTEMPTS => match objects.reread(&current, error).await? {
                    Some(newer) => current = newer,
                    None => return Ok(Outcome::Deleted),
                },
                done => return done,
            }
            attempts += 1;
        }
    }

    async fn carry_out(
        &self,
        objects: &Objects,
        object: &Object,
        verdict: Verdict,
    ) -> Result<Outcome, ApiError> {
        match verdict {
            Verdict::Spare => Ok(Outcome::Spared),
            Verdict::Await => Ok(Outcome::Terminating),
            Verdict::Delete => Ok(match objects.delete_unchanged(object).await? {
                Deletion::Gone => Outcome::Deleted,
                Deletion::Terminating => Outcome::Deleting,
            }),
            Verdict::Release => {
                self.keep_namespace_of(objects, object).await?;
                objects.update(object, self.release_patch(object)).await?;
                Ok(Outcome::Released)
            }
        }
    }

    /// A released object no longer shows why its Namespace must stay. So if we applied that, for
    /// this parent or another, it gets a policy of its own.
    async fn keep_namespace_of(&self, objects: &Objects, object: &Object) -> Result<(), ApiError> {
        let Some(name) = object.namespace() else { return Ok(()) };
        let kind = Kind::new("", "v1", "Namespace", "namespaces", false);
        let namespaces = Objects::new(objects.client().clone(), kind);
        let patch = json!({"metadata": {"annotations": {DELETION_POLICY_ANNOTATION: "Orphan"}}});
        let is_deletable = |namespace: &Object| {
            managed::owns_label(managed::applied_by(namespace, &self.manager), PART_OF_LABEL)
                && !self.is_kept(namespace)
        };
        let mut attempts = 1;
        loop {
            let namespace = match namespaces.get_live(&Key::new(None, name)).await {
                // What we may not read, we did not apply.
                Err(error) if error.code() == Some(403) => None,
                found => found?,
            };
            let Some(namespace) = namespace.filter(is_deletable) else { return Ok(()) };
            match namespaces.update(&namespace, patch.clone()).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                done => return done.map(drop),
            }
        }
    }

    fn release_patch(&self, object: &Object) -> Value {
        let without = |keys: &[String]| -> Map<String, Value> {
            keys.iter().map(|key| (key.clone(), Value::Null)).collect()
        };
        let mut annotations = without(&self.member_annotations);
        annotations.insert(RELEASED_ANNOTATION.to_owned(), self.id().into());
        // That offer has been taken up, and must not stand for the next comer.
        annotations.insert(ADOPT_ANNOTATION.to_owned(), Value::Null);
        let mut metadata =
            json!({"labels": without(&self.member_labels), "annotations": annotations});
        // The garbage collector would otherwise delete it with the parent, or with a sibling.
        let is_ours = |owner: &Value| {
            owner["uid"] == *self.parent.uid || self.has_applied_owner(object, owner)
        };
        if object.owners().any(is_ours) {
            metadata["ownerReferences"] =
                object.owners().filter(|owner| !is_ours(owner)).cloned().collect();
        }
        json!({"metadata": metadata})
    }
}
