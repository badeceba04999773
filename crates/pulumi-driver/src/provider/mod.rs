//! A resource provider's gRPC protocol, without the CLI or the engine.
//!
//! [Launch](Provider::launch) a plugin, [configure](Provider::configure) it once, then make as many
//! resource calls as needed. They may overlap, but not on one resource.
//!
//! Properties are JSON, with special values in Pulumi's own encoding: see [`secret`]. A plugin
//! listens on loopback without authentication, so whatever shares its network namespace can use
//! its credentials.

mod calls;
mod cli;
mod engine;
mod grpc;
mod process;
mod value;
#[rustfmt::skip]
mod wire;

use std::io;

pub use calls::{Change, Checked, Diff, Identity, Parameter, Snapshot, Urn};
pub use engine::ErrorLog;
pub use process::Provider;
pub use value::{
    MAX_DEPTH, Properties, SIGNATURE_KEY, as_secret, has_secret, is_too_large, is_unknown, secret,
};

/// Why a call failed. Messages may hold secrets.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program could not be run.
    #[error("cannot run the plugin: {0}")]
    Spawn(#[from] io::Error),
    /// The call was not sent, so it changed nothing.
    #[error("{0}")]
    NotSent(String),
    /// The call may have been carried out, and no answer came.
    #[error("{0}")]
    Lost(String),
    /// The call may have been carried out, and its answer is unusable.
    #[error("the provider's answer is unusable: {0}")]
    Malformed(String),
    /// The provider answered with an error.
    #[error("{message}")]
    Refused {
        /// What its gRPC code says. Nothing is inferred from its words.
        kind: Refusal,
        /// Its words.
        message: String,
        /// The resource, if it exists nonetheless.
        partial: Option<Box<Snapshot>>,
    },
}

/// The gRPC codes that providers use with a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The provider lacks this call.
    Unimplemented,
    /// The identity is taken.
    AlreadyExists,
    /// The call was cut short, or its answer was spoiled, so it may have been carried out.
    Inconclusive,
    /// Any other code.
    Other,
}

impl Error {
    fn malformed(cause: impl std::fmt::Display) -> Self {
        Self::Malformed(cause.to_string())
    }
}
