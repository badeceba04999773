//! Getting hold of a runner: a pool pod, a Job or a local process. All speak one protocol.

mod local;
mod manifests;
mod pods;
pub mod sweep;

use std::{collections::HashMap, sync::Arc, time::Duration};

use doresource_runner::Client;
use operator_shell::{
    Shell, metrics,
    prometheus::{self, HistogramVec},
};
use parking_lot::Mutex;
use reconcile_core::{
    driver::BoxError,
    object::{ApiError, Key, Object},
    watch::Cache,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::{local::Local, pods::Pods};
use crate::{
    binding::Tenant,
    flags::{Flags, RunnerMode},
    values::short_hash,
};

/// A runner that could not be started or reached.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

impl From<ApiError> for Unavailable {
    fn from(error: ApiError) -> Self {
        Self(error.to_string())
    }
}

impl Unavailable {
    fn because(what: &str) -> impl Fn(&dyn std::error::Error) -> Self {
        move |error| Self(format!("cannot {what}: {error}"))
    }
}

/// A runner that has just answered.
#[derive(Clone)]
pub struct Session {
    pub client: Client,
    /// Names its journal.
    pub journal: String,
    /// `None` for a local process.
    pub address: Option<Address>,
}

/// The pool pod or Job that is a runner. It is stored with the intent to create.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    is_job: bool,
    namespace: String,
    name: String,
    uid: String,
}

impl Address {
    fn of(runner: &Object) -> Self {
        Self {
            is_job: runner.kind_name() == "Job",
            namespace: runner.namespace().unwrap_or_default().to_owned(),
            name: runner.name().to_owned(),
            uid: runner.uid().to_owned(),
        }
    }

    fn key(&self) -> Key {
        Key::new(Some(&self.namespace), &self.name)
    }
}

/// A long-lived runner.
struct Link {
    session: Session,
    /// Dropping it asks a local runner to finish and exit.
    _process: Option<tokio::process::Child>,
}

impl Session {
    /// The same runner, if it still answers.
    async fn renew(&self) -> Result<Self, Unavailable> {
        Ok(Self { address: self.address.clone(), ..greet(&self.client).await? })
    }
}

#[derive(Default)]
struct Slot {
    link: Option<Link>,
    /// The last failure to start one, which those who waited meanwhile share.
    failure: Option<(Instant, Unavailable)>,
}

type Slots = HashMap<Tenant, (Instant, Arc<tokio::sync::Mutex<Slot>>)>;

enum Placement {
    Local(Local),
    Pool(Pods),
    Jobs(Pods),
}

pub struct Runners {
    placement: Placement,
    slots: Mutex<Slots>,
    idle: Duration,
    /// Operations' durations, by verb and outcome.
    pub operations: HistogramVec,
}

impl Runners {
    pub fn new(
        shell: &Shell,
        flags: &Flags,
        namespace: &str,
        homes: &[String],
    ) -> Result<Self, BoxError> {
        let placement = match flags.mode() {
            RunnerMode::Exec => Placement::Local(Local::new(flags)),
            RunnerMode::Pool => Placement::Pool(Pods::new(shell, flags, namespace, homes)?),
            RunnerMode::Job => Placement::Jobs(Pods::new(shell, flags, namespace, homes)?),
        };
        let idle = flags.runner_idle_timeout + flags.runner_timeout;
        Ok(Self { placement, slots: Mutex::default(), idle, operations: operations(shell)? })
    }

