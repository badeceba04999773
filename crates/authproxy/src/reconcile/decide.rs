//! From what was observed to what must be done. Pure.

use std::collections::{BTreeMap, HashSet};

use super::{
    observe::{Observed, Workload},
    repair::{self, Repairs},
};
use crate::{
    api::{DEFAULT_PROXY_IMAGE, RolloutStrategy},
    json::{array, text},
    kind::Kind,
    member::{self, Member, OnChange},
    proxy::Proxy,
    stamp::Stamp,
};

/// The controller's settings that bear on decisions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub requested_image: Option<String>,
    pub repair_budget: usize,
}

#[derive(Debug)]
pub(super) struct Plan<'a> {
    /// The default image to record, unless the spec names its own.
    pub default_image: Option<String>,
    /// The value for the templates that need a rollout.
    pub stamp: String,
    /// Whether rollouts may begin. A new default image is recorded first, because the webhook takes it from status.
    pub may_roll: bool,
    pub workloads: Vec<Assessment<'a>>,
    pub pods: usize,
    pub current_pods: usize,
    pub repairs: Repairs<'a>,
}

#[derive(Debug)]
pub(super) struct Assessment<'a> {
    pub workload: &'a Workload,
    pub state: State,
    /// Its state if its template had the stamp.
    pub once_stamped: State,
    pub current_pods: usize,
}

/// Ordered by how much attention it needs, most first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// Its new pods would be refused, so it is not rolled.
    Refused,
    /// Stamping its template failed, for this reason.
    RolloutFailed(String),
    /// Its template needs the stamp.
    NeedsRollout,
    /// It has been told to roll, but still has pods without the current proxy.
    Rolling,
    /// It has pods without the current proxy, which only their own end will replace.
    Waiting,
    UpToDate,
}

/// How one pod compares with the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodState {
    Current,
    /// It differs only in its default image, and no upgrade has been asked for.
    OtherImage,
    Outdated,
    Missing,
}

/// The proxy that pods should have.
pub(super) struct Target<'a> {
    proxy: &'a Proxy,
    stamp: Stamp<'a>,
    upgrading: bool,
    /// What an inherited container must run, where its stamp proves nothing.
    signature: Option<String>,
}

pub(super) fn decide<'a>(proxy: &Proxy, observed: &'a Observed, policy: &Policy) -> Plan<'a> {
    // A supplied container does not run the default image, so an upgrade would roll it for nothing.
    let requested = policy.requested_image.as_deref().filter(|_| !proxy.supplies_container());
    let image =
        requested.or(proxy.recorded_image.as_deref()).or_else(|| image_in_use(proxy, observed));
    let image = image.unwrap_or(DEFAULT_PROXY_IMAGE);
    let target = Target::new(proxy, image, requested.is_some());
    let default_image = proxy.uses_default_image().then(|| image.to_owned());

    let mut counted = HashSet::new();
    let pods = observed
        .workloads
        .iter()
        .flat_map(|workload| &workload.pods)
        .filter(|pod| counted.insert(&pod.uid));
    let current_pods = pods.filter(|pod| target.judge(pod) == PodState::Current).count();
    Plan {
        may_roll: default_image.is_none() || default_image == proxy.recorded_image,
        stamp: target.stamp.to_string(),
        workloads: observed
            .workloads
            .iter()
            .map(|workload| target.assess(workload, observed.obstacle.is_some()))
            .collect(),
        pods: counted.len(),
        current_pods,
        repairs: repair::decide(&target, observed, policy.repair_budget),
        default_image,
    }
}

/// The workloads to stamp, and with what, so that they drop the proxy of a deleted AuthProxyWorkload.
pub(super) fn teardown<'a>(proxy: &Proxy, observed: &'a Observed) -> (Vec<&'a Member>, String) {
    let image = proxy
        .recorded_image
        .as_deref()
        .or_else(|| image_in_use(proxy, observed))
        .unwrap_or(DEFAULT_PROXY_IMAGE);
    let needs_stamp = |workload: &&Workload| {
        let Some(template) =
            workload.member.template.as_ref().filter(|_| may_stamp(proxy, &workload.member))
        else {
            return false;
        };
        match template.stamps.get(&proxy.name) {
            Some(stamp) => stamp.deleted != proxy.deleted.as_deref(),
            // With no pods in sight a rollout costs nothing, and catches those that the cache has yet to see.
            None => workload.pods.is_empty() || workload.pods.iter().any(|pod| carries(pod, proxy)),
        }
    };
    (
        observed.workloads.iter().filter(needs_stamp).map(|workload| &*workload.member).collect(),
        proxy.stamp(image).to_string(),
    )
}

