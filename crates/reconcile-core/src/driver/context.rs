//! The object of a pass, and what the pass has gathered so far.

use std::{
    any::Any,
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use kube::{Api, Client, Resource, core::NamespaceResourceScope};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    Error, Metrics, Reference, Target, Watches,
    controller::Settings,
    handle::Source,
    topics::{Subscription, Topic},
};
use crate::{
    apply::{self, Receipts},
    events::Events,
    fingerprint,
    object::{ApiError, Key, Kind, Object, Objects},
    pace::{LoopGuard, Priority},
    watch::Cache,
};

/// The type of an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the two types that Kubernetes defines")]
pub enum Level {
    Normal,
    Warning,
}

/// What is kept about an object between passes. Losing it costs requests, never correctness.
pub(super) struct Record {
    pub uid: Box<str>,
    pub generation: Option<i64>,
    pub guard: LoopGuard,
    pub state: Box<dyn Any + Send + Sync>,
    pub held: Held,
    pub waits: Option<JoinSet<()>>,
    /// How many passes in a row were superseded.
    pub superseded: u32,
    pub rests_until: Option<Instant>,
}

/// What stays watched for an object. Each watch stops once no object holds it.
#[derive(Default)]
pub(super) struct Held {
    pub subscriptions: Vec<Subscription>,
    pub references: Vec<Arc<Reference>>,
    pub members: Vec<Arc<Cache>>,
    pub others: Vec<Box<dyn Any + Send + Sync>>,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub(super) struct Progress {
    pub held: Held,
    pub waits: Option<JoinSet<()>>,
    pub topics: HashSet<Topic>,
    pub read: HashMap<(Kind, Key), Option<Object>>,
    /// The references that a deletion must be confirmed against.
    pub inputs: Vec<Arc<Reference>>,
    /// The UIDs of the members that were applied.
    pub applied: HashSet<String>,
    /// A hash of each member's manifest.
    pub manifests: HashMap<(Kind, Key), u64>,
    /// The first apply or read that failed, after which it is not known what is wanted.
    pub failure: Option<String>,
    pub prunes_anyway: bool,
    /// The receipts earned, once anything has been applied.
    pub receipts: Option<Receipts>,
    /// Whether those are all that are needed.
    pub pruned: bool,
    pub external: Option<String>,
    pub announcements: Vec<(Level, String, String)>,
    pub requeue: Option<Duration>,
    pub keeps_status: bool,
    pub status_written: bool,
    pub deletion_confirmed: bool,
}

/// A pass's way to the cluster, whatever the kind. What it reads, it watches; what it writes is
/// guarded against loops and counted.
pub struct Context {
    pub(super) settings: Arc<Settings>,
    pub(super) source: Arc<Source>,
    pub(super) target: Target,
    pub(super) objects: Objects,
    pub(super) object: Object,
    pub(super) guard: LoopGuard,
    pub(super) stored_receipts: OnceLock<Receipts>,
    pub(super) progress: Mutex<Progress>,
}

impl Context {
    /// The object, as the cache or our last write to its metadata showed it.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// Its place in the queue.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The objects of its kind.
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// The controller's client. The driver knows nothing of what is read or written with it.
    pub fn client(&self) -> Client {
        self.settings.runtime.client()
    }

    /// kube's `Api` for the object's namespace, with that client.
    pub fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        match self.object.namespace() {
            Some(namespace) => Api::namespaced(self.client(), namespace),
            None => Api::default_namespaced(self.client()),
        }
    }

    /// The key of receipts, for a digest of your own that covers a secret.
    ///
    /// # Errors
    /// If it cannot be loaded.
    pub async fn fingerprint_key(&self) -> Result<fingerprint::Key, Error> {
        self.settings.runtime.fingerprint_key().await.map_err(Error::Other)
    }

    /// The watches that this pass reads through.
    pub fn watches(&self) -> &Watches {
        &self.settings.watches
    }

    /// The object's loop guard. An edit of the spec clears it.
    pub fn guard(&self) -> &LoopGuard {
        &self.guard
    }

    /// The controller's metrics, for what is done beside the driver.
    pub fn metrics(&self) -> &dyn Metrics {
        self.settings.runtime.metrics()
    }

    /// The controller's Events, for something that has just been done.
    pub fn events(&self) -> &Events {
        &self.settings.events
    }

    /// Sends an Event about the object once this pass has changed its status or removed its
    /// finalizer. If it does neither, nothing is sent, so an idle object has no Events.
    pub fn announce(&self, level: Level, reason: impl Into<String>, message: impl Into<String>) {
        self.progress.lock().announcements.push((level, reason.into(), message.into()));
    }

    /// Asks for another pass no later than this, however this one ends. The soonest request wins.
    pub fn requeue_after(&self, delay: Duration) {
        let requeue = &mut self.progress.lock().requeue;
        *requeue = Some(requeue.map_or(delay, |known| known.min(delay)));
    }

    /// Asks for another pass once `event` has happened, without holding a worker meanwhile. The
    /// next pass cancels the wait.
    pub fn wake_when(&self, event: impl Future<Output = ()> + Send + 'static) {
        let (queue, target) = (self.settings.handle.queue().clone(), self.target.clone());
        self.progress.lock().waits.get_or_insert_default().spawn(async move {
            event.await;
            queue.add(target, Priority::Fresh);
        });
    }

