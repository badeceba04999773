//! Keeps the shared certificate valid and trusted. Every replica does this; resource versions settle their races.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use reconcile_core::{
    object::Kind,
    watch::{Cache, Watch},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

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
        let (wake, mut changes) = watch::channel(());
        let configurations = self.registrations.iter().map(|it| (it.kind.clone(), &it.name));
        let _watches: Vec<Cache> = configurations
            .chain([(Kind::of::<Secret>(), &self.secret)])
            .map(|(kind, name)| self.watch(kind, name, wake.clone()))
            .collect();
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
            let _ = timeout(wait, changes.changed()).await;
            sleep(PAUSE).await;
            changes.mark_unchanged();
        }
    }

    /// Watches one object. Watching by name needs no right to see any other.
    fn watch(&self, kind: Kind, name: &str, wake: watch::Sender<()>) -> Cache {
        Watch::new(self.secrets.clone().into_client(), kind)
            .namespaces(self.secrets.namespace())
            .fields(format!("metadata.name={name}"))
            .on_change(move |_| wake.send_replace(()))
            .start()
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
