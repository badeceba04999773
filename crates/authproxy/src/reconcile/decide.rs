//! From what was observed to what must be done. Pure.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::{
    judge::{PodState, Target},
    observe::{Observed, Workload},
    repair::{self, Repairs},
    report::{Finding, Reason},
};
use crate::{
    api::{DEFAULT_PROXY_IMAGE, RolloutStrategy},
    kind::Kind,
    member::{Failure, Member, OnChange, Template},
    proxy::Proxy,
    stamp::{self, Stamp},
};

/// The controller's settings that bear on decisions.
#[derive(Clone, Debug, Default)]
pub(super) struct Policy {
    pub requested_image: Option<String>,
    pub repair_budget: usize,
}

#[derive(Debug)]
pub(super) struct Plan<'a> {
    /// The default image to record, unless the spec names its own.
    pub default_image: Option<String>,
    /// Whether rollouts may begin. A new default image is recorded first, because the webhook takes it from status.
    pub may_roll: bool,
    /// Those that are selected, and then those that no longer are.
    pub workloads: Vec<Assessment<'a>>,
    pub pods: usize,
    pub current_pods: usize,
    pub repairs: Repairs<'a>,
    /// The first pod whose proxy is down.
    pub failure: Option<(&'a Member, Failure)>,
    /// A pod with the current proxy, if that has started in none.
    pub unstarted: Option<&'a Member>,
    /// A pod that is made from the present template, and lacks the proxy.
    pub missed: Option<&'a Member>,
    /// Why an owner of selected pods, which is not itself selected, can make none.
    pub refusal: Option<Finding>,
}

#[derive(Debug)]
pub(super) struct Assessment<'a> {
    pub workload: &'a Workload,
    pub state: State,
    /// Its state if its template had the stamp.
    pub once_stamped: State,
    pub current_pods: usize,
    pub selected: bool,
    /// For its template, if it needs a rollout. Every selected pod may have an assessment, so what is rare is boxed.
    pub annotations: Option<Box<Value>>,
}

/// Ordered by how much attention it needs, most first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// Its new pods would be refused, so it is not rolled.
    Refused,
    /// The server refuses its pods, or its template cannot be stamped.
    Held(Box<Finding>),
    /// Its template needs the stamp.
    NeedsRollout,
    /// It should have pods, and has none.
    Empty,
    /// It has been told to roll, but still has pods without the current proxy.
    Rolling,
    /// It has pods without the current proxy, which only their own end will replace.
    Waiting,
    UpToDate,
}

impl Plan<'_> {
    /// Whether it rolls or deletes anything.
    pub fn writes(&self) -> bool {
        (self.may_roll && self.has(&State::NeedsRollout)) || !self.repairs.delete.is_empty()
    }

    /// Whether it puts something on record that the next pass may then act on.
    pub fn has_sequel(&self) -> bool {
        !self.may_roll || !self.repairs.ledger.is_empty() || self.has(&State::Empty)
    }

    pub fn has(&self, state: &State) -> bool {
        self.workloads.iter().any(|assessment| assessment.state == *state)
    }
}

impl State {
    pub fn held(finding: Finding) -> Self {
        Self::Held(Box::new(finding))
    }
}

pub(super) fn decide<'a>(proxy: &Proxy, observed: &'a Observed, policy: &Policy) -> Plan<'a> {
    // A supplied container does not run the default image, so an upgrade would roll it for nothing.
    let requested = policy.requested_image.as_deref().filter(|_| !proxy.supplies_container());
    let image = requested.unwrap_or_else(|| image_in_use(proxy, observed));
    let target = Target::new(proxy, image, requested.is_some());
    let default_image = proxy.uses_default_image().then(|| image.to_owned());

    let mut counted = HashSet::new();
    let (mut current_pods, mut failure, mut missed) = (0, None, None);
    let (mut waiting, mut any_started) = (None, false);
    for pod in observed.pods().filter(|pod| counted.insert(&pod.uid)) {
        match target.judge(pod) {
            PodState::Current => {
                current_pods += 1;
                if awaits_proxy(proxy, pod) {
                    waiting.get_or_insert(pod);
                } else {
                    any_started = true;
                }
            }
            PodState::Missing if target.has_stamp(pod) => missed = missed.or(Some(pod)),
            _ => {}
        }
        failure = failure.or_else(|| Some((pod, pod.proxy(proxy)?.failure?)));
    }
    let blocked = observed.blocker.is_some();
    let selected = observed.workloads.iter().map(|it| assess(&target, it, blocked));
    let strays = observed.strays.iter().filter_map(|it| assess_stray(&target, it));
    let workloads: Vec<_> = selected.chain(strays).collect();
    Plan {
        may_roll: default_image.is_none() || default_image == proxy.recorded_image,
        pods: counted.len(),
        current_pods,
        repairs: repair::decide(&target, observed, &workloads, policy.repair_budget),
        workloads,
        default_image,
        failure,
        unstarted: waiting.filter(|_| !any_started),
        missed,
        refusal: None,
    }
}

/// Every run of a Job starts so, which says nothing unless the proxy needs a Secret that may be missing.
fn awaits_proxy(proxy: &Proxy, pod: &Member) -> bool {
    pod.proxy(proxy).is_some_and(|it| it.waiting)
        && (proxy.spec.settings().credentials_secret().is_some()
            || pod.pod.as_ref().is_some_and(|pod| !pod.runs_once))
}

