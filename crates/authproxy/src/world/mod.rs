//! What every replica knows about the cluster, and which AuthProxyWorkloads each change concerns.

mod custom;
mod limits;
mod members;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use kube::Client;
use parking_lot::RwLock;
use reconcile_core::{
    object::{ApiError, Key, Kind as ApiKind, Objects},
    pace::{Priority, Queue},
    watch::{Cache, Change, Origin, Watch, drop_managed_fields},
};

pub(crate) use self::custom::Unavailable;
use self::{custom::CustomKinds, limits::LimitCaches};
use crate::{api::AuthProxyWorkload, kind::Kind, lineage::Lineage, member::Member, proxy::Proxy};

/// The AuthProxyWorkloads of one namespace, sorted by name.
pub(crate) type Proxies = Arc<[Arc<Proxy>]>;

/// For a watch that has just connected to replay what it missed.
const CATCHING_UP: Duration = Duration::from_millis(250);

fn is_following(cache: &Cache) -> bool {
    cache.connected_for().is_some_and(|age| age >= CATCHING_UP)
}

pub(crate) struct World {
    this: Weak<Self>,
    client: Client,
    namespaces: Vec<String>,
    queue: Queue<Key>,
    specs: Cache,
    proxies: RwLock<HashMap<String, Proxies>>,
    built_in: Vec<(Kind, Cache)>,
    custom: CustomKinds,
    limits: LimitCaches,
}

impl World {
    /// Starts watching `namespaces`, or all if there are none, and adds to `queue` whatever needs another look.
    pub fn start(client: Client, namespaces: &[String], queue: Queue<Key>) -> Arc<Self> {
        // A watch may report before the value exists, so its handler waits for this.
        let built = Arc::new(std::sync::OnceLock::<Weak<Self>>::new());
        let world = Arc::new_cyclic(|this| {
            let handle = Arc::clone(&built);
            let specs = Watch::new(client.clone(), ApiKind::of::<AuthProxyWorkload>())
                .namespaces(namespaces)
                // The status that our predecessor left can take a megabyte.
                .page_size(20)
                .trim(drop_managed_fields)
                .managed_by(crate::FIELD_MANAGER)
                .on_change(move |change| {
                    if let Some(world) = handle.wait().upgrade() {
                        world.spec_changed(change);
                    }
                });
            let watch = |(kind, api): (Kind, ApiKind)| {
                (
                    kind.clone(),
                    members::watch(client.clone(), namespaces, kind, api, Weak::clone(this)),
                )
            };
            Self {
                this: Weak::clone(this),
                namespaces: namespaces.to_vec(),
                queue,
                specs: specs.start(),
                proxies: RwLock::default(),
                built_in: members::built_in().into_iter().map(watch).collect(),
                custom: CustomKinds::default(),
                limits: LimitCaches::start(&client, namespaces, this),
                client,
            }
        });
        built.get_or_init(|| Arc::downgrade(&world));
        world
    }

    /// Waits until everything has been listed once.
    pub async fn ready(&self) {
        self.specs.ready().await;
        for (_, cache) in &self.built_in {
            cache.ready().await;
        }
        self.limits.tried().await;
    }

    /// The AuthProxyWorkloads themselves, with our own writes visible at once.
    pub fn specs(&self) -> Objects {
        self.specs.objects()
    }

    pub fn proxies(&self, namespace: &str) -> Proxies {
        self.proxies.read().get(namespace).cloned().unwrap_or_default()
    }

    /// Whether a change to an AuthProxyWorkload would be heard of at once.
    pub fn follows_proxies(&self) -> bool {
        is_following(&self.specs)
    }

    /// Whether a change to an object of `kind` would be heard of at once.
    pub fn follows(&self, kind: &Kind) -> bool {
        self.cache(kind).is_some_and(|cache| is_following(&cache))
    }

    /// [`proxies`](Self::proxies) as the server has them.
    pub async fn live_proxies(&self, namespace: &str) -> Result<Proxies, ApiError> {
        Ok(self
            .specs()
            .list_live(Some(namespace), "")
            .await?
            .iter()
            .map(|object| Arc::new(Proxy::read(object)))
            .collect())
    }

    /// Whether `namespace` is among those watched.
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace)
    }

    fn spec_changed(&self, change: &Change<'_>) {
        let (object, namespace) =
            (change.object(), change.object().namespace().unwrap_or_default());
        let after = change.after().map(|object| Arc::new(Proxy::read(object)));
        let (before, others) = {
            let mut all = self.proxies.write();
            let known = all.remove(namespace).unwrap_or_default();
            let (before, others): (Vec<_>, Vec<_>) =
                known.iter().cloned().partition(|proxy| proxy.name == object.name());
            let mut proxies: Vec<_> = others.iter().chain(&after).cloned().collect();
            proxies.sort_by(|a, b| a.name.cmp(&b.name));
            if !proxies.is_empty() {
                all.insert(namespace.into(), proxies.into());
            }
            (before.into_iter().next(), others)
        };
        if change.origin() != Origin::Echo {
            self.queue.add(object.key(), change.priority());
        }
        let version = |proxy: &Option<Arc<Proxy>>| {
            proxy.as_ref().map(|proxy| (proxy.uid.clone(), proxy.generation))
        };
        if change.origin() != Origin::InitialList && version(&before) != version(&after) {
            for other in others.iter().filter(|other| {
                before.iter().chain(&after).any(|this| this.may_share_pods_with(other))
            }) {
                self.queue.add(Key::new(Some(namespace), &other.name), Priority::Fresh);
            }
        }
        if after.is_none() {
            let all = self.proxies.read();
            let mut selections =
                all.values().flat_map(|proxies| proxies.iter()).flat_map(|proxy| &proxy.selection);
            if !selections.any(|selection| selection.kind.is_custom()) {
                self.custom.clear();
            }
        }
    }

    fn member_changed(&self, kind: &Kind, change: &Change<'_>) {
        let namespace = change.object().namespace().unwrap_or_default();
        let proxies = self.proxies(namespace);
        // Every AuthProxyWorkload gets a first pass anyway, once the built-in kinds have been listed.
        if proxies.is_empty() || (change.origin() == Origin::InitialList && !kind.is_custom()) {
            return;
        }
        let before = change.before().as_ref().and_then(Member::from_trimmed);
        let after = change.after().and_then(Member::from_trimmed);
        if before == after {
            return;
        }
        // What lies above an owner of a kind that is not watched yet is unknown, until a pass starts that watch.
        let mut new_owners = after
            .iter()
            .flat_map(|after| &after.owners)
            .filter(|owner| before.as_ref().is_none_or(|before| !before.owners.contains(owner)));
        let uncharted = new_owners.any(|owner| self.cache(&owner.kind).is_none());
        let lineage = |member| {
            Lineage::of(member, &proxies)
                .complete(|owner| self.member(namespace, &owner.kind, &owner.name))
        };
        let versions: Vec<_> = before.into_iter().chain(after).map(Arc::new).collect();
        let lineages: Vec<_> = versions.iter().cloned().map(lineage).collect();
        for proxy in proxies.iter() {
            let Some(selection) = &proxy.selection else { continue };
            if (uncharted && selection.kind.is_custom())
                || versions.iter().any(|member| member.proxy(proxy).is_some())
                || lineages.iter().any(|lineage| lineage.future_pods_are_selected_by(selection))
            {
                self.queue.add(Key::new(Some(namespace), &proxy.name), Priority::Fresh);
            }
        }
    }
}
