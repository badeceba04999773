//! Gathers what one AuthProxyWorkload selects, from the caches.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::Repair,
    inject::{self, Refusal},
    kind::Kind,
    lineage::Lineage,
    member::{Member, Owner},
    proxy::Proxy,
    select::Selection,
    world::{Unavailable, World},
};

#[derive(Debug, Default)]
pub(super) struct Observed {
    /// Sorted by name.
    pub workloads: Vec<Workload>,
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
    let workloads = world.selected(namespace, selection).into_iter().map(workload).collect();
    let may_exist = |repair: &Repair| match Kind::parse(&repair.kind) {
        Some(kind) if !kind.is_custom() => world
            .member(namespace, &kind, &repair.name)
            .is_some_and(|owner| owner.uid == repair.uid),
        kind => kind.is_some(),
    };
    Observed {
        workloads,
        api_version,
        obstacle,
        repairs: repairs.into_iter().filter(may_exist).collect(),
    }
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
