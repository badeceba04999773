//! One pass over one AuthProxyWorkload: observe, decide, act, report.

mod act;
mod decide;
mod observe;
mod repair;
mod report;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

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
    observe::{Observed, Obstacle},
    report::{Finding, Reason},
};
use crate::{
    api::FINALIZER,
    kind::Kind,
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
}

pub(crate) struct Reconciler {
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
        self.roll(object, &proxy, &mut plan, &mut remainder).await?;
        for pod in &plan.repairs.delete {
            if let Err(setback) = self.delete(object, pod).await {
                remainder.note(setback);
            }
        }

        let (status, ready) = report::status(object, &observed, &plan)?;
        // What had to be on record first may be carried out by the next pass.
        let has_sequel = !plan.may_roll || !plan.repairs.ledger.is_empty();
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
    ) -> Result<(), Error> {
        if plan.may_roll
            && plan.workloads.iter().any(|assessment| assessment.state == State::NeedsRollout)
        {
            plan.may_roll = self.is_current(object, proxy).await?;
        }
        for assessment in &mut plan.workloads {
            let workload = &assessment.workload.member;
            if assessment.state == State::NeedsRollout && plan.may_roll {
                match self.stamp(object, workload, &plan.stamp).await {
                    Ok(()) => assessment.state = assessment.once_stamped.clone(),
                    Err(setback) => {
                        assessment.state = remainder
                            .note(setback)
                            .map_or(State::NeedsRollout, State::RolloutFailed);
                        continue;
                    }
                }
            }
            if let Some(fight) = self.fight_over(object, workload) {
                assessment.state = State::RolloutFailed(fight.to_string());
                remainder.retry(fight.retry_after);
            }
        }
        Ok(())
    }

    /// Tells the workloads to drop the proxy, and lets the object go without waiting for them.
    async fn tear_down(&self, object: &Object) -> Result<Remainder, Error> {
        let mut remainder = Remainder::default();
        if !object.has_finalizer(FINALIZER) {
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
        let (workloads, stamp) = decide::teardown(&proxy, &observed);
        for workload in workloads {
            if let Some(cause) = self
                .stamp(object, workload, &stamp)
                .await
                .err()
                .and_then(|setback| remainder.note(setback))
            {
                holdup.get_or_insert(Finding::new(Reason::RolloutFailed, cause));
            }
        }
        if let Some(finding) = holdup {
            self.report(object, report::stuck(object, &finding)?, &finding).await?;
        } else if remainder.again_after.is_none() {
            finalize::remove(&self.world.specs(), object, FINALIZER).await?;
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
    fn note(&mut self, setback: Setback) -> Option<String> {
        match setback {
            Setback::Stale => {
                self.retry(REST / 4);
                None
            }
            Setback::Contested(fight) => {
                self.retry(fight.retry_after);
                Some(fight.to_string())
            }
            Setback::Failed(error) => Some(self.error.insert(error.into()).to_string()),
        }
    }
}
