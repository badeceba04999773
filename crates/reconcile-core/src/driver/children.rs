//! Applying, deleting and pruning children.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Context, Error, watches::set_topic};
use crate::{
    apply::{self, Applied, Applier, Apply, Receipts},
    object::{Key, Kind, Object, Objects, Scope},
    prune::{self, ApplySet, Member, Teardown, Verdict},
    watch::Cache,
};

impl Context {
    /// Applies a child of a kind that the controller [owns](super::Controller::owns), and returns
    /// it as the server has it, with its status.
    ///
    /// # Guarantees
    /// - The child goes into the object's namespace, under its control and into its ApplySet. An
    ///   existing object of that name which is someone else's is left alone.
    /// - Nothing is sent while neither `child` nor the fields that it set have changed, also after
    ///   a restart. The proof is kept in `status.receipts`.
    /// - A change to the child wakes the object. A fight over it is slowed down and reported.
    /// - The child is pruned after the first successful pass that does not apply it. A pass in which
    ///   an apply or a read has failed is not successful, whatever it returns.
    ///
    /// # Errors
    /// If the child is refused, is someone else's, is being deleted, or is being fought over.
    pub async fn apply<K>(&self, child: &K) -> Result<K, Error>
    where
        K: Resource<DynamicType = (), Scope: Scope> + Serialize + DeserializeOwned,
    {
        let applied = async {
            let manifest = serde_json::to_value(child).map_err(Error::other)?;
            Ok(self.apply_member(&Kind::of::<K>(), manifest).await?.parse()?)
        };
        applied.await.inspect_err(|error| self.note_failure(error))
    }

    /// Says that every wanted child has been applied, so that the rest are pruned even if the pass
    /// then ends with [`Stop::Waiting`](super::Stop::Waiting).
    pub fn prune_while_waiting(&self) {
        self.progress.lock().prunes_anyway = true;
    }

