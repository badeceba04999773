//! What all passes share.

use std::sync::Arc;

use operator_shell::{Next, Shell};
use reconcile_core::{
    events::Events,
    finalize,
    object::{Key, Object},
    pace::LoopGuard,
    status::{Conditions, Truth},
    watch::Cache,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    fault::{Fault, Reason},
    flags::{Flags, RunnerMode},
    lanes::Lanes,
    runners::Runners,
    schemas::Schemas,
    secrets::Secrets,
    store::Store,
    timers::Timers,
    typed::Registry,
    watches::{Queues, Watches},
};

pub struct Context {
    pub shell: Shell,
    pub flags: Flags,
    pub mode: RunnerMode,
    pub runner_namespace: String,
    pub queues: Queues,
    pub watches: Watches,
    pub typed: Arc<Registry>,
    pub secrets: Secrets,
    pub store: Store,
    pub runners: Runners,
    pub schemas: Schemas,
    pub events: Events,
    pub lanes: Lanes,
    /// When each resource is next read.
    pub polls: Arc<Timers>,
    /// When each profile is next checked.
    pub rechecks: Arc<Timers>,
    pub guard: LoopGuard,
    /// Held from looking for a resource's manager until becoming it.
    pub claims: tokio::sync::Mutex<()>,
}

impl Context {
    /// The object, if it exists and is this replica's to reconcile. Caches also hold other shards'
    /// objects, because references and profiles cross shards.
    pub fn ours(&self, cache: &Cache, key: &Key) -> Option<Object> {
        cache
            .get(key)
            .filter(|object| object.namespace().is_none() || self.shell.shard().contains(object))
    }

    /// Writes a status, if it has changed.
    pub async fn report(
        &self,
        controller: &'static str,
        cache: &Cache,
        object: &Object,
        status: &(impl Serialize + Sync),
    ) -> Result<(), Fault> {
        self.shell.laws(controller).report(&cache.objects(), object, json!(status)).await?;
        Ok(())
    }

    /// Sets a condition to `False`, with a Warning unless it already said the same.
    pub async fn fail(
        &self,
        object: &Object,
        conditions: &mut Conditions,
        kind: &str,
        fault: &Fault,
    ) {
        let reason = fault.reason.to_string();
        let known = conditions
            .previous(kind)
            .is_some_and(|c| c.reason == reason && c.message == fault.message);
        conditions.set(kind, Truth::False, &reason, &fault.message);
        if !known {
            self.events.warn(object, &reason, &fault.message).await;
        }
    }
}

/// Fails unless the server has this very version of the object, and it is being deleted. After a
/// restore of etcd, a cache may hold a deletion that nobody has asked for any more.
pub async fn confirm_deletion(cache: &Cache, object: &Object) -> Result<(), Fault> {
    match finalize::confirm(&cache.objects(), object).await? {
        Some(live) if live.resource_version() == object.resource_version() => Ok(()),
        _ => Err(Reason::Conflict.because(format!("{object} has just changed"))),
    }
}

/// How a pass ends after reporting `fault`.
pub fn after(fault: Fault) -> Result<Next, Fault> {
    if fault.reason.is_retried() { Err(fault) } else { Ok(Next::Done) }
}

/// An object's spec as its Rust type.
pub fn spec_of<T: DeserializeOwned>(object: &Object) -> Result<T, Fault> {
    // Teardown uses no deep part of a spec, and must not be held up by one.
    if object.is_truncated() && !object.is_terminating() {
        return Err(
            Reason::InvalidSpec.because(format!("{object} is nested too deeply to be read"))
        );
    }
    T::deserialize(&object["spec"])
        .map_err(|error| Reason::InvalidSpec.because(format!("the spec of {object}: {error}")))
}

/// An object's status as its Rust type. One that cannot be read counts as empty.
pub fn status_of<T: DeserializeOwned + Default>(object: &Object) -> T {
    T::deserialize(&object["status"]).unwrap_or_default()
}

/// Whether a condition is `True` for the object's present generation.
pub fn holds(object: &Object, kind: &str) -> bool {
    let condition = object.condition(kind);
    condition["status"] == "True" && condition["observedGeneration"].as_i64() == object.generation()
}

/// A count as a status field.
pub fn count(items: usize) -> i32 {
    i32::try_from(items).unwrap_or(i32::MAX)
}
