//! All instances of a definition, in every shard, as far as a rollout cares.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use operator_shell::Shell;
use parking_lot::Mutex;
use reconcile_core::{
    driver::Context,
    object::{ApiError, Key},
    watch::{Cache, Listener, Watch},
};

use crate::{
    names::manager,
    rollout::Standing,
    serving::{Served, Serving},
};

/// Changes within this time are looked at together.
const GATHER: Duration = Duration::from_millis(100);

pub struct Fleet {
    pub cache: Cache,
    /// By key. Those that are being deleted are left out.
    pub instances: BTreeMap<Key, Standing>,
    crd_uid: String,
    wave_label: Option<String>,
    /// `None` until all have been read once.
    changed: Arc<Mutex<Option<HashSet<Key>>>>,
    _listener: Listener,
}

impl Fleet {
    /// Until it is dropped, a change to any instance wakes the definition of the pass.
    pub fn watch(shell: &Shell, serving: &Serving, served: &Served, context: &Context) -> Self {
        let cache = if shell.shard().is_everything() {
            served.cache.clone()
        } else {
            Watch::new(context.client(), served.cache.kind().clone())
                .managed_by(manager::OTHER)
                .trim(|instance| drop(instance.as_object_mut().map(|it| it.remove("spec"))))
                .build()
        };
        let changed: Arc<Mutex<Option<HashSet<Key>>>> = Arc::default();
        let (noted, handle, definition) =
            (Arc::clone(&changed), serving.sources.wake.handle.clone(), context.object().key());
        let listener = cache.listen(move |change| {
            if let Some(keys) = noted.lock().as_mut() {
                keys.insert(change.object().key());
            }
            handle.wake_after(definition.clone(), GATHER);
        });
        let (instances, crd_uid) = (BTreeMap::new(), served.data.crd_uid.clone());
        Self { cache, instances, crd_uid, wave_label: None, changed, _listener: listener }
    }

    pub fn is_of(&self, served: &Served) -> bool {
        self.crd_uid == served.data.crd_uid && self.cache.kind() == served.cache.kind()
    }

    /// Reads again the instances that have changed.
    pub async fn refresh(&mut self, wave_label: Option<&str>) -> Result<(), ApiError> {
        self.cache.synced().await?;
        let changed = self.changed.lock().replace(HashSet::new());
        let keys = if let Some(changed) =
            changed.filter(|_| self.wave_label.as_deref() == wave_label)
        {
            Vec::from_iter(changed)
        } else {
            (self.instances, self.wave_label) = (BTreeMap::new(), wave_label.map(str::to_owned));
            self.cache.keys()
        };
        for key in keys {
            self.reread(key);
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    /// The cache shows our own writes before the watch reports them.
    pub fn reread(&mut self, key: Key) {
        match self.cache.get(&key).filter(|instance| !instance.is_terminating()) {
            Some(it) => self.instances.insert(key, Standing::of(&it, self.wave_label.as_deref())),
            None => self.instances.remove(&key),
        };
    }
}