    async fn apply_member(&self, kind: &Kind, manifest: Value) -> Result<Object, Error> {
        let (key, home) = (Key::of(&manifest), self.object.namespace());
        let subject = format!("{} {}", kind.name(), key.name());
        let invalid = |fault: &str| {
            Error::Apply(apply::Error::Invalid {
                subject: subject.clone(),
                fault: fault.to_owned(),
            })
        };
        let Some(cache) = self.settings.owned.iter().find(|cache| cache.kind() == kind) else {
            return Err(invalid("the controller must name its kind with `owns`"));
        };
        if home.is_some() && (!kind.is_namespaced() || key.namespace().or(home) != home) {
            return Err(invalid("a child must be in the namespace of its owner"));
        }
        if key.name().is_empty() {
            return Err(invalid("a child needs metadata.name"));
        }
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&manifest);
        let place = (kind.clone(), Key::new(home.or(key.namespace()), key.name()));
        if *self.progress.lock().manifests.entry(place).or_insert(hash) != hash {
            return Err(invalid("the pass has applied it already, with other content"));
        }
        if !key.is_addressable() {
            let (kind, name) = (kind.name().to_owned(), key.name().to_owned());
            return Err(Error::InvalidName { kind, name });
        }
        let (set, objects) = (self.apply_set(), cache.objects());
        let applied = self
            .apply_with(&objects, manifest, |it| it.controlled_by(&self.object).member_of(&set))
            .await?;
        match applied {
            Applied { fight: Some(fight), .. } => Err(Error::Fight(fight)),
            Applied { object: Some(child), .. } if !child.is_terminating() => {
                self.progress.lock().applied.insert(child.uid().to_owned());
                Ok(child)
            }
            _ => Err(Error::Terminating(subject)),
        }
    }

    /// Applies a manifest on terms of your own: `configure` says who owns it, with
    /// [`Apply::controlled_by`] or [`Apply::member_of`]. Receipts, the loop guard and metrics are
    /// seen to, but the child is neither watched nor pruned. Calls may run at once.
    ///
    /// # Errors
    /// If the apply fails. A fight, or a child that is being deleted, shows in the result.
    pub async fn apply_with<'a>(
        &'a self,
        objects: &'a Objects,
        manifest: Value,
        configure: impl FnOnce(Apply<'a>) -> Apply<'a>,
    ) -> Result<Applied, Error> {
        let mut request = self.applier().await?.apply(objects, manifest).guarded_by(&self.guard);
        if self.settings.stores_receipts {
            request = request.unless(self.stored_receipts());
        }
        let applied = configure(request).send().await?;
        self.metrics().applied(&applied);
        if let Some(fight) = &applied.fight {
            self.requeue_after(fight.retry_after);
        }
        if self.settings.stores_receipts {
            self.progress.lock().receipts.get_or_insert_default().extend(applied.receipt);
        }
        Ok(applied)
    }

    /// The controller's applier.
    ///
    /// # Errors
    /// If the key of receipts cannot be loaded.
    pub async fn applier(&self) -> Result<&Applier, Error> {
        self.settings.applier().await.map_err(Error::Other)
    }

    /// Creates or replaces a child as a whole, for when what others have set must not linger.
    /// `edit` gets the child as it is, or a blank one, and returns it as it should be. Nothing is
    /// sent if that is the same, so `edit` must know the kind's defaults.
    ///
    /// # Errors
    /// [`apply::Error::NotOurs`] if the object does not control the child, [`Error::Fight`], or a
    /// failed request. That is a conflict if `objects` has a cache which is behind.
    pub async fn create_or_update(
        &self,
        objects: &Objects,
        name: &str,
        edit: impl FnOnce(&Object) -> Value,
    ) -> Result<Object, Error> {
        let (kind, key) = (objects.kind(), self.object.sibling(name));
        let (subject, live) = (format!("{} {key}", kind.name()), objects.get(&key).await?);
        if live.as_ref().is_some_and(|live| !live.is_controlled_by(&self.object)) {
            return Err(apply::Error::NotOurs { subject, owner: self.object.to_string() }.into());
        }
        let wanted = edit(&live.clone().unwrap_or_else(|| {
            let owners = [self.object.controller_reference()];
            let metadata =
                json!({"namespace": key.namespace(), "name": name, "ownerReferences": owners});
            Object::new(
                json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}),
            )
        }));
        if let Some(live) = live.as_ref().filter(|live| ***live == wanted) {
            return Ok(live.clone());
        }
        let write = async {
            if live.is_some() {
                objects.replace(&wanted).await
            } else {
                objects.create(&wanted).await
            }
        };
        self.guarded(&subject, intent(live.as_ref(), &wanted), Vec::new, write).await
    }

    /// Deletes a child that the object controls and no longer asks for, once that is
    /// [confirmed](Self::confirm). The child must be as it was read.
    ///
    /// # Errors
    /// [`apply::Error::NotOurs`] if the object does not control it, [`Error::Superseded`], or a
    /// failed request.
    pub async fn delete(&self, objects: &Objects, child: &Object) -> Result<(), Error> {
        if !child.is_controlled_by(&self.object) {
            let (subject, owner) = (child.to_string(), self.object.to_string());
            return Err(apply::Error::NotOurs { subject, owner }.into());
        }
        self.confirm_request().await?;
        objects.delete(child).await?;
        self.metrics().pruned(prune::Outcome::Deleted);
        Ok(())
    }

    /// Has the object woken when a member of the ApplySet `id` changes, in any kind whose
    /// [members](Self::members) are watched. Call it before reading them.
    pub fn watch_set(&self, id: &str) {
        self.subscribe(set_topic(id));
    }

    /// The objects of `kind` that are in some ApplySet, indexed by its id. They are watched from now
    /// until no pass asks for them.
    pub fn members(&self, kind: &Kind) -> Arc<Cache> {
        let held = &mut self.progress.lock().held.members;
        held.iter().find(|cache| cache.kind() == kind).cloned().unwrap_or_else(|| {
            let cache = self.watches().members(kind);
            held.push(Arc::clone(&cache));
            cache
        })
    }

    /// Removes members of a set of your own as [`ApplySet::tear_down_graph`] does, and counts and
    /// logs that. Unless the object is being deleted, [`confirm`](Self::confirm) it first.
    pub async fn remove<G: Ord>(
        &self,
        set: &ApplySet,
        members: Vec<Member>,
        group: impl Fn(&Object) -> G,
        needs: impl Fn(&G, &G) -> bool,
    ) -> Teardown {
        let teardown = set.tear_down_graph(members, group, needs).await;
        for (object, outcome) in &teardown.outcomes {
            self.metrics().pruned(*outcome);
            if !matches!(outcome, prune::Outcome::Spared | prune::Outcome::Terminating) {
                tracing::info!(%object, ?outcome, "removed a child");
            }
        }
        teardown
    }

    pub(super) fn apply_set(&self) -> ApplySet {
        ApplySet::of(&self.object, self.settings.field_manager)
    }

    /// Removes the members of the owned kinds that this pass has not applied.
    pub(super) async fn prune(&self) -> Result<(), Error> {
        if self.settings.owned.is_empty() {
            return Ok(());
        }
        if let Some(failure) = self.progress.lock().failure.take() {
            return Err(Error::other(failure));
        }
        let (set, home) = (self.apply_set(), self.object.namespace());
        let applied = std::mem::take(&mut self.progress.lock().applied);
        let is_unwanted = |child: &Object| {
            // Elsewhere, the label is on copies, such as a restore into another namespace.
            home.is_none_or(|_| child.namespace() == home)
                && !applied.contains(child.uid())
                && matches!(set.judge(child), Verdict::Delete | Verdict::Release)
        };
        let mut unwanted = Vec::new();
        for cache in &self.settings.owned {
            let children = cache.indexed(set.id()).filter(is_unwanted);
            unwanted.extend(children.map(|child| Member::new(cache.objects(), child)));
        }
        if !unwanted.is_empty() {
            self.confirm().await?;
            let teardown = self.remove(&set, unwanted, |_| (), |(), ()| false).await;
            teardown.failures.into_iter().next().map_or(Ok(()), Err)?;
        }
        let mut progress = self.progress.lock();
        progress.pruned = true;
        progress.receipts.get_or_insert_default();
        Ok(())
    }

    fn stored_receipts(&self) -> &Receipts {
        let text = self.object["status"]["receipts"].as_str();
        self.stored_receipts.get_or_init(|| Receipts::parse(text.unwrap_or_default()))
    }

    /// The receipts to store, if anything was applied. Old ones go only with their children.
    pub(super) fn receipts(&self) -> Option<Receipts> {
        let progress = self.progress.lock();
        let earned = progress.receipts.as_ref().filter(|_| self.settings.stores_receipts)?;
        let earlier = self.stored_receipts().iter().filter(|_| !progress.pruned);
        Some(earlier.chain(earned.iter()).collect())
    }
}

