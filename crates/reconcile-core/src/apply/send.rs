//! Deciding whether to apply, and doing it under preconditions.

use serde_json::Value;

use super::{Applied, Apply, Error, Outcome, Receipt, claim::Claim, initial, secrets};
use crate::{
    fingerprint::{feed, feed_text},
    json, managed,
    object::{ApiError, Key, Kind, Object, Patch},
    prune::{ADOPTED_ANNOTATION, ApplySet, PARENT_ANNOTATION, PART_OF_LABEL, RELEASED_ANNOTATION},
};

const ATTEMPTS: usize = 4;
/// No object has this version, so an apply that demands it can only create.
const NO_SUCH_VERSION: &str = "1";
/// A manifest copied from a live object carries these, and the server would refuse or misread them.
const SERVER_METADATA: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];
/// Copied likewise. Kubernetes counts rollouts in it, and would undo our value for ever.
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
/// Copied likewise, it would hold the whole of another object, which may be a Secret.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Gives a manifest the form in which an apply sends it, for a preview: no metadata that the server
/// assigns, the label of `set`, and a Secret's `stringData` folded into `data`.
///
/// # Errors
/// [`Error::Invalid`], if the manifest lacks its name or namespace, or has malformed `stringData`.
pub fn prepare(manifest: &mut Value, kind: &Kind, set: Option<&ApplySet>) -> Result<Key, Error> {
    let named = Key::of(manifest);
    let key = Key::new(named.namespace().filter(|_| kind.is_namespaced()), named.name());
    let invalid = |fault: String| Error::Invalid { subject: format!("{kind} {key}"), fault };
    if key.name().is_empty() {
        return Err(invalid("metadata.name is missing".to_owned()));
    }
    if kind.is_namespaced() && key.namespace().is_none() {
        return Err(invalid("metadata.namespace is missing".to_owned()));
    }
    address(manifest, kind, &key);
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
    }
    json::remove(manifest, "/metadata/annotations", LAST_APPLIED);
    if (kind.group(), kind.name()) == ("apps", "Deployment") {
        json::remove(manifest, "/metadata/annotations", DEPLOYMENT_REVISION);
    }
    if let Some(set) = set {
        json::set(manifest, &["metadata", "labels", PART_OF_LABEL], set.id().into());
        // Copied from a parent that is itself a member, these would say the same of its children.
        for key in [ADOPTED_ANNOTATION, PARENT_ANNOTATION, RELEASED_ANNOTATION] {
            json::remove(manifest, "/metadata/annotations", key);
        }
        if let Some(parent) = set.parent_annotation() {
            json::set(manifest, &["metadata", "annotations", PARENT_ANNOTATION], parent.into());
        }
    }
    if is_secret(kind) {
        secrets::fold_string_data(manifest).map_err(invalid)?;
    }
    Ok(key)
}

pub(super) fn is_secret(kind: &Kind) -> bool {
    kind.group().is_empty() && kind.name() == "Secret"
}

