//! Finding pods and their owners.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::Pod,
};
use kube::Client;
use reconcile_core::{
    object::{Key, Kind as ApiKind, Object, Objects},
    watch::{Cache, Watch},
};

use super::{Unavailable, World};
use crate::{
    kind::Kind,
    member::{Member, Owner},
    proxy::Proxy,
    select::Selection,
};

pub(super) fn built_in() -> [(Kind, ApiKind); 7] {
    [
        (Kind::Pod, ApiKind::of::<Pod>()),
        (Kind::Deployment, ApiKind::of::<Deployment>()),
        (Kind::StatefulSet, ApiKind::of::<StatefulSet>()),
        (Kind::DaemonSet, ApiKind::of::<DaemonSet>()),
        (Kind::ReplicaSet, ApiKind::of::<ReplicaSet>()),
        (Kind::Job, ApiKind::of::<Job>()),
        (Kind::CronJob, ApiKind::of::<CronJob>()),
    ]
}

pub(super) fn watch(
    client: Client,
    namespaces: &[String],
    kind: Kind,
    api: ApiKind,
    world: Weak<World>,
) -> Cache {
    let trimmed = kind.clone();
    Watch::new(client, api)
        .namespaces(namespaces)
        .trim(move |object| Member::trim(&trimmed, object))
        .index(terms)
        .on_change(move |change| {
            if let Some(world) = world.upgrade() {
                world.member_changed(&kind, change);
            }
        })
        .start()
}

fn terms(object: &Object) -> Vec<String> {
    let namespace = object.namespace().unwrap_or_default();
    let Some(member) = Member::from_trimmed(object) else { return Vec::new() };
    let owners = &member.owners;
    let custom =
        owners.iter().any(|owner| owner.kind.is_custom()).then(|| owned_by_custom_kind(namespace));
    let rolled = member.pod.iter().filter(|pod| !pod.runs_once && member.controller().is_some());
    let proxies = rolled.flat_map(|pod| pod.proxies.iter()).map(|it| running(namespace, &it.name));
    let owners = owners.iter().map(|owner| owned_by(namespace, &owner.kind, &owner.name));
    owners.chain(custom).chain(proxies).collect()
}

/// Wraps each member of a series, which shares what it can with the one before.
fn sharing() -> impl FnMut(Member) -> Arc<Member> {
    let mut previous: Option<Arc<Member>> = None;
    move |mut member| {
        if let Some(previous) = &previous {
            member.share_with(previous);
        }
        Arc::clone(previous.insert(Arc::new(member)))
    }
}

fn running(namespace: &str, container: &str) -> String {
    format!("{namespace}/{container}")
}

fn owned_by(namespace: &str, kind: &Kind, name: &str) -> String {
    format!("{namespace}/{kind}/{name}")
}

pub(super) fn owned_by_custom_kind(namespace: &str) -> String {
    format!("{namespace}/custom")
}

impl World {
    pub(super) fn cache(&self, kind: &Kind) -> Option<Cache> {
        let built_in = self.built_in.iter().find(|(known, _)| known == kind);
        built_in.map(|(_, cache)| cache.clone()).or_else(|| self.custom.cache(kind))
    }

    pub(super) fn caches(&self, with_custom: bool) -> Vec<Cache> {
        let custom = if with_custom { self.custom.caches() } else { Vec::new() };
        self.built_in.iter().map(|(_, cache)| cache.clone()).chain(custom).collect()
    }

    /// The objects of a watched kind, to write to.
    pub fn objects(&self, kind: &Kind) -> Option<Objects> {
        Some(self.cache(kind)?.objects().managed_by(crate::FIELD_MANAGER))
    }

    /// One cached object. A miss does not prove absence.
    pub fn member(&self, namespace: &str, kind: &Kind, name: &str) -> Option<Arc<Member>> {
        Member::from_trimmed(&self.cache(kind)?.get(&Key::new(Some(namespace), name))?)
            .map(Arc::new)
    }

    /// An owner as the server has it.
    pub async fn live_owner(
        &self,
        namespace: &str,
        owner: &Owner,
    ) -> Result<Option<Arc<Member>>, Unavailable> {
        let objects = Objects::new(self.client.clone(), self.api_kind(&owner.kind).await?);
        let live = objects.get_live(&Key::new(Some(namespace), &owner.name)).await?;
        Ok(live.map(|object| Arc::new(Member::summarise(&owner.kind, &object))))
    }

    /// Every cached object of a kind in a namespace.
    pub fn all(&self, namespace: &str, kind: &Kind) -> impl Iterator<Item = Member> + use<> {
        let objects = self.cache(kind).map(|cache| cache.list(Some(namespace)));
        objects.into_iter().flatten().filter_map(|object| Member::from_trimmed(&object))
    }

    /// The live objects that `selection` matches, sorted by name.
    pub fn selected(&self, namespace: &str, selection: &Selection) -> Vec<Arc<Member>> {
        let wanted = |member: &Member| member.live && selection.matches(member.candidate());
        match &selection.name {
            Some(name) => self
                .member(namespace, &selection.kind, name)
                .into_iter()
                .filter(|member| wanted(member))
                .collect(),
            None => self.all(namespace, &selection.kind).filter(wanted).map(sharing()).collect(),
        }
    }

    /// The pods that have the container of `proxy`, and could lose it in a rollout.
    pub fn carriers(&self, namespace: &str, proxy: &Proxy) -> Vec<Key> {
        let term = running(namespace, &proxy.container_name);
        self.cache(&Kind::Pod).map(|pods| pods.indexed_keys(&term)).unwrap_or_default()
    }

    /// Whether any pod names `owner` as its own.
    pub fn owns_pods(&self, namespace: &str, owner: &Member) -> bool {
        let term = owned_by(namespace, &owner.kind, &owner.name);
        self.cache(&Kind::Pod).is_some_and(|pods| !pods.indexed_keys(&term).is_empty())
    }

    /// The live pods at and below `workload`.
    pub fn pods_of(&self, namespace: &str, workload: &Arc<Member>) -> Vec<Arc<Member>> {
        let caches = self.caches(workload.kind.is_custom());
        let mut seen = HashSet::from([workload.uid.clone()]);
        let (mut waiting, mut pods) = (vec![Arc::clone(workload)], Vec::new());
        while let Some(member) = waiting.pop() {
            let term = owned_by(namespace, &member.kind, &member.name);
            let children = caches
                .iter()
                .flat_map(|cache| cache.indexed(&term))
                .filter_map(|object| Member::from_trimmed(&object));
            waiting.extend(children.filter(|child| seen.insert(child.uid.clone())).map(sharing()));
            if member.live && member.pod.is_some() {
                pods.push(member);
            }
        }
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        pods
    }
}