    /// A runner for one operation. `home` is the namespace in which the tenant's work runs. The
    /// same `key` leads to the same runner for as long as that lives.
    pub async fn connect(
        &self,
        tenant: &Tenant,
        home: &str,
        verb: &str,
        key: &str,
    ) -> Result<Session, Unavailable> {
        let chooser = if tenant.own_plugins { " own plugins" } else { "" };
        let identity = format!("{} {}{chooser}", tenant.namespace, tenant.credentials_key());
        let pods = match &self.placement {
            Placement::Jobs(pods) => {
                let name = format!("do-{verb}-{}", short_hash(format!("{identity} {key}"), 16));
                return pods.job(&Key::new(Some(home), &name), tenant, verb).await;
            }
            Placement::Pool(pods) => Ok(pods),
            Placement::Local(local) => Err(local),
        };
        let (asked, slot) = (Instant::now(), self.slot(tenant));
        let known = slot.lock().await.link.as_ref().map(|link| link.session.clone());
        if let Some(known) = known
            && let Ok(session) = known.renew().await
        {
            return Ok(session);
        }
        let mut slot = slot.lock().await;
        // Another caller may have replaced the runner meanwhile, or failed to.
        if let Some(link) = &slot.link
            && let Ok(session) = link.session.renew().await
        {
            return Ok(session);
        }
        slot.link = None;
        if let Some((_, failure)) = slot.failure.as_ref().filter(|(when, _)| *when > asked) {
            return Err(failure.clone());
        }
        let name = format!("do-runner-{}", short_hash(identity, 20));
        let started = match pods {
            Ok(pods) => {
                pods.pool(&Key::new(Some(home), &name), tenant).await.map(|session| (session, None))
            }
            Err(local) => local.start(&name).await.map(|(session, child)| (session, Some(child))),
        };
        let (session, process) =
            started.inspect_err(|e| slot.failure = Some((Instant::now(), e.clone())))?;
        // Without the session's connection, which would otherwise stay open.
        let client = session.client.for_one_operation();
        slot.link =
            Some(Link { session: Session { client, ..session.clone() }, _process: process });
        Ok(session)
    }

    /// The runner that an earlier controller used, if it still runs. An upgrade may have changed
    /// where [`connect`](Self::connect) leads.
    pub async fn rejoin(&self, address: &Address) -> Result<Option<Session>, Unavailable> {
        match self.pods() {
            Some(pods) => pods.rejoin(address).await,
            None => Ok(None),
        }
    }

    /// Says that an operation's result is safe, or of no use. A runner that misses this ends later.
    pub async fn release(&self, session: Session, key: Option<&str>) {
        if let Some(key) = key
            && let Err(error) = session.client.forget(key).await
        {
            tracing::debug!(%error, "a result stays in its runner's journal");
        }
        if let (Some(pods), Some(job)) = (self.pods(), session.address.filter(|it| it.is_job)) {
            pods.remove_job(&job).await;
        }
    }

    /// The runners' pods, unless they are local processes. Waiting for it starts it.
    pub fn pod_cache(&self) -> Option<&Cache> {
        self.pods().map(|pods| &pods.cache)
    }

    fn pods(&self) -> Option<&Pods> {
        match &self.placement {
            Placement::Pool(pods) | Placement::Jobs(pods) => Some(pods),
            Placement::Local(_) => None,
        }
    }

    fn slot(&self, tenant: &Tenant) -> Arc<tokio::sync::Mutex<Slot>> {
        let mut slots = self.slots.lock();
        slots.retain(|_, (used, slot)| used.elapsed() < self.idle || Arc::strong_count(slot) > 1);
        let (used, slot) =
            slots.entry(tenant.clone()).or_insert_with(|| (Instant::now(), Arc::default()));
        *used = Instant::now();
        Arc::clone(slot)
    }
}

async fn greet(client: &Client) -> Result<Session, Unavailable> {
    let client = client.for_one_operation();
    let hello = client.hello().await.map_err(|error| Unavailable(error.to_string()))?;
    Ok(Session { client, journal: hello.journal, address: None })
}

fn operations(shell: &Shell) -> prometheus::Result<HistogramVec> {
    let (name, help) = ("doresource_operation_seconds", "Time taken by provider operations");
    metrics::histogram(shell.registry(), name, help, &["verb", "outcome"], metrics::SECONDS)
}
