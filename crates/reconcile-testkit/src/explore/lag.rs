//! A proxy whose watches can be left behind, showing a version that the server has since replaced.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use super::proxy::{Listener, Proxy, upstream};
use super::traffic::Traffic;
use crate::User;

/// Each watch gets the first change to an object, and none of the later ones.
pub(super) struct Lag {
    uid: Value,
    after: u64,
    as_deleted: bool,
    shown: bool,
}

/// It serves until it is dropped.
pub(crate) struct LaggingProxy {
    traffic: Arc<Mutex<Traffic>>,
    _server: JoinSet<Infallible>,
}

impl LaggingProxy {
    /// Acts as `user` for the holder of `kubeconfig`, which it writes.
    pub async fn start(user: &User, kubeconfig: &Path) -> Self {
        let listener = Listener::bind(kubeconfig, "default").await;
        let traffic = Arc::new(Mutex::new(Traffic::new("", None)));
        let mut server = JoinSet::new();
        server.spawn(listener.serve(Proxy {
            upstream: upstream(user).await,
            admin: user.client(),
            traffic: Arc::clone(&traffic),
            controller: Weak::new(),
        }));
        Self { traffic, _server: server }
    }

    /// Stops watches at the next version of `object`. `as_deleted` gives that version a
    /// `deletionTimestamp`, as a cache may hold after etcd was restored.
    pub fn fall_behind(&self, object: &Value, as_deleted: bool) {
        let (uid, after) = (object["metadata"]["uid"].clone(), version(object));
        self.traffic.lock().lag = Some(Lag { uid, after, as_deleted, shown: false });
    }

    /// Whether any watch has been given that version.
    pub fn has_shown(&self) -> bool {
        self.traffic.lock().lag.as_ref().is_some_and(|lag| lag.shown)
    }

    /// Lets the object's next change through again.
    pub fn catch_up(&self) {
        self.traffic.lock().lag = None;
    }
}

impl Lag {
    /// What a watch gets for `line`. `stopped_at` is the watch's own memory of the last lag.
    pub fn filter(&mut self, line: Bytes, stopped_at: &mut u64) -> Option<Bytes> {
        let mut event: Value = serde_json::from_slice(&line).unwrap_or_default();
        let object = &event["object"];
        if object["metadata"]["uid"] != self.uid || version(object) <= self.after {
            return Some(line);
        }
        if std::mem::replace(stopped_at, self.after) == self.after {
            return None;
        }
        self.shown = true;
        if self.as_deleted {
            let metadata = &mut event["object"]["metadata"];
            metadata["deletionTimestamp"] = metadata["creationTimestamp"].clone();
        }
        Some(format!("{event}\n").into())
    }
}

fn version(object: &Value) -> u64 {
    let text = object["metadata"]["resourceVersion"].as_str();
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}
