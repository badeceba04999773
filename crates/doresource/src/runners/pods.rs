//! Runners in the cluster.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use doresource_runner::{Client, Keys, cli::PORT};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod, Secret},
};
use operator_shell::Shell;
use reconcile_core::{
    object::{Key, Kind, Object, Objects},
    watch::{Cache, Watch, drop_managed_fields},
};
use serde_json::{Value, json};
use server_kit::pod::{Container, Status};
use tokio::time::{Instant, sleep};

use super::{
    Address, Session, Unavailable, greet,
    manifests::{self, CacheAccess},
    template,
};
use crate::{
    api::{RunnerTemplate, names},
    binding::Tenant,
    flags::Flags,
};

/// Between looks at the pod cache, which cost no request.
const GLANCE: Duration = Duration::from_millis(50);
/// Between requests, while an ended runner makes way for the next.
const MAKING_WAY: Duration = Duration::from_millis(500);
/// How long one pass waits for a pool pod that a profile has shaped. The pod stays for the next, and
/// meanwhile the cause shows, and a corrected profile is seen.
const TEMPLATE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Pods {
    flags: Flags,
    namespace: String,
    pub cache: Cache,
    jobs: Objects,
    secrets: Objects,
    claims: Objects,
}

impl Pods {
    pub fn new(
        shell: &Shell,
        flags: &Flags,
        namespace: &str,
        homes: &[String],
    ) -> Result<Self, &'static str> {
        if flags.runner_image.as_deref().unwrap_or_default().is_empty() {
            return Err("--runner-image is needed unless --runner-mode is exec");
        }
        let client = shell.unfenced_client();
        let cache = Watch::new(client.clone(), Kind::of::<Pod>())
            .namespaces(homes)
            .labels(names::RUNNER)
            .trim(drop_managed_fields)
            // A pool pod stands for itself, and a Job's pod for its Job.
            .index(|pod| {
                vec![pod.controller_owner().map_or_else(|| pod.uid().into(), |job| job.uid)]
            })
            .managed_by(names::FIELD_MANAGER)
            .build();
        let objects = |kind| Objects::new(client.clone(), kind).managed_by(names::FIELD_MANAGER);
        Ok(Self {
            flags: flags.clone(),
            namespace: namespace.to_owned(),
            jobs: objects(Kind::of::<Job>()),
            secrets: objects(Kind::of::<Secret>()),
            claims: objects(Kind::of::<PersistentVolumeClaim>()),
            cache,
        })
    }

    fn objects(&self, is_job: bool) -> Objects {
        if is_job { self.jobs.clone() } else { self.cache.objects() }
    }

    /// A plugin planted in the shared cache would run with everyone's credentials.
    fn access(&self, runner: &Key, tenant: &Tenant) -> CacheAccess {
        let is_guest = tenant.own_plugins && runner.namespace() != Some(&tenant.namespace);
        if is_guest && self.flags.require_secret_grant {
            CacheAccess::Read
        } else {
            CacheAccess::Write
        }
    }

    /// A template was admitted for the tenant's namespace. It comes to the runner namespace once
    /// that one is being deleted, or from a record after the namespace mode has changed.
    fn allowed(
        &self,
        template: &RunnerTemplate,
        tenant: &Tenant,
        in_runner_namespace: bool,
    ) -> Result<RunnerTemplate, Unavailable> {
        if !(tenant.own_plugins && in_runner_namespace) {
            return Ok(template.clone());
        }
        let lent = Some(self.flags.runner_template.service_account_name.as_str())
            .filter(|_| !self.flags.require_secret_grant);
        template::away_from_home(template, lent).ok_or_else(|| {
            let stuck = "no runner can start in the object's namespace, and only a DoProvider's spec.runner may choose an identity outside it";
            Unavailable::Failed(stuck.into())
        })
    }

    async fn has_claim(&self, runner: &Key, claim: &str) -> Result<bool, Unavailable> {
        Ok(self.claims.get_live(&Key::new(runner.namespace(), claim)).await?.is_some())
    }

    /// The runner at `address`, if it still runs.
    pub async fn rejoin(&self, address: &Address) -> Result<Option<Session>, Unavailable> {
        self.cache.synced().await?;
        let key = Key::new(Some(&address.namespace), &address.name);
        let live = self.objects(address.is_job).get_live(&key).await?;
        let Some(runner) =
            live.filter(|it| it.uid() == address.uid && !has_ended(it) && !it.is_terminating())
        else {
            return Ok(None);
        };
        let answer = self.await_answer(&runner, Instant::now() + self.flags.runner_timeout).await;
        answer.map_err(|error| Unavailable::Failed(format!("the runner {runner} {error}")))
    }

    /// Deletes a Job whatever its status has become. One that is missed expires.
    pub async fn remove_job(&self, job: &Address) {
        let identity = json!({"namespace": job.namespace, "name": job.name, "uid": job.uid});
        if let Err(error) = self.jobs.delete(&Object::new(json!({"metadata": identity}))).await {
            tracing::debug!(%error, "a Job is left to expire");
        }
    }

    /// Starts a pool pod, or a Job for the verb `job`, if need be, and waits until it answers.
    pub async fn reach(
        &self,
        key: Key,
        tenant: &Tenant,
        template: &RunnerTemplate,
        job: Option<&str>,
    ) -> Result<Session, Unavailable> {
        let objects = self.objects(job.is_some());
        self.cache.synced().await?;
        let mut patience = self.flags.runner_timeout;
        if job.is_none() && template::may_not_start(template) {
            patience = patience.min(TEMPLATE_PATIENCE);
        }
        let deadline = Instant::now() + patience;
        let mut replaced = false;
        loop {
            let runner = self.ensure(key.clone(), tenant, template, job).await?;
            let late = |why: &str| Unavailable::Failed(format!("the runner {runner} {why}"));
            if runner.is_terminating() {
                if Instant::now() > deadline {
                    return Err(late("is still being deleted"));
                }
                sleep(MAKING_WAY).await;
                continue;
            }
            if !has_ended(&runner)
                && let Some(session) =
                    self.await_answer(&runner, deadline).await.map_err(|e| late(&e.to_string()))?
            {
                return Ok(session);
            }
            if std::mem::replace(&mut replaced, true) {
                return Err(late("ended before it answered"));
            }
            let live = objects.get_live(&runner.key()).await?;
            if let Some(ended) = live.filter(|live| live.uid() == runner.uid()) {
                objects.delete(&ended).await?;
            }
        }
    }

    /// The runner, in the runner namespace if its own is being deleted and takes no new pods.
    async fn ensure(
        &self,
        mut key: Key,
        tenant: &Tenant,
        template: &RunnerTemplate,
        job: Option<&str>,
    ) -> Result<Object, Unavailable> {
        let (objects, mut displaced) = (self.objects(job.is_some()), false);
        let shared = &self.flags.runner_template;
        let is_templated = [shared, template].iter().any(|it| **it != RunnerTemplate::default());
        loop {
            if let Some(runner) = objects.get_live(&key).await? {
                return Ok(runner);
            }
            let at_home = key.namespace() == Some(&self.namespace);
            let cache = match &self.flags.plugin_cache_pvc {
                Some(_) if displaced => CacheAccess::Read,
                Some(claim) if at_home || self.has_claim(&key, claim).await? => {
                    self.access(&key, tenant)
                }
                _ => CacheAccess::None,
            };
            let mut manifest = match job {
                Some(verb) => manifests::job(&self.flags, &key, cache, verb),
                None => manifests::pool_pod(&self.flags, &key, cache),
            };
            let pod = if job.is_some() { &mut manifest["spec"]["template"] } else { &mut manifest };
            template::apply(pod, shared, &self.allowed(template, tenant, at_home)?);
            if is_templated {
                self.check_startable(&key, pod, job.is_some()).await?;
            }
            match objects.create(&manifest).await {
                Err(error) if error.is_conflict() => sleep(GLANCE).await,
                Err(error) if !at_home && error.is_namespace_terminating() => {
                    (key, displaced) = (Key::new(Some(&self.namespace), key.name()), true);
                }
                Err(error) if is_templated && matches!(error.code(), Some(400 | 422)) => {
                    // The runner's name says nothing, and would differ in each message about a Job.
                    let text = error.to_string();
                    let cause = text.split_once(" is invalid: ").map_or(&*text, |(_, cause)| cause);
                    return Err(Unavailable::Invalid(format!(
                        "spec.runner makes an invalid pod: {cause}"
                    )));
                }
                created => return Ok(created?),
            }
        }
    }

    /// Finds the faults of a template that would show only as a runner that never starts.
    async fn check_startable(
        &self,
        key: &Key,
        pod: &Value,
        is_job: bool,
    ) -> Result<(), Unavailable> {
        let mut pod = pod.clone();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"]["namespace"] = key.namespace().into();
        pod["metadata"]["name"] = key.name().into();
        let secrets = template::required_secrets(&pod);
        // A Job is accepted even if its pod will not be, as with a misspelt service account.
        if is_job || !secrets.is_empty() {
            match self.cache.objects().dry_run().create(&pod).await {
                // Its Secrets may be gone, and the runner will go elsewhere.
                Err(error) if error.is_namespace_terminating() => return Ok(()),
                Err(error) if error.code() == Some(403) => {
                    let text = error.to_string();
                    let cause = text.split_once(" is forbidden: ").map_or(&*text, |(_, it)| it);
                    // A Job waits for room.
                    if !cause.starts_with("exceeded quota") {
                        return Err(Unavailable::Failed(format!(
                            "the runner's pod is refused: {cause}"
                        )));
                    }
                }
                // Creating it says what else is wrong.
                Err(_) => return Ok(()),
                Ok(_) => {}
            }
        }
        for (volume, name) in secrets {
            let secret = Key::new(key.namespace(), name);
            if self.secrets.get_live(&secret).await?.is_none() {
                return Err(Unavailable::Failed(format!(
                    "the volume {volume} of spec.runner needs Secret {secret}, which does not exist"
                )));
            }
        }
        Ok(())
    }

    /// `None` if the runner ended or was deleted first.
    async fn await_answer(
        &self,
        runner: &Object,
        deadline: Instant,
    ) -> Result<Option<Session>, Unavailable> {
        let keys = self.keys(runner).await?;
        let (mut seen, mut why) = (false, "it has no pod".to_owned());
        while Instant::now() < deadline {
            match self.cache.indexed(runner.uid()).next() {
                Some(pod) if has_ended(&pod) || pod.is_terminating() => return Ok(None),
                Some(pod) => {
                    seen = true;
                    match try_pod(&pod, &keys).await? {
                        Ok(session) => {
                            return Ok(Some(Session {
                                address: Some(Address::of(runner)),
                                ..session
                            }));
                        }
                        Err(waiting) => why = waiting,
                    }
                }
                None if seen => return Ok(None),
                None => {}
            }
            sleep(GLANCE).await;
        }
        Err(Unavailable::Failed(format!("did not start in time: {why}")))
    }

    async fn keys(&self, runner: &Object) -> Result<Keys, Unavailable> {
        let unusable = |error: &dyn std::error::Error| {
            Unavailable::Failed(format!("cannot be given keys: {error}"))
        };
        let fresh = Keys::generate().map_err(|error| unusable(&error))?;
        match self.secrets.create(&manifests::keys_secret(runner, &fresh)).await {
            Ok(_) => return Ok(fresh),
            Err(error) if error.is_conflict() || error.is_namespace_terminating() => {}
            Err(error) => return Err(unusable(&error)),
        }
        let secret = self
            .secrets
            .get_live(&Key::new(runner.namespace(), manifests::keys_name(runner)))
            .await?;
        let ours = secret.filter(|secret| {
            secret.owner_references().next().is_some_and(|it| it.uid == runner.uid())
        });
        let pem = ours.and_then(|secret| secret.secret_entry(manifests::KEYS_FILE));
        Keys::from_pem(&String::from_utf8_lossy(&pem.unwrap_or_default()))
            .map_err(|error| unusable(&error))
    }
}

