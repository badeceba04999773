//! A failed request.

use std::error::Error as _;

use super::refusal::Refusal;

/// A request that failed. Its text names the action, the object and the cause. For an invalid
/// object, that is each field and what is wrong with it, and only then its value, if that is short.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {action}: {}", self.cause())]
pub struct ApiError {
    action: String,
    refusals: Vec<Refusal>,
    code: Option<u16>,
}

impl ApiError {
    /// Describes a failure of `action`, such as `list Secrets`.
    pub fn new(action: impl Into<String>, error: &kube::Error) -> Self {
        let (refusals, code) = if let kube::Error::Api(status) = error {
            (Refusal::all_of(status), Some(status.code))
        } else {
            let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            let cause = root.map_or_else(|| error.to_string(), ToString::to_string);
            (vec![Refusal::plain(cause)], None)
        };
        Self { action: action.into(), refusals, code }
    }

    pub(crate) fn other(action: impl Into<String>, cause: &impl ToString) -> Self {
        Self {
            action: action.into(),
            refusals: vec![Refusal::plain(cause.to_string())],
            code: None,
        }
    }

    fn cause(&self) -> String {
        self.refusals.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
    }

    /// The HTTP status, if the server answered. Without one, a write may or may not have happened.
    pub fn code(&self) -> Option<u16> {
        self.code
    }

    /// Whether the server answered 404.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// Whether the server answered 409.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Whether a create was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.code == Some(403) && self.cause().contains("because it is being terminated")
    }

    /// Whether a failed precondition may be the cause. A wrong UID is reported as invalid.
    pub(crate) fn may_be_stale(&self) -> bool {
        matches!(self.code, Some(404 | 409 | 422))
    }

    /// Rewrites the server's words, and drops the values that it quoted. Field paths stay.
    pub(crate) fn map_cause(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        for refusal in &mut self.refusals {
            (refusal.cause, refusal.value) = (rewrite(&refusal.cause), None);
            // A webhook may write anything for a field.
            if refusal.field.contains([' ', '"', '=']) {
                refusal.field = rewrite(&refusal.field);
            }
        }
        self
    }
}
