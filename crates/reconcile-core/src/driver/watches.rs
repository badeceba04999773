//! The watches that passes start by reading and applying.

use std::{collections::HashMap, sync::Arc};

use kube::Client;
use parking_lot::Mutex;

use super::{
    references::Input,
    topics::{Topic, Topics},
};
use crate::{
    object::{ApiError, GroupKind, Key, Kind, Object},
    prune::PART_OF_LABEL,
    watch::{Cache, Listener, Origin, Pool, Watch},
};

/// The watches of inputs and children, at most one of each for a kind. Clones share them.
#[derive(Clone)]
pub struct Watches(Arc<Inner>);

struct Inner {
    client: Client,
    namespaces: Vec<String>,
    manager: Option<&'static str>,
    topics: Topics,
    inputs: Pool<Input>,
    members: Pool<Cache>,
    /// Passes that read only now and then would otherwise start and stop these again and again.
    pinned: Mutex<HashMap<Kind, Arc<Input>>>,
    followed: Mutex<HashMap<Kind, Listener>>,
}

impl Watches {
    /// Watches over `namespaces`, or over the cluster if there are none. `manager` is the field
    /// manager of writes to children, other than applies.
    pub fn new(client: Client, namespaces: &[String], manager: Option<&'static str>) -> Self {
        Self(Arc::new(Inner {
            client,
            namespaces: namespaces.to_vec(),
            manager,
            topics: Topics::default(),
            inputs: Pool::default(),
            members: Pool::default(),
            pinned: Mutex::default(),
            followed: Mutex::default(),
        }))
    }

    /// Finds the kind of an input that a user has named. Only one that is not watched yet costs a
    /// request. `None` means that the server has no such kind.
    ///
    /// # Errors
    /// If discovery fails.
    pub async fn find_kind(&self, api_version: &str, name: &str) -> Result<Option<Kind>, ApiError> {
        let is_named = |kind: &Kind| kind.api_version() == api_version && kind.name() == name;
        if let Some(input) = self.0.inputs.find(is_named) {
            return Ok(Some(input.objects.kind().clone()));
        }
        let version = api_version.split_once('/').map_or(api_version, |(_, version)| version);
        let wanted = GroupKind::of_api_version(api_version, name);
        Kind::discover(&self.0.client, &wanted, Some(version)).await
    }

    pub(super) fn topics(&self) -> &Topics {
        &self.0.topics
    }

    pub(super) fn input(&self, kind: &Kind) -> Arc<Input> {
        let Inner { client, namespaces, topics, inputs, .. } = &*self.0;
        inputs.get_or_start(kind, || Input::start(client, kind, namespaces, topics))
    }

    pub(super) fn pinned_input(&self, kind: &Kind) -> Arc<Input> {
        Arc::clone(self.0.pinned.lock().entry(kind.clone()).or_insert_with(|| self.input(kind)))
    }

    /// Only members of some ApplySet are cached, so unrelated objects cost nothing.
    pub(super) fn members(&self, kind: &Kind) -> Arc<Cache> {
        let set_of = |object: &Object| object.label(PART_OF_LABEL).map(str::to_owned);
        self.0.members.get_or_start(kind, || {
            let (watch, topics) = (Watch::new(self.0.client.clone(), kind.clone()), self.topics());
            let topics = topics.clone();
            (self.0.manager.into_iter().fold(watch, Watch::managed_by))
                .namespaces(&self.0.namespaces)
                .labels(PART_OF_LABEL)
                .index(move |object| Vec::from_iter(set_of(object)))
                .on_change(move |change| {
                    // A pass works with the responses to its own writes.
                    if change.origin() != Origin::Echo {
                        let before = change.before().as_ref().and_then(set_of);
                        for set in before.into_iter().chain(set_of(change.object())) {
                            topics.publish(set_topic(&set), change.priority());
                        }
                    }
                })
                .start()
        })
    }

    /// The topic of one object in `cache`, whose changes are published from now on.
    pub(super) fn follow(&self, cache: &Cache, key: &Key) -> Topic {
        let topic = |kind: &Kind, key: &Key| Topic::new(("cached", kind), key);
        self.0.followed.lock().entry(cache.kind().clone()).or_insert_with(|| {
            let (topics, kind) = (self.topics().clone(), cache.kind().clone());
            cache.listen(move |change| {
                topics.publish(topic(&kind, &change.object().key()), change.priority());
            })
        });
        topic(cache.kind(), key)
    }
}

/// A change to any member of an ApplySet.
pub(super) fn set_topic(id: &str) -> Topic {
    Topic::new("set", id)
}

impl std::fmt::Debug for Watches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watches").field("namespaces", &self.0.namespaces).finish_non_exhaustive()
    }
}
