//! Pods and their owners. Kinds that are not built in are watched only while some AuthProxyWorkload needs them.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::Pod,
};
use operator_shell::Shell;
use parking_lot::Mutex;
use reconcile_core::{
    object::{ApiError, GroupKind, Key, Kind as ApiKind, Object, Objects},
    watch::{Cache, Change, Pool, Watch},
};

use crate::{
    api::FIELD_MANAGER,
    kind::Kind,
    lineage::Lineage,
    member::{Member, Owner},
    proxy::Proxy,
    select::Selection,
};

/// Why the objects of a kind cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the cluster has no namespaced kind {0}")]
    NotServed(Kind),
    #[error(transparent)]
    Request(#[from] ApiError),
}

pub(crate) struct Members {
    shell: Shell,
    built_in: [(Kind, Cache); 7],
    custom: Pool,
    /// The webhook also meets kinds that its replica does not watch.
    discovered: Mutex<BTreeMap<Kind, ApiKind>>,
}

impl Members {
    pub fn new(shell: &Shell) -> Self {
        let built_in = [
            (Kind::Pod, ApiKind::of::<Pod>()),
            (Kind::Deployment, ApiKind::of::<Deployment>()),
            (Kind::StatefulSet, ApiKind::of::<StatefulSet>()),
            (Kind::DaemonSet, ApiKind::of::<DaemonSet>()),
            (Kind::ReplicaSet, ApiKind::of::<ReplicaSet>()),
            (Kind::Job, ApiKind::of::<Job>()),
            (Kind::CronJob, ApiKind::of::<CronJob>()),
        ];
        let built_in = built_in.map(|(kind, api)| (kind.clone(), watch(shell, kind, api).build()));
        Self {
            shell: shell.clone(),
            built_in,
            custom: Pool::default(),
            discovered: Mutex::default(),
        }
    }

    pub fn built_in(&self) -> impl Iterator<Item = &Cache> {
        self.built_in.iter().map(|(_, cache)| cache)
    }

    /// The cache of a kind, if it is watched.
    pub fn cache(&self, kind: &Kind) -> Option<Cache> {
        let built_in = self.built_in.iter().find(|(known, _)| known == kind);
        let is_it = |api: &ApiKind| (api.group(), api.name()) == kind.parts();
        let custom = || self.custom.find(is_it).as_deref().cloned();
        built_in.map(|(_, cache)| cache.clone()).or_else(custom)
    }

    /// Whether `namespace` is among those watched.
    pub fn covers(&self, namespace: &str) -> bool {
        let watched = self.shell.shard().namespaces();
        watched.is_empty() || watched.iter().any(|watched| watched == namespace)
    }

    /// How to address the objects of `kind`.
    pub async fn api_kind(&self, kind: &Kind) -> Result<ApiKind, Unavailable> {
        let known = self.cache(kind).map(|cache| cache.kind().clone());
        if let Some(known) = known.or_else(|| self.discovered.lock().get(kind).cloned()) {
            return Ok(known);
        }
        let wanted = GroupKind::new(kind.parts().0, kind.name());
        let found = ApiKind::discover(&self.shell.client(), &wanted, None).await?;
        let found = found.filter(ApiKind::is_namespaced);
        let found = found.ok_or_else(|| Unavailable::NotServed(kind.clone()))?;
        self.discovered.lock().insert(kind.clone(), found.clone());
        Ok(found)
    }

    pub fn forget_discovery(&self) {
        self.discovered.lock().clear();
    }

