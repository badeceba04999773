//! Who to wake when an object changes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use reconcile_core::{
    object::{GroupKind, Key, Kind},
    pace::{Priority, Queue},
};

type Read = (GroupKind, Key);

/// What each key of a queue read in its last pass. A pass [`restart`](Self::restart)s, and then
/// [`note`](Self::note)s each object before it reads it, so that no change is missed.
#[derive(Clone)]
pub struct Readers {
    queue: Queue<Key>,
    links: Arc<Mutex<Links>>,
}

#[derive(Default)]
struct Links {
    readers: HashMap<Read, BTreeSet<Key>>,
    reads: HashMap<Key, Vec<Read>>,
}

impl Readers {
    pub fn new(queue: Queue<Key>) -> Self {
        Self { queue, links: Arc::default() }
    }

    pub fn restart(&self, reader: &Key) {
        let mut links = self.links.lock();
        for read in links.reads.remove(reader).unwrap_or_default() {
            if links.readers.get_mut(&read).is_some_and(|all| all.remove(reader) && all.is_empty())
            {
                links.readers.remove(&read);
            }
        }
    }

    pub fn note(&self, reader: &Key, kind: &Kind, object: &Key) {
        let read = (kind.group_kind(), object.clone());
        let mut links = self.links.lock();
        if links.readers.entry(read.clone()).or_default().insert(reader.clone()) {
            links.reads.entry(reader.clone()).or_default().push(read);
        }
    }

    pub fn changed(&self, kind: &Kind, object: Key) {
        let readers = self.links.lock().readers.get(&(kind.group_kind(), object)).cloned();
        for reader in readers.unwrap_or_default() {
            self.queue.add(reader, Priority::Fresh);
        }
    }

    /// Wakes every reader of a kind, after a gap in its watch.
    pub fn all_changed(&self, kind: &Kind) {
        let kind = kind.group_kind();
        let links = self.links.lock();
        let of_kind = links.readers.iter().filter(|((read, _), _)| *read == kind);
        for reader in of_kind.flat_map(|(_, readers)| readers) {
            self.queue.add(reader.clone(), Priority::Background);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::kinds;

    #[test]
    fn only_what_the_last_pass_read_wakes_a_reader() {
        let queue = Queue::default();
        let readers = Readers::new(queue.clone());
        let [reader, old, new] = ["reader", "old", "new"].map(|name| Key::new(Some("ns"), name));
        readers.note(&reader, &kinds::program(), &old);
        readers.restart(&reader);
        readers.note(&reader, &kinds::program(), &new);
        readers.changed(&kinds::program(), old);
        readers.changed(&kinds::stack(), new.clone());
        assert_eq!(queue.stats().depth, 0);
        readers.changed(&kinds::program(), new);
        assert_eq!(queue.stats().depth, 1);

        readers.restart(&reader);
        let links = readers.links.lock();
        assert!(links.readers.is_empty() && links.reads.is_empty());
    }
}
