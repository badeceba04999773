//! A controller's queue, and what it keeps about the objects that it reconciles.

use std::{
    any::Any,
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use super::context::Record;
use crate::{
    finalize::ORPHAN,
    object::{Key, Object},
    pace::{Backoff, Group, Priority, Queue},
    watch::{Cache, Change, Listener, Origin},
};

/// An object in a controller's queue. Where the controller has one kind, it is just a [`Key`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The name under which its kind is [served](super::Kinds::serve), or else empty.
    pub kind: Arc<str>,
    /// Its namespace and name.
    pub key: Key,
}

impl Target {
    /// A webhook that hangs covers some kinds, some namespaces, or both.
    fn group(&self) -> Group {
        match &*self.kind {
            "" => Group::of(self.key.namespace()),
            kind => Group::of(kind).part(self.key.namespace()),
        }
    }
}

impl From<Key> for Target {
    fn from(key: Key) -> Self {
        Self { kind: Arc::default(), key }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind.is_empty() { self.key.fmt(f) } else { write!(f, "{} {}", self.kind, self.key) }
    }
}

pub(super) type Trigger = Arc<dyn Fn(&Change<'_>) -> bool + Send + Sync>;

/// The way to wake a controller's objects. Make it before the controller, so that controllers and
/// watches can refer to each other. Clones share it.
///
/// Its queue is [fair](Queue::fair) among kinds and namespaces.
#[derive(Clone)]
pub struct Handle(Arc<Inner>);

struct Inner {
    queue: Queue<Target>,
    sources: Mutex<HashMap<Arc<str>, Arc<Source>>>,
    trigger: Mutex<Trigger>,
    finalizer: Mutex<Option<&'static str>>,
    is_leading: Mutex<Box<dyn Fn() -> bool + Send>>,
}

/// The objects of one kind.
pub(super) struct Source {
    pub name: Arc<str>,
    pub cache: Cache,
    pub data: Arc<dyn Any + Send + Sync>,
    pub records: Mutex<HashMap<Key, Record>>,
    /// For objects that are being deleted: the UID, and whether dependents are to stay.
    orphaning: Mutex<HashMap<Key, (String, bool)>>,
    _listener: Listener,
}

impl Handle {
    /// For the objects in `cache`, which must [not have started](crate::watch::Watch::build).
    pub fn new(cache: &Cache) -> Self {
        Self::with_backoff(cache, Backoff::default())
    }

    /// Like [`new`](Self::new), with other delays between retries.
    pub fn with_backoff(cache: &Cache, backoff: Backoff) -> Self {
        Self::empty(backoff).with_source(cache)
    }

    /// Like [`new`](Self::new), but objects take turns in order of arrival, and there are no spare
    /// workers. It is for a controller whose concurrency is a hard limit.
    pub fn first_come(cache: &Cache) -> Self {
        Self::of_queue(Queue::default()).with_source(cache)
    }

    pub(super) fn empty(backoff: Backoff) -> Self {
        Self::of_queue(Queue::fair(backoff, Target::group))
    }

    fn of_queue(queue: Queue<Target>) -> Self {
        Self(Arc::new(Inner {
            queue,
            sources: Mutex::default(),
            trigger: Mutex::new(Arc::new(|change| !change.is_only_ours())),
            finalizer: Mutex::default(),
            is_leading: Mutex::new(Box::new(|| false)),
        }))
    }

    fn with_source(self, cache: &Cache) -> Self {
        self.insert(Arc::default(), cache, Arc::new(()));
        self
    }

    /// Queues an object. A standby takes nothing from its queue, so it drops one that is gone.
    pub fn wake(&self, target: impl Into<Target>, priority: Priority) {
        let target = target.into();
        if self.has(&target) || (self.0.is_leading.lock())() {
            self.0.queue.add(target, priority);
        } else {
            self.0.queue.retire(&target);
        }
    }

    /// Queues an object after `delay`, if it exists now and has had no pass by then.
    pub fn wake_after(&self, target: impl Into<Target>, delay: Duration) {
        let target = target.into();
        if self.has(&target) {
            self.0.queue.add_after(target, delay);
        }
    }

    /// The queue itself, for a key that must wait for a leader although its object is gone.
    pub fn queue(&self) -> &Queue<Target> {
        &self.0.queue
    }

    fn has(&self, target: &Target) -> bool {
        self.source(&target.kind).is_some_and(|source| source.cache.contains(&target.key))
    }

    pub(super) fn set_trigger(&self, trigger: Trigger) {
        *self.0.trigger.lock() = trigger;
    }

    pub(super) fn set_finalizer(&self, name: &'static str) {
        *self.0.finalizer.lock() = Some(name);
    }

    pub(super) fn set_leadership(&self, is_leading: impl Fn() -> bool + Send + 'static) {
        *self.0.is_leading.lock() = Box::new(is_leading);
    }

    pub(super) fn source(&self, name: &str) -> Option<Arc<Source>> {
        self.0.sources.lock().get(name).cloned()
    }

    pub(super) fn sources(&self) -> Vec<Arc<Source>> {
        self.0.sources.lock().values().cloned().collect()
    }

    pub(super) fn insert(&self, name: Arc<str>, cache: &Cache, data: Arc<dyn Any + Send + Sync>) {
        self.remove(&name);
        let source = Arc::new_cyclic(|source: &Weak<Source>| {
            let (handle, source) = (Arc::downgrade(&self.0), source.clone());
            let listener = cache.listen(move |change| {
                if let Some((handle, source)) = handle.upgrade().zip(source.upgrade()) {
                    Self(handle).changed(&source, change);
                }
            });
            Source {
                name: Arc::clone(&name),
                cache: cache.clone(),
                data,
                records: Mutex::default(),
                orphaning: Mutex::default(),
                _listener: listener,
            }
        });
        self.0.sources.lock().insert(name, source);
    }

    pub(super) fn remove(&self, name: &str) {
        let Some(source) = self.0.sources.lock().remove(name) else { return };
        for key in source.cache.keys() {
            self.0.queue.retire(&source.target(key));
        }
    }

    fn changed(&self, source: &Source, change: &Change<'_>) {
        let target = source.target(change.object().key());
        source.note_deletion(change);
        if change.after().is_none() {
            let record = source.records.lock().remove(&target.key);
            drop(record);
            return self.wake(target, change.priority());
        }
        let trigger = Arc::clone(&self.0.trigger.lock());
        let finalizer = *self.0.finalizer.lock();
        if trigger(change) || finalizer.is_some_and(|name| has_lost(change, name)) {
            self.0.queue.add(target, change.priority());
        }
    }
}

/// Whether someone else took the finalizer off, as `kubectl replace` does.
fn has_lost(change: &Change<'_>, finalizer: &str) -> bool {
    change.origin() != Origin::Echo
        && !change.object().has_finalizer(finalizer)
        && change.before().is_some_and(|old| old.has_finalizer(finalizer))
}

impl Source {
    pub fn target(&self, key: Key) -> Target {
        Target { kind: Arc::clone(&self.name), key }
    }

    /// The garbage collector removes the finalizer of `--cascade=orphan` sooner than a pass may get
    /// its turn.
    fn note_deletion(&self, change: &Change<'_>) {
        match change.after().filter(|object| object.is_terminating()) {
            // A restore of etcd can undo a deletion.
            None => drop(self.orphaning.lock().remove(&change.object().key())),
            Some(object) if object.has_finalizer(ORPHAN) => self.note_orphaning(object, true),
            // A second deletion, which orphans, may have come and gone during the gap.
            Some(object) if change.origin() == Origin::LaterList => {
                if self.orphaning(object) != Some(true) {
                    self.orphaning.lock().remove(&object.key());
                }
            }
            Some(object) => {
                let was_alive = |old: Object| old.uid() == object.uid() && !old.is_terminating();
                if change.before().is_some_and(was_alive) {
                    self.note_orphaning(object, false);
                }
            }
        }
    }

    /// A yes stands.
    pub fn note_orphaning(&self, object: &Object, asked: bool) {
        let mut all = self.orphaning.lock();
        let earlier = all.get(&object.key()).is_some_and(|(uid, yes)| uid == object.uid() && *yes);
        all.insert(object.key(), (object.uid().to_owned(), asked || earlier));
    }

    pub fn orphaning(&self, object: &Object) -> Option<bool> {
        let all = self.orphaning.lock();
        all.get(&object.key()).filter(|(uid, _)| uid == object.uid()).map(|(_, asked)| *asked)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
