//! Carries out a plan. A step that fails is put in the plan's report, and keeps no other from being tried.

use std::time::Duration;

use operator_shell::{Shell, metrics, prometheus::IntCounter};
use reconcile_core::{
    driver::{Context, Error, Stop},
    object::{Object, Objects},
};
use serde_json::{Value, json};

use super::{
    decide::{self, Plan, State},
    observe::{Observed, Workload},
    preflight::{Preflight, Rollout},
    report::{self, Finding, Reason},
};
use crate::{
    api::FIELD_MANAGER,
    caches::Caches,
    member::{Failure, Member},
    proxy::Proxy,
    stamp,
};

/// How soon to look again at an object that has changed since it was observed.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub(super) struct Counters {
    rollouts: IntCounter,
    repairs: IntCounter,
}

impl Counters {
    pub fn new(shell: &Shell) -> Result<Self, operator_shell::Error> {
        let name = "fixpoint_authproxy_actions_total";
        let help = "Workloads told to roll, and pods deleted for lacking their proxy";
        let actions = metrics::counter(shell.registry(), name, help, &["action"])?;
        let [rollouts, repairs] = ["rollout", "repair"].map(|it| actions.with_label_values(&[it]));
        Ok(Self { rollouts, repairs })
    }
}

pub(super) struct Actions<'a> {
    preflight: Preflight<'a>,
    counters: &'a Counters,
    /// The last failure that calls for a retry. Nothing announces the end of a policy or an outage.
    retry: Option<Stop<Reason>>,
}

impl<'a> Actions<'a> {
    pub fn new(
        pass: &'a Context,
        caches: &'a Caches,
        counters: &'a Counters,
        proxy: &'a Proxy,
    ) -> Self {
        Self { preflight: Preflight { pass, caches, proxy }, counters, retry: None }
    }

    /// Returns a failure, if any calls for a retry.
    pub async fn carry_out(
        mut self,
        observed: &Observed,
        plan: &mut Plan<'_>,
    ) -> Option<Stop<Reason>> {
        self.roll(plan).await;
        self.repair(plan).await;
        self.explain_missing_pods(observed, plan).await;
        self.retry
    }

    pub async fn tear_down(mut self, observed: &Observed) -> Result<(), Stop<Reason>> {
        let proxy = self.preflight.proxy;
        let (workloads, annotations) = decide::teardown(proxy, observed);
        let (mut holdup, mut done) = (None, true);
        for workload in workloads {
            let has_proxy = workload.pods.iter().any(|pod| pod.carries(proxy));
            match self.stamp(workload, &annotations, Rollout::DropsProxy).await {
                Ok(()) => {}
                Err(Stop::Retry(Reason::PodsRefused, _)) if !has_proxy => {}
                Err(stop) => {
                    holdup = holdup.or(self.note(stop).map(|it| it.of(&workload.member)));
                    done = false;
                }
            }
        }
        match holdup {
            Some(it) if self.retry.is_some() => Err(Stop::Retry(it.reason, it.message)),
            Some(it) => Err(Stop::Waiting(it.reason, it.message)),
            None => done.then_some(()).ok_or(Stop::Superseded),
        }
    }

    async fn roll(&mut self, plan: &mut Plan<'_>) {
        let pass = self.preflight.pass;
        for assessment in &mut plan.workloads {
            let workload = assessment.workload;
            if assessment.state == State::NeedsRollout
                && plan.may_roll
                && let Some(annotations) = &assessment.annotations
            {
                let rollout =
                    if assessment.selected { Rollout::GetsProxy } else { Rollout::DropsProxy };
                let restarted_by_hand = assessment.current_pods == workload.pods.len();
                match self.stamp(workload, annotations, rollout).await {
                    Ok(()) => {}
                    Err(Stop::Retry(Reason::PodsRefused, _)) if restarted_by_hand => {}
                    Err(stop) => {
                        assessment.state = self.note(stop).map_or(State::NeedsRollout, State::held);
                        continue;
                    }
                }
                assessment.state = assessment.once_stamped.clone();
            }
            // A fight is reported until our last stamp has stood for a while.
            if workload.member.template.is_some()
                && let Some(fight) = pass.guard().unsettled(&self.subject(&workload.member))
            {
                pass.requeue_after(fight.retry_after);
                assessment.state =
                    State::held(Finding::new(Reason::RolloutFailed, fight.to_string()));
            }
        }
    }

    async fn repair(&mut self, plan: &mut Plan<'_>) {
        for &pod in &plan.repairs.delete {
            let replace = async {
                self.preflight.replacement_of(pod).await?;
                self.delete(pod).await
            };
            if let Some(finding) = replace.await.err().and_then(|stop| self.note(stop))
                && finding.reason == Reason::PodsRefused
            {
                plan.refusal.get_or_insert(finding.of(pod));
            }
        }
    }