/// The workloads to annotate, and with what, so that they drop the proxy of a deleted AuthProxyWorkload.
pub(super) fn teardown<'a>(proxy: &Proxy, observed: &'a Observed) -> (Vec<&'a Workload>, Value) {
    let needs_stamp = |workload: &&Workload| {
        let Some(template) = stampable(proxy, &workload.member) else { return false };
        match template.stamps.get(&proxy.name) {
            Some(stamp) => stamp.deleted != proxy.deleted.as_deref(),
            // With no pods in sight a rollout costs nothing, and catches those that the cache has yet to see.
            None => workload.pods.is_empty() || workload.pods.iter().any(|pod| pod.carries(proxy)),
        }
    };
    let strays = observed.strays.iter().filter(|stray| {
        stampable(proxy, &stray.member).is_some_and(|template| !is_released(proxy, template))
    });
    let workloads = observed.workloads.iter().filter(needs_stamp).chain(strays).collect();
    (workloads, annotation(proxy, proxy.stamp(image_in_use(proxy, observed))))
}

/// The template of `workload`, if it may be stamped.
fn stampable<'a>(proxy: &Proxy, workload: &'a Member) -> Option<&'a Template> {
    let rolls = proxy.spec.rollout_strategy() == RolloutStrategy::Workload;
    workload.template.as_deref().filter(|it| rolls && it.on_change != OnChange::Forbidden)
}

/// Whether it has been told to drop the proxy.
fn is_released(proxy: &Proxy, template: &Template) -> bool {
    template.stamps.get(&proxy.name).is_some_and(|stamp| stamp.deleted.is_some())
}

fn annotation(proxy: &Proxy, stamp: Stamp<'_>) -> Value {
    json!({stamp::key(&proxy.name): stamp.to_string()})
}

/// The default image on record, or else the one that most templates name, or else most pods.
fn image_in_use<'a>(proxy: &'a Proxy, observed: &'a Observed) -> &'a str {
    let commonest = |stamps: &mut dyn Iterator<Item = Stamp<'a>>| {
        let mut counts = BTreeMap::<_, usize>::new();
        for image in stamps.filter_map(Stamp::image_in_use) {
            *counts.entry(image).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(image, _)| image)
    };
    let templates =
        observed.workloads.iter().filter_map(|workload| workload.member.template.as_ref());
    let pods = observed.pods().filter(|pod| pod.carries(proxy)).filter_map(|pod| pod.pod.as_ref());
    (proxy.recorded_image.as_deref())
        .or_else(|| commonest(&mut templates.filter_map(|it| it.stamps.get(&proxy.name))))
        .or_else(|| commonest(&mut pods.filter_map(|pod| pod.stamps.get(&proxy.name))))
        .unwrap_or(DEFAULT_PROXY_IMAGE)
}

fn assess<'a>(target: &Target<'_>, workload: &'a Workload, blocked: bool) -> Assessment<'a> {
    let proxy = target.proxy;
    let pods: Vec<_> = workload.pods.iter().map(|pod| target.judge(pod)).collect();
    let current_pods = pods.iter().filter(|state| **state == PodState::Current).count();
    let behind = pods.iter().any(|state| matches!(state, PodState::Outdated | PodState::Missing));
    let template = stampable(proxy, &workload.member);
    let once_stamped = if behind && template.is_some_and(|it| it.on_change == OnChange::Rolls) {
        State::Rolling
    } else if current_pods < pods.len() {
        State::Waiting
    // Every run of a Job starts without pods.
    } else if workload.lacks_pods() && !matches!(workload.member.kind, Kind::Job | Kind::CronJob) {
        State::Empty
    } else {
        State::UpToDate
    };
    let needs_mark =
        behind && workload.pods.iter().any(|pod| target.outlasts_stamp(pod, current_pods > 0));
    let needs_rollout = template.is_some_and(|template| match template.stamps.get(&proxy.name) {
        Some(stamp) if target.accepts(stamp) => {
            needs_mark && template.marks.get(&stamp::mark_key(&proxy.name)) != Some(&proxy.mark())
        }
        // An earlier stamp, as after `kubectl rollout undo`, does no harm to pods that are current.
        Some(stamp) => behind || pods.is_empty() || stamp.deleted.is_some(),
        // A workload that was created after its AuthProxyWorkload has the proxy without ever having been stamped.
        None => behind,
    });
    let failure = workload.member.template.as_ref().and_then(|it| it.failure.as_ref());
    let mut annotations = None;
    let state = if blocked || workload.refusal.is_some() {
        State::Refused
    } else if needs_rollout {
        let annotations = annotations.insert(Box::new(annotation(proxy, target.stamp)));
        if needs_mark || workload.pods.iter().any(|pod| target.is_unproven(pod)) {
            annotations[stamp::mark_key(&proxy.name)] = proxy.mark().into();
        }
        State::NeedsRollout
    } else if let Some(cause) = failure {
        State::held(Finding::new(Reason::PodsRefused, cause))
    } else {
        once_stamped.clone()
    };
    Assessment { workload, state, once_stamped, current_pods, selected: true, annotations }
}

/// A workload that is no longer selected is stamped as for a deletion, at a time that every pass agrees on.
fn assess_stray<'a>(target: &Target<'_>, workload: &'a Workload) -> Option<Assessment<'a>> {
    let proxy = target.proxy;
    let template = stampable(proxy, &workload.member)?;
    let once_stamped =
        if template.on_change == OnChange::Rolls { State::Rolling } else { State::Waiting };
    let time = jiff::Timestamp::from_second(proxy.created).ok()?.to_string();
    let state =
        if is_released(proxy, template) { once_stamped.clone() } else { State::NeedsRollout };
    let annotations =
        Some(annotation(proxy, Stamp { deleted: Some(&time), ..target.stamp }).into());
    Some(Assessment {
        workload,
        state,
        once_stamped,
        current_pods: 0,
        selected: false,
        annotations,
    })
}
