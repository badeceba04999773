//! Watches: a [`Cache`] that reads its own writes, and a [`Feed`] that stores nothing.
//!
//! A cache keeps each object as JSON that is compressed against a recent one, and parses on each
//! read. Both retry for ever, and stop when their last clone is dropped.
//!
//! Whenever a watch ends before its time, a cache lists again and a feed reports a restart: the
//! cause may be a restore of etcd, after which a resumed watch would miss changes for ever.
//! [`caught_up`] waits for that.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use reconcile_core::{object::Kind, pace::Queue, watch::Watch};
//!
//! # async fn run(client: kube::Client) -> Result<(), reconcile_core::object::ApiError> {
//! let queue = Queue::default();
//! let cache = Watch::new(client, Kind::of::<ConfigMap>()).labels("app=shop").waking(&queue).start();
//! cache.synced().await?;
//! let work = queue.next().await;
//! println!("{:?}", cache.get(work.key()));
//! work.done();
//! # Ok(()) }
//! ```

mod cache;
mod feed;
mod follow;
mod in_flight;
mod link;
mod listeners;
mod outage;
mod pool;
mod source;
mod store;
mod text;

use kube::Client;
use serde_json::Value;

pub use cache::Cache;
pub use feed::{Feed, Notice};
pub use listeners::Listener;
pub use outage::caught_up;
pub use pool::Pool;

use crate::{
    object::{Key, Kind, Object},
    pace::{Priority, Queue},
    prune::Parent,
};

type Trim = Box<dyn Fn(&mut Value) + Send + Sync>;
type Index = Box<dyn Fn(&Object) -> Vec<String> + Send + Sync>;
type Handler = Box<dyn Fn(&Change<'_>) + Send + Sync>;

/// What a [`Cache`] should hold. By default: every object of the kind, whole.
#[must_use]
pub struct Watch {
    client: Client,
    kind: Kind,
    namespaces: Vec<String>,
    labels: Option<String>,
    fields: Option<String>,
    page_size: u32,
    manager: Option<&'static str>,
    trim: Option<Trim>,
    index: Option<Index>,
    handlers: Vec<Handler>,
}

impl Watch {
    /// Describes a watch of `kind`.
    pub fn new(client: Client, kind: Kind) -> Self {
        Self {
            client,
            kind,
            namespaces: Vec::new(),
            labels: None,
            fields: None,
            page_size: 250,
            manager: None,
            trim: None,
            index: None,
            handlers: Vec::new(),
        }
    }

    /// Watches only these namespaces, one connection each. None means all. Cluster-scoped kinds
    /// ignore it.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        self.namespaces = namespaces.into_iter().map(Into::into).collect();
        self.namespaces.sort();
        self.namespaces.dedup();
        self
    }

    /// Watches only what matches a label selector. An object that stops matching is reported as
    /// gone.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.labels = Some(selector.into());
        self
    }

    /// Watches only what matches a field selector.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.fields = Some(selector.into());
        self
    }

    /// Sets how many objects each list request asks for. Lower it for kinds with large objects.
    pub fn page_size(mut self, objects: u32) -> Self {
        self.page_size = objects.max(1);
        self
    }

    /// Sets the field manager of writes through [`Cache::objects`], other than applies.
    pub fn managed_by(mut self, manager: &'static str) -> Self {
        self.manager = Some(manager);
        self
    }

    /// Cuts each object down before it is stored. It must keep `name`, `namespace`, `uid` and
    /// `resourceVersion`, and also `managedFields` if the cache serves apply or prune.
    pub fn trim(mut self, trim: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        self.trim = Some(Box::new(trim));
        self
    }

    /// Files each trimmed object under some terms, for [`Cache::indexed`].
    pub fn index(mut self, terms: impl Fn(&Object) -> Vec<String> + Send + Sync + 'static) -> Self {
        self.index = Some(Box::new(terms));
        self
    }

    /// Calls `handler` for each change that the watch reports, once the cache shows it. The
    /// handler may read the cache, and must not block. Several are called in the order given.
    pub fn on_change(mut self, handler: impl Fn(&Change<'_>) + Send + Sync + 'static) -> Self {
        self.handlers.push(Box::new(handler));
        self
    }

    /// A handler that queues each object that changes, other than by our own write, so that a pass
    /// which fails after writing still backs off. An object that is gone leaves the queue.
    pub fn waking(self, queue: &Queue<Key>) -> Self {
        let queue = queue.clone();
        self.on_change(move |change| match change.after() {
            None => queue.retire(&change.object().key()),
            Some(_) if change.is_only_ours() => {}
            Some(object) => queue.add(object.key(), change.priority()),
        })
    }

    /// A handler that queues the owner, if it is among `owners`, of each object that someone else
    /// changes or that goes.
    pub fn waking_owner(self, owners: &Cache, queue: &Queue<Key>) -> Self {
        let (owners, queue) = (owners.clone(), queue.clone());
        self.on_change(move |change| {
            if change.origin() == Origin::Echo {
                return;
            }
            for version in change.before().iter().chain([change.object()]) {
                // A member that is to be kept has no owner reference.
                let parent = Parent::annotated_on(version)
                    .filter(|parent| parent.kind == owners.kind().group_kind());
                let owner = version.owner_of_kind(owners.kind()).map(|(owner, _)| owner);
                if let Some(owner) = owner.or(parent.map(|parent| parent.key))
                    && owners.get(&owner).is_some()
                {
                    queue.add(owner, change.priority());
                }
            }
        })
    }

    /// Starts watching, on the current Tokio runtime.
    pub fn start(self) -> Cache {
        let cache = self.build();
        cache.start();
        cache
    }

    /// Makes the cache but leaves it idle, so that caches can [listen](Cache::listen) to each other
    /// before any of them reports.
    pub fn build(self) -> Cache {
        Cache::new(self)
    }
}

