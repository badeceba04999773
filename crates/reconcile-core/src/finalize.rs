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
//!     if object.is_terminating() {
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

const ATTEMPTS: usize = 5;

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
    let wanted = |current: &Object| {
        let others = current.finalizers().filter(|name| *name != finalizer).map(str::to_owned);
        current.has_finalizer(finalizer).then(|| others.collect())
    };
    edit(objects, object, wanted).await.map(drop)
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
