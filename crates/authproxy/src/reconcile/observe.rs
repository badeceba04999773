//! Gathers what one AuthProxyWorkload selects, from the caches.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::Repair,
    inject::{self, Refusal},
    json::array,
    kind::Kind,
    lineage::Lineage,
    member::{Member, Owner, Provenance},
    proxy::Proxy,
    select::{Candidate, Selection},
    world::{Unavailable, World},
};

#[derive(Debug, Default)]
pub(super) struct Observed {
    /// Sorted by name.
    pub workloads: Vec<Workload>,
    /// Those that are no longer selected, with the pods that still have the proxy.
    pub strays: Vec<Workload>,
    /// Where pods are selected directly, the owners that should have some and have none.
    pub empty_owners: Vec<Arc<Member>>,
    /// The `apiVersion` of the selected kind.
    pub api_version: String,
    pub obstacle: Option<Obstacle>,
    /// The repairs on record whose owners are not known to be gone.
    pub repairs: Vec<Repair>,
}

#[derive(Debug)]
pub(super) struct Workload {
    pub member: Arc<Member>,
    /// Live ones only.
    pub pods: Vec<Arc<Member>>,
    /// Why the webhook would refuse its next pod.
    pub refusal: Option<Arc<Refusal>>,
}

/// What keeps the proxy out of every pod.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("spec.workloadSelector is invalid, so it selects nothing")]
    InvalidSelector,
    #[error(transparent)]
    Refused(Refusal),
    #[error("pods in this namespace are not sent to the webhook; see --excluded-namespaces")]
    ExcludedNamespace,
    #[error("{0}")]
    KindUnavailable(Unavailable),
}

pub(super) async fn observe(
    world: &World,
    namespace: &str,
    proxy: &Proxy,
    status: &Value,
    excluded: bool,
) -> Observed {
    let repairs = Vec::<Repair>::deserialize(&status["repairs"]).unwrap_or_default();
    let Some(selection) = &proxy.selection else {
        return Observed { obstacle: Some(Obstacle::InvalidSelector), ..Observed::default() };
    };
    let readable = async {
        if selection.kind.is_custom() {
            world.watch_custom_kinds(namespace, &selection.kind).await?;
        }
        world.api_kind(&selection.kind).await
    };
    let api_version = match readable.await {
        Ok(kind) => kind.api_version().to_owned(),
        Err(error) => {
            return Observed {
                obstacle: Some(Obstacle::KindUnavailable(error)),
                repairs,
                ..Observed::default()
            };
        }
    };

    let mut neighbours = Neighbours::of(world, namespace, proxy);
    let obstacle = if excluded {
        Some(Obstacle::ExcludedNamespace)
    } else {
        neighbours.certain_refusal(selection).map(Obstacle::Refused)
    };
    let workload = |member: Arc<Member>| Workload {
        pods: world.pods_of(namespace, &member),
        refusal: neighbours.refusal(&member),
        member,
    };
    let workloads: Vec<_> =
        world.selected(namespace, selection).into_iter().map(workload).collect();
    let may_exist = |repair: &Repair| match Kind::parse(&repair.kind) {
        Some(kind) if !kind.is_custom() => world
            .member(namespace, &kind, &repair.name)
            .is_some_and(|owner| owner.uid == repair.uid),
        kind => kind.is_some(),
    };
    Observed {
        strays: strays(world, namespace, proxy, &workloads, status),
        empty_owners: empty_owners(world, namespace, selection),
        workloads,
        api_version,
        obstacle,
        repairs: repairs.into_iter().filter(may_exist).collect(),
    }
}

