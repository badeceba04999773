//! Watches that start on demand.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::Cache;
use crate::object::Kind;

/// At most one watch of each kind. It starts with its first user, and stops when the last lets go.
///
/// A pass holds one with [`Context::keep`](crate::driver::Context::keep).
#[derive(Debug)]
pub struct Pool<T = Cache>(Mutex<HashMap<Kind, Weak<T>>>);

impl<T> Pool<T> {
    /// The watch of `kind`, made by `start` unless it is running. `start` must not use the pool.
    pub fn get_or_start(&self, kind: &Kind, start: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock();
        if let Some(running) = all.get(kind).and_then(Weak::upgrade) {
            return running;
        }
        let started = Arc::new(start());
        all.retain(|_, known| known.strong_count() > 0);
        all.insert(kind.clone(), Arc::downgrade(&started));
        started
    }

    /// The watch of a kind that `wanted` accepts, if one is running.
    pub fn find(&self, wanted: impl Fn(&Kind) -> bool) -> Option<Arc<T>> {
        self.0.lock().iter().filter(|(kind, _)| wanted(kind)).find_map(|(_, it)| it.upgrade())
    }

    /// All that are running, in no order.
    pub fn running(&self) -> Vec<Arc<T>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_is_shared_while_it_is_held_and_started_afresh_afterwards() {
        let (pool, kind) = (Pool::default(), Kind::new("", "v1", "Pod", "pods", true));
        let first = pool.get_or_start(&kind, || 1);
        assert_eq!(*pool.get_or_start(&kind, || 2), 1);
        drop(first);
        assert!(pool.running().is_empty());
        assert_eq!(*pool.get_or_start(&kind, || 3), 3);
    }
}
