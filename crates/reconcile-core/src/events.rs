//! Kubernetes Events. Send one when something happens, never because a pass ran.
//!
//! An Event that repeats is counted in place, so a failure that is retried all day leaves one
//! object. Events are best effort: one that cannot be written, as in a terminating namespace, is
//! only logged. It needs the rights to `create` and `patch` `events` in the core group.
//!
//! ```no_run
//! use reconcile_core::{events::Events, object::Object};
//!
//! # async fn example(client: kube::Client, site: &Object) {
//! let events = Events::new(client, "site-controller");
//! events.note(site, "Published", "3 pages are live").await;
//! # }
//! ```

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use k8s_openapi::api::core::v1::Event;
use kube::Client;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    fingerprint::Fingerprint,
    object::{ApiError, Key, Kind, Object, Objects, Patch},
    status::shorten,
};

/// The API's limit on an Event's text.
const MESSAGE_BYTES: usize = 1024;
/// Each of two generations holds this many counts.
const REMEMBERED: usize = 2048;

/// Records Events on behalf of one component.
pub struct Events {
    objects: Objects,
    component: &'static str,
    /// Random, so that an Event of an earlier process, whose count is unknown, is left alone.
    hasher: RandomState,
    counts: Mutex<Counts>,
}

impl Events {
    /// Events whose source is `component`.
    pub fn new(client: Client, component: &'static str) -> Self {
        let objects = Objects::new(client, Kind::of::<Event>()).managed_by(component);
        Self { objects, component, hasher: RandomState::new(), counts: Mutex::default() }
    }

    /// Records and logs a `Normal` Event. The message is cut to 1,024 bytes, and must hold no secret.
    pub async fn note(&self, about: &Object, reason: &str, message: &str) {
        self.record(about, "Normal", reason, message).await;
    }

    /// Like [`note`](Self::note), for a `Warning`.
    pub async fn warn(&self, about: &Object, reason: &str, message: &str) {
        self.record(about, "Warning", reason, message).await;
    }

    async fn record(&self, about: &Object, level: &str, reason: &str, message: &str) {
        let message = shorten(message, MESSAGE_BYTES);
        tracing::info!(object = %about, reason, "{message}");
        match self.write(about, level, reason, &message).await {
            // A conflict means that the Event is there, and only its count was forgotten.
            Err(error) if !error.is_namespace_terminating() && !error.is_conflict() => {
                tracing::warn!(%error, reason, "an Event was lost");
            }
            _ => {}
        }
    }

    async fn write(
        &self,
        about: &Object,
        level: &str,
        reason: &str,
        message: &str,
    ) -> Result<(), ApiError> {
        let identity = self.hasher.hash_one((about.uid(), level, reason, message));
        let stem = about.name().replace(|c: char| !matches!(c, 'a'..='z' | '0'..='9'), "-");
        let name =
            Fingerprint::default().with("event", &json!(identity)).name(stem.trim_matches('-'));
        let key = Key::new(about.namespace().or(Some("default")), &name);
        let (count, now) =
            (self.counts.lock().add(identity), format!("{:.0}", jiff::Timestamp::now()));
        if count > 1 {
            let repeat = json!({"count": count, "lastTimestamp": now});
            match self.objects.patch(&key, Patch::Merge(&repeat)).await {
                // The server drops Events after an hour.
                Err(error) if error.is_not_found() => {}
                answer => return answer.map(drop),
            }
        }
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": key.namespace(), "name": key.name()},
            "involvedObject": {
                "apiVersion": about["apiVersion"],
                "kind": about["kind"],
                "namespace": about.namespace(),
                "name": about.name(),
                "uid": about.uid(),
            },
            "type": level,
            "reason": reason,
            "message": message,
            "source": {"component": self.component},
            "reportingComponent": self.component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": count,
        });
        self.objects.create(&event).await.map(drop)
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Events").field(&self.component).finish()
    }
}

/// How often each recent Event has happened.
#[derive(Default)]
struct Counts {
    young: HashMap<u64, i32>,
    old: HashMap<u64, i32>,
}

impl Counts {
    fn add(&mut self, identity: u64) -> i32 {
        let known = self.young.remove(&identity).or_else(|| self.old.remove(&identity));
        if self.young.len() >= REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        let count = known.unwrap_or_default().saturating_add(1);
        self.young.insert(identity, count);
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeating_event_keeps_its_count_while_memory_stays_bounded() {
        let mut counts = Counts::default();
        for round in 1..=10_000 {
            assert_eq!(counts.add(0), round);
            assert_eq!(counts.add(round.unsigned_abs().into()), 1);
        }
        assert!(counts.young.len() + counts.old.len() <= 2 * REMEMBERED);
    }
}