fn strays(
    world: &World,
    namespace: &str,
    proxy: &Proxy,
    selected: &[Workload],
    status: &Value,
) -> Vec<Workload> {
    let Some(selection) = proxy.selection.as_ref().filter(|it| it.kind != Kind::Pod) else {
        return Vec::new();
    };
    // One that stopped matching before we came is left as it was found. Our predecessor's status lists those too.
    let listed = |workload: &Member| {
        !status["observedGeneration"].is_null()
            && array(&status["WorkloadStatus"]).iter().any(|entry| entry["name"] == workload.name)
    };
    let known: HashSet<_> = selected.iter().flat_map(|it| &it.pods).map(|pod| &*pod.name).collect();
    let (carriers, selecting) = (world.carriers(namespace, proxy), [Arc::new(proxy.clone())]);
    let others = carriers.iter().filter(|key| !known.contains(key.name()));
    let mut strays = BTreeMap::new();
    for pod in others.filter_map(|key| world.member(namespace, &Kind::Pod, key.name())) {
        let lineage = Lineage::of(Arc::clone(&pod), &selecting)
            .complete(|owner| world.member(namespace, &owner.kind, &owner.name));
        let Some(member) = lineage.nearest(&selection.kind) else { continue };
        let ours =
            pod.proxy(proxy).is_some_and(|it| matches!(it.provenance, Provenance::Digest(_)));
        if pod.live && member.live && !lineage.is_selected_by(selection) && (ours || listed(member))
        {
            let new = || Workload { member: Arc::clone(member), pods: Vec::new(), refusal: None };
            strays.entry(member.name.clone()).or_insert_with(new).pods.push(pod);
        }
    }
    strays.into_values().collect()
}

fn empty_owners(world: &World, namespace: &str, selection: &Selection) -> Vec<Arc<Member>> {
    if selection.kind != Kind::Pod {
        return Vec::new();
    }
    let kinds = [Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet, Kind::Job];
    let wanting = |owner: &Member| {
        owner.live
            && owner.template.as_ref().is_some_and(|template| {
                let pod = Candidate { kind: &Kind::Pod, name: "", labels: &template.labels };
                template.wants_pods && selection.matches(pod)
            })
    };
    let owners = kinds.iter().flat_map(|kind| world.all(namespace, kind)).filter(wanting);
    owners.filter(|owner| !world.owns_pods(namespace, owner)).map(Arc::new).collect()
}

/// What shares a pod with the proxy: which of the neighbours, and the ports of the pod's own containers.
type Company = (Vec<usize>, Vec<i32>);

/// The other AuthProxyWorkloads that may end up in the same pods.
struct Neighbours<'a> {
    world: &'a World,
    namespace: &'a str,
    proxy: &'a Proxy,
    others: Vec<Arc<Proxy>>,
    /// Thousands of pods have few owners and few layouts between them.
    owners: HashMap<String, Option<Arc<Member>>>,
    layouts: HashMap<Company, Option<Arc<Refusal>>>,
}

impl<'a> Neighbours<'a> {
    fn of(world: &'a World, namespace: &'a str, proxy: &'a Proxy) -> Self {
        let others = world
            .proxies(namespace)
            .iter()
            .filter(|other| proxy.may_share_pods_with(other))
            .cloned()
            .collect();
        Self { world, namespace, proxy, others, owners: HashMap::new(), layouts: HashMap::new() }
    }

    /// The refusal that any selected pod would meet, even if there is none yet.
    fn certain_refusal(&self, selection: &Selection) -> Option<Refusal> {
        let twins = self
            .others
            .iter()
            .filter(|other| other.selection.as_ref() == Some(selection))
            .map(AsRef::as_ref);
        inject::lay_out(&[self.proxy].into_iter().chain(twins).collect::<Vec<_>>(), &[]).err()
    }

    fn refusal(&mut self, workload: &Arc<Member>) -> Option<Arc<Refusal>> {
        let mut together = Vec::new();
        if !self.others.is_empty() {
            let find = |owner: &Owner| {
                let read = || self.world.member(self.namespace, &owner.kind, &owner.name);
                self.owners.entry(owner.uid.clone()).or_insert_with(read).clone()
            };
            let lineage = Lineage::of(Arc::clone(workload), &self.others).complete(find);
            let selects = |other: &Proxy| {
                other
                    .selection
                    .as_ref()
                    .is_some_and(|selection| lineage.future_pods_are_selected_by(selection))
            };
            together.extend((0..self.others.len()).filter(|&index| selects(&self.others[index])));
        }
        let ports = workload
            .pod
            .as_ref()
            .map(|pod| &pod.ports)
            .or(workload.template.as_ref().map(|template| &template.ports));
        let layout = self.layouts.entry((together, ports.cloned().unwrap_or_default()));
        let refusal = layout.or_insert_with_key(|(together, ports)| {
            let proxies: Vec<_> = [self.proxy]
                .into_iter()
                .chain(together.iter().map(|&index| &*self.others[index]))
                .collect();
            inject::lay_out(&proxies, ports).err().map(Arc::new)
        });
        refusal.clone()
    }
}
