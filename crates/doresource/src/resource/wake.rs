//! Which resources each change concerns.

use reconcile_core::{
    object::{Key, Object},
    watch::Change,
};

use super::annotations::{external_name, of_others};
use crate::{
    api::{DoResourceStatus, ResourceView, names, status_of, view},
    caches::{self, naming_secret},
    changes::{same_spec, same_spec_and_annotations},
    conditions::reason_of,
    shared::Shared,
};

/// Whether a change to a resource asks nothing of it. Our own stamps must not cut a backoff short,
/// but a person's answer to one must be heard.
pub fn asks_nothing(old: &Object, new: &Object) -> bool {
    let is_pending = |it: &Object| it.annotation(names::CREATE_PENDING).is_some();
    let is_stamped =
        old.annotation(names::CREATE_SUCCEEDED) != new.annotation(names::CREATE_SUCCEEDED);
    let is_answered = (is_pending(old) && !is_pending(new))
        || (external_name(old) != external_name(new) && !is_stamped)
        || new.finalizers().count() < old.finalizers().count();
    same_spec(old, new) && of_others(old) == of_others(new) && !is_answered
}

/// Those that take values from a resource.
pub fn referrers(shared: &Shared, resource: &Change<'_>) -> Vec<Key> {
    let values = |it: &Object| {
        let DoResourceStatus { id, outputs, .. } = status_of(it);
        (it.generation(), id, outputs)
    };
    let mut referrers = shared.caches.referrer_keys(&resource.object().key());
    if !referrers.is_empty() && !resource.differs(|old, new| values(old) == values(new)) {
        referrers.clear();
    }
    referrers
}

/// Those that it takes values from, if they wait for it to go or to move.
pub fn sources(shared: &Shared, resource: &Change<'_>) -> Vec<Key> {
    let (object, mut sources) = (resource.object(), Vec::new());
    for version in resource.versions() {
        sources.extend(view::<ResourceView<'_>>(&version).sources().map(|it| object.sibling(it)));
    }
    let waits = |source: Object| {
        if source.is_terminating() {
            object.is_terminating() || resource.differs(same_spec)
        } else {
            reason_of(&source, "Synced") == "BlockedByDependents"
        }
    };
    sources.retain(|it| *it != object.key() && shared.caches.resources.get(it).is_some_and(waits));
    sources
}

pub fn used(shared: &Shared, usage: &Change<'_>) -> Option<Key> {
    caches::used_by(usage.object()).filter(|key| shared.caches.resources.contains(key))
}

pub fn users_of_profile(shared: &Shared, profile: &Change<'_>) -> Vec<Key> {
    let users = || shared.caches.users_of(&profile.object().key());
    if profile.differs(same_spec_and_annotations) { users() } else { Vec::new() }
}

pub fn users_of_secret(
    Shared { flags, caches, binder, .. }: &Shared,
    change: &Change<'_>,
) -> Vec<Key> {
    let secret = change.object();
    let is_default = secret.name() == flags.credentials_secret;
    let mut users =
        if is_default { caches.resources.keys() } else { naming_secret(&caches.resources, secret) };
    for profile in [&caches.providers, &caches.configs].map(|it| naming_secret(it, secret)).concat()
    {
        users.extend(caches.users_of(&profile));
    }
    users.retain(|user| binder.may_mean(user, secret));
    users
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn our_own_stamps_ask_nothing_and_a_persons_answers_do() {
        let annotated = |keys: &[&str]| {
            let annotations: serde_json::Value = keys.iter().map(|key| (*key, "a")).collect();
            Object::new(json!({"metadata": {"annotations": annotations}}))
        };
        let (pending, name) = (names::CREATE_PENDING, names::EXTERNAL_NAME);
        let asks = |keys: &[&str]| !asks_nothing(&annotated(&[pending]), &annotated(keys));
        assert!(!asks(&[pending, names::CREATE_FAILED]));
        assert!(!asks(&[pending, names::CREATE_SUCCEEDED, name]));
        assert!(asks(&[]) && asks(&[pending, name]) && asks(&[pending, "anything"]));
    }
}
