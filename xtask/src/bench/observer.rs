//! Sees a change as it happens. Polling would add its own delay, and load the server.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::stream::{BoxStream, StreamExt};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use reconcile_testkit::{Scope, condition};
use serde_json::Value;

/// How long one more object may take.
const PATIENCE: Duration = Duration::from_mins(10);

pub struct Observer {
    kind: String,
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
}

impl Observer {
    /// Returns once it has passed over the objects that exist.
    pub async fn start(ns: &Scope, api_version: &str, kind: &str) -> Result<Self> {
        let api = ns.api(api_version, kind).await;
        let mut events = watcher(api, watcher::Config::default()).default_backoff().boxed();
        while !matches!(events.next().await.context("the watch ended")??, Event::InitDone) {}
        Ok(Self { kind: kind.to_owned(), events })
    }

    /// Waits until `count` different objects have been seen to be as `wanted`, apart from metadata.
    pub async fn until(&mut self, count: usize, wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let (mut seen, mut deadline) = (HashSet::new(), tokio::time::Instant::now() + PATIENCE);
        while seen.len() < count {
            let Ok(event) = tokio::time::timeout_at(deadline, self.events.next()).await else {
                bail!("only {} of {count} {}s got there", seen.len(), self.kind);
            };
            // After an error the watcher lists again, so nothing is missed.
            if let Ok(Event::Apply(object) | Event::InitApply(object)) =
                event.context("the watch ended")?
                && wanted(&object.data)
                && seen.insert(object.name_any())
            {
                deadline = tokio::time::Instant::now() + PATIENCE;
            }
        }
        Ok(())
    }
}

pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}
