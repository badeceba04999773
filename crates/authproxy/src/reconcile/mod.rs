//! One pass over one AuthProxyWorkload: observe, decide, act, report.

mod act;
mod decide;
mod judge;
mod observe;
mod preflight;
mod repair;
mod report;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::Client;
use operator_shell::{Laws, Next, Shard, Shell, metrics, prometheus::IntCounter};
use parking_lot::Mutex;
use reconcile_core::{
    events::Events,
    finalize,
    object::{ApiError, Key, Object},
    pace::LoopGuard,
    status,
};
use serde_json::Value;

pub(crate) use self::decide::Policy;
use self::{
    act::Setback,
    decide::{Plan, State},
    observe::{Observed, Obstacle, Workload},
    preflight::Trial,
    report::{Finding, Reason},
};
use crate::{
    api::FINALIZER,
    kind::Kind,
    member::Member,
    proxy::Proxy,
    world::{Unavailable, World},
};

pub(crate) const CONTROLLER: &str = "authproxyworkload";
/// After a status write, the object rests this long, so that any amount of churn costs one write a second.
const REST: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Request(#[from] ApiError),
    #[error(transparent)]
    Status(#[from] status::Error),
    #[error(transparent)]
    Kind(#[from] Unavailable),
    /// Nothing announces the end of a policy or an outage, so this is retried like any failure.
    #[error("{0}")]
    Held(String),
}

pub(crate) struct Reconciler {
    client: Client,
    world: Arc<World>,
    policy: Policy,
    excluded_namespaces: Vec<String>,
    shard: Shard,
    guard: LoopGuard,
    last_status_write: Mutex<HashMap<Key, Instant>>,
    events: Events,
    laws: Laws,
    rollouts: IntCounter,
    repairs: IntCounter,
}

/// What is left to do after a pass.
#[derive(Default)]
struct Remainder {
    again_after: Option<Duration>,
    error: Option<Error>,
}

impl Reconciler {
    pub fn new(
        shell: &Shell,
        world: Arc<World>,
        policy: Policy,
        excluded_namespaces: Vec<String>,
    ) -> Result<Self, operator_shell::Error> {
        let help = "Workloads told to roll, and pods deleted for lacking their proxy";
        let actions = metrics::counter(
            shell.registry(),
            "fixpoint_authproxy_actions_total",
            help,
            &["action"],
        )?;
        Ok(Self {
            client: shell.client(),
            world,
            policy,
            excluded_namespaces,
            shard: shell.shard().clone(),
            guard: LoopGuard::default(),
            last_status_write: Mutex::default(),
            events: Events::new(shell.client(), crate::FIELD_MANAGER),
            laws: shell.laws(CONTROLLER),
            rollouts: actions.with_label_values(&["rollout"]),
            repairs: actions.with_label_values(&["repair"]),
        })
    }

    pub async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        if let Some(rest) = self.rest_left(&key) {
            return Ok(Next::RequeueAfter(rest));
        }
        let specs = self.world.specs();
        let in_shard = |object: &Object| self.shard.contains(object);
        let Some(object) = specs.get(&key).await?.filter(in_shard) else { return Ok(Next::Done) };
        let remainder = if object.is_terminating() {
            self.tear_down(&object).await?
        } else if let Some(held) = finalize::add(&specs, &object, FINALIZER).await? {
            self.converge(&held).await?
        } else {
            Remainder::default()
        };
        remainder.error.map_or(Ok(remainder.again_after.into()), Err)
    }

    async fn converge(&self, object: &Object) -> Result<Remainder, Error> {
        let proxy = Proxy::read(object);
        let observed = self.observe(object, &proxy).await;
        let mut plan = decide::decide(&proxy, &observed, &self.policy);

        let mut remainder = Remainder::default();
        if let Some(Obstacle::KindUnavailable(cause)) = &observed.obstacle {
            remainder.error = Some(cause.clone().into());
        }
        let rolls = plan.workloads.iter().any(|it| it.state == State::NeedsRollout);
        let acts = (plan.may_roll && rolls) || !plan.repairs.delete.is_empty();
        if acts && !self.is_current(object, &proxy).await? {
            return Ok(Remainder { again_after: Some(REST), error: None });
        }
        self.roll(object, &proxy, &mut plan, &mut remainder).await;
        self.repair(object, &mut plan, &mut remainder).await;
        self.explain_missing_pods(object, &observed, &mut plan, &mut remainder).await;

        let (status, ready) = report::status(object, &observed, &plan)?;
        // What had to be on record first may be carried out by the next pass.
        let has_sequel = !plan.may_roll
            || !plan.repairs.ledger.is_empty()
            || plan.workloads.iter().any(|it| it.state == State::Empty);
        // These grow with the number of pods, and should not outlast the wait for the server.
        drop(plan);
        drop(observed);
        if self.report(object, status, &ready).await? && has_sequel {
            remainder.retry(REST);
        }
        Ok(remainder)
    }

    async fn roll(
        &self,
        object: &Object,
        proxy: &Proxy,
        plan: &mut Plan<'_>,
        remainder: &mut Remainder,
    ) {
        for assessment in &mut plan.workloads {
            let workload = assessment.workload;
            if assessment.state == State::NeedsRollout
                && plan.may_roll
                && let Some(annotations) = &assessment.annotations
            {
                let expecting = assessment.selected.then_some(proxy);
                let restarted_by_hand = assessment.current_pods == workload.pods.len();
                match self.roll_one(object, workload, annotations, expecting).await {
                    Ok(()) => assessment.state = assessment.once_stamped.clone(),
                    Err(Setback::Refused(_)) if restarted_by_hand => {
                        assessment.state = assessment.once_stamped.clone();
                    }
                    Err(setback) => {
                        let finding = remainder.note(setback);
                        assessment.state = finding.map_or(State::NeedsRollout, State::held);
                        continue;
                    }
                }
            }
            if let Some(fight) = self.fight_over(object, &workload.member) {
                assessment.state =
                    State::held(Finding::new(Reason::RolloutFailed, fight.to_string()));
                remainder.retry(fight.retry_after);
            }
        }
    }

    /// Annotates a template, unless that would trade running pods for none.
    async fn roll_one(
        &self,
        object: &Object,
        workload: &Workload,
        annotations: &Value,
        expecting: Option<&Proxy>,
    ) -> Result<(), Setback> {
        let Workload { member, pods, .. } = workload;
        if !pods.is_empty() {
            let trial = Trial { workload: member, replacing: pods, annotations, expecting };
            self.preflight(object, trial).await?;
        }
        self.stamp(object, member, annotations).await
    }

    async fn repair(&self, object: &Object, plan: &mut Plan<'_>, remainder: &mut Remainder) {
        for &pod in &plan.repairs.delete {
            let replace = async {
                if let Some(maker) = self.maker_of(object, pod) {
                    self.preflight(object, Trial::as_it_is(&maker, std::slice::from_ref(pod)))
                        .await?;
                }
                self.delete(object, pod).await
            };
            if let Some(finding) = replace.await.err().and_then(|it| remainder.note(it))
                && finding.reason == Reason::PodsRefused
            {
                plan.refusal.get_or_insert(finding.of(pod));
            }
        }
    }

    /// Finds out whether what has no pods is being refused them. Only Events would say, and those expire.
    async fn explain_missing_pods(
        &self,
        object: &Object,
        observed: &Observed,
        plan: &mut Plan<'_>,
        remainder: &mut Remainder,
    ) {
        // Most get their pods in the moment that it takes to report that they have none.
        let reported = object.condition("Ready")["status"] == "False";
        for assessment in &mut plan.workloads {
            let due = match assessment.state {
                State::Empty => reported,
                State::UpToDate => decide::lacks_pods(assessment.workload),
                _ => false,
            };
            let workload = &assessment.workload.member;
            if due && let Some(finding) = self.refusal_of(object, workload, remainder).await {
                assessment.state = State::held(finding);
            }
        }
        for owner in &observed.empty_owners {
            if plan.refusal.is_none() && observed.obstacle.is_none() {
                plan.refusal =
                    self.refusal_of(object, owner, remainder).await.map(|it| it.of(owner));
            }
        }
    }

    async fn refusal_of(
        &self,
        object: &Object,
        workload: &Member,
        remainder: &mut Remainder,
    ) -> Option<Finding> {
        remainder.note(self.preflight(object, Trial::as_it_is(workload, &[])).await.err()?)
    }

    /// Tells the workloads to drop the proxy, and lets the object go without waiting for them.
    async fn tear_down(&self, object: &Object) -> Result<Remainder, Error> {
        let mut remainder = Remainder::default();
        if !object.has_finalizer(FINALIZER) {
            return Ok(remainder);
        }
        // After etcd is restored, the cache may hold a deletion that never happened.
        let specs = self.world.specs();
        let Some(object) = &finalize::confirm(&specs, object).await? else { return Ok(remainder) };
        if finalize::orphans_dependents(&specs, object).await? {
            finalize::remove(&specs, object, FINALIZER).await?;
            return Ok(remainder);
        }
        let proxy = Proxy::read(object);
        let observed = self.observe(object, &proxy).await;
        let mut holdup = None;
        // Owners that cannot be read matter only if there is a proxy to take away.
        if let Some(obstacle @ Obstacle::KindUnavailable(Unavailable::Request(error))) =
            &observed.obstacle
            && self
                .world
                .all(object.namespace().unwrap_or_default(), &Kind::Pod)
                .any(|pod| pod.live && decide::carries(&pod, &proxy))
        {
            holdup = Some(report::obstructed(obstacle));
            remainder.error = Some(error.clone().into());
        }
        let (workloads, annotations) = decide::teardown(&proxy, &observed);
        for workload in workloads {
            let has_proxy = workload.pods.iter().any(|pod| decide::carries(pod, &proxy));
            match self.roll_one(object, workload, &annotations, None).await {
                Ok(()) => {}
                Err(Setback::Refused(_)) if !has_proxy => {}
                Err(setback) => {
                    holdup = holdup.or(remainder.note(setback).map(|it| it.of(&workload.member)));
                }
            }
        }
        if let Some(finding) = holdup {
            self.report(object, report::stuck(object, &finding)?, &finding).await?;
        } else if remainder.again_after.is_none() {
            finalize::remove(&specs, object, FINALIZER).await?;
        }
        Ok(remainder)
    }

    async fn observe(&self, object: &Object, proxy: &Proxy) -> Observed {
        let namespace = object.namespace().unwrap_or_default();
        let excluded = self.excluded_namespaces.iter().any(|excluded| excluded == namespace);
        observe::observe(&self.world, namespace, proxy, &object["status"], excluded).await
    }

    /// Writes the status if it has changed, with an Event for a new problem. Says whether it had changed.
    async fn report(&self, object: &Object, status: Value, ready: &Finding) -> Result<bool, Error> {
        if !self.laws.report(&self.world.specs(), object, status).await?.is_written() {
            return Ok(false);
        }
        self.last_status_write.lock().insert(object.key(), Instant::now());
        if ready.needs_attention() && !ready.is_known_to(object) {
            self.events.warn(object, &ready.reason(), &ready.message).await;
        }
        Ok(true)
    }

    fn rest_left(&self, key: &Key) -> Option<Duration> {
        let mut writes = self.last_status_write.lock();
        writes.retain(|_, written| written.elapsed() < REST);
        writes.get(key).map(|written| REST.saturating_sub(written.elapsed()))
    }
}

impl Remainder {
    fn retry(&mut self, delay: Duration) {
        self.again_after = Some(self.again_after.map_or(delay, |known| known.min(delay)));
    }

    /// Arranges another attempt, and returns what to tell the user, if anything.
    fn note(&mut self, setback: Setback) -> Option<Finding> {
        let (reason, error) = match setback {
            Setback::Stale => {
                self.retry(REST / 4);
                return None;
            }
            Setback::Contested(fight) => {
                self.retry(fight.retry_after);
                return Some(Finding::new(Reason::RolloutFailed, fight.to_string()));
            }
            Setback::Refused(cause) => {
                let remedy = "Change the AuthProxyWorkload, the workload or the rule";
                (
                    Reason::PodsRefused,
                    Error::Held(format!("a new pod would be refused: {cause}. {remedy}")),
                )
            }
            Setback::NotInjected => {
                let message = "a new pod would not get the proxy. Check that the API server can reach the webhook";
                (Reason::WebhookUnavailable, Error::Held(message.into()))
            }
            Setback::Failed(error) => (Reason::RolloutFailed, error.into()),
        };
        Some(Finding::new(reason, self.error.insert(error).to_string()))
    }
}