/// What an edit asks for. Annotations that it leaves alone may be a rival's, and would make each
/// round of a fight look like a new write.
fn intent<'a>(live: Option<&Object>, wanted: &'a Value) -> Vec<(&'a String, &'a Value)> {
    let entries = |map: &'a Value| map.as_object().into_iter().flatten();
    let body =
        entries(wanted).filter(|(field, _)| !["metadata", "status"].contains(&field.as_str()));
    let annotations = entries(&wanted["metadata"]["annotations"])
        .filter(|(key, value)| live.and_then(|live| live.annotation(key)) != value.as_str());
    body.chain(annotations).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rivals_annotation_does_not_make_a_repeated_edit_look_new() {
        let child = |size: u8, theirs: &str, ours: &str| {
            let annotations = json!({"theirs": theirs, "ours": ours});
            json!({"metadata": {"annotations": annotations}, "spec": {"size": size}})
        };
        let edit = |round: &str, size: u8, ours: &str| {
            json!(intent(Some(&Object::new(child(5, round, "a"))), &child(size, round, ours)))
        };
        assert_eq!(edit("1", 1, "a"), edit("2", 1, "a"));
        assert_ne!(edit("1", 1, "a"), edit("1", 2, "a"));
        assert_ne!(edit("1", 1, "a"), edit("1", 1, "b"));
    }
}