impl Apply<'_> {
    /// Brings the object in line with the manifest.
    ///
    /// # Guarantees
    /// - It never writes to an object that it has not looked at: a create fails if the name is
    ///   taken, and an update carries the UID. After such a failure it reads the object from the
    ///   server and decides again, so a stale cache costs a request but does no harm.
    /// - Creating an object that the cache lacks takes one request, with no read, unless it is
    ///   [`controlled_by`](Self::controlled_by) an owner.
    /// - A Secret's `stringData` is folded into `data`, so its keys can be pruned and repaired.
    /// - If it is cancelled, the write may or may not have happened. Applying again is safe.
    ///
    /// # Errors
    /// If the manifest is unusable, the object is someone else's, or a request fails.
    pub async fn send(mut self) -> Result<Applied, Error> {
        let key = self.prepare()?;
        let subject = format!("{} {key}", self.objects.kind().name());
        let mut live = self.objects.get(&key).await?;
        // A cache that is filtered by our labels lacks exactly the objects that must be refused.
        let looks = self.looks_first || self.owner.is_some();
        if live.is_none() && looks && self.objects.is_cached(&key) {
            live = self.objects.get_live(&key).await?;
        }
        let mut attempts = 1;
        loop {
            let error = match self.attempt(&key, &subject, live.as_ref()).await {
                Err(Error::Api(error)) => error,
                done => return done,
            };
            if let Some(guard) = self.guard {
                guard.refund(&subject);
            }
            if !error.may_be_stale() || attempts == ATTEMPTS {
                return Err(self.redact(error));
            }
            let newer = self.objects.get_live(&key).await?;
            let same_uid = newer.as_ref().map(Object::uid) == live.as_ref().map(Object::uid);
            if same_uid && !error.is_conflict() {
                return Err(self.redact(error));
            }
            live = newer;
            attempts += 1;
        }
    }

    fn prepare(&mut self) -> Result<Key, Error> {
        self.confidential |= is_secret(self.objects.kind());
        if let Some(owner) = self.owner {
            let given =
                self.manifest["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            let others = given.filter(|reference| reference["uid"] != owner.uid()).cloned();
            let references = others.chain([owner.controller_reference()]).collect();
            json::set(&mut self.manifest, &["metadata", "ownerReferences"], references);
            if let Some(namespace) = owner.namespace() {
                json::set(&mut self.manifest, &["metadata", "namespace"], namespace.into());
            }
        }
        prepare(&mut self.manifest, self.objects.kind(), self.set)
    }

    async fn attempt(
        &self,
        key: &Key,
        subject: &str,
        live: Option<&Object>,
    ) -> Result<Applied, Error> {
        let settled = |outcome, object: Option<&Object>, receipt| Applied {
            outcome,
            object: object.cloned(),
            receipt,
            fight: self.guard.and_then(|guard| guard.unsettled(subject)),
        };
        let mut request = self.manifest.clone();
        let (mut claim, mut repeats_live_values) = (Claim::Member, false);
        if let Some(live) = live {
            let checked = self.check_owner(subject, live).await;
            // Whoever it belongs to, the name is about to be free.
            if live.is_terminating() && (checked.is_ok() || self.set.is_some()) {
                return Ok(settled(Outcome::Terminating, Some(live), None));
            }
            claim = checked?;
            if let Some(adapt) = self.adapt {
                adapt(&mut request, live);
            }
            repeats_live_values =
                initial::keep(&mut request, live, &self.applier.manager, self.initial);
        } else if !self.creates {
            return Ok(settled(Outcome::Skipped, None, None));
        }
        self.respect_policy(&mut request, live, claim);
        let intent = self.applier.key.digest(|sink| {
            feed_text(sink, self.salt);
            feed(sink, &request);
        });
        if let Some((live, receipts)) = live.zip(self.receipts) {
            let receipt = self.receipt(&intent, live);
            if claim == Claim::Member && receipts.contains(&receipt) && !self.is_shared(live) {
                return Ok(settled(Outcome::Skipped, Some(live), Some(receipt)));
            }
        }
        if let Some(guard) = self.guard {
            let manager = &self.applier.manager;
            let rivals = || live.map(|l| managed::rivals(l, manager, &request)).unwrap_or_default();
            if let Err(fight) = guard.admit(subject, intent, rivals) {
                return Ok(Applied { fight: Some(fight), ..settled(Outcome::Slowed, live, None) });
            }
        }
        let written = self.write(key, request, live, claim, repeats_live_values).await?;
        let outcome = match live {
            None => Outcome::Created,
            Some(live) if live.resource_version() == written.resource_version() => {
                Outcome::Unchanged
            }
            Some(_) => Outcome::Configured,
        };
        Ok(settled(outcome, Some(&written), Some(self.receipt(&intent, &written))))
    }

    async fn check_owner(&self, subject: &str, live: &Object) -> Result<Claim, Error> {
        match (self.set, self.owner) {
            (Some(set), _) => self.claim(set, live, &self.rival(set, live).await),
            (None, Some(owner)) if !self.applier.may_control(owner, live) => {
                Err(Error::NotOurs { subject: subject.to_owned(), owner: owner.to_string() })
            }
            (None, _) => Ok(Claim::Member),
        }
    }

    async fn write(
        &self,
        key: &Key,
        mut request: Value,
        live: Option<&Object>,
        claim: Claim,
        repeats_live_values: bool,
    ) -> Result<Object, ApiError> {
        let manager = &self.applier.manager;
        let live = match live {
            Some(live) => Some(self.take_over(live, &request, claim).await?),
            None => None,
        };
        let mut demand = |field, value: &str| {
            json::set(&mut request, &["metadata", field], value.into());
        };
        if let Some(live) = live {
            demand("uid", live.uid());
            // Someone else may be adopting it, or changing those values, at this very moment.
            if claim != Claim::Member || repeats_live_values {
                demand("resourceVersion", live.resource_version());
            }
        } else {
            demand("resourceVersion", NO_SUCH_VERSION);
        }
        self.objects.patch(key, Patch::Apply(manager, &request)).await
    }

    fn receipt(&self, intent: &[u8], object: &Object) -> Receipt {
        let digest = self.applier.key.digest(|sink| {
            sink.update(intent);
            feed_text(sink, object.uid());
            managed::feed_owned(sink, object, &self.applier.manager, false);
        });
        Receipt::new(self.objects.kind(), &object.key(), &digest)
    }

    fn redact(&self, error: ApiError) -> Error {
        if !self.confidential {
            return error.into();
        }
        error.map_cause(|cause| secrets::without_values(cause, &self.manifest)).into()
    }
}

/// Makes `manifest` name exactly the object that the request's URL names.
pub(super) fn address(manifest: &mut Value, kind: &Kind, key: &Key) {
    json::set(manifest, &["apiVersion"], kind.api_version().into());
    json::set(manifest, &["kind"], kind.name().into());
    json::set(manifest, &["metadata", "name"], key.name().into());
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        match key.namespace() {
            Some(namespace) => metadata.insert("namespace".to_owned(), namespace.into()),
            None => metadata.remove("namespace"),
        };
    }
}
