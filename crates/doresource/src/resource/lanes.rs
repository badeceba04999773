//! A limit on the workers that one tenant's provider can hold, so that a hung plugin delays nobody
//! else. A resource that finds its lane full gives its worker back and is queued again in turn.

use std::{
    collections::HashMap,
    pin::pin,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use reconcile_core::{
    driver::Target,
    object::{Key, Object},
    pace::{Priority, Queue},
    status::Truth,
};

use super::annotations;

#[derive(Default)]
struct Lane {
    running: usize,
    /// Changes overtake polls here as they do in the controller's queue.
    waiting: Queue<Key>,
}

impl Lane {
    fn next(&self) -> Option<Key> {
        let next = pin!(self.waiting.next()).poll(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(turn) = next else { return None };
        let key = turn.key().clone();
        turn.done();
        Some(key)
    }
}

pub struct Lanes {
    width: usize,
    queue: Queue<Target>,
    busy: Mutex<HashMap<String, Lane>>,
}

/// A place in a lane, held until dropped.
pub struct Place<'a> {
    lanes: &'a Lanes,
    name: String,
}

impl Lanes {
    pub fn new(width: usize, queue: Queue<Target>) -> Self {
        Self { width, queue, busy: Mutex::default() }
    }

    pub fn enter(&self, name: String, key: &Key, priority: Priority) -> Option<Place<'_>> {
        let mut lanes = self.busy.lock();
        let lane = lanes.entry(name.clone()).or_default();
        if lane.running >= self.width {
            lane.waiting.add(key.clone(), priority);
            return None;
        }
        lane.waiting.retire(key);
        lane.running += 1;
        Some(Place { lanes: self, name })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lanes = self.lanes.busy.lock();
        let Some(lane) = lanes.get_mut(&self.name) else { return };
        lane.running -= 1;
        let wake = |key: Key| self.lanes.queue.add(key.into(), Priority::Fresh);
        if lane.running > 0 {
            lane.next().into_iter().for_each(wake);
        } else if let Some(lane) = lanes.remove(&self.name) {
            // A woken resource may have been deleted, and then nobody would wake the rest.
            std::iter::from_fn(|| lane.next()).for_each(wake);
        }
    }
}

/// Fresh while a user waits for an answer, or for a create that has failed. Polls and other retries
/// are background work.
pub fn priority(object: &Object) -> Priority {
    let is_answered = object.current_condition("Synced").is_some_and(|synced| {
        synced.status == Truth::True || (synced.status == Truth::False && object.is_true("Ready"))
    });
    if is_answered && !object.is_terminating() && !annotations::is_read_requested(object) {
        Priority::Background
    } else {
        Priority::Fresh
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Priority::*, *};
    use crate::api::names;

    #[tokio::test]
    async fn a_full_lane_holds_up_only_its_own_and_wakes_all_of_them() {
        let queue = Queue::default();
        let lanes = Lanes::new(2, queue.clone());
        let enter = |lane: &str, name| lanes.enter(lane.into(), &Key::new(None, name), Fresh);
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
        let lanes = Lanes::new(2, queue.clone());
        let enter =
            |name: &str, priority| lanes.enter("one".into(), &Key::new(None, name), priority);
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
            order += work.key().key.name();
            place = enter(work.key().key.name(), Fresh);
            work.done();
        }
        assert_eq!(order, "ctuvwxyazb");
        drop(place);
        assert_eq!(queue.stats().depth, 0);
    }

    #[test]
    fn only_what_has_had_its_answer_is_background_work() {
        let of = |mut metadata: Value, synced: Option<(&str, i64)>| {
            metadata["generation"] = json!(2);
            let conditions = Vec::from_iter(synced.map(|(status, generation)| {
                json!({"type": "Synced", "status": status, "observedGeneration": generation})
            }));
            let status = json!({"conditions": conditions, "lastHandledReconcileAt": "noon"});
            priority(&Object::new(json!({"metadata": metadata, "status": status})))
        };
        let synced = Some(("True", 2));
        let requested = |at| json!({"annotations": {names::RECONCILE_REQUESTED_AT: at}});
        assert_eq!(of(json!({}), synced), Background);
        assert_eq!(of(requested("noon"), synced), Background);
        assert_eq!(of(requested("dusk"), synced), Fresh);
        assert_eq!(of(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), synced), Fresh);
        for unanswered in [None, Some(("True", 1)), Some(("Unknown", 2))] {
            assert_eq!(of(json!({}), unanswered), Fresh);
        }
    }

    #[test]
    fn of_retries_only_a_create_overtakes_polls() {
        let failing = |ready: &str| {
            let conditions = json!([
                {"type": "Ready", "status": ready},
                {"type": "Synced", "status": "False", "observedGeneration": 1},
            ]);
            let status = json!({"conditions": conditions});
            priority(&Object::new(json!({"metadata": {"generation": 1}, "status": status})))
        };
        assert_eq!((failing("False"), failing("True")), (Fresh, Background));
    }
}
