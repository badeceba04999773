//! Reading conditions, and reporting a failure in one.

use reconcile_core::{
    driver::{Level, Pass, Reconciler},
    object::Object,
    status::Truth,
};

use crate::reason::Cause;

/// Whether a condition is `True` for the object's present generation.
pub fn holds(object: &Object, kind: &str) -> bool {
    object.current_condition(kind).is_some_and(|it| it.status == Truth::True)
}

/// Empty if there is no such condition.
pub fn reason_of<'a>(object: &'a Object, kind: &str) -> &'a str {
    object.find_condition(kind).map_or("", |it| it.reason)
}

/// Sets a condition to `False`, with a Warning unless it already said the same.
pub fn fail<R: Reconciler>(pass: &mut Pass<R>, kind: &str, cause: &Cause) {
    let (reason, message) = (cause.reason.to_string(), &cause.message);
    if pass.conditions.previous(kind).is_none_or(|it| it.reason != reason || it.message != *message)
    {
        pass.announce(Level::Warning, &reason, message);
    }
    pass.conditions.set(kind, Truth::False, &reason, message);
}

/// Sends a Warning unless the condition `kind` already had this message.
pub fn warn_once<R: Reconciler>(
    pass: &Pass<R>,
    kind: &str,
    reason: impl Into<String>,
    message: &str,
) {
    if pass.conditions.previous(kind).is_none_or(|it| it.message != message) {
        pass.announce(Level::Warning, reason, message);
    }
}
