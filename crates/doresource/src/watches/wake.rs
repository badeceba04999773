//! Which objects each change concerns. Waking one costs a comparison, never a provider call.

use std::sync::{Arc, OnceLock};

use reconcile_core::{
    object::{GroupKind, Key, Object},
    pace::{Priority::Fresh, Queue},
    watch::{Change, Origin},
};

use super::{COUNTS_SETTLE, Watches, profile_of, typed_resources, used};
use crate::{
    api::names,
    context::condition,
    resource::{annotations, graph},
    timers::Timers,
    typed::{Registry, Source, TypedKey},
};

#[derive(Clone, Default)]
pub struct Queues {
    pub resources: Queue<Key>,
    pub providers: Queue<Key>,
    pub configs: Queue<Key>,
    pub definitions: Queue<Key>,
    pub composites: Queue<Key>,
    pub typed: Queue<TypedKey>,
}

impl Queues {
    pub fn wake_referrers(&self, watches: &Watches, resource: &Key) {
        self.wake_resources(watches.resources.cache.indexed_keys(&format!("source {resource}")));
    }

    fn wake_resources(&self, keys: impl IntoIterator<Item = Key>) {
        keys.into_iter().for_each(|key| self.resources.add(key, Fresh));
    }

    fn profiles(&self, key: &Key) -> &Queue<Key> {
        if key.namespace().is_some() { &self.configs } else { &self.providers }
    }
}

pub struct Waker {
    pub queues: Queues,
    pub polls: Arc<Timers>,
    pub rechecks: Arc<Timers>,
    pub typed: Arc<Registry>,
    pub runner_namespace: String,
    pub default_credentials: String,
    pub watches: OnceLock<Watches>,
}

/// Whether the object appeared, went, or differs at any of these JSON pointers.
fn differs(change: &Change<'_>, before: Option<&Object>, pointers: &[&str]) -> bool {
    let changed = |(before, after): (&Object, &Object)| {
        pointers.iter().chain(&["/metadata/uid"]).any(|at| before.pointer(at) != after.pointer(at))
    };
    before.zip(change.after()).is_none_or(changed)
}

const SPEC: [&str; 3] = ["/metadata/generation", "/metadata/deletionTimestamp", "/metadata/labels"];

impl Waker {
    pub(super) fn connect(&self, watches: Watches) {
        let _ = self.watches.set(watches);
    }

    /// The caches, for waking others. Each object's own first list queues it, so none is needed then.
    fn others(&self, change: &Change<'_>) -> Option<&Watches> {
        self.watches.get().filter(|_| change.origin() != Origin::InitialList)
    }

    pub(super) fn resource(&self, change: &Change<'_>) {
        let (object, before, key) = (change.object(), change.before(), change.object().key());
        let respecified = differs(change, before.as_ref(), &SPEC);
        let step = before.as_ref().zip(change.after());
        let nudged = step.is_some_and(|(before, after)| annotations::is_nudged(before, after));
        // Our own stamps must not cut a backoff short, but a person's answer to one must be heard.
        let answered = step.is_some_and(|(before, after)| {
            let removed = before.annotation(names::CREATE_PENDING).is_some()
                && after.annotation(names::CREATE_PENDING).is_none();
            let stamped = before.annotation(names::CREATE_SUCCEEDED)
                != after.annotation(names::CREATE_SUCCEEDED);
            let renamed = annotations::external_name(before) != annotations::external_name(after);
            removed
                || (renamed && !stamped)
                || after.finalizers().count() < before.finalizers().count()
        });
        if nudged {
            self.polls.ask(key.clone());
        }
        if respecified || nudged || answered {
            self.queues.resources.add(key.clone(), change.priority());
        }
        let Some(watches) = self.others(change) else { return };
        if differs(
            change,
            before.as_ref(),
            &["/metadata/generation", "/status/id", "/status/outputs"],
        ) {
            self.queues.wake_referrers(watches, &key);
        }
        let releases = respecified || object.is_terminating();
        for version in before.iter().chain([object]) {
            let sources = graph::sources(version).map(|name| Key::new(key.namespace(), name));
            let waiting = |source: &Key| {
                releases
                    && *source != key
                    && watches.resources.cache.get(source).is_some_and(|s| s.is_terminating())
            };
            self.queues.wake_resources(sources.filter(waiting));
            if let Some(profile) = profile_of(version).filter(|_| respecified) {
                self.queues.profiles(&profile).add_after(profile, COUNTS_SETTLE);
            }
            self.wake_controller(version);
        }
    }

