//! A watch that says what changed, and keeps nothing.

use std::sync::Arc;

use kube::Client;
use tokio::{sync::watch, task::JoinSet};

use super::{
    cache::Health,
    follow::{self, Retries},
    link::Link,
    outage::Member,
    source::{Collection, Event, Source},
};
use crate::object::{ApiError, Kind, Object, parse};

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
        let collection = Collection {
            client,
            kind: kind.clone(),
            namespace,
            labels: None,
            fields: None,
            metadata_only: true,
        };
        let reader = Reader {
            source: Source::new(collection, Link::default()),
            kind,
            handler,
            health: health.clone(),
            member: Member::new(),
            retries: Retries::default(),
        };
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
    source: Source,
    kind: Kind,
    handler: H,
    health: watch::Sender<Health>,
    member: Member,
    retries: Retries,
}

impl<H: Fn(Notice<'_>)> Reader<H> {
    async fn run(mut self) {
        loop {
            let error = match self.source.list(1, None).await {
                Ok(_) => self.watch().await,
                Err(error) => Some(error),
            };
            self.member.lost_watch();
            // Its kind has gone, so a restart will never come to say that its objects have too.
            if error.as_ref().is_some_and(ApiError::is_not_found) && self.member.leave() {
                (self.handler)(Notice::Restarted);
            }
            self.retries.after(error.as_ref(), &self.health).await;
        }
    }

    /// Returns at the first gap, with its cause.
    async fn watch(&mut self) -> Option<ApiError> {
        let mut announced = false;
        loop {
            match self.source.next().await {
                Event::Connected if announced => {}
                Event::Connected => {
                    announced = true;
                    (self.handler)(Notice::Restarted);
                    self.member.listed();
                    self.health.send_replace(Some(Ok(())));
                }
                Event::Changed(raw) | Event::Deleted(raw) => {
                    match parse::object(raw.json.get(), &self.kind) {
                        Ok(object) => (self.handler)(Notice::Changed(&object)),
                        Err(_) => (self.handler)(Notice::Restarted),
                    }
                }
                Event::Throttled(error) => self.retries.after(Some(&error), &self.health).await,
                Event::Gap(error) => return error,
            }
        }
    }
}
