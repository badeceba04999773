//! The status that describes a plan. Pure, apart from reading the clock for conditions that change.

use reconcile_core::{
    object::Object,
    status::{Bounded, Budget, Conditions, Error, Truth},
};
use serde_json::{Value, json};

use super::{
    decide::{Assessment, Plan, State},
    observe::{Observed, Obstacle},
};
use crate::{
    api::{AuthProxyWorkloadStatus, WorkloadStatus},
    inject::Refusal,
    json::array,
    member::Member,
};

const LISTED_WORKLOADS: usize = 50;
/// Leaves half of 64 KiB to the spec and the metadata.
const STATUS_BYTES: usize = 32 * 1024;
const UP_TO_DATE: &str = "UpToDate";
const READY: &str = "Ready";

/// The reason of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    NoWorkloadsFound,
    FinishedReconcile,
    UpToDate,
    WorkloadNeedsUpdate,
    PodsOutdated,
    PodsMissing,
    ProxyStarting,
    AwaitingReplacement,
    PodsRefused,
    WebhookUnavailable,
    ProxyFailing,
    RepairBudgetSpent,
    RolloutFailed,
    Conflict,
    InvalidSpec,
    NamespaceExcluded,
    KindUnavailable,
}

/// One condition's content.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Finding {
    pub reason: Reason,
    pub message: String,
}

impl Finding {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// Whether it will stay until somebody acts.
    pub fn needs_attention(&self) -> bool {
        !self.holds()
            && !matches!(
                self.reason,
                Reason::WorkloadNeedsUpdate
                    | Reason::PodsOutdated
                    | Reason::PodsMissing
                    | Reason::ProxyStarting
            )
    }

    /// Whether `object` already reports it.
    pub fn is_known_to(&self, object: &Object) -> bool {
        Conditions::of(object)
            .previous(READY)
            .is_some_and(|ready| ready.reason == self.reason() && ready.message == self.message)
    }

    /// The same, said of `member`.
    pub fn of(self, member: &Member) -> Self {
        Self::new(self.reason, format!("{} {}: {}", member.kind.name(), member.name, self.message))
    }

    pub fn reason(&self) -> String {
        format!("{:?}", self.reason)
    }

    fn holds(&self) -> bool {
        matches!(
            self.reason,
            Reason::NoWorkloadsFound | Reason::FinishedReconcile | Reason::UpToDate
        )
    }

    fn set(&self, conditions: &mut Conditions, kind: &str) {
        conditions.set(kind, Truth::from(self.holds()), &self.reason(), &self.message);
    }
}

/// The new status of `object`, and its `Ready` condition.
pub(super) fn status(
    object: &Object,
    observed: &Observed,
    plan: &Plan<'_>,
) -> Result<(Value, Finding), Error> {
    let order =
        plan.workloads.iter().enumerate().map(|(index, assessment)| (&assessment.state, index));
    let listed = Bounded::smallest(order, LISTED_WORKLOADS);
    let listed: Vec<_> = listed.items.iter().map(|&(_, index)| &plan.workloads[index]).collect();

    let up_to_date = up_to_date(observed, plan, listed.first().copied());
    let ready = if up_to_date.holds() {
        ready(observed, plan, up_to_date.reason)
    } else {
        up_to_date.clone()
    };
    let mut conditions = Conditions::of(object);
    up_to_date.set(&mut conditions, UP_TO_DATE);
    ready.set(&mut conditions, READY);

    let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let mut status = json!(AuthProxyWorkloadStatus {
        observed_generation: object.generation(),
        conditions: conditions.into_vec(),
        workloads: count(observed.workloads.len()),
        pods: count(plan.pods),
        current_pods: count(plan.current_pods),
        default_image: plan.default_image.clone(),
        workload_status: listed
            .iter()
            .map(|assessment| entry(object, observed, assessment))
            .collect(),
        repairs: plan.repairs.ledger.clone(),
    });
    Budget::new(STATUS_BYTES)
        .shortening("/WorkloadStatus")
        .shortening("/repairs")
        .fit(&mut status)?;
    Ok((status, ready))
}

/// The status of an object whose deletion is held up. The totals stay as they last were.
pub(super) fn stuck(object: &Object, finding: &Finding) -> Result<Value, Error> {
    let mut conditions = Conditions::of(object);
    finding.set(&mut conditions, UP_TO_DATE);
    finding.set(&mut conditions, READY);
    let mut status =
        json!({"observedGeneration": object.generation(), "conditions": conditions.into_vec()});
    for field in ["workloads", "pods", "currentPods", "defaultImage"] {
        status[field] = object["status"][field].clone();
    }
    Budget::new(STATUS_BYTES).fit(&mut status)?;
    Ok(status)
}

