//! What one watch has seen, overlaid with our writes that it has not yet reported.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    ops::Deref,
    sync::{Arc, LazyLock},
};

use serde_json::{Map, Value};

use super::text::Text;
use crate::object::{Key, Kind, Object, parse};

#[derive(Clone)]
pub(super) struct Packed(Arc<Entry>);

pub(super) struct Entry {
    json: Text,
    uid: Arc<str>,
    /// `None` on a server whose versions are not integers, and so cannot be ordered.
    version: Option<u128>,
    terms: Box<[Term]>,
    /// The text of a trimmed object no longer shows this.
    truncated: bool,
}

/// An index term, as a hash with a secret key: too wide to collide by chance or by design.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Term([u64; 2]);

impl Term {
    fn of(text: &str) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self([0_u8, 1].map(|half| KEY.hash_one((half, text))))
    }
}

impl Deref for Packed {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0
    }
}

impl Packed {
    pub fn new(object: &Object, json: Text, terms: &[String]) -> Self {
        Self(Arc::new(Entry {
            json,
            uid: object.uid().into(),
            version: version_of(object),
            terms: terms.iter().map(|term| Term::of(term)).collect(),
            truncated: object.is_truncated(),
        }))
    }

    pub fn unpack(&self, kind: &Kind) -> Option<Object> {
        Some(parse::object(&self.json.expand()?, kind).ok()?.truncated_if(self.truncated))
    }

    /// One version can read differently after its CRD has changed.
    fn reads_like(&self, other: &Self) -> bool {
        if self.version.is_none() || self.version != other.version {
            return false;
        }
        // Built-in kinds have these in events, but not in lists.
        let content = |json: Option<String>| {
            let mut fields: Map<String, Value> = serde_json::from_str(&json?).ok()?;
            fields.retain(|name, _| name != "apiVersion" && name != "kind");
            Some(fields)
        };
        let (ours, theirs) = (self.json.expand(), other.json.expand());
        ours == theirs || content(ours) == content(theirs)
    }
}

pub(super) fn version_of(object: &Object) -> Option<u128> {
    object.resource_version().parse().ok()
}

enum Ahead {
    Written(Packed),
    Gone { uid: Arc<str>, after: Option<u128> },
}

/// One object's step, for the change handler.
pub(super) struct Step {
    pub before: Option<Packed>,
    pub after: Option<Packed>,
}

#[derive(Default)]
pub(super) struct Store {
    seen: BTreeMap<Key, Packed>,
    /// By the first half of a term. Most have few objects, so a set for each would be mostly empty.
    index: BTreeSet<(u64, Key)>,
    ahead: BTreeMap<Key, Ahead>,
    /// The versions that our writes have returned, and that the watch has yet to reach.
    echoes: BTreeSet<u128>,
    newest_seen: Option<u128>,
    lists: u64,
    unordered: bool,
}

impl Store {
    /// How many complete lists it has taken in.
    pub fn lists(&self) -> u64 {
        self.lists
    }

    pub fn is_reliable(&self) -> bool {
        self.lists > 0 && !self.unordered
    }

    pub fn get(&self, key: &Key) -> Option<&Packed> {
        match self.ahead.get(key) {
            Some(Ahead::Written(packed)) => Some(packed),
            Some(Ahead::Gone { .. }) => None,
            None => self.seen.get(key),
        }
    }

    pub fn keys(&self, namespace: Option<&str>) -> BTreeSet<&Key> {
        let from = Key::new(namespace, "");
        let inside = |key: &&Key| namespace.is_none() || key.namespace() == namespace;
        let seen = self.seen.range(&from..).map(|(key, _)| key).take_while(inside);
        seen.chain(self.ahead.keys().filter(inside)).filter(|key| self.get(key).is_some()).collect()
    }

    pub fn indexed(&self, term: &str) -> BTreeSet<&Key> {
        let term @ Term([hash, _]) = Term::of(term);
        let filed = self.index.range((hash, Key::new(None, ""))..).take_while(|it| it.0 == hash);
        let candidates = filed.map(|(_, key)| key).chain(self.ahead.keys());
        let has_term = |packed: &Packed| packed.terms.contains(&term);
        candidates.filter(|key| self.get(key).is_some_and(has_term)).collect()
    }

