//! Removing members: one at a time, or all in order.

use futures::{StreamExt, stream};
use serde_json::{Map, Value, json};

use super::{ApplySet, Inventory, Verdict};
use crate::object::{ApiError, Deletion, Object, Objects};

const ATTEMPTS: usize = 5;
const CONCURRENT_REQUESTS: usize = 16;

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

/// How far a teardown got.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Teardown {
    /// What happened to each object that was reached.
    pub outcomes: Vec<(Object, Outcome)>,
    /// The removals that failed.
    pub failures: Vec<ApiError>,
}

impl Teardown {
    /// The members whose disappearance the next step waits for.
    pub fn lingering(&self) -> impl Iterator<Item = &Object> {
        self.outcomes.iter().filter(|(_, outcome)| outcome.lingers()).map(|(object, _)| object)
    }

    /// Whether no member is left, so that the parent's finalizer may go.
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty() && self.lingering().next().is_none()
    }
}

impl ApplySet {
    /// Lists, from the server, all that carries the set's label among `kinds` in the inventory's
    /// namespaces. A kind that the server no longer serves has nothing.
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
                let found = match objects.list_live(namespace, &selector).await {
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
        let mut current = object.clone();
        let mut attempts = 1;
        loop {
            match self.carry_out(objects, &current).await {
                Err(error) if attempts < ATTEMPTS => match objects.reread(&current, error).await? {
                    Some(newer) => current = newer,
                    None => return Ok(Outcome::Deleted),
                },
                done => return done,
            }
            attempts += 1;
        }
    }

    /// Removes `members` in waves, highest `order` first. A wave starts only when the one before it
    /// has vanished, so this stops at the first that lingers or fails: call it again, with a fresh
    /// list, when a member changes.
    pub async fn tear_down(
        &self,
        mut members: Vec<Member>,
        order: impl Fn(&Object) -> u32,
    ) -> Teardown {
        members.sort_by_cached_key(|member| std::cmp::Reverse(order(&member.object)));
        let waves: Vec<&[Member]> =
            members.chunk_by(|a, b| order(&a.object) == order(&b.object)).collect();
        let mut teardown = Teardown::default();
        for wave in waves {
            let removals: Vec<_> =
                wave.iter().map(|m| self.remove(&m.objects, &m.object)).collect();
            let results: Vec<Result<Outcome, ApiError>> =
                stream::iter(removals).buffered(CONCURRENT_REQUESTS).collect().await;
            for (member, result) in wave.iter().zip(results) {
                match result {
                    Ok(outcome) => teardown.outcomes.push((member.object.clone(), outcome)),
                    Err(error) => teardown.failures.push(error),
                }
            }
            if !teardown.is_complete() {
                break;
            }
        }
        teardown
    }

    async fn carry_out(&self, objects: &Objects, object: &Object) -> Result<Outcome, ApiError> {
        match self.judge(object) {
            Verdict::Spare => Ok(Outcome::Spared),
            Verdict::Await => Ok(Outcome::Terminating),
            Verdict::Delete => Ok(match objects.delete_unchanged(object).await? {
                Deletion::Gone => Outcome::Deleted,
                Deletion::Terminating => Outcome::Deleting,
            }),
            Verdict::Release => {
                let labels: Map<String, Value> =
                    self.member_labels.iter().map(|key| (key.clone(), Value::Null)).collect();
                objects.update(object, json!({"metadata": {"labels": labels}})).await?;
                Ok(Outcome::Released)
            }
        }
    }
}
