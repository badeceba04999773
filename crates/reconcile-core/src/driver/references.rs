//! Inputs of one kind.
//!
//! A metadata feed says when to read them again, so neither connections nor memory grow with the
//! objects that nobody reads.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use kube::{
    Client,
    core::{Selector, SelectorExt},
};
use parking_lot::Mutex;

use super::topics::{Topic, Topics};
use crate::{
    object::{ApiError, Key, Kind, Object, Objects},
    pace::Priority,
    watch::{Feed, Notice},
};

/// Past this many changes during one read, its result is not worth checking against them.
const CHANGES_TRACKED: usize = 4096;

/// Which objects of a kind to read.
#[derive(Clone, Debug)]
pub enum Query {
    /// The one with this key, if it exists.
    Named(Key),
    /// Those that match, in one namespace or in all.
    Selected(Option<String>, Selector),
}

/// Selectors have no name, and so sort first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct QueryId {
    name: String,
    namespace: String,
    selector: String,
    /// Empty for the controller. An answer is never shown to anyone but who got it from the server.
    reader: String,
}

/// Another identity than the controller's, to [read as](super::Context::refer_as).
#[derive(Clone)]
pub struct Reader {
    name: String,
    client: Client,
}

impl Reader {
    /// `client` must act as the user `name`.
    pub fn new(name: String, client: Client) -> Self {
        Self { name, client }
    }

    /// The user's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The client that acts as the user.
    pub fn client(&self) -> Client {
        self.client.clone()
    }
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reader").field(&self.name).finish()
    }
}

impl QueryId {
    fn names_same(&self, other: &Self) -> bool {
        (&self.name, &self.namespace) == (&other.name, &other.namespace)
    }

    fn named(key: &Key) -> Self {
        let namespace = key.namespace().unwrap_or_default().to_owned();
        Self {
            name: key.name().to_owned(),
            namespace,
            selector: String::new(),
            reader: String::new(),
        }
    }
}

struct Entry {
    selector: Option<Selector>,
    answer: Answer,
    readers: usize,
    /// Held while reading, so that a thousand objects that share an input read it once.
    turn: Arc<tokio::sync::Mutex<()>>,
}

enum Answer {
    Stale,
    /// Being read, while these other objects changed.
    Reading(HashSet<Key>),
    Known(Vec<Object>),
}

impl Entry {
    /// Whether a change to `object`, which is in the query's namespace, alters the answer.
    fn is_affected_by(&mut self, object: &Object) -> bool {
        let labels = object.labels().into_iter().map(|(k, v)| (k.to_owned(), v.to_owned()));
        // It may also have just stopped matching.
        self.selector.as_ref().is_none_or(|selector| selector.matches(&labels.collect()))
            || match &mut self.answer {
                Answer::Stale => false,
                Answer::Reading(changed) => {
                    changed.insert(object.key()) && changed.len() > CHANGES_TRACKED
                }
                Answer::Known(objects) => objects.iter().any(|known| known.uid() == object.uid()),
            }
    }
}

struct Answers {
    kind: Kind,
    topics: Topics,
    entries: Mutex<BTreeMap<QueryId, Entry>>,
}

impl Answers {
    fn expire(&self, id: &QueryId, entry: &mut Entry) {
        entry.answer = Answer::Stale;
        self.topics.publish(Topic::new(&self.kind, id), Priority::Fresh);
    }

    fn notice(&self, notice: &Notice<'_>) {
        let mut entries = self.entries.lock();
        let Notice::Changed(object) = notice else {
            entries.values_mut().for_each(|entry| entry.answer = Answer::Stale);
            return self.topics.publish_family(&self.kind, Priority::Background);
        };
        let named = QueryId::named(&object.key());
        for (id, entry) in entries.range_mut(&named..).take_while(|(id, _)| id.names_same(&named)) {
            self.expire(id, entry);
        }
        // For those who read it without a reference.
        self.topics.publish(Topic::new(&self.kind, &named), Priority::Fresh);
        for (id, entry) in entries.iter_mut().take_while(|(id, _)| id.name.is_empty()) {
            let is_near = id.namespace.is_empty() || id.namespace == named.namespace;
            if is_near && entry.is_affected_by(object) {
                self.expire(id, entry);
            }
        }
    }
}

pub(super) struct Input {
    pub objects: Objects,
    feeds: Vec<Feed>,
    answers: Arc<Answers>,
}