    /// Keeps `value`, such as a watch from a [`Pool`](crate::watch::Pool), until the next pass has
    /// ended or the object is gone.
    pub fn keep(&self, value: impl Any + Send + Sync) {
        self.progress.lock().held.others.push(Box::new(value));
    }

    /// Leaves the stored status as it is, for a pass that has learned nothing.
    pub fn keep_status(&self) {
        self.progress.lock().keeps_status = true;
    }

    /// Fails unless the server still has the object's spec, labels and annotations, and all that
    /// the pass has read [by reference](Self::refer). Call it before anything that cannot be undone;
    /// the driver's own deletions do.
    ///
    /// # Errors
    /// [`Error::Superseded`], or a failed read.
    pub async fn confirm(&self) -> Result<(), Error> {
        let desired = |it: &Object| (it.generation(), it.is_terminating());
        let is_same = |ours: &Object, live: &Object| {
            desired(ours) == desired(live)
                && ours["spec"] == live["spec"]
                && (ours.labels(), ours.annotations()) == (live.labels(), live.annotations())
        };
        self.confirm_with(is_same).await.map(drop)
    }

    /// Like [`confirm`](Self::confirm), but `is_same` compares the pass's object with the server's,
    /// which is returned.
    ///
    /// # Errors
    /// As for `confirm`.
    pub async fn confirm_with(
        &self,
        is_same: impl FnOnce(&Object, &Object) -> bool,
    ) -> Result<Object, Error> {
        let live = self.objects.get_live(&self.target.key).await?;
        let live =
            live.filter(|live| live.uid() == self.object.uid() && is_same(&self.object, live));
        let live = live.ok_or(Error::Superseded)?;
        let inputs = self.progress.lock().inputs.clone();
        for input in inputs {
            if !input.is_current().await? {
                return Err(Error::Superseded);
            }
        }
        Ok(live)
    }

    /// Goes on with a later version of the object, such as the answer to a write of your own.
    ///
    /// # Errors
    /// [`Error::Superseded`] if it has another spec or is another object, since a pass must not mix
    /// two. A deletion changes the generation too.
    pub fn continue_with(&mut self, later: Object) -> Result<(), Error> {
        if (later.uid(), later.generation()) != (self.object.uid(), self.object.generation()) {
            return Err(Error::Superseded);
        }
        self.object = later;
        Ok(())
    }

    /// Merge-patches the object's `metadata`, provided that it is as the pass last saw it.
    ///
    /// # Errors
    /// [`Error::Superseded`] if it has changed, or a failed request.
    pub async fn patch_metadata(&mut self, metadata: Value) -> Result<(), Error> {
        match self.objects.update(&self.object, json!({"metadata": metadata})).await {
            Err(error) if error.is_conflict() => Err(Error::Superseded),
            patched => self.continue_with(patched?),
        }
    }

    /// Applies `metadata` to the object as the field manager `manager`. It always sends a request.
    ///
    /// # Errors
    /// [`Error::Superseded`], [`Error::Fight`], or a failed request.
    pub async fn apply_metadata(&mut self, manager: &str, metadata: Value) -> Result<(), Error> {
        let subject = format!("the metadata that {manager} keeps on {}", self.object);
        let write =
            apply::amend(&self.objects, &self.object, manager, json!({"metadata": metadata}));
        let amended = self.guarded(&subject, &metadata, Vec::new, write).await?;
        self.continue_with(amended.ok_or(Error::Superseded)?)
    }

    /// Makes a write of your own, unless the loop guard holds it back. The arguments are those of
    /// [`LoopGuard::attempt`].
    ///
    /// # Errors
    /// [`Error::Fight`], with another pass arranged for when the wait ends; or the write's own.
    pub async fn guarded<T>(
        &self,
        subject: &str,
        intent: impl Hash,
        rivals: impl FnOnce() -> Vec<String>,
        write: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, Error> {
        match self.guard.attempt(subject, intent, rivals, write).await {
            Ok(written) => Ok(written?),
            Err(fight) => {
                self.metrics().slowed(&fight);
                self.requeue_after(fight.retry_after);
                Err(Error::Fight(fight))
            }
        }
    }

    /// A reconciler may go on after a failure, but must not prune on the strength of it.
    pub(super) fn note_failure(&self, error: &Error) {
        self.progress.lock().failure.get_or_insert_with(|| error.to_string());
    }

    pub(super) fn subscribe(&self, topic: Topic) {
        let mut progress = self.progress.lock();
        if progress.topics.insert(topic) {
            let (topics, queue) = (self.watches().topics(), self.settings.handle.queue());
            progress.held.subscriptions.push(topics.subscribe(topic, queue, &self.target));
        }
    }

    pub(super) async fn send_announcements(&self) {
        let announcements = std::mem::take(&mut self.progress.lock().announcements);
        for (level, reason, message) in announcements {
            match level {
                Level::Normal => self.events().note(&self.object, &reason, &message).await,
                Level::Warning => self.events().warn(&self.object, &reason, &message).await,
            }
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Context").field(&self.object).finish_non_exhaustive()
    }
}
