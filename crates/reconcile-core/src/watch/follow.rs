//! Keeps a cache in step with the server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::{
    Change, Origin,
    cache::{Health, Partition, Shared},
    outage::Member,
    source::{Collection, Event, Raw, Source},
    store::{Packed, Step, version_of},
};
use crate::{
    object::{ApiError, Key, Object, Objects, parse},
    pace::Backoff,
};

/// Spaces out a watch's retries, and starts afresh after a calm stretch.
#[derive(Default)]
pub(super) struct Retries {
    failures: u32,
    warned: bool,
    last: Option<Instant>,
}

impl Retries {
    const LONGEST: Duration = Duration::from_secs(10);

    pub async fn after(&mut self, error: Option<&ApiError>, health: &watch::Sender<Health>) {
        if self.last.is_some_and(|last| last.elapsed() > 3 * Self::LONGEST) {
            *self = Self::default();
        }
        if let Some(error) = error {
            // An expired version is routine, and an outage needs one line, not one per attempt.
            if error.code() != Some(410) && !std::mem::replace(&mut self.warned, true) {
                tracing::warn!(%error, "watch failed; retrying");
            }
            if *health.borrow() != Some(Ok(())) {
                health.send_replace(Some(Err(error.clone())));
            }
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
    let collection = Collection {
        client: watch.client.clone(),
        kind: watch.kind.clone(),
        namespace: partition.namespace.clone(),
        labels: watch.labels.clone(),
        fields: watch.fields.clone(),
        metadata_only: false,
    };
    let mut source = Source::new(collection, partition.link.clone());
    let mut follower =
        Follower { shared: &shared, partition, member: Member::new(), retries: Retries::default() };
    let mut refreshes = partition.refreshes.subscribe();
    loop {
        let round = *refreshes.borrow_and_update();
        tokio::select! {
            _ = refreshes.changed() => source.disconnect(),
            () = follower.list_and_watch(&mut source, round) => {}
        }
    }
}

struct Follower<'a> {
    shared: &'a Shared,
    partition: &'a Partition,
    member: Member,
    retries: Retries,
}

impl Follower<'_> {
    /// Returns when it is time to list again.
    async fn list_and_watch(&mut self, source: &mut Source, round: u64) {
        let listed = self.list(source).await;
        self.partition.refreshed.send_modify(|last| *last = (round, listed.clone()));
        let has_listed = listed.is_ok();
        let error = if has_listed { self.watch(source).await } else { listed.err() };
        self.partition.store.lock().interrupt();
        // One that may list but not watch is as current as it will get.
        if !has_listed || error.as_ref().and_then(ApiError::code) != Some(403) {
            self.member.lost_watch();
        }
        if error.as_ref().is_some_and(ApiError::is_not_found) {
            self.empty_if_kind_is_gone().await;
        }
        self.retries.after(error.as_ref(), &self.partition.health).await;
    }

    async fn list(&mut self, source: &mut Source) -> Result<(), ApiError> {
        let Partition { store, in_flight, health, .. } = self.partition;
        store.lock().interrupt();
        in_flight.all_ended().await;
        store.lock().begin_list();
        let (mut listed, mut token) = (BTreeMap::new(), None);
        let version = loop {
            let page = source.list(self.shared.watch.page_size, token).await?;
            for raw in page.items.unwrap_or_default() {
                if let Some(object) = self.read(&raw) {
                    listed.insert(object.key(), self.shared.pack(&object, raw.json.get()));
                }
            }
            token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if token.is_none() {
                break page.metadata.resource_version.parse().ok();
            }
        };
        self.finish_list(listed, version);
        self.member.listed();
        health.send_replace(Some(Ok(())));
        Ok(())
    }

    /// Returns at the first gap, with its cause.
    async fn watch(&mut self, source: &mut Source) -> Option<ApiError> {
        loop {
            match source.next().await {
                Event::Connected => {}
                Event::Changed(raw) => self.observe(&raw, false).await,
                Event::Deleted(raw) => self.observe(&raw, true).await,
                Event::Throttled(error) => {
                    self.retries.after(Some(&error), &self.partition.health).await;
                }
                Event::Gap(error) => return error,
            }
        }
    }

    /// A restore can take a CRD away with no event for its objects. A 404 alone does not show
    /// that: they may live on under another version.
    async fn empty_if_kind_is_gone(&mut self) {
        let (watch, store) = (&self.shared.watch, &self.partition.store);
        let has_listed = store.lock().lists() > 0;
        if has_listed && !store.lock().keys(None).is_empty() {
            match Objects::new(watch.client.clone(), watch.kind.clone()).kind_is_gone().await {
                Ok(true) => {
                    store.lock().begin_list();
                    self.finish_list(BTreeMap::new(), None);
                }
                Ok(false) => {}
                Err(_) => return,
            }
        }
        self.member.leave();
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

    fn finish_list(&self, listed: BTreeMap<Key, Packed>, version: Option<u128>) {
        let (steps, lists) = {
            let mut store = self.partition.store.lock();
            (store.relist(listed, version), store.lists())
        };
        let origin = if lists == 1 { Origin::InitialList } else { Origin::LaterList };
        for Step { before, after } in steps {
            let last = after.as_ref().or(before.as_ref());
            if let Some(object) = last.and_then(|packed| packed.unpack(&self.shared.watch.kind)) {
                self.announce(&object, after.is_none(), before.as_ref(), origin);
            }
        }
    }

    fn announce(&self, object: &Object, gone: bool, before: Option<&Packed>, origin: Origin) {
        let change = Change { object, gone, before, kind: &self.shared.watch.kind, origin };
        self.shared.watch.handlers.iter().for_each(|handler| handler(&change));
        self.shared.listeners.announce(&change);
    }
}
