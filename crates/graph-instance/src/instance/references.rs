//! The objects behind `externalRef`.
//!
//! Only what is referred to is kept. One metadata feed per kind says when to read it again, so
//! neither connections nor memory grow with the objects that nobody refers to.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Weak},
};

use graph_compiler::{LabelSelector, Reference};
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{
    object::{ApiError, Key, Kind, Object, Objects},
    pace::{Priority, Queue},
    watch::{Feed, Notice},
};

use crate::serving::InstanceKey;

/// Past this many changes during one read, its result is not worth checking against them.
const CHANGES_TRACKED: usize = 4096;

/// Name, namespace and selector, each possibly empty. Selectors have no name, and so sort first.
type QueryId = (String, String, String);
type Queries = Arc<Mutex<BTreeMap<QueryId, Query>>>;

struct Query {
    selector: Option<LabelSelector>,
    answer: Answer,
    readers: Vec<InstanceKey>,
    /// Held while reading, so that a thousand instances that share a reference read it once.
    turn: Arc<tokio::sync::Mutex<()>>,
}

enum Answer {
    Stale,
    /// Being read, while these other objects changed.
    Reading(HashSet<Key>),
    Known(Vec<Object>),
}

impl Query {
    /// Whether a change to `object`, which is in the query's namespace, alters the answer.
    fn is_affected_by(&mut self, object: &Object) -> bool {
        let Some(selector) = &self.selector else { return true };
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        let labels =
            labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        // It may also have just stopped matching.
        selector.matches(&labels.collect())
            || match &mut self.answer {
                Answer::Stale => false,
                Answer::Reading(changed) => {
                    changed.insert(object.key()) && changed.len() > CHANGES_TRACKED
                }
                Answer::Known(objects) => objects.iter().any(|known| known.uid() == object.uid()),
            }
    }

    fn expire(&mut self, queue: &Queue<InstanceKey>) {
        self.answer = Answer::Stale;
        for reader in &self.readers {
            queue.add(reader.clone(), Priority::Fresh);
        }
    }
}

struct KindWatch {
    objects: Objects,
    feed: Feed,
    queries: Queries,
    queue: Queue<InstanceKey>,
}

pub struct References {
    client: Client,
    queue: Queue<InstanceKey>,
    watches: Mutex<HashMap<Kind, Weak<KindWatch>>>,
}

/// An instance's interest in a reference. It is woken by changes until this is dropped.
pub struct Lease {
    watch: Arc<KindWatch>,
    id: QueryId,
    instance: InstanceKey,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl References {
    pub fn new(client: Client, queue: Queue<InstanceKey>) -> Self {
        Self { client, queue, watches: Mutex::default() }
    }

    pub fn lease(&self, kind: &Kind, reference: Reference, instance: &InstanceKey) -> Lease {
        let (name, namespace, selector) = match reference {
            Reference::Named { namespace, name } => (name, namespace, None),
            Reference::Selected { namespace, selector } => {
                (String::new(), namespace, Some(selector))
            }
        };
        let selector_text = selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let id = (name, namespace.unwrap_or_default(), selector_text);
        let watch = self.watch(kind);
        let turn = {
            let mut queries = watch.queries.lock();
            let fresh = || Query {
                selector,
                answer: Answer::Stale,
                readers: Vec::new(),
                turn: Arc::default(),
            };
            let query = queries.entry(id.clone()).or_insert_with(fresh);
            query.readers.push(instance.clone());
            Arc::clone(&query.turn)
        };
        Lease { watch, id, instance: instance.clone(), turn }
    }

    fn watch(&self, kind: &Kind) -> Arc<KindWatch> {
        let mut watches = self.watches.lock();
        if let Some(running) = watches.get(kind).and_then(Weak::upgrade) {
            return running;
        }
        let queries = Queries::default();
        let (affected, queue) = (Arc::clone(&queries), self.queue.clone());
        let handler = move |notice: Notice<'_>| expire(&mut affected.lock(), &notice, &queue);
        let watch = Arc::new(KindWatch {
            objects: Objects::new(self.client.clone(), kind.clone()),
            feed: Feed::start(self.client.clone(), kind.clone(), handler),
            queries,
            queue: self.queue.clone(),
        });
        watches.retain(|_, known| known.strong_count() > 0);
        watches.insert(kind.clone(), Arc::downgrade(&watch));
        watch
    }
}

fn expire(queries: &mut BTreeMap<QueryId, Query>, notice: &Notice<'_>, queue: &Queue<InstanceKey>) {
    let Notice::Changed(object) = notice else {
        return queries.values_mut().for_each(|query| query.expire(queue));
    };
    let namespace = object.namespace().unwrap_or_default();
    if let Some(named) =
        queries.get_mut(&(object.name().to_owned(), namespace.to_owned(), String::new()))
    {
        named.expire(queue);
    }
    for ((_, scope, _), query) in queries.iter_mut().take_while(|((name, ..), _)| name.is_empty()) {
        if (scope.is_empty() || scope == namespace) && query.is_affected_by(object) {
            query.expire(queue);
        }
    }
}

impl Lease {
    /// Whether it refers to `object` by name.
    pub fn names(&self, object: &Object) -> bool {
        let (name, namespace, _) = &self.id;
        (object.name(), object.namespace().unwrap_or_default()) == (name, namespace)
            && object.group_kind() == self.watch.objects.kind().group_kind()
    }

    /// Asks for another pass, as a change would.
    pub fn wake(&self) {
        self.watch.queue.add(self.instance.clone(), Priority::Fresh);
    }

    /// The objects referred to. The server is asked only if they may have changed.
    pub async fn read(&self) -> Result<Vec<Object>, ApiError> {
        self.watch.feed.started().await?;
        let _turn = self.turn.lock().await;
        if let Some(query) = self.watch.queries.lock().get_mut(&self.id) {
            if let Answer::Known(objects) = &query.answer {
                return Ok(objects.clone());
            }
            query.answer = Answer::Reading(HashSet::new());
        }
        let objects = self.read_live().await?;
        if let Some(query) = self.watch.queries.lock().get_mut(&self.id)
            && let Answer::Reading(changed) = &query.answer
        {
            if objects.iter().any(|object| changed.contains(&object.key())) {
                query.expire(&self.watch.queue);
            } else {
                query.answer = Answer::Known(objects.clone());
            }
        }
        Ok(objects)
    }

    /// Whether the server still has what was last read. If not, its readers get another pass.
    pub async fn is_current(&self) -> Result<bool, ApiError> {
        let live = self.read_live().await?;
        let mut queries = self.watch.queries.lock();
        let Some(query) = queries.get_mut(&self.id) else { return Ok(false) };
        let is_current = matches!(&query.answer, Answer::Known(known) if *known == live);
        if !is_current {
            query.expire(&self.watch.queue);
        }
        Ok(is_current)
    }

    async fn read_live(&self) -> Result<Vec<Object>, ApiError> {
        let (name, namespace, selector) = &self.id;
        let namespace = Some(namespace.as_str()).filter(|namespace| !namespace.is_empty());
        if name.is_empty() {
            self.watch.objects.list_live(namespace, selector).await
        } else {
            Ok(self.watch.objects.get_live(&Key::new(namespace, name)).await?.into_iter().collect())
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut queries = self.watch.queries.lock();
        let Some(query) = queries.get_mut(&self.id) else { return };
        if let Some(position) = query.readers.iter().position(|reader| *reader == self.instance) {
            query.readers.swap_remove(position);
        }
        if query.readers.is_empty() {
            queries.remove(&self.id);
        }
    }
}