    pub fn is_echo(&self, version: Option<u128>) -> bool {
        version.is_some_and(|version| self.echoes.contains(&version))
    }

    /// The response to our last write, if it has this version. Its echo need not be packed again.
    pub fn written(&self, key: &Key, version: Option<u128>) -> Option<&Packed> {
        match self.ahead.get(key)? {
            Ahead::Written(packed) if packed.version == version => Some(packed),
            _ => None,
        }
    }

    /// Takes in a watch event. Returns what it replaces, and whether it echoes our own write.
    pub fn observe(&mut self, key: &Key, packed: Packed, gone: bool) -> (Option<Packed>, bool) {
        let version = packed.version;
        let echo = !gone && self.is_echo(version);
        if let Some(Ahead::Gone { uid, after }) = self.ahead.get(key)
            && ((gone && *uid == packed.uid) || (*uid != packed.uid && version > *after))
        {
            self.ahead.remove(key);
        }
        // Any later event proves that the watch has passed a write, even one that its filter hides.
        self.ahead.retain(|_, ahead| !matches!(ahead, Ahead::Written(p) if p.version <= version));
        self.echoes.retain(|echo| Some(*echo) > version);
        self.unordered |= version.is_none();
        self.newest_seen = self.newest_seen.max(version);
        (self.replace(key, (!gone).then_some(packed)), echo)
    }

    /// Takes in a complete list, and returns what differs from the watch's last view.
    pub fn relist(&mut self, listed: BTreeMap<Key, Packed>) -> Vec<Step> {
        let mut steps = Vec::new();
        // What only we have seen may be gone by now, and its writer must learn that too.
        for (key, ahead) in std::mem::take(&mut self.ahead) {
            if let Ahead::Written(packed) = ahead
                && !listed.contains_key(&key)
                && !self.seen.contains_key(&key)
            {
                steps.push(Step { before: Some(packed), after: None });
            }
        }
        let gone: Vec<Key> =
            self.seen.keys().filter(|key| !listed.contains_key(key)).cloned().collect();
        for key in gone {
            steps.push(Step { before: self.replace(&key, None), after: None });
        }
        self.newest_seen = listed.values().map(|packed| packed.version).max().flatten();
        self.unordered = listed.values().any(|packed| packed.version.is_none());
        for (key, packed) in listed {
            let before = self.replace(&key, Some(packed.clone()));
            if !before.as_ref().is_some_and(|old| old.reads_like(&packed)) {
                steps.push(Step { before, after: Some(packed) });
            }
        }
        self.echoes.clear();
        self.lists += 1;
        steps
    }

    /// Takes in the response to a write that began when `lists` lists had been taken in.
    pub fn wrote(&mut self, key: Key, packed: Packed, lists: u64) {
        // After a newer list, no event may ever come to retire this entry.
        let watch_will_report = lists == self.lists && packed.version > self.newest_seen;
        let newest_known = match self.ahead.get(&key) {
            Some(Ahead::Written(written)) => written.version,
            Some(Ahead::Gone { uid, .. }) if *uid == packed.uid => return,
            Some(Ahead::Gone { after, .. }) => *after,
            None => None,
        };
        if watch_will_report && packed.version > newest_known {
            self.echoes.extend(packed.version);
            self.ahead.insert(key, Ahead::Written(packed));
        }
    }

    /// Hides the object with this UID until the watch reports it gone or replaced.
    pub fn forget(&mut self, key: Key, uid: &str) {
        if let Some(known) = self.get(&key).filter(|known| &*known.uid == uid) {
            let gone = Ahead::Gone { uid: Arc::clone(&known.uid), after: known.version };
            self.ahead.insert(key, gone);
        }
    }

    fn replace(&mut self, key: &Key, packed: Option<Packed>) -> Option<Packed> {
        let before = self.seen.remove(key);
        for &Term([hash, _]) in before.iter().flat_map(|old| &old.terms) {
            self.index.remove(&(hash, key.clone()));
        }
        if let Some(packed) = packed {
            for &Term([hash, _]) in &packed.terms {
                self.index.insert((hash, key.clone()));
            }
            self.seen.insert(key.clone(), packed);
        }
        before
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::text::Compressor, *};

