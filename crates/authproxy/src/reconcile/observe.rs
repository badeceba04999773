//! Gathers what one AuthProxyWorkload selects, from the caches.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::report::{Finding, Reason};
use crate::{
    api::{AuthProxyWorkloadStatus, Repair},
    caches::{Caches, Members},
    inject::{self, Refusal},
    kind::Kind,
    lineage::Lineage,
    member::{Member, Owner, Provenance, Template},
    proxy::Proxy,
    select::Selection,
    takeover,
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
    /// What keeps the proxy out of every pod.
    pub blocker: Option<Finding>,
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

impl Observed {
    pub fn blocked(reason: Reason, message: impl Into<String>) -> Self {
        Self { blocker: Some(Finding::new(reason, message)), ..Self::default() }
    }

    /// The pods of the selected workloads.
    pub fn pods(&self) -> impl Iterator<Item = &Member> {
        self.workloads.iter().flat_map(|workload| &workload.pods).map(AsRef::as_ref)
    }
}

impl Workload {
    /// Whether it should have pods, and has none.
    pub fn lacks_pods(&self) -> bool {
        self.pods.is_empty() && self.member.template.as_ref().is_some_and(|it| it.wants_pods)
    }
}

/// The selected kind must be watched. `api_version` is left to the caller.
pub(super) fn observe(
    caches: &Caches,
    proxy: &Proxy,
    selection: &Selection,
    status: &AuthProxyWorkloadStatus,
) -> Observed {
    let (members, namespace) = (&caches.members, &proxy.namespace);
    let mut neighbours = caches.proxies.get(namespace).to_vec();
    neighbours.retain(|other| proxy.may_share_pods_with(other));
    // The refusal that any selected pod would meet, even if there is none yet.
    let twins = neighbours.iter().filter(|other| other.selection == proxy.selection);
    let together: Vec<_> = [proxy].into_iter().chain(twins.map(AsRef::as_ref)).collect();

    let mut refusal = refusals(members, proxy, &neighbours);
    let workload = |member: Arc<Member>| Workload {
        pods: members.pods_of(namespace, &member),
        refusal: refusal(&member),
        member,
    };
    let workloads: Vec<_> =
        members.selected(namespace, selection).into_iter().map(workload).collect();
    let may_exist = |repair: &&Repair| {
        let owner = |kind| members.get(namespace, kind, &repair.name);
        let kind = Kind::parse(&repair.kind);
        kind.iter().any(|it| it.is_custom() || owner(it).is_some_and(|it| it.uid == repair.uid))
    };
    Observed {
        strays: strays(members, proxy, &workloads, status),
        empty_owners: empty_owners(members, namespace, selection),
        workloads,
        api_version: String::new(),
        blocker: inject::lay_out(&together, &[]).err().as_ref().map(Finding::from),
        repairs: status.repairs.iter().filter(may_exist).cloned().collect(),
    }
}

fn strays(
    members: &Members,
    proxy: &Proxy,
    selected: &[Workload],
    status: &AuthProxyWorkloadStatus,
) -> Vec<Workload> {
    let Some(selection) = proxy.selection.as_ref().filter(|it| it.kind != Kind::Pod) else {
        return Vec::new();
    };
    let namespace = &proxy.namespace;
    let known: HashSet<_> = selected.iter().flat_map(|it| &it.pods).map(|pod| &*pod.name).collect();
    let (carriers, selecting) = (members.carriers(namespace, proxy), [Arc::new(proxy.clone())]);
    let others = carriers.iter().filter(|key| !known.contains(key.name()));
    let mut strays = BTreeMap::new();
    for pod in others.filter_map(|key| members.get(namespace, &Kind::Pod, key.name())) {
        let lineage = members.lineage(namespace, &pod, &selecting);
        let Some(member) = lineage.nearest(&selection.kind) else { continue };
        let ours =
            pod.proxy(proxy).is_some_and(|it| matches!(it.provenance, Provenance::Digest(_)))
                || takeover::was_selected_since(status, &member.name);
        if pod.live && member.live && ours && !lineage.is_selected_by(selection) {
            let new = || Workload { member: Arc::clone(member), pods: Vec::new(), refusal: None };
            strays.entry(member.name.clone()).or_insert_with(new).pods.push(pod);
        }
    }
    strays.into_values().collect()
}

fn empty_owners(members: &Members, namespace: &str, selection: &Selection) -> Vec<Arc<Member>> {
    if selection.kind != Kind::Pod {
        return Vec::new();
    }
    let kinds = [Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet, Kind::Job];
    let wanted = |it: &Template| it.wants_pods && selection.matches(&Kind::Pod, "", &it.labels);
    let wanting = |owner: &Member| owner.live && owner.template.as_deref().is_some_and(wanted);
    let owners = kinds.iter().flat_map(|kind| members.all(namespace, kind)).filter(wanting);
    owners.filter(|owner| !members.owns_pods(namespace, owner)).map(Arc::new).collect()
}

/// Tells why the webhook would refuse a workload's next pod, given the `neighbours` that may end up in it too.
fn refusals(
    members: &Members,
    proxy: &Proxy,
    neighbours: &[Arc<Proxy>],
) -> impl FnMut(&Arc<Member>) -> Option<Arc<Refusal>> {
    // Thousands of pods have few owners and few layouts between them.
    let (mut owners, mut layouts) = (HashMap::new(), HashMap::new());
    move |workload| {
        let mut together = Vec::new();
        if !neighbours.is_empty() {
            let find = |owner: &Owner| {
                let read = || members.get(&proxy.namespace, &owner.kind, &owner.name);
                owners.entry(owner.uid.clone()).or_insert_with(read).clone()
            };
            let lineage = Lineage::of(Arc::clone(workload), neighbours).complete(find);
            let selects = |selection| lineage.future_pods_are_selected_by(selection);
            together.extend(
                (0..neighbours.len()).filter(|&at| neighbours[at].selection.iter().any(selects)),
            );
        }
        let own = workload.pod.as_ref().map(|pod| &pod.ports);
        let ports = own.or(workload.template.as_ref().map(|template| &template.ports));
        let layout = layouts.entry((together, ports.cloned().unwrap_or_default()));
        let refusal = layout.or_insert_with_key(|(together, ports)| {
            let others = together.iter().map(|&at| &*neighbours[at]);
            let proxies: Vec<_> = [proxy].into_iter().chain(others).collect();
            inject::lay_out(&proxies, ports).err().map(Arc::new)
        });
        refusal.clone()
    }
}
