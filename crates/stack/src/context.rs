//! What the four controllers share.

use std::collections::HashMap;

use operator_shell::{Laws, Shard};
use parking_lot::Mutex;
use reconcile_core::{
    apply::Applier,
    finalize, fingerprint,
    object::{Key, MAX_DEPTH, Object, Objects},
    pace::{Priority, Queue},
    status::Conditions,
    watch::Cache,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{Error, api::kinds, host::Host, lookup::Feeds};

pub struct Context {
    pub stacks: Store,
    pub programs: Store,
    pub workspaces: Store,
    pub updates: Store,
    /// Never cached.
    pub secrets: Objects,
    pub feeds: Feeds,
    pub host: Host,
    pub applier: Applier,
    pub key: fingerprint::Key,
    pub shard: Shard,
    pub max_artifact_bytes: Option<i64>,
    pub max_checkout_bytes: Option<i64>,
}

impl Context {
    /// Whether this replica reconciles a Workspace or Update. One that a Stack made goes wherever
    /// the Stack's labels put it.
    pub async fn is_ours(&self, object: &Object) -> Result<bool, Error> {
        if self.shard.label_selector().is_none() {
            return Ok(true);
        }
        let Some((stack, _)) = object.owner_of_kind(&kinds::stack()) else {
            return Ok(self.shard.contains(object));
        };
        Ok(self.stacks.cache.get(&stack).is_some() || self.stacks.live(&stack).await?.is_none())
    }
}

/// One of our kinds: its cache, the ways to write it, and its controller's queue.
pub struct Store {
    pub cache: Cache,
    pub objects: Objects,
    pub queue: Queue<Key>,
    pub laws: Laws,
    status: Objects,
}

impl Store {
    pub fn new(cache: Cache, queue: Queue<Key>, laws: Laws, status_manager: &'static str) -> Self {
        let objects = cache.objects();
        Self { status: objects.clone().managed_by(status_manager), objects, cache, queue, laws }
    }

    pub fn wake(&self, key: Key) {
        self.queue.add(key, Priority::Fresh);
    }

    /// The object as the server has it. `None` is confirmed absence.
    pub async fn live(&self, key: &Key) -> Result<Option<Object>, Error> {
        if !crate::lookup::is_name(key.name()) {
            return Ok(None);
        }
        Ok(self.objects.get_live(key).await?)
    }

    /// The cached object; on a miss, the server's. `None` is confirmed absence.
    pub async fn confirmed(&self, key: &Key) -> Result<Option<Object>, Error> {
        match self.cache.get(key) {
            None => self.live(key).await,
            cached => Ok(cached),
        }
    }

    /// Fails unless the server, too, says that `object` is being deleted, with this spec. A cache may
    /// hold a deletion that a restore of etcd has undone.
    pub async fn confirm_deletion(&self, object: &Object) -> Result<(), Error> {
        let live = finalize::confirm(&self.objects, object).await?;
        live.filter(|live| live["spec"] == object["spec"]).map(drop).ok_or(Error::Stale)
    }

    /// Fails unless the server has the same spec as `object`. Call it before deleting on its word.
    pub async fn confirm_spec(&self, object: &Object) -> Result<(), Error> {
        let same = |live: &Object| (live.uid(), &live["spec"]) == (object.uid(), &object["spec"]);
        self.live(&object.key()).await?.filter(same).map(drop).ok_or(Error::Stale)
    }

    /// Writes the status if it has changed, and says whether it had.
    pub async fn report(
        &self,
        object: &Object,
        status: &impl Serialize,
        conditions: Option<Conditions>,
    ) -> Result<bool, Error> {
        let mut status = json!(status);
        if let Some(conditions) = conditions {
            status["conditions"] = json!(conditions.into_vec());
        }
        Ok(self.laws.report(&self.status, object, status).await?.is_written())
    }
}

/// The object's `spec` or `status`. A missing one reads as empty.
pub fn part<T: DeserializeOwned + Default>(
    object: &Object,
    name: &'static str,
) -> Result<T, Error> {
    // The decoder's own message may quote a secret.
    let part = Option::deserialize(&object[name]).map_err(|_| Error::Unreadable(name))?;
    Ok(part.unwrap_or_default())
}

/// # Errors
/// If parts of the object were too deep to read. Running what is left would deploy something else.
pub fn whole(object: &Object) -> Result<(), String> {
    let fault = || format!("{object} is nested more than {MAX_DEPTH} levels deep");
    if object.is_truncated() { Err(fault()) } else { Ok(()) }
}

pub fn holds(object: &Object, kind: &str) -> bool {
    object.condition(kind)["status"] == "True"
}

/// What a controller remembers of each object between passes. Losing it costs only a repeated
/// read or a write that changes nothing.
pub struct Memos<T>(Mutex<HashMap<Key, (String, T)>>);

impl<T: Default> Memos<T> {
    /// Takes the memo out. One left by an earlier object of the same name is dropped.
    pub fn take(&self, key: &Key, uid: Option<&str>) -> T {
        let known = self.0.lock().remove(key).filter(|(of, _)| Some(of.as_str()) == uid);
        known.map(|(_, memo)| memo).unwrap_or_default()
    }

    pub fn put(&self, object: &Object, memo: T) {
        self.0.lock().insert(object.key(), (object.uid().to_owned(), memo));
    }
}

impl<T> Default for Memos<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
