//! Keeps the shared certificate valid and trusted. Every replica does this; resource versions settle their races.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Resource,
    api::PostParams,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::{
    certificate::{Serving, Step, Store},
    registration::Registration,
};
use crate::{
    ReadinessGate,
    error::{BoxError, Chain},
};

/// Between passes, so that a fight with another writer stays slow.
const PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// Timers stand still while a machine is suspended, but certificates age.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub(super) struct Keeper {
    pub secrets: Api<Secret>,
    pub secret: String,
    pub registrations: Vec<Registration>,
    pub host: String,
    pub lifetime: Duration,
    pub serving: Arc<Serving>,
    pub gate: ReadinessGate,
}

/// A bundle, and since when every configuration has been seen to hold it.
type Published = Option<(Vec<u8>, SystemTime)>;

impl Keeper {
    pub async fn run(self) {
        let configurations = self
            .registrations
            .iter()
            .map(|registration| changes(&registration.api, &registration.name));
        let mut changes =
            stream::select_all(configurations.chain([changes(&self.secrets, &self.secret)]));
        let mut published = None;
        loop {
            let wait = match self.pass(&mut published).await {
                Ok(until) => {
                    until.duration_since(SystemTime::now()).unwrap_or_default().min(LONGEST_WAIT)
                }
                Err(error) => {
                    let lost_race = matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409);
                    if !lost_race {
                        tracing::warn!(error = %Chain(&*error), secret = self.secret, "cannot keep the webhook certificate in step");
                    }
                    RETRY
                }
            };
            let _ = timeout(wait, changes.next()).await;
            sleep(PAUSE).await;
            while let Some(Some(())) = changes.next().now_or_never() {}
        }
    }

    /// Returns when the next pass is due.
    async fn pass(&self, published: &mut Published) -> Result<SystemTime, BoxError> {
        let mut secret = self.secrets.get_opt(&self.secret).await?;
        loop {
            let data = secret.iter().filter_map(|secret| secret.data.clone()).flatten();
            let store = Store(data.map(|(key, value)| (key, value.0)).collect());
            // Serving comes first, so that a renewal that cannot be written does not stop it.
            let earlier = published.take().filter(|(bundle, _)| bundle == store.bundle());
            if let Some(identity) = store.current(&self.host, SystemTime::now()) {
                self.serving.set(&identity);
                let mut undisturbed = true;
                for registration in &self.registrations {
                    undisturbed &= !registration.publish(store.bundle()).await?;
                }
                *published = earlier
                    .filter(|_| undisturbed)
                    .or_else(|| Some((store.bundle().to_vec(), SystemTime::now())));
                self.gate.open();
            }
            let since = published.as_ref().map(|(_, since)| *since);
            match store.step(&self.host, self.lifetime, SystemTime::now(), since)? {
                Step::Write(store) => secret = Some(self.write(secret, store).await?),
                Step::Wait(until) => return Ok(until),
            }
        }
    }

    async fn write(&self, existing: Option<Secret>, store: Store) -> kube::Result<Secret> {
        let data = Some(store.0.into_iter().map(|(key, value)| (key, ByteString(value))).collect());
        let written = if let Some(existing) = existing {
            self.secrets
                .replace(&self.secret, &PostParams::default(), &Secret { data, ..existing })
                .await?
        } else {
            let mut secret =
                Secret { data, type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
            secret.metadata.name = Some(self.secret.clone());
            self.secrets.create(&PostParams::default(), &secret).await?
        };
        tracing::info!(secret = self.secret, "updated the webhook certificate");
        Ok(written)
    }
}

/// Yields whenever one object changes. Watching by name needs no right to see any other.
fn changes<K>(api: &Api<K>, name: &str) -> stream::BoxStream<'static, ()>
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api.clone(), config)
        .default_backoff()
        .filter_map(|event| async move { event.ok().map(drop) })
        .boxed()
}
