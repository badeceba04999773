//! Feeds a cache from kube's watcher.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    core::{ApiResource, DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::{sync::watch, time::Instant};

use super::{
    Change, Origin,
    cache::{Health, Partition, Shared},
    store::{Packed, Step, version_of},
};
use crate::{
    object::{ApiError, Key, Object, parse},
    pace::Backoff,
};

/// An object that is still text, so that a page of them is small and no shape can fail it.
#[derive(Clone, Debug)]
pub(super) struct Raw {
    pub json: Box<RawValue>,
    meta: ObjectMeta,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: Option<String>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let resource_version = head.metadata.resource_version;
        Ok(Self { json, meta: ObjectMeta { resource_version, ..ObjectMeta::default() } })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// Spaces out a watch's retries, and starts afresh after a calm stretch.
#[derive(Default)]
pub(super) struct Retries {
    failures: u32,
    last: Option<Instant>,
}

impl Retries {
    const LONGEST: Duration = Duration::from_secs(10);

    pub async fn after(&mut self, error: &ApiError, health: &watch::Sender<Health>) {
        if self.last.is_some_and(|last| last.elapsed() > 3 * Self::LONGEST) {
            self.failures = 0;
        }
        // An expired version is routine, and an outage needs one line, not one per attempt.
        if self.failures == 0 && error.code() != Some(410) {
            tracing::warn!(%error, "watch failed; retrying");
        }
        if *health.borrow() != Some(Ok(())) {
            health.send_replace(Some(Err(error.clone())));
        }
        self.failures = self.failures.saturating_add(1);
        self.last = Some(Instant::now());
        let backoff = Backoff::new(Duration::from_millis(200), Self::LONGEST);
        tokio::time::sleep(backoff.delay(self.failures)).await;
    }
}

pub(super) async fn first_verdict(health: &watch::Sender<Health>) -> Result<(), ApiError> {
    let mut updates = health.subscribe();
    let verdict = updates.wait_for(Option::is_some).await.ok().and_then(|health| health.clone());
    verdict.unwrap_or(Ok(()))
}

pub(super) async fn run(shared: Arc<Shared>, partition: usize) {
    let (watch, partition) = (&shared.watch, &shared.partitions[partition]);
    let client = partition.link.observing(watch.client.clone());
    let api: Api<Raw> = match &partition.namespace {
        Some(name) => Api::namespaced_with(client, name, watch.kind.resource()),
        None => Api::all_with(client, watch.kind.resource()),
    };
    let config = watcher::Config {
        label_selector: watch.labels.clone(),
        field_selector: watch.fields.clone(),
        page_size: Some(watch.page_size),
        ..watcher::Config::default()
    };
    let mut follower = Follower { shared: &shared, partition, listed: BTreeMap::new() };
    let mut retries = Retries::default();
    let mut refreshes = partition.refreshes.subscribe();
    loop {
        let round = *refreshes.borrow_and_update();
        let mut listed = false;
        let events = watcher::watcher(api.clone(), config.clone());
        let mut events = events.take_until(refreshes.changed()).boxed();
        while let Some(event) = events.next().await {
            listed |= matches!(event, Ok(Event::InitDone));
            let taken = match event {
                Ok(event) => {
                    follower.take(event).await;
                    Ok(())
                }
                Err(error) => Err(describe(format!("watch {}", watch.kind), error)),
            };
            if listed || taken.is_err() {
                let verdict = if listed { Ok(()) } else { taken.clone() };
                partition.refreshed.send_modify(|last| *last = (round, verdict));
            }
            let Err(error) = taken else { continue };
            partition.link.sever();
            retries.after(&error, &partition.health).await;
            // kube would resume from the same version for ever, as after a restore of etcd.
            if error.code().is_some_and(|code| code != 429) {
                break;
            }
        }
    }
}

fn describe(action: String, error: watcher::Error) -> ApiError {
    use watcher::Error::{
        InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
    };
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
            ApiError::new(action, &cause)
        }
        WatchError(status) => ApiError::new(action, &kube::Error::Api(status)),
        NoResourceVersion => ApiError::other(action, &error),
    }
}

struct Follower<'a> {
    shared: &'a Shared,
    partition: &'a Partition,
    listed: BTreeMap<Key, Packed>,
}

impl Follower<'_> {
    async fn take(&mut self, event: Event<Raw>) {
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(raw) => {
                if let Some(object) = self.read(&raw) {
                    self.listed.insert(object.key(), self.shared.pack(&object, raw.json.get()));
                }
            }
            Event::InitDone => self.finish_list(),
            Event::Apply(raw) => self.observe(&raw, false).await,
            Event::Delete(raw) => self.observe(&raw, true).await,
        }
    }

    fn read(&self, raw: &Raw) -> Option<Object> {
        let kind = &self.shared.watch.kind;
        let object = parse::object(raw.json.get(), kind)
            .inspect_err(|error| tracing::warn!(%kind, %error, "skipping an unreadable object"));
        Some(self.shared.trim(object.ok()?))
    }

    async fn observe(&self, raw: &Raw, gone: bool) {
        let Some(object) = self.read(raw) else { return };
        let (Partition { store, in_flight, .. }, key) = (self.partition, object.key());
        let version = version_of(&object);
        if !gone && !store.lock().is_echo(version) {
            in_flight.ended(&key).await;
        }
        let written = store.lock().written(&key, version).cloned();
        let packed = written.unwrap_or_else(|| self.shared.pack(&object, raw.json.get()));
        let (before, echo) = store.lock().observe(&key, packed, gone);
        let origin = if echo { Origin::Echo } else { Origin::Watch };
        self.announce(&object, gone, before.as_ref(), origin);
    }

    fn finish_list(&mut self) {
        let (steps, lists) = {
            let mut store = self.partition.store.lock();
            (store.relist(std::mem::take(&mut self.listed)), store.lists())
        };
        let origin = if lists == 1 { Origin::InitialList } else { Origin::Watch };
        for Step { before, after } in steps {
            let last = after.as_ref().or(before.as_ref());
            if let Some(object) = last.and_then(|packed| packed.unpack(&self.shared.watch.kind)) {
                self.announce(&object, after.is_none(), before.as_ref(), origin);
            }
        }
        self.partition.health.send_replace(Some(Ok(())));
    }

    fn announce(&self, object: &Object, gone: bool, before: Option<&Packed>, origin: Origin) {
        if let Some(handler) = &self.shared.watch.handler {
            handler(&Change { object, gone, before, kind: &self.shared.watch.kind, origin });
        }
    }
}