    /// Finds out whether what has no pods is being refused them. Only Events would say, and those expire.
    async fn explain_missing_pods(&mut self, observed: &Observed, plan: &mut Plan<'_>) {
        // Most get their pods in the moment that it takes to report that they have none.
        let reported = report::is_unready(self.preflight.pass.object());
        for assessment in &mut plan.workloads {
            let due = match assessment.state {
                State::Empty => reported,
                State::UpToDate => assessment.workload.lacks_pods(),
                _ => false,
            };
            if due && let Some(finding) = self.refusal_of(&assessment.workload.member).await {
                assessment.state = State::held(finding);
            }
        }
        for owner in &observed.empty_owners {
            if plan.refusal.is_none() && observed.blocker.is_none() {
                plan.refusal = self.refusal_of(owner).await.map(|it| it.of(owner));
            }
        }
    }

    async fn refusal_of(&mut self, workload: &Member) -> Option<Finding> {
        let stop = self.preflight.check(workload, &[], &Value::Null, Rollout::None).await.err()?;
        self.note(stop)
    }

    /// Arranges another attempt, and returns what to tell the user, if anything.
    fn note(&mut self, stop: Stop<Reason>) -> Option<Finding> {
        if matches!(stop, Stop::Superseded) {
            self.preflight.pass.requeue_after(LOOK_AGAIN);
            return None;
        }
        let reason = stop.own_reason().copied().unwrap_or(Reason::RolloutFailed);
        let finding = Finding::new(reason, stop.to_string());
        if stop.is_retried() {
            self.retry = Some(stop);
        }
        Some(finding)
    }

    /// Sets `annotations` on a pod template, and nothing else, unless that would trade running pods for none.
    async fn stamp(
        &self,
        Workload { member, pods, .. }: &Workload,
        annotations: &Value,
        rollout: Rollout,
    ) -> Result<(), Stop<Reason>> {
        if !pods.is_empty() {
            self.preflight.check(member, pods, annotations, rollout).await?;
        }
        let (objects, target) = self.unchanged(member).await?;
        let (subject, value) = (self.subject(member), annotations.to_string());
        let rivals = || {
            let writers = member.template.iter().flat_map(|template| &template.writers);
            writers.filter(|writer| *writer != FIELD_MANAGER).cloned().collect()
        };
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        let write = objects.update(&target, patch);
        self.preflight.pass.guarded(&subject, &value, rivals, write).await.map_err(stop)?;
        tracing::info!(workload = subject, annotations = value, "started a rollout");
        self.counters.rollouts.inc();
        Ok(())
    }

    /// Deletes exactly the pod that was observed, never a later one of the same name.
    async fn delete(&self, pod: &Member) -> Result<(), Stop<Reason>> {
        let (objects, target) = self.unchanged(pod).await?;
        objects.delete(&target).await.map_err(|error| stop(error.into()))?;
        self.counters.repairs.inc();
        let why = match &pod.pod {
            Some(pod) if pod.proxies.iter().any(|it| it.failure == Some(Failure::StaleSocket)) => {
                "whose proxy was killed and cannot listen on the socket that it left behind"
            }
            Some(pod) if pod.failing && pod.proxies.is_empty() => {
                "which was failing without the proxy, so that its replacement gets it"
            }
            _ => "which was not ready, so that its replacement gets the current proxy",
        };
        let (pass, note) = (self.preflight.pass, format!("Deleted pod {}, {why}", pod.name));
        pass.events().warn(pass.object(), "PodDeleted", &note).await;
        Ok(())
    }

    /// The cached object behind `member`, whose version guards the write, if it still has the same summary.
    async fn unchanged(&self, member: &Member) -> Result<(Objects, Object), Stop<Reason>> {
        let (objects, key) = self.preflight.address(member)?;
        let cached = objects.get(&key).await?;
        let same = cached.filter(|cached| Member::from_trimmed(cached).as_ref() == Some(member));
        Ok((objects, same.ok_or(Stop::Superseded)?))
    }

    fn subject(&self, Member { kind, name, .. }: &Member) -> String {
        let proxy = self.preflight.proxy;
        format!("the annotation {} of {kind} {}/{name}", stamp::key(&proxy.name), proxy.namespace)
    }
}

/// A write to an object that has changed or gone since it was observed is no failure.
fn stop(error: Error) -> Stop<Reason> {
    match error {
        Error::Api(error) if error.is_conflict() || error.is_not_found() => Stop::Superseded,
        other => other.into(),
    }
}
