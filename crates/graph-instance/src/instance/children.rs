//! One shared watch per kind of child, which wakes the instance that a changed child belongs to.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{
    object::{Kind, Object, Objects},
    pace::Queue,
    prune::PART_OF_LABEL,
    watch::{Cache, Change, Origin, Watch},
};

use super::Pass;
use crate::{names::manager, serving::InstanceKey};

/// Who to wake for each ApplySet id.
type Routes = Arc<Mutex<HashMap<Box<str>, Vec<InstanceKey>>>>;

pub struct Children {
    client: Client,
    queue: Queue<InstanceKey>,
    routes: Routes,
    caches: Mutex<HashMap<Kind, Weak<Cache>>>,
}

/// An instance's interest in the members of a set. It ends when this is dropped.
pub struct Subscription {
    routes: Routes,
    set: Box<str>,
    instance: InstanceKey,
}

impl Children {
    pub fn new(client: Client, queue: Queue<InstanceKey>) -> Self {
        Self { client, queue, routes: Routes::default(), caches: Mutex::default() }
    }

    pub fn subscribe(&self, set: &str, instance: &InstanceKey) -> Subscription {
        // A set nearly always has one subscriber.
        let room_for_one = || Vec::with_capacity(1);
        self.routes.lock().entry(set.into()).or_insert_with(room_for_one).push(instance.clone());
        Subscription {
            routes: Arc::clone(&self.routes),
            set: set.into(),
            instance: instance.clone(),
        }
    }

    /// Only members of some ApplySet are cached, so unrelated objects cost nothing.
    fn cache(&self, kind: &Kind) -> Arc<Cache> {
        let mut caches = self.caches.lock();
        if let Some(running) = caches.get(kind).and_then(Weak::upgrade) {
            return running;
        }
        let (routes, queue) = (Arc::clone(&self.routes), self.queue.clone());
        let cache = Watch::new(self.client.clone(), kind.clone())
            .labels(PART_OF_LABEL)
            .managed_by(manager::OTHER)
            .index(|object| set_of(object).into_iter().collect())
            .on_change(move |change| wake(change, &routes, &queue))
            .start();
        let cache = Arc::new(cache);
        caches.retain(|_, known| known.strong_count() > 0);
        caches.insert(kind.clone(), Arc::downgrade(&cache));
        cache
    }
}

impl Pass<'_> {
    /// The children of one kind, watched from now until a pass no longer asks for them.
    pub(super) fn children(&mut self, kind: &Kind) -> (Arc<Cache>, Objects) {
        let held = self.holdings.caches.entry(kind.clone());
        let cache = held.or_insert_with(|| self.shared.children.cache(kind));
        (Arc::clone(cache), cache.objects())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut routes = self.routes.lock();
        let Some(instances) = routes.get_mut(&self.set) else { return };
        if let Some(position) = instances.iter().position(|known| *known == self.instance) {
            instances.swap_remove(position);
        }
        if instances.is_empty() {
            routes.remove(&self.set);
        }
    }
}

fn set_of(object: &Object) -> Option<String> {
    object.label(PART_OF_LABEL).map(str::to_owned)
}

fn wake(change: &Change<'_>, routes: &Routes, queue: &Queue<InstanceKey>) {
    // A pass works with the responses to its own writes.
    if change.origin() == Origin::Echo {
        return;
    }
    let sets = [set_of(change.object()), change.before().as_ref().and_then(set_of)];
    let routes = routes.lock();
    for instance in sets.iter().flatten().filter_map(|set| routes.get(set.as_str())).flatten() {
        queue.add(instance.clone(), change.priority());
    }
}
