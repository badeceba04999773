//! Watches: a [`Cache`] that reads its own writes, and a [`Feed`] that stores nothing.
//!
//! A cache keeps each object as compact JSON, so it takes about as much memory as the objects take
//! in etcd, and parses on each read. Both retry for ever, and stop when their last clone is dropped.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use reconcile_core::{object::Kind, pace::Queue, watch::Watch};
//!
//! # async fn run(client: kube::Client) -> Result<(), reconcile_core::object::ApiError> {
//! let queue = Queue::default();
//! let wake = queue.clone();
//! let cache = Watch::new(client, Kind::of::<ConfigMap>())
//!     .labels("app=shop")
//!     .on_change(move |change| wake.add(change.object().key(), change.priority()))
//!     .start();
//! cache.synced().await?;
//! let work = queue.next().await;
//! println!("{:?}", cache.get(work.key()));
//! work.done();
//! # Ok(()) }
//! ```

mod cache;
mod feed;
mod follow;
mod store;

use kube::Client;
use serde_json::Value;

pub use cache::Cache;
pub use feed::{Feed, Notice};

use crate::{
    object::{Kind, Object},
    pace::Priority,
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
    trim: Option<Trim>,
    index: Option<Index>,
    handler: Option<Handler>,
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
            trim: None,
            index: None,
            handler: None,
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
    /// handler may read the cache, and must not block.
    pub fn on_change(mut self, handler: impl Fn(&Change<'_>) + Send + Sync + 'static) -> Self {
        self.handler = Some(Box::new(handler));
        self
    }

    /// Starts watching, on the current Tokio runtime.
    pub fn start(self) -> Cache {
        Cache::start(self)
    }
}

/// How a change came to be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The object was in the first list.
    InitialList,
    /// The watch reported it, or a later list showed it.
    Watch,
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

    /// How it came to be known.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The backlog found at start-up waits behind fresh changes.
    pub fn priority(&self) -> Priority {
        if self.origin == Origin::InitialList { Priority::Background } else { Priority::Fresh }
    }
}
