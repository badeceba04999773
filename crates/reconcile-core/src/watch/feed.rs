//! A watch that says what changed, and keeps nothing.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    api::{ListParams, WatchEvent, WatchParams},
};
use tokio::{sync::watch, task::JoinSet};

use super::{
    cache::Health,
    follow::{self, Raw, Retries},
};
use crate::object::{ApiError, Kind, Object, parse};

const WATCH_SECONDS: u32 = 290;

/// What a [`Feed`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// This object was created, changed or deleted. Only its metadata is present.
    Changed(&'a Object),
    /// The feed has started, or resumed after a gap: anything may have changed.
    Restarted,
}

/// A metadata watch over all objects of a kind, whose cost does not depend on how many there are:
/// it never lists them. Use it to learn when something read from the server has gone stale.
///
/// Clones share it, and it stops with the last of them.
#[derive(Clone, Debug)]
pub struct Feed {
    health: watch::Sender<Health>,
    _task: Arc<JoinSet<()>>,
}

impl Feed {
    /// Starts the feed on the current Tokio runtime. The handler must not block.
    pub fn start(
        client: Client,
        kind: Kind,
        handler: impl Fn(Notice<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self::start_in(client, kind, None, handler)
    }

    /// Like [`start`](Self::start), but confined to `namespace` if there is one, so that it needs
    /// rights only there.
    pub fn start_in(
        client: Client,
        kind: Kind,
        namespace: Option<&str>,
        handler: impl Fn(Notice<'_>) + Send + Sync + 'static,
    ) -> Self {
        let health = watch::Sender::new(None);
        let namespace = namespace.filter(|_| kind.is_namespaced()).map(str::to_owned);
        let reader =
            Reader { client, kind, namespace, handler, health: health.clone(), version: None };
        Self { health, _task: Arc::new(JoinSet::from_iter([reader.run()])) }
    }

    /// Waits until the feed has started, or failed to. Every change after that is reported.
    ///
    /// # Errors
    /// The latest failure, for as long as the feed has never started. It keeps trying.
    pub async fn started(&self) -> Result<(), ApiError> {
        follow::first_verdict(&self.health).await
    }
}

struct Reader<H> {
    client: Client,
    kind: Kind,
    namespace: Option<String>,
    handler: H,
    health: watch::Sender<Health>,
    version: Option<String>,
}

impl<H: Fn(Notice<'_>)> Reader<H> {
    async fn run(mut self) {
        let mut retries = Retries::default();
        let patience = Duration::from_secs(u64::from(WATCH_SECONDS) + 30);
        loop {
            if let Ok(Err(error)) = tokio::time::timeout(patience, self.follow()).await {
                let error = ApiError::new(format!("watch {}", self.kind), &error);
                if error.code().is_some_and(|code| code != 429) {
                    self.version = None;
                }
                retries.after(&error, &self.health).await;
            }
        }
    }

    async fn follow(&mut self) -> Result<(), kube::Error> {
        let resumed = self.version.is_some();
        let version = if let Some(version) = self.version.clone() {
            version
        } else {
            let (client, resource) = (self.client.clone(), self.kind.resource());
            let api: Api<Raw> = match &self.namespace {
                Some(namespace) => Api::namespaced_with(client, namespace, resource),
                None => Api::all_with(client, resource),
            };
            let first = api.list(&ListParams::default().limit(1)).await?;
            first.metadata.resource_version.unwrap_or_default()
        };
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request =
            self.kind.requests(self.namespace.as_deref()).watch_metadata(&params, &version);
        let events = self.client.request_events::<Raw>(request.map_err(kube::Error::BuildRequest)?);
        let mut events = events.await?.boxed();
        if !resumed {
            self.version = Some(version);
            (self.handler)(Notice::Restarted);
            self.health.send_replace(Some(Ok(())));
        }
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(raw) | WatchEvent::Modified(raw) | WatchEvent::Deleted(raw) => {
                    self.version.clone_from(&raw.meta().resource_version);
                    match parse::object(raw.json.get(), &self.kind) {
                        Ok(object) => (self.handler)(Notice::Changed(&object)),
                        Err(_) => (self.handler)(Notice::Restarted),
                    }
                }
                WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
        }
        Ok(())
    }
}
