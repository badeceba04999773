//! Why an object is not as it should be.

use std::fmt::{self, Display};

use doresource_runner::protocol::{Code, shorten};
use reconcile_core::{object::ApiError, status};

const MESSAGE_BYTES: usize = 1024;

/// The reason of a false condition, and of the Warning that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    // Waiting does not help: an object or a Secret must change, and a watch will say so.
    ReconcilePaused,
    ProviderNotFound,
    ProviderRequired,
    ProviderPackageMismatch,
    ResourceNotAllowed,
    PackageNotAllowed,
    CredentialsNotReady,
    InvalidSpec,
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
    /// Our view was stale. It is retried at once, and never shown.
    Conflict,
}

impl Reason {
    pub fn is_retried(self) -> bool {
        use Reason::{
            AdoptFailed, ApplyFailed, CRDConflict, Conflict, ConnectionSecretFailed, CreateFailed,
            DeleteFailed, DeletionBlocked, ReadFailed, ReplaceFailed, RequestFailed, Runner,
            SchemaUnavailable, StateUnavailable, StoredVersionInUse, UpdateFailed,
        };
        matches!(
            self,
            SchemaUnavailable
                | AdoptFailed
                | CreateFailed
                | UpdateFailed
                | ReadFailed
                | ReplaceFailed
                | DeleteFailed
                | ConnectionSecretFailed
                | StateUnavailable
                | ApplyFailed
                | CRDConflict
                | StoredVersionInUse
                | DeletionBlocked
                | RequestFailed
                | Runner(_)
                | Conflict
        )
    }

    pub fn because(self, message: impl Display) -> Fault {
        Fault { reason: self, message: compact(&message.to_string()) }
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

/// A reason with its message, which holds no secret value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{reason}: {message}")]
pub struct Fault {
    pub reason: Reason,
    pub message: String,
}

impl Fault {
    /// The same fault under another reason. A conflict stays one.
    pub fn during(self, reason: Reason) -> Self {
        if self.reason == Reason::Conflict { self } else { Self { reason, ..self } }
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() { Reason::Conflict } else { Reason::RequestFailed }.because(error)
    }
}

impl From<status::Error> for Fault {
    fn from(error: status::Error) -> Self {
        Reason::RequestFailed.because(error)
    }
}

/// One line of bounded length.
pub fn compact(text: &str) -> String {
    shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), MESSAGE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_one_bounded_line_that_keeps_its_cause() {
        let fault = Reason::Runner(Code::EngineFailed)
            .because(format!("a\n\t b {}: denied", "é".repeat(900)));
        assert!(fault.to_string().starts_with("EngineFailed: a b é"));
        assert!(fault.message.len() <= MESSAGE_BYTES && fault.message.ends_with("é: denied"));
    }
}
