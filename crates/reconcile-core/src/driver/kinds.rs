//! Kinds that are known only at run time.

use std::{marker::PhantomData, sync::Arc};

use super::{Context, Handle, Target, handle::Source};
use crate::{
    object::Key,
    pace::{Backoff, Priority},
    watch::{Cache, Watch},
};

/// The kinds of a controller whose kinds come and go, each with some data `T`. Clones share them.
#[derive(Debug)]
pub struct Kinds<T> {
    handle: Handle,
    data: PhantomData<fn() -> T>,
}

/// One of some [`Kinds`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Served<T> {
    /// The name that it is served under.
    pub name: Arc<str>,
    /// Its objects.
    pub cache: Cache,
    /// What it was served with.
    pub data: Arc<T>,
}

impl<T> Served<T> {
    /// One of its objects, for [`Handle::wake`].
    pub fn target(&self, key: Key) -> Target {
        Target { kind: Arc::clone(&self.name), key }
    }
}

impl<T: Send + Sync + 'static> Kinds<T> {
    /// None yet. Failed passes are retried with `backoff`.
    pub fn new(backoff: Backoff) -> Self {
        Self { handle: Handle::empty(backoff), data: PhantomData }
    }

    /// The handle to make the controller with.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Starts `watch` and has its objects reconciled, in place of any that had this name.
    pub fn serve(&self, name: &str, watch: Watch, data: T) -> Served<T> {
        let served = Served { name: name.into(), cache: watch.build(), data: Arc::new(data) };
        self.handle.insert(Arc::clone(&served.name), &served.cache, served.data.clone());
        served.cache.start();
        served
    }

    /// Stops a kind's watch, and forgets its objects.
    pub fn withdraw(&self, name: &str) {
        self.handle.remove(name);
    }

    /// The kind with this name.
    pub fn get(&self, name: &str) -> Option<Served<T>> {
        Self::served(&*self.handle.source(name)?)
    }

    /// The kind of a pass's object, even if it has since been withdrawn. `None` for a pass of
    /// another controller.
    pub fn of(&self, pass: &Context) -> Option<Served<T>> {
        Self::served(&pass.source)
    }

    /// All of them, in no order.
    pub fn all(&self) -> Vec<Served<T>> {
        self.handle.sources().iter().filter_map(|source| Self::served(source)).collect()
    }

    /// Queues every object of a kind, in the background.
    pub fn wake_all(&self, served: &Served<T>) {
        for key in served.cache.keys() {
            self.handle.queue().add(served.target(key), Priority::Background);
        }
    }

    fn served(source: &Source) -> Option<Served<T>> {
        let data = Arc::clone(&source.data).downcast().ok()?;
        Some(Served { name: Arc::clone(&source.name), cache: source.cache.clone(), data })
    }
}

impl<T> Clone for Kinds<T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), data: PhantomData }
    }
}