/// A session, or what the pod is waiting for. It fails if waiting is unlikely to help.
async fn try_pod(pod: &Object, keys: &Keys) -> Result<Result<Session, String>, Unavailable> {
    let status = Status::of(pod);
    let failure = status.containers.first().and_then(Container::start_failure);
    match failure {
        // It names a missing Secret or key, which a person must make.
        Some(it) if it.is_lasting || it.reason == "CreateContainerConfigError" => {
            return Err(Unavailable::Failed(format!("cannot start: {}: {}", it.reason, it.detail)));
        }
        Some(it) => return Ok(Err(it.detail)),
        None => {}
    }
    let Some(ip) = status.ip.as_ref().and_then(|ip| ip.parse::<IpAddr>().ok()) else {
        let unknown = "its pod has no address; its Events say whether a volume is missing";
        return Ok(Err(status.unschedulable().unwrap_or(unknown).to_owned()));
    };
    let client = Client::new(SocketAddr::new(ip, PORT), keys)
        .map_err(|e| Unavailable::Failed(e.to_string()))?;
    Ok(greet(&client).await.map_err(|error| error.to_string()))
}

pub fn has_ended(runner: &Object) -> bool {
    Status::of(runner).has_ended() || ["Complete", "Failed"].iter().any(|end| runner.is_true(end))
}
