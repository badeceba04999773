//! What every replica knows about the cluster, and which AuthProxyWorkloads each change concerns.

mod limits;
mod members;
mod proxies;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use operator_shell::Shell;
use reconcile_core::{
    driver::Handle,
    object::Object,
    pace::{Backoff, Priority},
    watch::{Cache, Change, Listener, Origin},
};

use self::{limits::LimitCaches, proxies::ProxyCache};
pub(crate) use self::{
    members::{Members, Unavailable},
    proxies::Proxies,
};
use crate::{member::Member, proxy::Proxy};

/// Also how soon a held rollout notices that a policy has changed.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_mins(1));

pub(crate) struct Caches {
    pub handle: Handle,
    pub proxies: ProxyCache,
    pub members: Members,
    pub limits: LimitCaches,
}

impl Caches {
    /// They are idle until they are waited for.
    pub fn new(shell: &Shell) -> Self {
        let proxies = ProxyCache::new(shell);
        let handle = Handle::with_backoff(&proxies.cache, BACKOFF);
        Self { handle, proxies, members: Members::new(shell), limits: LimitCaches::new(shell) }
    }

    /// Wakes whatever needs another pass, until the result is dropped.
    pub fn listen(self: &Arc<Self>) -> Vec<Listener> {
        let listen = |cache: &Cache, changed: fn(&Self, &Change<'_>)| {
            let caches = Arc::clone(self);
            cache.listen(move |change| {
                // Every AuthProxyWorkload gets a first pass anyway, once all these have been listed.
                if change.origin() != Origin::InitialList {
                    changed(&caches, change);
                }
            })
        };
        let members = self.members.built_in().map(|cache| listen(cache, Self::member_changed));
        let limits = self.limits.both().map(|cache| listen(cache, Self::limit_changed));
        members.chain(limits).chain([listen(&self.proxies.cache, Self::proxy_changed)]).collect()
    }

    /// Waits until everything has been listed once, but for limits only until a first attempt. Without them defaults
    /// are not fitted, which beats injecting nothing.
    pub async fn ready(&self) {
        let needed = self.members.built_in().chain([&self.proxies.cache]).map(Cache::ready);
        tokio::join!(join_all(needed), join_all(self.limits.both().map(Cache::synced)));
    }

    pub fn member_changed(&self, change: &Change<'_>) {
        let namespace = change.object().namespace().unwrap_or_default();
        let proxies = self.proxies.get(namespace);
        if proxies.is_empty() {
            return;
        }
        let before = change.before().as_ref().and_then(Member::from_trimmed);
        let after = change.after().and_then(Member::from_trimmed);
        if before == after {
            return;
        }
        // What lies above an owner of a kind that is not watched yet is unknown, until a pass starts that watch.
        let unwatched = after.iter().flat_map(|after| &after.owners).any(|owner| {
            before.as_ref().is_none_or(|before| !before.owners.contains(owner))
                && self.members.cache(&owner.kind).is_none()
        });
        let versions: Vec<_> = before.into_iter().chain(after).map(Arc::new).collect();
        let lineages: Vec<_> =
            versions.iter().map(|it| self.members.lineage(namespace, it, &proxies)).collect();
        self.wake(change, |proxy| {
            let Some(selection) = &proxy.selection else { return false };
            (unwatched && selection.kind.is_custom())
                || versions.iter().any(|member| member.proxy(proxy).is_some())
                || lineages.iter().any(|lineage| lineage.future_pods_are_selected_by(selection))
        });
    }

    /// A clash with its neighbours may have begun or ended.
    fn proxy_changed(&self, change: &Change<'_>) {
        let before = change.before();
        let version = |object: &Object| (object.uid().to_owned(), object.generation());
        if change.after().is_none_or(|after| before.as_ref().map(version) != Some(version(after))) {
            let both: Vec<_> = before.iter().chain([change.object()]).map(Proxy::read).collect();
            self.wake(change, |other| both.iter().any(|this| this.may_share_pods_with(other)));
        }
        if change.after().is_none() && !self.proxies.any(Proxy::selects_custom_kind) {
            self.members.forget_discovery();
        }
    }

    /// A rollout that was held may now go ahead. Usage changes with every pod, and is left to the next retry.
    fn limit_changed(&self, change: &Change<'_>) {
        if change.before().zip(change.after()).is_none_or(|(old, new)| old["spec"] != new["spec"]) {
            self.wake(change, |_| true);
        }
    }

    /// Wakes the `affected` AuthProxyWorkloads in the namespace of `change`.
    fn wake(&self, change: &Change<'_>, affected: impl Fn(&Proxy) -> bool) {
        let proxies = self.proxies.get(change.object().namespace().unwrap_or_default());
        for proxy in proxies.iter().filter(|proxy| affected(proxy)) {
            self.handle.wake(change.object().sibling(&proxy.name), Priority::Fresh);
        }
    }
}