    /// Watches `selected`, and every other custom kind that owns something in `namespace` and can be read, since any
    /// of them may stand between it and its pods. The watches last while they are `held`.
    pub async fn watch_custom_kinds(
        &self,
        namespace: &str,
        selected: &Kind,
        held: &mut BTreeMap<Kind, Arc<Cache>>,
        on_change: impl Fn(&Change<'_>) + Clone + Send + Sync + 'static,
    ) -> Result<(), Unavailable> {
        let (mut tried, mut waiting) = (BTreeSet::from([selected.clone()]), vec![selected.clone()]);
        while let Some(kind) = waiting.pop() {
            let watched = async {
                let api = self.api_kind(&kind).await?;
                let watch = watch(&self.shell, kind.clone(), api.clone());
                let cache =
                    self.custom.get_or_start(&api, || watch.on_change(on_change.clone()).start());
                held.insert(kind.clone(), Arc::clone(&cache));
                Ok(cache.synced().await?)
            };
            match watched.await {
                Err(error) if kind == *selected => return Err(error),
                Err(Unavailable::Request(error)) if !matches!(error.code(), Some(403 | 404)) => {
                    return Err(error.into());
                }
                Err(error) => tracing::debug!(%error, "not following an owner"),
                Ok(()) => {}
            }
            if waiting.is_empty() {
                let owned = indexed(&self.caches(true), &owned_by_custom_kind(namespace));
                let kinds = owned.flat_map(|member| member.owners).map(|owner| owner.kind);
                waiting.extend(kinds.filter(|kind| kind.is_custom() && tried.insert(kind.clone())));
            }
        }
        Ok(())
    }

    /// One cached object. A miss does not prove absence.
    pub fn get(&self, namespace: &str, kind: &Kind, name: &str) -> Option<Arc<Member>> {
        let object = self.cache(kind)?.get(&Key::new(Some(namespace), name))?;
        Member::from_trimmed(&object).map(Arc::new)
    }

    /// An owner as the server has it.
    pub async fn get_live(
        &self,
        namespace: &str,
        owner: &Owner,
    ) -> Result<Option<Arc<Member>>, Unavailable> {
        let objects = Objects::new(self.shell.client(), self.api_kind(&owner.kind).await?);
        let live = objects.get_live(&Key::new(Some(namespace), &owner.name)).await?;
        Ok(live.map(|object| Arc::new(Member::summarise(&owner.kind, &object))))
    }

    /// `member` and its cached owners, as far as `proxies` can select them.
    pub fn lineage(
        &self,
        namespace: &str,
        member: &Arc<Member>,
        proxies: &[Arc<Proxy>],
    ) -> Lineage {
        let find = |owner: &Owner| self.get(namespace, &owner.kind, &owner.name);
        Lineage::of(Arc::clone(member), proxies).complete(find)
    }

    /// What makes `pod`, if that has a template.
    pub fn maker_of(&self, namespace: &str, pod: &Member) -> Option<Arc<Member>> {
        let owner = pod.controller()?;
        let maker = self.get(namespace, &owner.kind, &owner.name);
        maker.filter(|maker| maker.uid == owner.uid && maker.template.is_some())
    }

    /// Every cached object of a kind in a namespace.
    pub fn all(&self, namespace: &str, kind: &Kind) -> impl Iterator<Item = Member> + use<> {
        let objects = self.cache(kind).map(|cache| cache.list(Some(namespace)));
        objects.into_iter().flatten().filter_map(|object| Member::from_trimmed(&object))
    }

    /// The live objects that `selection` matches, sorted by name.
    pub fn selected(&self, namespace: &str, selection: &Selection) -> Vec<Arc<Member>> {
        let wanted = |member: &Member| member.live && member.matches(selection);
        let Some(name) = &selection.name else {
            return self.all(namespace, &selection.kind).filter(wanted).map(sharing()).collect();
        };
        Vec::from_iter(self.get(namespace, &selection.kind, name).filter(|member| wanted(member)))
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
            let children = indexed(&caches, &owned_by(namespace, &member.kind, &member.name));
            waiting.extend(children.filter(|child| seen.insert(child.uid.clone())).map(sharing()));
            if member.live && member.pod.is_some() {
                pods.push(member);
            }
        }
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        pods
    }

    fn caches(&self, with_custom: bool) -> Vec<Cache> {
        let custom = if with_custom { self.custom.running() } else { Vec::new() };
        self.built_in().chain(custom.iter().map(AsRef::as_ref)).cloned().collect()
    }
}

fn watch(shell: &Shell, kind: Kind, api: ApiKind) -> Watch {
    let watch = shell.watch(api).managed_by(FIELD_MANAGER);
    watch.trim(move |object| Member::trim(&kind, object)).index(terms)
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

fn indexed(caches: &[Cache], term: &str) -> impl Iterator<Item = Member> + use<> {
    let objects: Vec<_> = caches.iter().map(|cache| cache.indexed(term)).collect();
    objects.into_iter().flatten().filter_map(|object| Member::from_trimmed(&object))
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

fn owned_by_custom_kind(namespace: &str) -> String {
    format!("{namespace}/custom")
}
