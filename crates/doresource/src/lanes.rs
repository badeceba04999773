//! A limit on the workers that one tenant's provider can hold, so that a hung plugin delays nobody
//! else. A resource that finds its lane full gives its worker back and is queued again in turn.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use reconcile_core::{
    object::Key,
    pace::{Priority, Queue},
};

#[derive(Default)]
struct Lane {
    running: usize,
    waiting: BTreeSet<Key>,
    /// The waiter last woken. Going round from there starves none.
    woken: Option<Key>,
}

pub struct Lanes {
    width: usize,
    queue: Queue<Key>,
    busy: Mutex<HashMap<String, Lane>>,
}

/// A place in a lane, held until dropped.
pub struct Place<'a> {
    lanes: &'a Lanes,
    name: String,
}

impl Lanes {
    pub fn new(width: usize, queue: Queue<Key>) -> Self {
        Self { width, queue, busy: Mutex::default() }
    }

    pub fn enter(&self, name: String, key: &Key) -> Option<Place<'_>> {
        let mut lanes = self.busy.lock();
        let lane = lanes.entry(name.clone()).or_default();
        if lane.running >= self.width {
            lane.waiting.insert(key.clone());
            return None;
        }
        lane.waiting.remove(key);
        lane.running += 1;
        Some(Place { lanes: self, name })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lanes = self.lanes.busy.lock();
        let Some(lane) = lanes.get_mut(&self.name) else { return };
        lane.running -= 1;
        let wake = |key| self.lanes.queue.add(key, Priority::Fresh);
        if lane.running == 0 {
            // A woken resource may have been deleted, and then nobody would wake the rest.
            lanes.remove(&self.name).into_iter().flat_map(|lane| lane.waiting).for_each(wake);
            return;
        }
        let onward = lane.woken.as_ref().and_then(|last| lane.waiting.range(last..).next());
        if let Some(next) = onward.or(lane.waiting.first()).cloned() {
            lane.waiting.remove(&next);
            lane.woken = Some(next.clone());
            wake(next);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_full_lane_holds_up_only_its_own_and_wakes_all_of_them() {
        let queue = Queue::default();
        let lanes = Lanes::new(2, queue.clone());
        let enter = |lane: &str, name| lanes.enter(lane.into(), &Key::new(None, name));
        let (first, second) = (enter("hung", "a").unwrap(), enter("hung", "b").unwrap());
        assert!(["c", "d", "e"].iter().all(|name| enter("hung", name).is_none()));
        assert!(enter("healthy", "f").is_some());
        drop(first);
        assert_eq!(queue.stats().depth, 1);
        drop(second);
        assert_eq!(queue.stats().depth, 3);
        assert!(lanes.busy.lock().is_empty());
    }
}
