use serde::{Deserialize, Serialize};

use super::bounded;

/// Why a run, or the fetching of a source, failed. Redacted and bounded, so fit for a status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The kind of cause.
    pub reason: Reason,
    /// The cause, in the provider's or the CLI's words where they gave any.
    pub message: String,
    /// The URN of the first resource that failed.
    pub resource: Option<String>,
}

/// The kind of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The source cannot be reached, or lacks the revision.
    SourceUnavailable,
    /// The source refused the credentials, they are malformed, or its host key is not trusted.
    SourceAuthFailed,
    /// The artifact does not have its digest.
    DigestMismatch,
    /// The artifact or the checkout exceeds its limit.
    SourceTooLarge,
    /// The source is malformed, reaches outside its folder, or holds no project.
    SourceInvalid,
    /// The CLI is too old for the request.
    PulumiVersionTooLow,
    /// The CLI cannot be run, or the project's dependencies cannot be installed.
    InstallationFailed,
    /// The stack does not exist, and may not be created.
    StackNotFound,
    /// The stack cannot be selected, created or configured.
    InitializationFailed,
    /// The backend refused the access token.
    InvalidAccessToken,
    /// Someone else holds the stack's lock.
    UpdateConflict,
    /// The plan is lost, or was made for another source or config.
    PlanUnavailable,
    /// An earlier create was cut short, and an up might make the resource twice.
    PendingCreates,
    /// The operation ran, and failed.
    UpdateFailed,
    /// The run exceeded its timeout.
    TimedOut,
    /// A caller canceled the run.
    Canceled,
    /// The agent was stopped or killed during the run.
    Interrupted,
    /// The agent could not use its own files.
    Internal,
}

impl Reason {
    /// Whether the same request may succeed later.
    pub fn may_heal(self) -> bool {
        !matches!(
            self,
            Self::SourceTooLarge
                | Self::SourceInvalid
                | Self::PulumiVersionTooLow
                | Self::PlanUnavailable
        )
    }
}

impl Failure {
    /// A failure whose message is cut to [`MAX_MESSAGE_BYTES`](super::MAX_MESSAGE_BYTES). Redact it first.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: bounded(&message.into()), resource: None }
    }

    /// For `map_err`: the agent failed to `action`.
    pub(crate) fn internal<E: std::fmt::Display>(action: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::new(Reason::Internal, format!("cannot {action}: {error}"))
    }
}
