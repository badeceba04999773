//! Getting hold of a runner: a pool pod, a Job or a local process. All speak one protocol.

mod local;
mod manifests;
mod pods;
pub mod sweep;
pub mod template;

use std::{collections::HashMap, sync::Arc};

use doresource_runner::Client;
use operator_shell::{Shell, metrics, prometheus::HistogramVec};
use parking_lot::Mutex;
use reconcile_core::{
    driver::BoxError,
    object::{ApiError, Key, Object},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::pods::Pods;
use crate::{
    api::RunnerTemplate,
    binding::Tenant,
    flags::{Flags, RunnerMode},
    values::short_hash,
};

/// A runner that could not be started or reached.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("{0}")]
    Failed(String),
    /// Its template must change.
    #[error("{0}")]
    Invalid(String),
}

impl From<ApiError> for Unavailable {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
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

type Slots = HashMap<String, (Instant, Arc<tokio::sync::Mutex<Slot>>)>;

pub struct Runners {
    flags: Flags,
    /// `None` if runners are local processes.
    pub pods: Option<Pods>,
    slots: Mutex<Slots>,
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
        let in_pods = flags.mode() != RunnerMode::Exec;
        let pods = in_pods.then(|| Pods::new(shell, flags, namespace, homes)).transpose()?;
        let (name, help) = ("doresource_operation_seconds", "Time taken by provider operations");
        let operations = metrics::histogram(
            shell.registry(),
            name,
            help,
            &["verb", "outcome"],
            metrics::SECONDS,
        )?;
        Ok(Self { flags: flags.clone(), pods, slots: Mutex::default(), operations })
    }

    /// A runner for one operation. `home` is the namespace in which the tenant's work runs. The
    /// same `key` leads to the same runner for as long as that lives.
    pub async fn connect(
        &self,
        tenant: &Tenant,
        template: &RunnerTemplate,
        home: &str,
        verb: &str,
        key: &str,
    ) -> Result<Session, Unavailable> {
        let chooser = if tenant.own_plugins { " own plugins" } else { "" };
        let mut identity = format!("{} {}{chooser}", tenant.namespace, tenant.credentials_key());
        for template in [&self.flags.runner_template, template] {
            if self.pods.is_some() && *template != RunnerTemplate::default() {
                identity = format!("{identity} {}", serde_json::json!(template));
            }
        }
        if let (Some(pods), RunnerMode::Job) = (&self.pods, self.flags.mode()) {
            let name = format!("do-{verb}-{}", short_hash(format!("{identity} {key}"), 16));
            return pods.reach(Key::new(Some(home), &name), tenant, template, Some(verb)).await;
        }
        let (asked, slot) = (Instant::now(), self.slot(&identity));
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
        let started = match &self.pods {
            Some(pods) => {
                // An upgrade that changes the pod starts new runners, and lets the old idle out.
                let name = format!("{name}-{}", manifests::revision(&self.flags));
                pods.reach(Key::new(Some(home), &name), tenant, template, None)
                    .await
                    .map(|it| (it, None))
            }
            None => local::start(&self.flags, &name).await,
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
        let Some(pods) = &self.pods else { return Ok(None) };
        pods.rejoin(address).await
    }

    /// Says that an operation's result is safe, or of no use. A runner that misses this ends later.
    pub async fn release(&self, session: Session, key: Option<&str>) {
        if let Some(key) = key
            && let Err(error) = session.client.forget(key).await
        {
            tracing::debug!(%error, "a result stays in its runner's journal");
        }
        if let (Some(pods), Some(job)) = (&self.pods, session.address.filter(|it| it.is_job)) {
            pods.remove_job(&job).await;
        }
    }

    fn slot(&self, identity: &str) -> Arc<tokio::sync::Mutex<Slot>> {
        let mut slots = self.slots.lock();
        let idle = self.flags.runner_idle_timeout + self.flags.runner_timeout;
        slots.retain(|_, (used, slot)| used.elapsed() < idle || Arc::strong_count(slot) > 1);
        let (used, slot) =
            slots.entry(identity.to_owned()).or_insert_with(|| (Instant::now(), Arc::default()));
        *used = Instant::now();
        Arc::clone(slot)
    }
}

async fn greet(client: &Client) -> Result<Session, Unavailable> {
    let client = client.for_one_operation();
    let hello = client.hello().await.map_err(|error| Unavailable::Failed(error.to_string()))?;
    Ok(Session { client, journal: hello.journal, address: None })
}
