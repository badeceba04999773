//! The cache's public face.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinSet};

use super::{
    Change, Watch, follow,
    in_flight::{Flight, InFlight},
    link::Link,
    listeners::{Listener, Listeners},
    store::{Packed, Store},
    text::Compressor,
};
use crate::object::{ApiError, Key, Kind, Object, Objects};

/// `None` until the first list has either succeeded or failed.
pub(super) type Health = Option<Result<(), ApiError>>;

pub(super) struct Partition {
    pub namespace: Option<String>,
    pub store: Mutex<Store>,
    pub in_flight: InFlight,
    pub health: watch::Sender<Health>,
    pub link: Link,
    /// How many lists have been asked for, beyond the first.
    pub refreshes: watch::Sender<u64>,
    /// The last of those to have been tried, and how that went.
    pub refreshed: watch::Sender<(u64, Result<(), ApiError>)>,
}

pub(super) struct Shared {
    pub watch: Watch,
    pub partitions: Vec<Partition>,
    pub listeners: Arc<Listeners>,
    compressor: Compressor,
}

impl Shared {
    /// Cuts an object down, if the watch asks for that.
    pub fn trim(&self, object: Object) -> Object {
        let Some(trim) = &self.watch.trim else { return object };
        let (truncated, mut value) = (object.is_truncated(), object.into_value());
        trim(&mut value);
        Object::new(value).truncated_if(truncated)
    }

    /// Indexes and compresses a [trimmed](Self::trim) object, which the server sent as `json`.
    pub fn pack(&self, object: &Object, json: &str) -> Packed {
        let terms = self.watch.index.as_ref().map(|terms| terms(object)).unwrap_or_default();
        let text = match self.watch.trim {
            None => self.compressor.compress(json),
            Some(_) => self.compressor.compress(&(**object).to_string()),
        };
        Packed::new(object, text, &terms)
    }
}

/// The objects that a [`Watch`] reports. Clones share it, and it stops with the last of them.
///
/// It may lag behind the server, but never behind writes made through
/// [`objects`](Self::objects) or
/// [`Objects::cached`].
#[derive(Clone)]
pub struct Cache {
    shared: Arc<Shared>,
    tasks: Arc<OnceLock<JoinSet<()>>>,
}

impl Cache {
    pub(super) fn new(watch: Watch) -> Self {
        let namespaces = if watch.namespaces.is_empty() || !watch.kind.is_namespaced() {
            vec![None]
        } else {
            watch.namespaces.iter().cloned().map(Some).collect()
        };
        let partition = |namespace| Partition {
            namespace,
            store: Mutex::default(),
            in_flight: InFlight::default(),
            health: watch::Sender::new(None),
            link: Link::default(),
            refreshes: watch::Sender::new(0),
            refreshed: watch::Sender::new((0, Ok(()))),
        };
        let partitions = namespaces.into_iter().map(partition).collect();
        let (listeners, compressor) = (Arc::default(), Compressor::default());
        let shared = Arc::new(Shared { watch, partitions, listeners, compressor });
        Self { shared, tasks: Arc::default() }
    }

    /// Starts watching on the current Tokio runtime, unless it already has. So does any wait for it.
    pub fn start(&self) {
        let run = |at| follow::run(Arc::clone(&self.shared), at);
        self.tasks.get_or_init(|| (0..self.shared.partitions.len()).map(run).collect());
    }

