//! The status that describes a plan. Pure, apart from reading the clock for conditions that change.

use reconcile_core::{
    object::Object,
    status::{Bounded, Budget, Conditions},
};
use serde_json::json;

use super::{
    decide::{Assessment, Plan, State},
    observe::Observed,
    report::{Finding, Reason},
};
use crate::api::{AuthProxyWorkloadStatus, WorkloadStatus};

const LISTED_WORKLOADS: usize = 50;

/// Leaves half of 64 KiB to the spec and the metadata.
pub(super) fn budget() -> Budget {
    Budget::new(32 * 1024).shortening("/WorkloadStatus").shortening("/repairs")
}

/// The new status of `object`, apart from its own conditions.
pub(super) fn describe(
    object: &Object,
    stored: &AuthProxyWorkloadStatus,
    observed: &Observed,
    plan: &Plan<'_>,
) -> AuthProxyWorkloadStatus {
    let entry = |assessment: &Assessment<'_>| {
        let member = &assessment.workload.member;
        let previous = stored.workload_status.iter().find(|entry| entry.name == member.name);
        let previous = json!({"metadata": {"generation": object.generation()}, "status": previous});
        let mut conditions = Conditions::of(&Object::new(previous));
        about(observed, assessment).set(&mut conditions, "WorkloadUpToDate");
        WorkloadStatus {
            kind: member.kind.name().into(),
            version: observed.api_version.clone(),
            namespace: object.namespace().unwrap_or_default().into(),
            name: member.name.clone(),
            conditions: conditions.into_vec(),
        }
    };
    let order = plan.workloads.iter().enumerate().map(|(index, it)| (&it.state, index));
    let listed = Bounded::smallest(order, LISTED_WORKLOADS).items;
    let count = |count: usize| Some(u32::try_from(count).unwrap_or(u32::MAX));
    AuthProxyWorkloadStatus {
        observed_generation: object.generation(),
        conditions: Vec::new(),
        workloads: count(observed.workloads.len()),
        pods: count(plan.pods),
        current_pods: count(plan.current_pods),
        default_image: plan.default_image.clone(),
        workload_status: listed.iter().map(|&(_, index)| entry(&plan.workloads[index])).collect(),
        repairs: plan.repairs.ledger.clone(),
    }
}

/// The conditions `UpToDate` and `Ready`.
pub(super) fn findings(observed: &Observed, plan: &Plan<'_>) -> (Finding, Finding) {
    let first = up_to_date(observed, plan);
    let ready = if first.holds() { ready(observed, plan, first.reason) } else { first.clone() };
    (first, ready)
}

fn up_to_date(observed: &Observed, plan: &Plan<'_>) -> Finding {
    if let Some(finding) = observed.blocker.as_ref().or(plan.refusal.as_ref()) {
        return finding.clone();
    }
    let Some(worst) = plan.workloads.iter().min_by_key(|assessment| &assessment.state) else {
        return Finding::new(Reason::NoWorkloadsFound, "No workload updates needed");
    };
    let reconciled = format!("Reconciled {} matching workloads", observed.workloads.len());
    match worst.state {
        State::Refused | State::Held(_) => about(observed, worst).of(&worst.workload.member),
        State::NeedsRollout => {
            let pending = plan.workloads.iter().filter(|it| it.state == worst.state).count();
            let message = format!("{reconciled}. {pending} workloads need updates");
            Finding::new(Reason::WorkloadNeedsUpdate, message)
        }
        _ => Finding::new(Reason::FinishedReconcile, format!("{reconciled} complete")),
    }
}

fn ready(observed: &Observed, plan: &Plan<'_>, settled: Reason) -> Finding {
    if let Some((pod, failure)) = plan.failure {
        return Finding::new(Reason::ProxyFailing, format!("its proxy {failure}")).of(pod);
    }
    if plan.repairs.over_budget > 0 {
        let message = "Pods are failing without the proxy, and deleting some has not brought it. \
                       Check that the API server can reach the webhook, then delete one of them";
        return Finding::new(Reason::RepairBudgetSpent, message);
    }
    let unaccounted = |it: &&Assessment<'_>| {
        it.state == State::Empty || (it.state == State::Rolling && !it.selected)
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
    if !plan.has(&State::Rolling) {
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

fn about(observed: &Observed, assessment: &Assessment<'_>) -> Finding {
    let pods = assessment.workload.pods.len();
    let tally = if assessment.selected {
        tally(assessment.current_pods, pods)
    } else {
        format!("it is no longer selected, and {pods} pods still have the proxy")
    };
    match &assessment.state {
        State::Refused => (assessment.workload.refusal.as_deref().map(Finding::from))
            .or_else(|| observed.blocker.clone())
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
