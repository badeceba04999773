//! A limit on the workers that one dependency can hold.

use std::{collections::HashMap, hash::Hash};

use futures::FutureExt;
use parking_lot::Mutex;

use super::{Priority, Queue};

/// Lets only so many passes use each of some dependencies at once, so that one which hangs delays
/// nobody else. It is for a dependency that a pass learns from its object, where a
/// [fair](Queue::fair) queue sees only keys.
///
/// A pass that finds its dependency's lane full gives its worker back, and is queued again in turn.
#[derive(Debug)]
pub struct Limiter<K> {
    width: usize,
    queue: Queue<K>,
    busy: Mutex<HashMap<String, Lane<K>>>,
}

#[derive(Debug)]
struct Lane<K> {
    running: usize,
    /// Changes overtake polls here as they do in the controller's queue.
    waiting: Queue<K>,
}

/// A place in a lane, held until dropped.
#[derive(Debug)]
#[must_use]
pub struct Permit<'a, K: Clone + Eq + Hash> {
    limiter: &'a Limiter<K>,
    lane: String,
}

impl<K: Clone + Eq + Hash> Limiter<K> {
    /// Lanes of `width` places each, for the keys of `queue`.
    pub fn new(width: usize, queue: Queue<K>) -> Self {
        Self { width: width.max(1), queue, busy: Mutex::default() }
    }

    /// A place in `lane`. If there is none, `key` is queued when its turn comes.
    pub fn enter(&self, lane: String, key: K, priority: Priority) -> Option<Permit<'_, K>> {
        let mut busy = self.busy.lock();
        let empty = || Lane { running: 0, waiting: Queue::default() };
        let Lane { running, waiting } = busy.entry(lane.clone()).or_insert_with(empty);
        if *running >= self.width {
            waiting.add(key, priority);
            return None;
        }
        waiting.retire(&key);
        *running += 1;
        Some(Permit { limiter: self, lane })
    }
}

impl<K: Clone + Eq + Hash> Drop for Permit<'_, K> {
    fn drop(&mut self) {
        let mut busy = self.limiter.busy.lock();
        let Some(lane) = busy.get_mut(&self.lane) else { return };
        lane.running -= 1;
        // A woken object may have been deleted, so the last to leave wakes all the rest.
        let turns = if lane.running > 0 { 1 } else { usize::MAX };
        for turn in std::iter::from_fn(|| lane.waiting.next().now_or_never()).take(turns) {
            self.limiter.queue.add(turn.key().clone(), Priority::Fresh);
            turn.done();
        }
        if lane.running == 0 {
            busy.remove(&self.lane);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Priority::*, *};

    #[tokio::test]
    async fn a_full_lane_holds_up_only_its_own_and_wakes_all_of_them() {
        let queue = Queue::default();
        let lanes = Limiter::new(2, queue.clone());
        let enter = |lane: &str, name| lanes.enter(lane.into(), name, Fresh);
        let (first, second) = (enter("hung", "a").unwrap(), enter("hung", "b").unwrap());
        assert!(["c", "d", "e"].iter().all(|name| enter("hung", name).is_none()));
        assert!(enter("healthy", "f").is_some());
        drop(first);
        assert_eq!(queue.stats().depth, 1);
        drop(second);
        assert_eq!(queue.stats().depth, 3);
        assert!(lanes.busy.lock().is_empty());
    }

    #[tokio::test]
    async fn changes_overtake_polls_without_starving_them() {
        let queue = Queue::default();
        let lanes = Limiter::new(2, queue.clone());
        let enter = |name, priority| lanes.enter("one".into(), name, priority);
        let (_hung, mut place) = (enter("hung", Fresh), enter("first", Fresh));
        for name in ["a", "b", "c"] {
            assert!(enter(name, Background).is_none());
        }
        // "c" is edited while it waits for its poll.
        for name in ["c", "t", "u", "v", "w", "x", "y", "z"] {
            assert!(enter(name, Fresh).is_none());
        }
        let mut order = String::new();
        for _ in 0..10 {
            drop(place);
            let work = queue.next().await;
            order += work.key();
            place = enter(*work.key(), Fresh);
            work.done();
        }
        assert_eq!(order, "ctuvwxyazb");
        drop(place);
        assert_eq!(queue.stats().depth, 0);
    }
}
