//! The pod webhook.
//!
//! It refuses a pod only if AuthProxyWorkloads select it and cannot be put in it. Whatever else goes wrong admits it.

use std::{sync::Arc, time::Duration};

use kube::core::Status;
use operator_shell::webhook::{Operation, Request, Verdict};
use reconcile_core::{object::Object, watch::Cache};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::{
    caches::{Caches, Proxies, Unavailable},
    inject::{self, Defaults, Refusal},
    kind::Kind,
    lineage::Lineage,
    member::{Member, Owner},
    proxy::Proxy,
    stamp::{self, Stamps},
};

/// For checking what is cached against the server. After this the caches have to do, because a pod is waiting.
const CHECKING_TIME: Duration = Duration::from_secs(1);
/// For a watch that has just connected to replay what it missed.
const CATCHING_UP: Duration = Duration::from_millis(250);

pub(super) struct Injector {
    pub caches: Arc<Caches>,
    pub defaults: Defaults,
}

impl Injector {
    pub async fn inject(&self, request: &Request) -> Verdict {
        let namespace = &request.namespace;
        if request.operation != Operation::Create || !self.caches.members.covers(namespace) {
            return Verdict::allow();
        }
        let pod = match request.object() {
            Ok(pod @ Value::Object(_)) => Object::new(pod),
            Ok(_) => return Verdict::fail(Refusal::NotAPod),
            Err(error) => return Verdict::fail(format!("the object is not a pod: {error}")),
        };
        let member = Arc::new(Member::summarise(&Kind::Pod, &pod));
        let Some(facts) = member.pod.as_ref().filter(|_| member.live) else {
            return Verdict::allow();
        };
        let deadline = Instant::now() + CHECKING_TIME;
        let proxies = self.proxies(namespace, &pod, &facts.stamps, deadline).await;

        let mut warnings = Vec::new();
        let mut lineage = Lineage::of(member, &proxies);
        let selects_any = proxies.iter().any(|proxy| proxy.live_selection().is_some());
        while selects_any && let Some(owner) = lineage.next_owner() {
            match self.owner(namespace, &owner, deadline).await {
                Ok(Some(found)) => lineage.found(found),
                Ok(None) | Err(Unavailable::NotServed(_)) => {}
                // Only the custom kinds that somebody selects are meant to be readable.
                Err(Unavailable::Request(error))
                    if owner.kind.is_custom() && error.code() == Some(403) => {}
                Err(error) => {
                    tracing::warn!(%error, namespace, "a pod may miss its proxy");
                    warnings.push(format!("this pod may miss its Cloud SQL proxy: {error}"));
                }
            }
        }
        let selects = |proxy: &&Proxy| {
            proxy.live_selection().is_some_and(|selection| lineage.is_selected_by(selection))
        };
        let selected: Vec<&Proxy> = proxies.iter().map(AsRef::as_ref).filter(selects).collect();
        if selected.is_empty() {
            return Verdict::allow().warn(warnings);
        }
        let limits = self.caches.limits.get(namespace);
        match inject::inject(&mut pod.into_value(), &selected, &self.defaults, &limits) {
            Ok(patch) => Verdict::patch(&patch).warn(warnings),
            Err(Refusal::NotAPod) => Verdict::fail(Refusal::NotAPod),
            Err(refusal) => {
                Verdict::deny(Status::failure(&refusal.to_string(), "Forbidden").with_code(403))
            }
        }
    }

    async fn proxies(
        &self,
        namespace: &str,
        pod: &Object,
        inherited: &Stamps,
        deadline: Instant,
    ) -> Proxies {
        let proxies = &self.caches.proxies;
        let trusted = is_following(&proxies.cache) && !proxies.awaits_change_in(namespace);
        let cached = proxies.get(namespace);
        if trusted && !is_behind(&cached, inherited) && !is_marked_by_successor(&cached, pod) {
            return cached;
        }
        match timeout_at(deadline, proxies.get_live(namespace)).await {
            Ok(Ok(live)) => live,
            _ => proxies.get(namespace),
        }
    }

    /// Pods are created so soon after their owners that the cache often lacks one, or holds an earlier one of that name.
    async fn owner(
        &self,
        namespace: &str,
        owner: &Owner,
        deadline: Instant,
    ) -> Result<Option<Arc<Member>>, Unavailable> {
        let members = &self.caches.members;
        let trusted = members.cache(&owner.kind).as_ref().is_some_and(is_following);
        let cached = members.get(namespace, &owner.kind, &owner.name);
        let live = members.get_live(namespace, owner);
        match cached.filter(|cached| cached.uid == owner.uid) {
            None => live.await,
            Some(cached) if trusted => Ok(Some(cached)),
            Some(cached) => match timeout_at(deadline, live).await {
                Ok(Ok(live)) => Ok(live),
                _ => Ok(Some(cached)),
            },
        }
    }
}

/// Whether a change would be heard of at once.
fn is_following(cache: &Cache) -> bool {
    cache.connected_for().is_some_and(|age| age >= CATCHING_UP)
}

/// Whether the pod's template was stamped for something that this replica has not seen yet. The pod would then get
/// the old proxy from the very rollout that was meant to replace it.
fn is_behind(cached: &[Arc<Proxy>], inherited: &Stamps) -> bool {
    inherited.iter().any(|(name, stamp)| match cached.iter().find(|proxy| proxy.name == name) {
        None => stamp.deleted.is_none(),
        // It may have been created again.
        Some(proxy) if proxy.deleted.is_some() => stamp.deleted.is_none(),
        Some(proxy) if stamp.generation == proxy.generation => {
            stamp.image_in_use().is_some_and(|image| Some(image) != proxy.recorded_image.as_deref())
        }
        Some(proxy) => stamp.generation > proxy.generation,
    })
}

/// The same for an AuthProxyWorkload that was created again, whose stamp looks like the old one's.
fn is_marked_by_successor(cached: &[Arc<Proxy>], pod: &Object) -> bool {
    pod.annotations().into_iter().filter(|(key, _)| stamp::is_mark_key(key)).any(|(key, mark)| {
        let created = stamp::marker_created(mark);
        cached.iter().any(|it| Some(it.created) < created && stamp::mark_key(&it.name) == key)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_mark_of_a_later_object_shows_that_the_cache_is_behind() {
        let cached = [Arc::new(Proxy { created: 5, ..Proxy::example("db", &json!({})) })];
        for (name, created, behind) in [("db", 6, true), ("db", 5, false), ("other", 6, false)] {
            let annotations = json!({stamp::mark_key(name): stamp::mark(created, "digest")});
            let pod = Object::new(json!({"metadata": {"annotations": annotations}}));
            assert_eq!(is_marked_by_successor(&cached, &pod), behind, "{name} {created}");
        }
    }

    #[test]
    fn a_stamp_from_the_future_shows_that_the_cache_is_behind() {
        let db = Proxy::example("db", &json!({}));
        let cached = [Arc::new(Proxy { generation: 2, recorded_image: Some("old".into()), ..db })];
        for (name, value, behind) in [
            ("db", "1,older", false),
            ("db", "2,old", false),
            ("db", "2,new", true),
            ("db", "3,old", true),
            ("db", "3-deleted-2026-01-01T00:00:00Z,old", true),
            ("unseen", "1,", true),
            ("gone", "2-deleted-2026-01-01T00:00:00Z,", false),
        ] {
            let stamps = Stamps::among([(&*stamp::key(name), value)]);
            assert_eq!(is_behind(&cached, &stamps), behind, "{name}: {value}");
        }
    }
}