impl Input {
    pub fn start(client: &Client, kind: &Kind, namespaces: &[String], topics: &Topics) -> Self {
        let (entries, topics) = (Mutex::default(), topics.clone());
        let answers = Arc::new(Answers { kind: kind.clone(), topics, entries });
        let feed = |namespace: Option<&str>| {
            let answers = Arc::clone(&answers);
            Feed::start_in(client.clone(), kind.clone(), namespace, move |it| answers.notice(&it))
        };
        let feeds = if namespaces.is_empty() || !kind.is_namespaced() {
            vec![feed(None)]
        } else {
            namespaces.iter().map(|namespace| feed(Some(namespace))).collect()
        };
        Self { objects: Objects::new(client.clone(), kind.clone()), feeds, answers }
    }

    /// Returns once every later change will be published.
    pub async fn started(&self) -> Result<(), ApiError> {
        for feed in &self.feeds {
            feed.started().await?;
        }
        Ok(())
    }

    pub fn topic(&self, key: &Key) -> Topic {
        Topic::new(self.objects.kind(), QueryId::named(key))
    }
}

/// A query whose answer is kept in memory, and shared by all who ask it. Made by
/// [`Context::refer`](super::Context::refer).
pub struct Reference {
    input: Arc<Input>,
    /// Unless the controller reads it.
    reader: Option<Box<Objects>>,
    id: QueryId,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Reference {
    pub(super) fn new(input: Arc<Input>, query: Query, reader: Option<&Reader>) -> Self {
        let (mut id, selector) = match query {
            Query::Named(key) => (QueryId::named(&key), None),
            Query::Selected(namespace, selector) => {
                let (name, namespace) = (String::new(), namespace.unwrap_or_default());
                let (text, reader) = (selector.to_string(), String::new());
                (QueryId { name, namespace, selector: text, reader }, Some(selector))
            }
        };
        id.reader.extend(reader.map(Reader::name));
        let reader = reader.map(|it| Box::new(input.objects.clone().with_client(it.client())));
        let fresh = || Entry { selector, answer: Answer::Stale, readers: 0, turn: Arc::default() };
        let mut entries = input.answers.entries.lock();
        let entry = entries.entry(id.clone()).or_insert_with(fresh);
        entry.readers += 1;
        let turn = Arc::clone(&entry.turn);
        drop(entries);
        Self { input, reader, id, turn }
    }

    pub(super) fn topic(&self) -> Topic {
        Topic::new(self.input.objects.kind(), &self.id)
    }

    /// Whether it refers to `object` by name.
    pub fn names(&self, object: &Object) -> bool {
        self.id.names_same(&QueryId::named(&object.key()))
            && object.group_kind() == self.input.objects.kind().group_kind()
    }

    /// The objects referred to. The server is asked only if they may have changed.
    ///
    /// # Errors
    /// If they cannot be watched or read.
    pub async fn read(&self) -> Result<Vec<Object>, ApiError> {
        let answers = &self.input.answers;
        self.input.started().await?;
        let _turn = self.turn.lock().await;
        if let Some(entry) = answers.entries.lock().get_mut(&self.id) {
            if let Answer::Known(objects) = &entry.answer {
                return Ok(objects.clone());
            }
            entry.answer = Answer::Reading(HashSet::new());
        }
        let objects = self.read_live().await?;
        if let Some(entry) = answers.entries.lock().get_mut(&self.id)
            && let Answer::Reading(changed) = &entry.answer
        {
            if objects.iter().any(|object| changed.contains(&object.key())) {
                answers.expire(&self.id, entry);
            } else {
                entry.answer = Answer::Known(objects.clone());
            }
        }
        Ok(objects)
    }

    /// Whether the server still has what was last read. If not, its readers get another pass.
    pub(super) async fn is_current(&self) -> Result<bool, ApiError> {
        let (live, answers) = (self.read_live().await?, &self.input.answers);
        let mut entries = answers.entries.lock();
        let Some(entry) = entries.get_mut(&self.id) else { return Ok(false) };
        let is_current = matches!(&entry.answer, Answer::Known(known) if *known == live);
        if !is_current {
            answers.expire(&self.id, entry);
        }
        Ok(is_current)
    }

    async fn read_live(&self) -> Result<Vec<Object>, ApiError> {
        let QueryId { name, namespace, selector, .. } = &self.id;
        let objects = self.reader.as_deref().unwrap_or(&self.input.objects);
        let namespace = Some(namespace.as_str()).filter(|namespace| !namespace.is_empty());
        if name.is_empty() {
            objects.list_live(namespace, selector).await
        } else {
            Ok(Vec::from_iter(objects.get_live(&Key::new(namespace, name)).await?))
        }
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        let mut entries = self.input.answers.entries.lock();
        let Some(entry) = entries.get_mut(&self.id) else { return };
        entry.readers -= 1;
        if entry.readers == 0 {
            entries.remove(&self.id);
        }
    }
}

impl std::fmt::Debug for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reference").field(self.input.objects.kind()).finish_non_exhaustive()
    }
}
