//! Adding and removing one finalizer, leaving everyone else's alone.
//!
//! Both are a single guarded patch of the object itself, so they work in a terminating namespace,
//! never touch a new object of the same name, and cannot bring back a deleted one. A conflict is
//! retried on a fresh read. Nothing is sent if there is nothing to change.
//!
//! ```no_run
//! use reconcile_core::{finalize, object::{ApiError, Object, Objects}};
//!
//! async fn reconcile(objects: &Objects, object: &Object) -> Result<(), ApiError> {
//!     if finalize::confirm(objects, object).await?.is_some() {
//!         // Clean up first: an error must keep the finalizer.
//!         return finalize::remove(objects, object, "example.com/cleanup").await;
//!     }
//!     if let Some(held) = finalize::add(objects, object, "example.com/cleanup").await? {
//!         println!("safe to create things for {held}");
//!     }
//!     Ok(())
//! }
//! ```

use serde_json::json;

use crate::object::{ApiError, Object, Objects};

/// The finalizer by which `kubectl delete --cascade=orphan` asks for dependents to be kept. The
/// garbage collector removes it within moments.
pub const ORPHAN: &str = "orphan";
/// The finalizer of `kubectl delete --cascade=foreground`, which stays until the dependents have gone.
pub const FOREGROUND: &str = "foregroundDeletion";

const ATTEMPTS: usize = 5;
/// How many versions of a terminating object are searched for [`ORPHAN`].
const VERSIONS_SEARCHED: usize = 100;

/// The server's present copy of `object`, if that very object is being deleted. Call it before each
/// step of a teardown: after etcd is put back in time, a cache still shows deletions that were
/// undone. Nothing is sent unless `object` itself is terminating.
///
/// # Errors
/// If the read fails.
pub async fn confirm(objects: &Objects, object: &Object) -> Result<Option<Object>, ApiError> {
    if !object.is_terminating() {
        return Ok(None);
    }
    let live = objects.get_live(&object.key()).await?;
    Ok(live.filter(|live| live.uid() == object.uid() && live.is_terminating()))
}

/// Whether the server still has `object` at this generation. Call it before deleting something
/// because the spec no longer asks for it, since a cache may show a spec that has been changed back.
///
/// # Errors
/// If the read fails.
pub async fn is_current(objects: &Objects, object: &Object) -> Result<bool, ApiError> {
    let same = |live: Object| {
        (live.uid(), live.generation(), &live["spec"])
            == (object.uid(), object.generation(), &object["spec"])
    };
    Ok(objects.get_live(&object.key()).await?.is_some_and(same))
}

/// Whether the deletion of `object`, a [confirmed](confirm) one, asked for its dependents to be kept.
/// If that is no longer [known](orphaning), the answer is no, so also note [`ORPHAN`] when a watch
/// shows it.
///
/// # Errors
/// If a read fails.
pub async fn orphans_dependents(objects: &Objects, object: &Object) -> Result<bool, ApiError> {
    Ok(orphaning(objects, object).await? == Some(true))
}

/// Like [`orphans_dependents`], but `None` if the server can no longer tell.
///
/// If [`ORPHAN`] has already gone, this looks for it in the object's earlier versions, with one
/// request for each. Kubernetes keeps those for at least five minutes by default.
///
/// # Errors
/// If a read fails.
pub async fn orphaning(objects: &Objects, object: &Object) -> Result<Option<bool>, ApiError> {
    let mut version = object.clone();
    for _ in 0..VERSIONS_SEARCHED {
        if !version.is_terminating() || version.has_finalizer(FOREGROUND) {
            return Ok(Some(false));
        } else if version.has_finalizer(ORPHAN) {
            return Ok(Some(true));
        }
        let Some(earlier) = objects.previous(&version).await? else { break };
        version = earlier;
    }
    Ok(None)
}

/// Makes sure that `object` carries `finalizer`, and returns its latest state. `None` means that
/// it is gone or terminating, and so nothing may be created for it.
///
/// # Errors
/// If a request fails, or five attempts in a row conflict.
pub async fn add(
    objects: &Objects,
    object: &Object,
    finalizer: &str,
) -> Result<Option<Object>, ApiError> {
    let wanted = |current: &Object| {
        let missing = !current.is_terminating() && !current.has_finalizer(finalizer);
        missing.then(|| current.finalizers().chain([finalizer]).map(str::to_owned).collect())
    };
    Ok(edit(objects, object, wanted).await?.filter(|held| !held.is_terminating()))
}

/// Makes sure that `object` does not carry `finalizer`. An object that is gone counts as done.
///
/// # Errors
/// If a request fails, or five attempts in a row conflict.
pub async fn remove(objects: &Objects, object: &Object, finalizer: &str) -> Result<(), ApiError> {
    edit(objects, object, |current| without(current, finalizer)).await.map(drop)
}

/// Like [`remove`], but the finalizer stays if the deletion turns out to have been undone.
pub(crate) async fn release(
    objects: &Objects,
    object: &Object,
    name: &str,
) -> Result<(), ApiError> {
    let wanted = |current: &Object| without(current, name).filter(|_| current.is_terminating());
    edit(objects, object, wanted).await.map(drop)
}

/// Its other finalizers, if it has this one.
fn without(object: &Object, finalizer: &str) -> Option<Vec<String>> {
    let others = object.finalizers().filter(|name| *name != finalizer).map(str::to_owned);
    object.has_finalizer(finalizer).then(|| others.collect())
}

async fn edit(
    objects: &Objects,
    object: &Object,
    wanted: impl Fn(&Object) -> Option<Vec<String>>,
) -> Result<Option<Object>, ApiError> {
    let mut current = object.clone();
    let mut attempts = 1;
    loop {
        let Some(finalizers) = wanted(&current) else { return Ok(Some(current)) };
        match objects.update(&current, json!({"metadata": {"finalizers": finalizers}})).await {
            Err(error) if attempts < ATTEMPTS => match objects.reread(&current, error).await? {
                Some(newer) => current = newer,
                None => return Ok(None),
            },
            answer => return answer.map(Some),
        }
        attempts += 1;
    }
}
