//! Deciding whether to apply, and doing it under preconditions.

use serde_json::{Value, json};

use super::{Applied, Apply, Error, Outcome, Receipt, secrets};
use crate::{
    fingerprint::{feed, feed_text},
    json, managed,
    object::{ApiError, Key, Kind, Object, Patch},
    prune::{ApplySet, PART_OF_LABEL},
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
    if (kind.group(), kind.name()) == ("apps", "Deployment")
        && let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations")
    {
        annotations.remove(DEPLOYMENT_REVISION);
    }
    if let Some(set) = set {
        json::set(manifest, &["metadata", "labels", PART_OF_LABEL], set.id().into());
    }
    if is_secret(kind) {
        secrets::fold_string_data(manifest).map_err(invalid)?;
    }
    Ok(key)
}

fn is_secret(kind: &Kind) -> bool {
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
        if live.is_none() && self.owner.is_some() && self.objects.is_cached(&key) {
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
        if let Some(live) = live {
            self.check_owner(subject, live)?;
            if live.is_terminating() {
                return Ok(settled(Outcome::Terminating, Some(live), None));
            }
            if let Some(adapt) = self.adapt {
                adapt(&mut request, live);
            }
        }
        let intent = self.applier.key.digest(|sink| {
            feed_text(sink, self.salt);
            feed(sink, &request);
        });
        if let Some((live, receipts)) = live.zip(self.receipts) {
            let receipt = self.receipt(&intent, live);
            if receipts.contains(&receipt) {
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
        let written = self.write(key, request, live).await?;
        let outcome = match live {
            None => Outcome::Created,
            Some(live) if live.resource_version() == written.resource_version() => {
                Outcome::Unchanged
            }
            Some(_) => Outcome::Configured,
        };
        Ok(settled(outcome, Some(&written), Some(self.receipt(&intent, &written))))
    }

    fn check_owner(&self, subject: &str, live: &Object) -> Result<(), Error> {
        if let Some(owner) = self.owner.filter(|owner| !self.applier.may_control(owner, live)) {
            return Err(Error::NotOurs { subject: subject.to_owned(), owner: owner.to_string() });
        }
        match self.set.zip(live.label(PART_OF_LABEL)) {
            Some((set, owner)) if owner != set.id() => {
                Err(Error::ForeignSet { subject: subject.to_owned(), owner: owner.to_owned() })
            }
            _ => Ok(()),
        }
    }

    async fn write(
        &self,
        key: &Key,
        mut request: Value,
        live: Option<&Object>,
    ) -> Result<Object, ApiError> {
        let manager = &self.applier.manager;
        let mut demand = |field, value: &str| {
            json::set(&mut request, &["metadata", field], value.into());
        };
        if let Some(live) = live {
            let mut live = live.clone();
            if let Some(entries) = managed::inherit(&live, manager, &self.applier.predecessors) {
                let patch = json!({"metadata": {"managedFields": entries}});
                live = self.objects.update(&live, patch).await?;
            }
            demand("uid", live.uid());
            // Someone else may be adopting it at this very moment.
            if self.set.is_some() && live.label(PART_OF_LABEL).is_none() {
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
            managed::feed_owned(sink, object, &self.applier.manager);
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
