//! What the four reconcilers share.

use reconcile_core::{
    driver::{Error, Handle},
    fingerprint,
    object::{Key, Object, Objects},
    pace::Priority,
    watch::{Cache, Watch},
};

use crate::{
    api::{kinds, names::MANAGER},
    flags::Flags,
    host::Host,
    lookup,
};

pub struct Shared {
    pub stacks: Store,
    pub programs: Store,
    pub workspaces: Store,
    pub updates: Store,
    /// Never cached.
    pub secrets: Objects,
    /// Never cached.
    pub config_maps: Objects,
    pub host: Host,
    pub key: fingerprint::Key,
    pub flags: Flags,
    /// Whether labels may put a Stack in another shard, where it is not watched.
    pub is_sharded: bool,
}

impl Shared {
    /// Whether this replica reconciles a Workspace or Update. One that a Stack made goes wherever
    /// the Stack's labels put it.
    pub async fn is_ours(&self, object: &Object, in_shard: bool) -> Result<bool, Error> {
        let owner = object.owner_of_kind(&kinds::stack()).filter(|_| self.is_sharded);
        let Some((stack, _)) = owner else { return Ok(in_shard) };
        Ok(self.stacks.cache.contains(&stack) || self.stacks.live(&stack).await?.is_none())
    }
}

/// One of our kinds: its cache, and the way to wake its reconciler.
#[derive(Clone)]
pub struct Store {
    pub cache: Cache,
    pub handle: Handle,
}

impl Store {
    pub fn new(watch: Watch) -> Self {
        let cache = watch.managed_by(MANAGER).build();
        Self { handle: Handle::new(&cache), cache }
    }

    /// One that the cache lacks is woken when it arrives.
    pub fn wake(&self, key: Key, priority: Priority) {
        if self.cache.contains(&key) {
            self.handle.wake(key, priority);
        }
    }

    /// The object as the server has it. `None` is confirmed absence.
    pub async fn live(&self, key: &Key) -> Result<Option<Object>, Error> {
        lookup::live(&self.cache.objects(), key).await
    }

    /// The cached object; on a miss, the server's. `None` is confirmed absence.
    pub async fn confirmed(&self, key: &Key) -> Result<Option<Object>, Error> {
        match self.cache.get(key) {
            None => self.live(key).await,
            cached => Ok(cached),
        }
    }
}