pub(super) fn carries(pod: &Member, proxy: &Proxy) -> bool {
    pod.pod
        .iter()
        .flat_map(|pod| &pod.proxies)
        .any(|container| container.name == proxy.container_name)
}

fn may_stamp(proxy: &Proxy, workload: &Member) -> bool {
    proxy.spec.rollout_strategy() == RolloutStrategy::Workload
        && workload
            .template
            .as_ref()
            .is_some_and(|template| template.on_change != OnChange::Forbidden)
}

/// The default image that most templates name, or else most pods.
fn image_in_use<'a>(proxy: &Proxy, observed: &'a Observed) -> Option<&'a str> {
    let commonest = |stamps: &mut dyn Iterator<Item = Stamp<'a>>| {
        let mut counts = BTreeMap::<_, usize>::new();
        for image in stamps.filter_map(Stamp::image_in_use) {
            *counts.entry(image).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(image, _)| image)
    };
    let templates =
        observed.workloads.iter().filter_map(|workload| workload.member.template.as_ref());
    let pods = observed
        .workloads
        .iter()
        .flat_map(|workload| &workload.pods)
        .filter(|pod| carries(pod, proxy))
        .filter_map(|pod| pod.pod.as_ref());
    commonest(&mut templates.filter_map(|template| template.stamps.get(&proxy.name)))
        .or_else(|| commonest(&mut pods.filter_map(|pod| pod.stamps.get(&proxy.name))))
}

impl<'a> Target<'a> {
    fn new(proxy: &'a Proxy, default_image: &'a str, upgrading: bool) -> Self {
        let settings = proxy.spec.settings();
        // Our predecessor restamped pods that were selected directly, without changing what they run.
        let restamped =
            proxy.selection.as_ref().is_some_and(|selection| selection.kind == Kind::Pod);
        let signature = restamped.then(|| {
            if let Some(container) = &settings.container {
                return member::signature(
                    text(&container["image"]),
                    array(&container["args"]).iter().map(text),
                );
            }
            let image = if proxy.uses_default_image() { default_image } else { &settings.image };
            member::signature(
                image,
                proxy.spec.instances.iter().map(|instance| &*instance.connection_string),
            )
        });
        Self { proxy, stamp: proxy.stamp(default_image), upgrading, signature }
    }

    pub fn judge(&self, pod: &Member) -> PodState {
        let mut containers = pod.pod.iter().flat_map(|pod| &pod.proxies);
        let Some(container) =
            containers.find(|container| container.name == self.proxy.container_name)
        else {
            return PodState::Missing;
        };
        let as_stamped = self
            .signature
            .as_ref()
            .zip(container.signature.as_ref())
            .is_none_or(|(wanted, found)| wanted == found);
        match pod.pod.as_ref().and_then(|pod| pod.stamps.get(&self.proxy.name)) {
            Some(stamp) if stamp == self.stamp && as_stamped => PodState::Current,
            Some(stamp) if self.accepts(stamp) && as_stamped => PodState::OtherImage,
            _ => PodState::Outdated,
        }
    }

    fn accepts(&self, stamp: Stamp<'_>) -> bool {
        stamp == self.stamp
            || (!self.upgrading
                && Stamp { default_image: self.stamp.default_image, ..stamp } == self.stamp)
    }

    fn assess<'w>(&self, workload: &'w Workload, obstructed: bool) -> Assessment<'w> {
        let pods: Vec<_> = workload.pods.iter().map(|pod| self.judge(pod)).collect();
        let current_pods = pods.iter().filter(|state| **state == PodState::Current).count();
        let behind =
            pods.iter().any(|state| matches!(state, PodState::Outdated | PodState::Missing));
        let template =
            workload.member.template.as_ref().filter(|_| may_stamp(self.proxy, &workload.member));
        let once_stamped =
            if behind && template.is_some_and(|template| template.on_change == OnChange::Rolls) {
                State::Rolling
            } else if current_pods < pods.len() {
                State::Waiting
            } else {
                State::UpToDate
            };
        let state = match template.map(|template| template.stamps.get(&self.proxy.name)) {
            _ if obstructed || workload.refusal.is_some() => State::Refused,
            Some(Some(stamp)) if !self.accepts(stamp) => State::NeedsRollout,
            // A workload that was created after its AuthProxyWorkload has the proxy without ever having been stamped.
            Some(None) if behind => State::NeedsRollout,
            _ => once_stamped.clone(),
        };
        Assessment { workload, state, once_stamped, current_pods }
    }
}
