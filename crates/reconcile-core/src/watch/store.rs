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
    /// Grows when the watch is interrupted. Versions of different epochs cannot be compared, since
    /// etcd may have been restored in between.
    epoch: u64,
    /// While there is no watch: the keys written in this epoch that the next list may not show yet.
    unlisted: Option<BTreeSet<Key>>,
    unordered: bool,
}

impl Store {
    /// How many complete lists it has taken in.
    pub fn lists(&self) -> u64 {
        self.lists
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Notes that the watch has ended, and that a list will follow.
    pub fn interrupt(&mut self) {
        self.epoch += 1;
        self.begin_list();
    }

    /// Notes that the next list has the last word on all that was written so far.
    pub fn begin_list(&mut self) {
        self.unlisted = Some(BTreeSet::new());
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

    /// Takes in a complete list as of `version`, and returns what differs from the watch's last
    /// view, or from what our writes had led us to believe.
    pub fn relist(&mut self, listed: BTreeMap<Key, Packed>, version: Option<u128>) -> Vec<Step> {
        let unlisted = self.unlisted.take().unwrap_or_default();
        let is_after_list = |key: &Key, ahead: &Ahead| match ahead {
            Ahead::Written(packed) => packed.version > version,
            Ahead::Gone { uid, after } => {
                *after > version || listed.get(key).is_some_and(|packed| packed.uid == *uid)
            }
        };
        let (kept, mut superseded): (BTreeMap<_, _>, _) = std::mem::take(&mut self.ahead)
            .into_iter()
            .partition(|(key, ahead)| unlisted.contains(key) && is_after_list(key, ahead));
        self.ahead = kept;
        let written = |ahead: &Ahead| match ahead {
            Ahead::Written(packed) => Some(packed.clone()),
            Ahead::Gone { .. } => None,
        };
        self.echoes = self.ahead.values().filter_map(|ahead| written(ahead)?.version).collect();

        let mut steps = Vec::new();
        let known = self.seen.keys().chain(superseded.keys());
        let gone: BTreeSet<Key> = known.filter(|key| !listed.contains_key(key)).cloned().collect();
        for key in gone {
            // What only we have seen may be gone by now, and its writer must learn that too.
            let before = self.replace(&key, None).or_else(|| written(superseded.get(&key)?));
            steps.extend(before.map(|before| Step { before: Some(before), after: None }));
        }
        self.newest_seen = version;
        self.unordered = listed.values().any(|packed| packed.version.is_none());
        for (key, packed) in listed {
            let before = self.replace(&key, Some(packed.clone()));
            // If the list shows what the watch last saw, then what we did since has been undone.
            let undone = superseded.remove(&key).is_some_and(|ahead| {
                written(&ahead).is_none_or(|ours| ours.version != packed.version)
            });
            if undone || !before.as_ref().is_some_and(|old| old.reads_like(&packed)) {
                steps.push(Step { before, after: Some(packed) });
            }
        }
        self.lists += 1;
        steps
    }

    /// Takes in the response to a write that began in `epoch`.
    pub fn wrote(&mut self, key: Key, packed: Packed, epoch: u64) {
        let is_current = epoch == self.epoch;
        let (newest_seen, earlier) = match &self.unlisted {
            // All else that we know may be of a history that is lost.
            Some(unlisted) if is_current => (None, unlisted.get(&key)),
            // After a newer list, no event may ever come to retire this entry.
            None if !is_current => return,
            _ => (self.newest_seen, Some(&key)),
        };
        let newest_known = match earlier.and_then(|key| self.ahead.get(key)) {
            Some(Ahead::Written(written)) => written.version,
            Some(Ahead::Gone { uid, .. }) if *uid == packed.uid => return,
            Some(Ahead::Gone { after, .. }) => *after,
            None => None,
        };
        if packed.version <= newest_seen.max(newest_known) {
            return;
        }
        self.echoes.extend(packed.version);
        if is_current {
            self.put_ahead(key, Ahead::Written(packed));
        } else if self.unlisted.as_ref().is_some_and(|unlisted| !unlisted.contains(&key)) {
            self.ahead.insert(key, Ahead::Written(packed));
        }
    }

    /// Hides the object with this UID until the watch reports it gone or replaced.
    pub fn forget(&mut self, key: Key, uid: &str) {
        if let Some(known) = self.get(&key).filter(|known| &*known.uid == uid) {
            let gone = Ahead::Gone { uid: Arc::clone(&known.uid), after: known.version };
            self.put_ahead(key, gone);
        }
    }

    fn put_ahead(&mut self, key: Key, ahead: Ahead) {
        if let Some(unlisted) = &mut self.unlisted {
            unlisted.insert(key.clone());
        }
        self.ahead.insert(key, ahead);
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
        relist(&mut store, packed);
        store
    }

    /// Takes in a list that shows nothing newer than `packed`.
    fn relist(store: &mut Store, packed: Packed) -> Vec<Step> {
        let version = packed.version;
        store.interrupt();
        store.relist(BTreeMap::from([(key(), packed)]), version)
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

        store.interrupt();
        store.relist(BTreeMap::new(), Some(5));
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
        let steps = relist(&mut store, at("u", "1"));
        assert_eq!(steps.len(), 1);
        assert_eq!(&*steps[0].before.as_ref().unwrap().uid, "w");
        assert!(steps[0].after.is_none());
    }

    #[test]
    fn a_list_of_restored_objects_overrules_our_writes_and_deletions() {
        let accidents: [fn(&mut Store); 2] =
            [|store| store.wrote(key(), at("u", "90"), 1), |store| store.forget(key(), "u")];
        for accident in accidents {
            let mut store = listed(at("u", "5"));
            accident(&mut store);
            assert_eq!(relist(&mut store, at("u", "5")).len(), 1);
            // A response from before the restore.
            store.wrote(key(), at("u", "91"), 1);
            assert_eq!(shown(&store), Some(5));
            store.wrote(key(), at("u", "6"), store.epoch());
            assert_eq!(shown(&store), Some(6));
            assert!(!store.observe(&key(), at("u", "90"), false).1, "another's write is no echo");
        }
    }

    #[test]
    fn what_we_do_during_a_list_shows_at_once_and_outlives_it() {
        let mut store = listed(at("u", "80"));
        store.wrote(key(), at("u", "90"), 1);
        store.interrupt();
        store.wrote(key(), at("u", "7"), store.epoch());
        store.wrote(key(), at("u", "91"), 1);
        assert_eq!(shown(&store), Some(7));
        store.relist(BTreeMap::from([(key(), at("u", "5"))]), Some(6));
        assert_eq!(shown(&store), Some(7));
        assert!(store.observe(&key(), at("u", "7"), false).1);

        store.interrupt();
        store.forget(key(), "u");
        store.relist(BTreeMap::from([(key(), at("u", "7"))]), Some(7));
        assert_eq!(shown(&store), None);
        store.observe(&key(), at("u", "8"), true);
        assert!(store.ahead.is_empty());
    }

    #[test]
    fn a_list_reports_a_new_default_though_the_version_is_the_same() {
        let reading = |json: &str| with_text("u", "1", json);
        let mut store = listed(reading(r#"{"kind":"A","spec":{}}"#));
        let mut steps = |json| relist(&mut store, reading(json)).len();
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
