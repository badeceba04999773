//! Why an object is not as it should be.

use std::fmt::{self, Display};

use doresource_runner::protocol::{Code, shorten};
use reconcile_core::driver::{self, Error};

const MESSAGE_BYTES: usize = 1024;

pub type Stop = driver::Stop<Reason>;
pub type Result<T = (), E = Stop> = std::result::Result<T, E>;

/// The reason of a false condition, and of the Warning that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    // Nothing is wrong.
    WaitingForDependency,
    BlockedByDependents,
    ChildrenNotReady,
    Deleting,
    /// It is not yet the object's turn. This is never shown.
    Deferred,
    // Waiting does not help: an object or a Secret must change, and a watch will say so.
    Missing,
    ReconcilePaused,
    ProviderNotFound,
    ProviderRequired,
    ProviderPackageMismatch,
    ResourceNotAllowed,
    PackageNotAllowed,
    CredentialsNotReady,
    InvalidSpec,
    InvalidRunner,
    InvalidProperties,
    CyclicReference,
    InvalidReferences,
    InvalidValuesFrom,
    UnknownResourceType,
    ValidationFailed,
    ValuesFromUnsupported,
    ReplacementRequired,
    RemovalRequired,
    UpdateNotAllowed,
    EarlierResourceExists,
    RestoredResourceMissing,
    AlreadyManaged,
    ExternalNameChanged,
    CredentialsChanged,
    SecretInputInID,
    SecretInputMissing,
    SecretNotAllowed,
    CreatePending,
    DefinitionNotFound,
    RevisionNotFound,
    RevisionInvalid,
    RenderFailed,
    GroupNotAllowed,
    InvalidSchema,
    // Retried with backoff.
    SchemaUnavailable,
    AdoptFailed,
    CreateFailed,
    UpdateFailed,
    ReadFailed,
    ReplaceFailed,
    DeleteFailed,
    ConnectionSecretFailed,
    StateUnavailable,
    ApplyFailed,
    CRDConflict,
    StoredVersionInUse,
    DeletionBlocked,
    RequestFailed,
    Runner(Code),
}

impl Reason {
    fn is_retried(self) -> bool {
        matches!(
            self,
            Self::SchemaUnavailable
                | Self::AdoptFailed
                | Self::CreateFailed
                | Self::UpdateFailed
                | Self::ReadFailed
                | Self::ReplaceFailed
                | Self::DeleteFailed
                | Self::ConnectionSecretFailed
                | Self::StateUnavailable
                | Self::ApplyFailed
                | Self::CRDConflict
                | Self::StoredVersionInUse
                | Self::DeletionBlocked
                | Self::RequestFailed
                | Self::Runner(_)
        )
    }

    pub fn because(self, message: impl Display) -> Cause {
        Cause { reason: self, message: compact(&message.to_string()) }
    }

    /// A stop that is retried or stalls, as befits the reason.
    pub fn stop(self, message: impl Display) -> Stop {
        self.because(message).into()
    }

    pub fn wait(self, message: &str) -> Stop {
        Stop::Waiting(self, compact(message))
    }
}

impl driver::Reason for Reason {
    fn name(&self) -> String {
        self.to_string()
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Runner(code) => f.write_str(code.as_str()),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

/// A reason with its message, which holds no secret value. Decisions and providers answer with it,
/// and a resource's record stores it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{reason}: {message}")]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    /// A stop as a condition shows it. The driver's own failures get doplane's reasons.
    pub fn of(stop: &Stop) -> Self {
        let is_invalid = matches!(stop, Stop::Failed(Error::Decode(_)));
        let fallback = if is_invalid { Reason::InvalidSpec } else { Reason::RequestFailed };
        stop.own_reason().unwrap_or(&fallback).because(stop)
    }
}

impl From<Cause> for Stop {
    fn from(Cause { reason, message }: Cause) -> Self {
        (if reason.is_retried() { Self::Retry } else { Self::Stalled })(reason, message)
    }
}

pub trait StopExt {
    fn is(&self, reason: Reason) -> bool;

    /// Whether the pass was based on something stale, which is never shown.
    fn is_conflict(&self) -> bool;

    /// The same stop under another reason. A conflict stays one.
    fn during(self, reason: Reason) -> Self;
}

impl StopExt for Stop {
    fn is(&self, reason: Reason) -> bool {
        self.own_reason() == Some(&reason)
    }

    fn is_conflict(&self) -> bool {
        matches!(self, Self::Superseded)
            || matches!(self, Self::Failed(Error::Api(error)) if error.is_conflict())
    }

    fn during(self, reason: Reason) -> Self {
        if self.is_conflict() { Self::Superseded } else { reason.stop(self) }
    }
}

/// One line of bounded length. kubectl prints it as it is, so it must not steer a terminal.
pub fn compact(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let steers = |it: char| {
        it.is_control() || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    shorten(&line.replace(steers, "\u{fffd}"), MESSAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_one_bounded_line_that_keeps_its_cause() {
        let cause = Reason::Runner(Code::EngineFailed)
            .because(format!("a\n\t b {}: denied", "é".repeat(900)));
        assert!(cause.to_string().starts_with("EngineFailed: a b é"));
        assert!(cause.message.len() <= MESSAGE_BYTES && cause.message.ends_with("é: denied"));
        assert_eq!(compact("a\u{1b}[2J\u{9b}b"), "a\u{fffd}[2J\u{fffd}b");
    }
}
