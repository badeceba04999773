//! Which pods to delete because they missed injection and are failing without it, or because their proxy was killed and
//! cannot start again: it does not remove its old socket, and its image has no program that could. Pure.
//!
//! A StatefulSet's rollout also waits for ever on an old pod that never became ready, as one does not that lacks its
//! database. Kubernetes' own remedy is to delete that pod.
//!
//! Deleting helps only if the replacement gets the proxy. So each owner has a budget, which is spent in status before
//! anything is deleted, survives restarts, and is renewed only by the sight of a newer pod that has the proxy.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    decide::{Assessment, State},
    judge::{PodState, Target},
    observe::Observed,
};
use crate::{
    api::{Repair, RolloutStrategy},
    kind::Kind,
    member::{Failure, Member, Order},
};

/// The most owners with a budget in use. Others wait, which keeps the status small and the damage too.
const MAX_OWNERS: usize = 20;

#[derive(Debug, Default)]
pub(super) struct Repairs<'a> {
    /// For status.
    pub ledger: Vec<Repair>,
    /// Those that the stored ledger already names.
    pub delete: Vec<&'a Arc<Member>>,
    /// How many failing pods the budget does not cover.
    pub over_budget: usize,
}

pub(super) fn decide<'a>(
    target: &Target<'_>,
    observed: &'a Observed,
    assessments: &[Assessment<'a>],
    budget: usize,
) -> Repairs<'a> {
    if budget == 0 {
        return Repairs::default();
    }
    let created = |pod: &Member| {
        pod.pod.as_ref().and_then(|pod| Timestamp::from_second(pod.created).ok()).map(Time)
    };
    let injected = observed.pods().filter(|pod| target.judge(pod) != PodState::Missing);
    let newest_injected = injected.filter_map(created).max();
    let newest = observed.pods().filter_map(created).max();

    let injectable = observed
        .workloads
        .iter()
        .filter(|workload| workload.refusal.is_none() && observed.blocker.is_none());
    let failing = |pod: &Member| match pod.proxy(target.proxy) {
        Some(container) => container.failure == Some(Failure::StaleSocket),
        None => pod.pod.as_ref().is_some_and(|pod| pod.failing),
    };
    // An older pod did not miss injection. It goes only where a rollout may take it, and no work is lost.
    let spared = |pod: &Member| {
        pod.predates(target.proxy)
            && (target.proxy.spec.rollout_strategy() == RolloutStrategy::None
                || pod.pod.as_ref().is_some_and(|pod| pod.runs_once)
                || pod.controller().is_some_and(|owner| owner.kind == Kind::Job))
    };
    let failed =
        injectable.flat_map(|workload| &workload.pods).filter(|pod| failing(pod) && !spared(pod));
    let waits_for_all = |it: &&Assessment<'a>| {
        let order = it.workload.member.template.as_ref().map(|template| template.order);
        it.selected && it.state == State::Rolling && order == Some(Order::WhileAllAreReady)
    };
    let in_the_way = |pod: &&Arc<Member>| {
        pod.pod.as_ref().is_some_and(|pod| pod.never_ready)
            && matches!(target.judge(pod), PodState::Outdated | PodState::Missing)
            && !failing(pod)
    };
    let rolling = assessments.iter().filter(waits_for_all).flat_map(|it| &it.workload.pods);
    let candidates = failed.chain(rolling.filter(in_the_way));

    let unproven =
        observed.repairs.iter().filter(|repair| newest_injected <= repair.newest_pod_time);
    let mut repairs = Repairs { ledger: unproven.cloned().collect(), ..Repairs::default() };
    for pod in candidates {
        // Nothing would replace a pod that has no controller.
        let Some(owner) = pod.controller() else { continue };
        if observed.repairs.iter().any(|repair| repair.pods.contains(&pod.uid)) {
            repairs.delete.push(pod);
            continue;
        }
        let room = repairs.ledger.len() < MAX_OWNERS;
        match repairs.ledger.iter_mut().find(|repair| repair.uid == owner.uid) {
            Some(repair) if repair.pods.contains(&pod.uid) => {}
            Some(repair) if repair.pods.len() < budget => {
                repair.pods.push(pod.uid.clone());
                repair.newest_pod_time.clone_from(&newest);
            }
            None if room => repairs.ledger.push(Repair {
                kind: owner.kind.to_string(),
                name: owner.name.clone(),
                uid: owner.uid.clone(),
                pods: vec![pod.uid.clone()],
                newest_pod_time: newest.clone(),
            }),
            _ => repairs.over_budget += 1,
        }
    }
    repairs
}
