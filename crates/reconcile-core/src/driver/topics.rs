//! Whom to wake when something changes.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, RandomState},
    ops::RangeInclusive,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;

use super::Target;
use crate::pace::{Priority, Queue};

/// Something that can change. It is only a hash: a collision costs one needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Topic {
    family: u64,
    item: u64,
}

impl Topic {
    pub fn new(family: impl Hash, item: impl Hash) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self { family: KEY.hash_one(family), item: KEY.hash_one(item) }
    }
}

type Entry = (Topic, u64);

#[derive(Clone, Default)]
pub(super) struct Topics(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    subscribers: BTreeMap<Entry, (Queue<Target>, Target)>,
    issued: u64,
}

/// One object's interest in one topic. It ends when this is dropped.
pub(super) struct Subscription {
    topics: Topics,
    entry: Entry,
}

impl Topics {
    pub fn subscribe(&self, topic: Topic, queue: &Queue<Target>, target: &Target) -> Subscription {
        let mut table = self.0.lock();
        table.issued += 1;
        let entry = (topic, table.issued);
        table.subscribers.insert(entry, (queue.clone(), target.clone()));
        Subscription { topics: self.clone(), entry }
    }

    pub fn publish(&self, topic: Topic, priority: Priority) {
        self.wake((topic, 0)..=(topic, u64::MAX), priority);
    }

    /// After a gap in a watch, anything in it may have changed.
    pub fn publish_family(&self, family: impl Hash, priority: Priority) {
        let topic = Topic::new(family, ());
        let [first, last] = [0, u64::MAX].map(|end| (Topic { item: end, ..topic }, end));
        self.wake(first..=last, priority);
    }

    fn wake(&self, entries: RangeInclusive<Entry>, priority: Priority) {
        for (_, (queue, target)) in self.0.lock().subscribers.range(entries) {
            queue.add(target.clone(), priority);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.topics.0.lock().subscribers.remove(&self.entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Key;

    #[tokio::test]
    async fn a_change_wakes_those_who_still_subscribe_to_it_and_a_gap_wakes_its_whole_family() {
        let (topics, queue) = (Topics::default(), Queue::default());
        let subscribe = |family, item| {
            topics.subscribe(Topic::new(family, item), &queue, &Key::new(None, item).into())
        };
        let _held = [subscribe("Secret", "a"), subscribe("Secret", "b"), subscribe("Pod", "c")];
        drop(subscribe("Secret", "d"));

        topics.publish(Topic::new("Secret", "d"), Priority::Fresh);
        assert_eq!(queue.stats().depth, 0);
        topics.publish(Topic::new("Secret", "a"), Priority::Fresh);
        assert_eq!(queue.stats().depth, 1);
        topics.publish_family("Secret", Priority::Fresh);
        assert_eq!(queue.stats().depth, 2);
    }
}
