//! Change handlers that come and go while a cache runs.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Change, Handler};

/// The list is replaced whole, so that a handler may add or drop a listener.
#[derive(Default)]
pub(super) struct Listeners(Mutex<Arc<[Weak<Handler>]>>);

/// A handler given to [`Cache::listen`](super::Cache::listen). Dropping this ends the calls, and
/// lets go of all that the handler holds.
#[must_use = "the handler is called only until this is dropped"]
pub struct Listener {
    _handler: Arc<Handler>,
}

impl Listeners {
    pub fn add(&self, handler: Handler) -> Listener {
        let (handler, mut all) = (Arc::new(handler), self.0.lock());
        let living = all.iter().filter(|known| known.strong_count() > 0).cloned();
        *all = living.chain([Arc::downgrade(&handler)]).collect();
        Listener { _handler: handler }
    }

    pub fn announce(&self, change: &Change<'_>) {
        let all = Arc::clone(&self.0.lock());
        all.iter().filter_map(Weak::upgrade).for_each(|handler| handler(change));
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}
