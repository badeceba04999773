//! Which objects each change concerns. Waking one costs a comparison, never a provider call.

use std::sync::{Arc, OnceLock};

use operator_shell::Leadership;
use reconcile_core::{
    object::{Key, Object},
    pace::{Priority::Fresh, Queue},
    watch::{Cache, Change, Origin},
};

use super::{COUNTS_SETTLE, Watches, profile_of, typed_resources, used};
use crate::{
    api::names,
    children,
    resource::{self, annotations, graph},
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
        self.wake_resources(watches.resources.indexed_keys(&format!("source {resource}")));
    }

    fn wake_resources(&self, keys: impl IntoIterator<Item = Key>) {
        keys.into_iter().for_each(|key| self.resources.add(key, Fresh));
    }

    fn profiles(&self, key: &Key) -> &Queue<Key> {
        if key.namespace().is_some() { &self.configs } else { &self.providers }
    }
}

/// It queues only what exists, since a standby replica takes nothing from its queues.
pub struct Waker {
    pub leadership: Leadership,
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
    // A restore of etcd may have put back nothing but the status.
    change.origin() == Origin::LaterList || before.zip(change.after()).is_none_or(changed)
}

/// Queues an object for its own change, or drops it from the queue if it is gone.
fn enqueue(queue: &Queue<Key>, change: &Change<'_>) {
    match change.after() {
        Some(object) => queue.add(object.key(), change.priority()),
        None => queue.retire(&change.object().key()),
    }
}

/// Queues an object whose count of users may have changed.
fn recount(queue: &Queue<Key>, cache: &Cache, key: Key) {
    if cache.get(&key).is_some() {
        queue.add_after(key, COUNTS_SETTLE);
    }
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
        if change.after().is_none() {
            self.polls.forget(&key);
        }
        if change.after().is_none() && self.leadership.is_leading() {
            // One more pass removes its emptied record.
            self.queues.resources.add(key.clone(), Fresh);
        } else if respecified || nudged || answered {
            enqueue(&self.queues.resources, change);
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
            let sources = graph::sources(version).map(|name| object.sibling(name));
            let waits = |source: Object| {
                if source.is_terminating() {
                    releases
                } else {
                    source.condition("Synced")["reason"] == resource::BLOCKED
                }
            };
            let waiting =
                |source: &Key| *source != key && watches.resources.get(source).is_some_and(waits);
            self.queues.wake_resources(sources.filter(waiting));
            if let Some(profile) = profile_of(version).filter(|_| respecified) {
                recount(self.queues.profiles(&profile), watches.profiles(&profile), profile);
            }
            self.wake_controller(watches, version);
        }
    }

    pub(super) fn usage(&self, change: &Change<'_>) {
        let resource = used(change.object());
        if self.others(change).is_some_and(|watches| watches.resources.get(&resource).is_some()) {
            self.queues.wake_resources([resource]);
        }
    }

    pub(super) fn profile(&self, change: &Change<'_>) {
        let (key, before) = (change.object().key(), change.before());
        if !differs(change, before.as_ref(), &[&SPEC[..], &["/metadata/annotations"]].concat()) {
            return;
        }
        enqueue(self.queues.profiles(&key), change);
        if change.after().is_none() {
            self.rechecks.forget(&key);
        }
        let Some(watches) = self.others(change) else { return };
        self.queues.wake_resources(watches.users_of(&key));
        for token in before.iter().chain([change.object()]).flat_map(typed_resources) {
            self.typed.wake(&Source::Resource(token.to_owned()));
        }
    }

    pub(super) fn definition(&self, change: &Change<'_>) {
        if differs(change, change.before().as_ref(), &SPEC) {
            enqueue(&self.queues.definitions, change);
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
        let changed = differs(
            change,
            before.as_ref(),
            &[&SPEC[..], &["/metadata/annotations", "/metadata/finalizers"]].concat(),
        );
        if changed {
            enqueue(&self.queues.composites, change);
        }
        let Some(watches) = self.others(change) else { return };
        for version in before.iter().chain([object]).filter(|_| changed) {
            let definition =
                Key::new(None, version["spec"]["definition"].as_str().unwrap_or_default());
            recount(&self.queues.definitions, &watches.definitions, definition);
        }
        self.wake_controller(watches, object);
    }

    pub(super) fn crd(&self, change: &Change<'_>) {
        self.typed.follow(change.object(), change.after().is_some());
        let Some(watches) = self.others(change) else { return };
        match Source::of(change.object()) {
            Some(Source::Composite(definition)) => {
                let definition = Key::new(None, &definition);
                if watches.definitions.get(&definition).is_some() {
                    self.queues.definitions.add(definition, Fresh);
                }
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
        let (secret, resources) = (change.object(), &watches.resources);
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
            .flat_map(|kind| kind.indexed_keys(&term))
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
                .list(None)
                .filter(|r| r.condition("Synced")["reason"] == "CreatePending");
            self.queues.wake_resources(stopped.map(|resource| resource.key()));
        }
    }

    fn wake_composites(&self, change: &Change<'_>, definition: &str) {
        for key in self
            .others(change)
            .into_iter()
            .flat_map(|watches| watches.composites.indexed_keys(definition))
        {
            self.queues.composites.add(key, Fresh);
        }
    }

    fn wake_controller(&self, watches: &Watches, child: &Object) {
        let Some(owner) = child.controller() else { return };
        let (kind, key) = children::locate(child, owner);
        let exists = |cache: &Cache| cache.get(&key).is_some();
        if kind == watches.composites.kind().group_kind() && exists(&watches.composites) {
            self.queues.composites.add(key, Fresh);
        } else if self.typed.get(&kind).is_some_and(|served| exists(&served.cache)) {
            self.queues.typed.add(TypedKey(kind, key), Fresh);
        }
    }
}
