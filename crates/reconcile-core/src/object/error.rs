//! A failed request.

use std::error::Error as _;

/// A request that failed. Its text names the action, the object and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    action: String,
    cause: String,
    code: Option<u16>,
}

impl ApiError {
    /// Describes a failure of `action`, such as `list Secrets`.
    pub fn new(action: impl Into<String>, error: &kube::Error) -> Self {
        let (cause, code) = if let kube::Error::Api(status) = error {
            (status.message.clone(), Some(status.code))
        } else {
            let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            (root.map_or_else(|| error.to_string(), ToString::to_string), None)
        };
        Self { action: action.into(), cause, code }
    }

    pub(crate) fn other(action: impl Into<String>, cause: &impl ToString) -> Self {
        Self { action: action.into(), cause: cause.to_string(), code: None }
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
        self.code == Some(403) && self.cause.contains("because it is being terminated")
    }

    /// Whether a failed precondition may be the cause. A wrong UID is reported as invalid.
    pub(crate) fn may_be_stale(&self) -> bool {
        matches!(self.code, Some(404 | 409 | 422))
    }

    pub(crate) fn map_cause(mut self, rewrite: impl FnOnce(&str) -> String) -> Self {
        self.cause = rewrite(&self.cause);
        self
    }
}