    /// Calls `handler` as [`Watch::on_change`] does, from now until the result is dropped. To hear
    /// of the first list, listen before the cache [starts](Self::start).
    pub fn listen(&self, handler: impl Fn(&Change<'_>) + Send + Sync + 'static) -> Listener {
        self.shared.listeners.add(Box::new(handler))
    }

    /// The kind that it holds.
    pub fn kind(&self) -> &Kind {
        &self.shared.watch.kind
    }

    /// Its objects, to read through the cache and to write with the watch's client.
    pub fn objects(&self) -> Objects {
        let Watch { client, manager, .. } = &self.shared.watch;
        manager.iter().copied().fold(Objects::cached(client.clone(), self), Objects::managed_by)
    }

    /// Waits until the first list has succeeded or failed. Once it has succeeded, this returns at
    /// once for ever, and the change handler has been called for all that was listed.
    ///
    /// # Errors
    /// The latest failure, for as long as no list has succeeded. The cache keeps trying.
    pub async fn synced(&self) -> Result<(), ApiError> {
        self.start();
        for partition in &self.shared.partitions {
            follow::first_verdict(&partition.health).await?;
        }
        Ok(())
    }

    /// Waits until the first list has succeeded, however long that takes.
    pub async fn ready(&self) {
        self.start();
        for partition in &self.shared.partitions {
            // The sender lives as long as `self`, so this cannot fail.
            let _ = partition.health.subscribe().wait_for(|health| *health == Some(Ok(()))).await;
        }
    }

    /// How long the watch has been connected without a break, or `None` while it lists or
    /// reconnects. The cache then learns of nothing, for seconds if the API server has just started.
    /// A reconciler is woken afterwards; a decision that cannot be made again, such as an admission
    /// webhook's, should ask the server.
    pub fn connected_for(&self) -> Option<Duration> {
        self.shared.partitions.iter().map(|partition| partition.link.age()).min()?
    }

    /// Lists everything again, and waits until the cache shows it. Call it when the kind's CRD has
    /// changed: the server fills in defaults as it reads, so objects change with no event.
    ///
    /// # Errors
    /// If the list fails. The cache keeps what it has, and keeps trying.
    pub async fn refresh(&self) -> Result<(), ApiError> {
        self.start();
        for partition in &self.shared.partitions {
            partition.refreshes.send_modify(|count| *count += 1);
            let (round, mut updates) =
                (*partition.refreshes.borrow(), partition.refreshed.subscribe());
            let verdict = updates.wait_for(|(tried, _)| *tried >= round).await;
            verdict.map_or(Ok(()), |verdict| verdict.1.clone())?;
        }
        Ok(())
    }

    /// One object. A miss does not prove absence.
    pub fn get(&self, key: &Key) -> Option<Object> {
        let packed = self.partition(key)?.store.lock().get(key).cloned();
        packed?.unpack(self.kind())
    }

    /// Whether it has an object, without parsing it.
    pub fn contains(&self, key: &Key) -> bool {
        self.partition(key).is_some_and(|partition| partition.store.lock().get(key).is_some())
    }

    /// The keys of all objects, sorted.
    pub fn keys(&self) -> Vec<Key> {
        let keys = |part: &Partition| -> Vec<Key> {
            part.store.lock().keys(None).into_iter().cloned().collect()
        };
        self.shared.partitions.iter().flat_map(keys).collect()
    }

    /// The objects of one namespace, or of all, sorted by key. It takes a snapshot at once, and
    /// parses each object only when the iterator reaches it.
    pub fn list(&self, namespace: Option<&str>) -> impl Iterator<Item = Object> + use<> {
        self.snapshot(|store| store.keys(namespace))
    }

    /// The objects that [`Watch::index`] filed under `term`, in the manner of [`list`](Self::list).
    pub fn indexed(&self, term: &str) -> impl Iterator<Item = Object> + use<> {
        self.snapshot(|store| store.indexed(term))
    }

    /// The keys of the objects filed under `term`, sorted, without parsing anything.
    pub fn indexed_keys(&self, term: &str) -> Vec<Key> {
        let keys = |part: &Partition| -> Vec<Key> {
            part.store.lock().indexed(term).into_iter().cloned().collect()
        };
        self.shared.partitions.iter().flat_map(keys).collect()
    }

    pub(crate) fn answers_for(&self, key: &Key) -> bool {
        self.partition(key).is_some_and(|partition| partition.store.lock().is_reliable())
    }

    pub(crate) fn begin_write(&self, key: &Key) -> Option<PendingWrite<'_>> {
        let partition = self.partition(key)?;
        let epoch = partition.store.lock().epoch();
        let flight = partition.in_flight.begin(key);
        Some(PendingWrite { shared: &self.shared, partition, epoch, _flight: flight })
    }

    pub(crate) fn forget(&self, object: &Object) {
        let key = object.key();
        if let Some(partition) = self.partition(&key) {
            partition.store.lock().forget(key, object.uid());
        }
    }

    fn partition(&self, key: &Key) -> Option<&Partition> {
        let covers = |part: &&Partition| {
            part.namespace.is_none() || part.namespace.as_deref() == key.namespace()
        };
        self.shared.partitions.iter().find(covers)
    }

    fn snapshot(&self, select: impl Fn(&Store) -> BTreeSet<&Key>) -> Snapshot {
        let mut packed = Vec::new();
        for partition in &self.shared.partitions {
            let store = partition.store.lock();
            packed.extend(select(&store).into_iter().filter_map(|key| store.get(key).cloned()));
        }
        Snapshot { packed: packed.into_iter(), kind: self.kind().clone() }
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cache").field("kind", self.kind()).finish_non_exhaustive()
    }
}

struct Snapshot {
    packed: std::vec::IntoIter<Packed>,
    kind: Kind,
}

impl Iterator for Snapshot {
    type Item = Object;

    fn next(&mut self) -> Option<Object> {
        self.packed.find_map(|packed| packed.unpack(&self.kind))
    }
}

pub(crate) struct PendingWrite<'a> {
    shared: &'a Shared,
    partition: &'a Partition,
    epoch: u64,
    _flight: Flight<'a>,
}

impl PendingWrite<'_> {
    /// Records the response; `json` is its text.
    pub fn finish(self, response: &Object, json: &str) {
        let packed = self.shared.pack(&self.shared.trim(response.clone()), json);
        self.partition.store.lock().wrote(response.key(), packed, self.epoch);
    }
}