fn up_to_date(observed: &Observed, plan: &Plan<'_>, worst: Option<&Assessment<'_>>) -> Finding {
    let total = observed.workloads.len();
    if let Some(obstacle) = &observed.obstacle {
        return obstructed(obstacle);
    }
    if let Some(refusal) = &plan.refusal {
        return refusal.clone();
    }
    let Some(worst) = worst else {
        return Finding::new(Reason::NoWorkloadsFound, "No workload updates needed");
    };
    match worst.state {
        State::Refused | State::Held(_) => about(observed, worst).of(&worst.workload.member),
        State::NeedsRollout => {
            let pending = plan
                .workloads
                .iter()
                .filter(|assessment| assessment.state == State::NeedsRollout)
                .count();
            Finding::new(
                Reason::WorkloadNeedsUpdate,
                format!("Reconciled {total} matching workloads. {pending} workloads need updates"),
            )
        }
        _ => Finding::new(
            Reason::FinishedReconcile,
            format!("Reconciled {total} matching workloads complete"),
        ),
    }
}

fn ready(observed: &Observed, plan: &Plan<'_>, settled: Reason) -> Finding {
    if let Some((pod, fault)) = plan.fault {
        return Finding::new(Reason::ProxyFailing, format!("its proxy {fault}")).of(pod);
    }
    if plan.repairs.over_budget > 0 {
        let message = "Pods are failing without the proxy, and deleting some has not brought it. \
                       Check that the API server can reach the webhook, then delete one of them";
        return Finding::new(Reason::RepairBudgetSpent, message);
    }
    let unaccounted = |assessment: &&Assessment<'_>| match assessment.state {
        State::Empty => true,
        State::Rolling => !assessment.selected,
        _ => false,
    };
    if let Some(assessment) = plan.workloads.iter().find(unaccounted) {
        return about(observed, assessment).of(&assessment.workload.member);
    }
    if let Some(pod) = plan.unstarted {
        let message = "its proxy has not started. If that lasts, see the pod's Events: \
                       a Secret may be missing, or no node may have room";
        return Finding::new(Reason::ProxyStarting, message).of(pod);
    }
    let tally = tally(plan.current_pods, plan.pods);
    if !plan.workloads.iter().any(|assessment| assessment.state == State::Rolling) {
        return Finding::new(settled, tally);
    }
    let remedy = plan.missed.map(|pod| {
        format!(". Pod {} missed injection: delete it, unless a rollout is replacing it", pod.name)
    });
    Finding::new(Reason::PodsOutdated, tally + &remedy.unwrap_or_default())
}

fn tally(current: usize, pods: usize) -> String {
    format!("{current} of {pods} pods have the current proxy")
}

pub(super) fn obstructed(obstacle: &Obstacle) -> Finding {
    let reason = match obstacle {
        Obstacle::InvalidSelector => Reason::InvalidSpec,
        Obstacle::Refused(refusal) => return refused(refusal),
        Obstacle::ExcludedNamespace => Reason::NamespaceExcluded,
        Obstacle::KindUnavailable(_) => Reason::KindUnavailable,
    };
    Finding::new(reason, obstacle.to_string())
}

fn refused(refusal: &Refusal) -> Finding {
    Finding::new(
        if matches!(refusal, Refusal::Conflicts(_)) {
            Reason::Conflict
        } else {
            Reason::InvalidSpec
        },
        refusal.to_string(),
    )
}

fn about(observed: &Observed, assessment: &Assessment<'_>) -> Finding {
    let pods = assessment.workload.pods.len();
    let tally = if assessment.selected {
        tally(assessment.current_pods, pods)
    } else {
        format!("it is no longer selected, and {pods} pods still have the proxy")
    };
    match &assessment.state {
        State::Refused => (assessment.workload.refusal.as_deref().map(refused))
            .or_else(|| observed.obstacle.as_ref().map(obstructed))
            .unwrap_or_else(|| Finding::new(Reason::Conflict, tally)),
        State::Held(finding) => Finding::clone(finding),
        State::Empty => {
            Finding::new(Reason::PodsMissing, "it has no pods; if that lasts, see its Events")
        }
        State::NeedsRollout => Finding::new(Reason::WorkloadNeedsUpdate, tally),
        State::Rolling => Finding::new(Reason::PodsOutdated, tally),
        State::Waiting if !assessment.selected => Finding::new(Reason::AwaitingReplacement, tally),
        State::Waiting => Finding::new(
            Reason::AwaitingReplacement,
            format!("{tally}; the others get it when they are replaced"),
        ),
        State::UpToDate => Finding::new(Reason::UpToDate, "No update needed for this workload"),
    }
}

fn entry(object: &Object, observed: &Observed, assessment: &Assessment<'_>) -> WorkloadStatus {
    let member = &assessment.workload.member;
    let previous = array(&object["status"]["WorkloadStatus"])
        .iter()
        .find(|entry| entry["name"] == member.name);
    let mut conditions = Conditions::of(&Object::new(
        json!({"metadata": {"generation": object.generation()}, "status": previous}),
    ));
    about(observed, assessment).set(&mut conditions, "WorkloadUpToDate");
    WorkloadStatus {
        kind: member.kind.name().into(),
        version: observed.api_version.clone(),
        namespace: object.namespace().unwrap_or_default().into(),
        name: member.name.clone(),
        conditions: conditions.into_vec(),
    }
}
