//! Status that is stable, bounded, and written only when it has changed.
//!
//! ```no_run
//! use reconcile_core::{
//!     object::{Object, Objects},
//!     status::{self, Bounded, Budget, Conditions, Truth},
//! };
//! use serde_json::json;
//!
//! async fn report(objects: &Objects, object: &Object, pods: Vec<String>) -> Result<(), status::Error> {
//!     let mut conditions = Conditions::of(object);
//!     conditions.set("Ready", Truth::True, "Running", "");
//!     let pods = Bounded::smallest(pods, 100);
//!     let mut status =
//!         json!({"conditions": conditions.into_vec(), "pods": pods.items, "podCount": pods.total});
//!     Budget::new(64 * 1024).shortening("/pods").fit(&mut status)?;
//!     status::write(objects, object, status).await?;
//!     Ok(())
//! }
//! ```

mod bounded;
mod conditions;

use serde_json::{Value, json};

pub use bounded::{Bounded, Budget};
pub(crate) use conditions::shorten;
pub use conditions::{ConditionRef, Conditions, Truth};

use crate::{
    json,
    object::{ApiError, Object, Objects, Patch},
};

/// The most that [`write()`] sends, which leaves room for a spec under etcd's 1.5 MiB limit.
pub const MAX_BYTES: usize = 512 * 1024;

/// Why a status was not written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is too large, even with everything shortened that may be.
    #[error("status takes {bytes} bytes, over the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// Its size as JSON.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// What [`write()`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The status was replaced.
    #[non_exhaustive]
    Written {
        /// Its size as JSON.
        bytes: usize,
    },
    /// The object already had this status. Nothing was sent.
    #[non_exhaustive]
    Unchanged {
        /// Its size as JSON.
        bytes: usize,
    },
    /// The object is gone, or another has taken its name.
    Gone,
}

impl Outcome {
    /// Whether the status changed.
    pub fn is_written(self) -> bool {
        matches!(self, Self::Written { .. })
    }
}

/// Replaces the whole status of `object`, unless it already has this one.
///
/// The write is tied to the object's UID but not to its version, so edits made meanwhile do not
/// make it conflict, and its size does not depend on the old status. Fields that are `null` count
/// as absent, since the server drops them.
///
/// # Errors
/// If the status exceeds [`MAX_BYTES`], or the request fails.
pub async fn write(objects: &Objects, object: &Object, status: Value) -> Result<Outcome, Error> {
    replace(objects, object, &status).await.map(|(outcome, _)| outcome)
}

/// Like [`write()`], and also returns the server's answer to a write.
pub(crate) async fn replace(
    objects: &Objects,
    object: &Object,
    status: &Value,
) -> Result<(Outcome, Option<Object>), Error> {
    let bytes = json::size(status);
    if bytes > MAX_BYTES {
        return Err(Error::TooLarge { bytes, limit: MAX_BYTES });
    }
    if is_stored(object, status) {
        return Ok((Outcome::Unchanged { bytes }, None));
    }
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": object.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]);
    match objects.patch(&object.key(), Patch::Status(&operations)).await {
        Ok(stored) => Ok((Outcome::Written { bytes }, Some(stored))),
        Err(error) => match objects.reread(object, error.clone()).await? {
            Some(_) => Err(error.into()),
            None => Ok((Outcome::Gone, None)),
        },
    }
}

/// Like [`write()`], for a typed status.
///
/// # Errors
/// Also if it cannot be written as JSON.
pub async fn write_typed(
    objects: &Objects,
    object: &Object,
    status: &(impl serde::Serialize + Sync),
) -> Result<Outcome, Error> {
    let unwritable = |error| ApiError::other(format!("write the status of {object}"), &error);
    write(objects, object, serde_json::to_value(status).map_err(unwritable)?).await
}

/// Whether `object` already has this status, so that [`write()`] would send nothing. Ask it before a
/// [`LoopGuard`](crate::pace::LoopGuard), which should count real writes only.
pub fn is_stored(object: &Object, status: &Value) -> bool {
    stored_alike(&object["status"], status)
}

fn stored_alike(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.iter().all(|(name, value)| stored_alike(value, &right[name]))
                && theirs.iter().all(|(name, value)| value.is_null() || ours.contains_key(name))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| stored_alike(a, b))
        }
        (Value::Number(ours), Value::Number(theirs)) => {
            ours == theirs || json::whole(ours).is_some_and(|n| Some(n) == json::whole(theirs))
        }
        _ => left == right,
    }
}
