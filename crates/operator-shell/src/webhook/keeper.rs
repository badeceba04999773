//! Keeps the shared certificate valid and trusted. Every replica does this; resource versions settle their races.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, api::PostParams};
use reconcile_core::{object::Kind, watch::Watch};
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
    pub client: Client,
    pub secrets: Api<Secret>,
    pub secret: String,
    /// Takes the place of `secret` if that is somebody else's.
    pub spare_secret: String,
    /// The Service's name in the cluster's DNS.
    pub service: String,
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
        // The core's caches notice when etcd is put back in time, perhaps to another certificate or bundle.
        let (notify, mut changes) = watch::channel(());
        let configurations = self.registrations.iter().map(|it| (it.kind.clone(), &it.name));
        let secrets = [&self.secret, &self.spare_secret].map(|name| (Kind::of::<Secret>(), name));
        let watch = |(kind, name): (Kind, &String)| {
            let notify = notify.clone();
            // Watching by name needs no right to see any other.
            Watch::new(self.client.clone(), kind)
                .namespaces([self.client.default_namespace()])
                .fields(format!("metadata.name={name}"))
                .on_change(move |_| notify.send_replace(()))
                .start()
        };
        let _watches: Vec<_> = configurations.chain(secrets).map(watch).collect();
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

    /// Returns when the next pass is due.
    async fn pass(&self, published: &mut Published) -> Result<SystemTime, BoxError> {
        let (name, mut secret) = self.find_secret().await?;
        loop {
            let store = secret.as_ref().map(store).unwrap_or_default();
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
                Step::Write(store) => secret = Some(self.write(name, secret, store).await?),
                Step::Wait(until) => return Ok(until),
            }
        }
    }

    /// The name of the Secret to use, and that Secret if it exists.
    async fn find_secret(&self) -> Result<(&str, Option<Secret>), BoxError> {
        let is_ours = |secret: &Secret| store(secret).belongs_to(&self.service, &self.host);
        let usual = self.secrets.get_opt(&self.secret).await?;
        if usual.as_ref().is_some_and(is_ours) {
            return Ok((&self.secret, usual));
        }
        let spare = match self.secrets.get_opt(&self.spare_secret).await {
            Err(kube::Error::Api(status)) if status.code == 403 && usual.is_none() => None,
            spare => spare?,
        };
        match (usual, spare) {
            // The other operator may be about to issue its own again.
            (_, Some(spare)) if is_ours(&spare) => Ok((&self.spare_secret, Some(spare))),
            (None, _) => Ok((&self.secret, None)),
            (Some(_), None) => Ok((&self.spare_secret, None)),
            (Some(_), Some(_)) => Err(format!(
                "neither Secret {} nor {} was issued for {}; name another with --webhook-cert-secret",
                self.secret, self.spare_secret, self.service
            )
            .into()),
        }
    }

    async fn write(
        &self,
        name: &str,
        existing: Option<Secret>,
        store: Store,
    ) -> kube::Result<Secret> {
        let data = Some(store.0.into_iter().map(|(key, value)| (key, ByteString(value))).collect());
        let written = if let Some(existing) = existing {
            self.secrets.replace(name, &PostParams::default(), &Secret { data, ..existing }).await?
        } else {
            let mut secret =
                Secret { data, type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
            secret.metadata.name = Some(name.into());
            self.secrets.create(&PostParams::default(), &secret).await?
        };
        tracing::info!(secret = name, "updated the webhook certificate");
        Ok(written)
    }
}

fn store(secret: &Secret) -> Store {
    let data = secret.data.clone().into_iter().flatten();
    Store(data.map(|(key, value)| (key, value.0)).collect())
}