    fn key() -> Key {
        Key::new(Some("ns"), "a")
    }

    fn at(uid: &str, version: &str) -> Packed {
        with_text(uid, version, "{}")
    }

    fn with_text(uid: &str, version: &str, json: &str) -> Packed {
        let object = Object::new(json!({"metadata": {"uid": uid, "resourceVersion": version}}));
        Packed::new(&object, Compressor::default().compress(json), &[format!("term-{uid}")])
    }

    fn listed(packed: Packed) -> Store {
        let mut store = Store::default();
        store.relist(BTreeMap::from([(key(), packed)]));
        store
    }

    fn shown(store: &Store) -> Option<u128> {
        store.get(&key()).and_then(|packed| packed.version)
    }

    #[test]
    fn a_write_hides_older_events_until_the_watch_catches_up() {
        let mut store = listed(at("u", "9"));
        store.wrote(key(), at("u", "100"), 1);
        assert_eq!([10, 100].map(|at| store.written(&key(), Some(at)).is_some()), [false, true]);
        let (before, echo) = store.observe(&key(), at("u", "10"), false);
        assert_eq!((before.unwrap().version, echo, shown(&store)), (Some(9), false, Some(100)));
        let (before, echo) = store.observe(&key(), at("u", "100"), false);
        assert_eq!((before.unwrap().version, echo), (Some(10), true));
        assert!(store.ahead.is_empty());
    }

    #[test]
    fn a_late_response_does_not_bring_back_a_deleted_object() {
        let mut store = listed(at("u", "1"));
        store.observe(&key(), at("u", "3"), true);
        store.wrote(key(), at("u", "2"), 1);
        assert_eq!(shown(&store), None);

        store.relist(BTreeMap::new());
        store.wrote(key(), at("u", "7"), 1);
        assert_eq!(shown(&store), None);
    }

    #[test]
    fn a_deletion_is_remembered_by_uid() {
        let mut store = listed(at("old", "1"));
        store.forget(key(), "another");
        assert_eq!(shown(&store), Some(1));
        store.forget(key(), "old");
        store.observe(&key(), at("old", "2"), false);
        assert_eq!(shown(&store), None);
        assert!(store.indexed("term-old").is_empty());

        store.observe(&key(), at("old", "3"), true);
        store.observe(&key(), at("new", "4"), false);
        assert_eq!(shown(&store), Some(4));
        assert_eq!((store.index.len(), store.indexed("term-new").len()), (1, 1));
        assert!(store.ahead.is_empty());
    }

    #[test]
    fn a_list_reports_only_what_differs_including_our_vanished_writes() {
        let mut store = listed(at("u", "1"));
        store.wrote(Key::new(Some("ns"), "b"), at("w", "2"), 1);
        assert_eq!(store.keys(Some("ns")).len(), 2);
        assert_eq!(store.indexed("term-w").len(), 1);
        let steps = store.relist(BTreeMap::from([(key(), at("u", "1"))]));
        assert_eq!(steps.len(), 1);
        assert_eq!(&*steps[0].before.as_ref().unwrap().uid, "w");
        assert!(steps[0].after.is_none());
    }

    #[test]
    fn a_list_reports_a_new_default_though_the_version_is_the_same() {
        let reading = |json: &str| with_text("u", "1", json);
        let mut store = listed(reading(r#"{"kind":"A","spec":{}}"#));
        let mut steps = |json| store.relist(BTreeMap::from([(key(), reading(json))])).len();
        assert_eq!(steps(r#"{"spec":{}}"#), 0);
        assert_eq!(steps(r#"{"spec":{"size":1}}"#), 1);
    }

    #[test]
    fn versions_that_are_not_integers_make_it_unreliable() {
        assert!(!Store::default().is_reliable());
        assert!(listed(at("u", "1")).is_reliable());
        assert!(!listed(at("u", "opaque")).is_reliable());
    }
}