    pub(super) fn usage(&self, change: &Change<'_>) {
        if self.others(change).is_some() {
            self.queues.wake_resources([used(change.object())]);
        }
    }

    pub(super) fn profile(&self, change: &Change<'_>) {
        let (key, before) = (change.object().key(), change.before());
        if !differs(change, before.as_ref(), &[&SPEC[..], &["/metadata/annotations"]].concat()) {
            return;
        }
        self.queues.profiles(&key).add(key.clone(), change.priority());
        let Some(watches) = self.others(change) else { return };
        self.queues.wake_resources(watches.users_of(&key));
        for token in before.iter().chain([change.object()]).flat_map(typed_resources) {
            self.typed.wake(&Source::Resource(token.to_owned()));
        }
    }

    pub(super) fn definition(&self, change: &Change<'_>) {
        if differs(change, change.before().as_ref(), &SPEC) {
            self.queues.definitions.add(change.object().key(), change.priority());
            self.wake_composites(change, change.object().name());
        }
    }

    pub(super) fn revision(&self, change: &Change<'_>) {
        self.wake_composites(
            change,
            change.object()["spec"]["definitionName"].as_str().unwrap_or_default(),
        );
    }

    pub(super) fn composite(&self, change: &Change<'_>) {
        let (object, before) = (change.object(), change.before());
        if differs(change, before.as_ref(), &[&SPEC[..], &["/metadata/annotations"]].concat()) {
            self.queues.composites.add(object.key(), change.priority());
            for definition in
                before.iter().chain([object]).filter_map(|c| c["spec"]["definition"].as_str())
            {
                self.queues.definitions.add_after(Key::new(None, definition), COUNTS_SETTLE);
            }
        }
        self.wake_controller(object);
    }

    pub(super) fn crd(&self, change: &Change<'_>) {
        self.typed.follow(change.object(), change.after().is_some());
        let Some(watches) = self.others(change) else { return };
        match Source::of(change.object()) {
            Some(Source::Composite(definition)) => {
                self.queues.definitions.add(Key::new(None, &definition), Fresh);
            }
            Some(Source::Resource(token)) => {
                for provider in watches.providers_serving(&token) {
                    self.rechecks.ask(provider.clone());
                    self.queues.providers.add(provider, Fresh);
                }
            }
            None => {}
        }
    }

    pub(super) fn secret(&self, change: &Change<'_>) {
        let Some(watches) = self.others(change) else { return };
        let (secret, resources) = (change.object(), &watches.resources.cache);
        let may_use = |user: &Key| {
            [user.namespace(), Some(&self.runner_namespace)].contains(&secret.namespace())
        };
        let term = format!("secret {}", secret.name());
        let mut users = if secret.name() == self.default_credentials {
            resources.keys()
        } else {
            resources.indexed_keys(&term)
        };
        for profile in [&watches.providers, &watches.configs]
            .into_iter()
            .flat_map(|kind| kind.cache.indexed_keys(&term))
        {
            users.extend(watches.users_of(&profile));
            if may_use(&profile) {
                self.queues.profiles(&profile).add(profile, Fresh);
            }
        }
        self.queues.wake_resources(users.into_iter().filter(may_use));
    }

    /// Deleting a Job that left no result is a person's answer to `CreatePending`.
    pub(super) fn doplane_job(&self, change: &Change<'_>) {
        if let Some(watches) = self.others(change).filter(|_| change.after().is_none()) {
            let stopped = watches
                .resources
                .cache
                .list(None)
                .filter(|r| condition(r, "Synced")["reason"] == "CreatePending");
            self.queues.wake_resources(stopped.map(|resource| resource.key()));
        }
    }

    fn wake_composites(&self, change: &Change<'_>, definition: &str) {
        for key in self
            .others(change)
            .into_iter()
            .flat_map(|watches| watches.composites.cache.indexed_keys(definition))
        {
            self.queues.composites.add(key, Fresh);
        }
    }

    fn wake_controller(&self, child: &Object) {
        let Some(owner) = child.controller() else { return };
        let [api_version, kind, name] =
            ["apiVersion", "kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
        let (group, key) =
            (api_version.split('/').next().unwrap_or_default(), Key::new(child.namespace(), name));
        if (group, kind) == ("do.pulumi.com", "DoComposite") {
            self.queues.composites.add(key, Fresh);
        } else {
            self.queues.typed.add(TypedKey(GroupKind::new(group, kind), key), Fresh);
        }
    }
}
