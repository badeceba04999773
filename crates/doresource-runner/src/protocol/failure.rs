//! Why an operation failed.

use serde::{Deserialize, Serialize};

use super::State;

/// The kind of a failure. The controller shows it as a condition's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    /// The request cannot be carried out as written: a bad package, credential key or value.
    InvalidSpec,
    /// The provider's Check rejected the inputs. The message names each property.
    ValidationFailed,
    /// The provider or its schema rejects its configuration. The message names each key.
    InvalidConfig,
    /// The plugin's archive is not the one that was pinned, and was not unpacked.
    ChecksumMismatch,
    /// A private registry needs `PULUMI_ACCESS_TOKEN`.
    RegistryAuthMissing,
    /// The registry did not resolve the package.
    RegistryResolveFailed,
    /// The plugin gave no schema.
    SchemaFetchFailed,
    /// The plugin could not be found, downloaded or unpacked.
    PluginInstallFailed,
    /// The plugin cache cannot be written.
    PluginCacheNotWritable,
    /// The plugin did not start or accept its configuration, crashed, or ran out of time.
    PluginFailed,
    /// The provider answered the resource call itself with an error.
    OperationFailed,
    /// As `OperationFailed`, with gRPC's code for a taken identity.
    AlreadyExists,
    /// The CLI failed on a component.
    EngineFailed,
    /// The provider or the CLI answered with something unusable.
    OutputParseFailed,
}

impl Code {
    /// Its name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidSpec => "InvalidSpec",
            Self::ValidationFailed => "ValidationFailed",
            Self::InvalidConfig => "InvalidConfig",
            Self::ChecksumMismatch => "ChecksumMismatch",
            Self::RegistryAuthMissing => "RegistryAuthMissing",
            Self::RegistryResolveFailed => "RegistryResolveFailed",
            Self::SchemaFetchFailed => "SchemaFetchFailed",
            Self::PluginInstallFailed => "PluginInstallFailed",
            Self::PluginCacheNotWritable => "PluginCacheNotWritable",
            Self::PluginFailed => "PluginFailed",
            Self::OperationFailed => "OperationFailed",
            Self::AlreadyExists => "AlreadyExists",
            Self::EngineFailed => "EngineFailed",
            Self::OutputParseFailed => "OutputParseFailed",
        }
    }
}

/// An operation that did not work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// Its kind.
    pub code: Code,
    /// The cause, with the request's secret values and credentials shown as `(redacted)`.
    pub message: String,
    /// What exists nonetheless: a half-made resource, marked [incomplete](State::incomplete), or
    /// the checkpoint of a component run that got part of the way.
    pub partial: Option<Box<State>>,
    /// Whether a mutating call was sent and no answer came: a crash, a lost connection or a
    /// deadline. An error that the provider itself returned is an answer, unless its gRPC code says
    /// that the call was cut short.
    pub indeterminate: bool,
    /// Whether a create failed in a provider that does not report what it has made by then.
    #[serde(default)]
    pub may_have_leaked: bool,
}

impl Failure {
    /// A failure that changed nothing.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            partial: None,
            indeterminate: false,
            may_have_leaked: false,
        }
    }
}

/// At most `bytes` of a message. The middle gives way, since a chain of errors ends in its cause.
pub fn shorten(message: &str, bytes: usize) -> String {
    const GAP: &str = " … ";
    if message.len() <= bytes {
        return message.to_owned();
    }
    let half = bytes.saturating_sub(GAP.len()) / 2;
    let (head, tail) =
        (message.floor_char_boundary(half), message.ceil_char_boundary(message.len() - half));
    format!("{}{GAP}{}", &message[..head], &message[tail..])
}