/// A [`Watch::trim`] for caches that serve neither apply nor prune.
pub fn drop_managed_fields(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
}

/// How a change came to be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The object was in the first list.
    InitialList,
    /// The watch reported it.
    Watch,
    /// A later list showed it. Etcd may have been restored, so any part of the object may have gone
    /// back, also one that only we write, such as its status.
    LaterList,
    /// The watch reported a version that one of our writes has already returned. The writer has
    /// seen it, so it can be ignored if the writer acts on responses.
    Echo,
}

/// One object's step from one version to the next, as the watch saw it. Our own writes do not
/// hide steps: comparing [`before`](Self::before) with [`after`](Self::after) misses nothing.
pub struct Change<'a> {
    object: &'a Object,
    gone: bool,
    before: Option<&'a store::Packed>,
    kind: &'a Kind,
    origin: Origin,
}

impl Change<'_> {
    /// The object, or its last state if it is gone.
    pub fn object(&self) -> &Object {
        self.object
    }

    /// The previous version, parsed on demand.
    pub fn before(&self) -> Option<Object> {
        self.before?.unpack(self.kind)
    }

    /// The new version, unless the object is gone.
    pub fn after(&self) -> Option<&Object> {
        (!self.gone).then_some(self.object)
    }

    /// The previous version if there was one, and then the object.
    pub fn versions(&self) -> impl Iterator<Item = Object> + use<> {
        self.before().into_iter().chain([self.object.clone()])
    }

    /// Whether the object has appeared or gone, or `is_same` denies that its two versions are alike.
    /// After a later list it always does: a restore of etcd may have put back nothing but the status.
    pub fn differs(&self, is_same: impl FnOnce(&Object, &Object) -> bool) -> bool {
        let is_alike = |(old, new): (Object, &Object)| old.uid() == new.uid() && is_same(&old, new);
        self.origin == Origin::LaterList || !self.before().zip(self.after()).is_some_and(is_alike)
    }

    /// How it came to be known.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Whether our own write made this step. One that changed nothing returns someone else's
    /// version, so an echo that edits the spec or starts a deletion does not count.
    pub fn is_only_ours(&self) -> bool {
        let desired = |object: &Object| (object.generation(), object.is_terminating());
        self.origin == Origin::Echo
            && self.before().is_some_and(|old| desired(&old) == desired(self.object))
    }

    /// The backlog found at start-up waits behind fresh changes, and behind edits and deletions
    /// that were made while nobody was watching.
    pub fn priority(&self) -> Priority {
        let settled = self.origin == Origin::InitialList && !shows_work_left(self.object);
        if settled { Priority::Background } else { Priority::Fresh }
    }
}

/// Whether it is being deleted, or all that its status reports is of an earlier generation.
fn shows_work_left(object: &Object) -> bool {
    let status = &object["status"];
    let reports = status["conditions"].as_array().into_iter().flatten().chain([status]);
    let observed = reports.filter_map(|report| report["observedGeneration"].as_i64()).max();
    object.is_terminating() || (observed.is_some() && observed < object.generation())
}
