//! How a Workspace stands, and the conditions that say so.

use reconcile_core::{
    driver::{self, Stop},
    object::Object,
    status::{Conditions, Truth},
};
use serde::Deserialize;
use serde_json::Value;
use stack_agent::protocol::{self, Failure};

use crate::api::WorkspaceStatus;

/// Why a Workspace is not ready. Each variant's name is its condition reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Reason {
    Deleting,
    RollingUpdate,
    WaitingForReplicas,
    ConnectionFailed,
    Unauthenticated,
    PermissionDenied,
    Unavailable,
    Initializing,

    // Those below stall it.
    SpecInvalid,
    ApplyFailed,
    AgentFailed,
    ReferenceUnavailable,
    SourceUnavailable,
    SourceAuthFailed,
    DigestMismatch,
    SourceTooLarge,
    SourceInvalid,
    InstallationFailed,
    InitializationFailed,
    IncompatibleConfiguration,
}

impl driver::Reason for Reason {}

impl Reason {
    pub fn stalls(self) -> bool {
        self as u8 >= Self::SpecInvalid as u8
    }

    /// Whether a call to the agent failed.
    pub fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::ConnectionFailed
                | Self::Unauthenticated
                | Self::PermissionDenied
                | Self::Unavailable
        )
    }

    pub fn because(self, message: impl Into<String>) -> Stop<Self> {
        let stop = if self.stalls() { Stop::Stalled } else { Stop::Waiting };
        stop(self, message.into())
    }
}

/// The reason and message of a false `Ready` condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unready(pub Reason, pub String);

impl From<Unready> for Stop<Reason> {
    fn from(Unready(reason, message): Unready) -> Self {
        reason.because(message)
    }
}

impl Unready {
    pub fn of(failure: &Failure) -> Self {
        let reason = match failure.reason {
            protocol::Reason::SourceUnavailable => Reason::SourceUnavailable,
            protocol::Reason::SourceAuthFailed => Reason::SourceAuthFailed,
            protocol::Reason::DigestMismatch => Reason::DigestMismatch,
            protocol::Reason::SourceTooLarge => Reason::SourceTooLarge,
            protocol::Reason::SourceInvalid => Reason::SourceInvalid,
            protocol::Reason::PulumiVersionTooLow => Reason::IncompatibleConfiguration,
            protocol::Reason::InstallationFailed => Reason::InstallationFailed,
            protocol::Reason::Interrupted | protocol::Reason::Canceled => Reason::Initializing,
            _ => Reason::InitializationFailed,
        };
        Self(reason, failure.message.clone())
    }
}

/// What a Workspace's status says of its present generation.
///
/// # Errors
/// Why it is not ready.
pub fn readiness(workspace: &Object) -> Result<(), Unready> {
    if workspace.is_terminating() {
        return Err(Unready(Reason::Deleting, "it is being deleted".to_owned()));
    }
    let observed = workspace.status::<WorkspaceStatus>().ok().map(|it| it.observed_generation);
    let ready = workspace.find_condition("Ready").filter(|_| observed == workspace.generation());
    if ready.is_some_and(|ready| ready.status == Truth::True) {
        return Ok(());
    }
    let said =
        ready.and_then(|it| Some((Reason::deserialize(Value::from(it.reason)).ok()?, it.message)));
    let (reason, message) = said.unwrap_or((Reason::Initializing, SETTING_UP));
    Err(Unready(reason, message.to_owned()))
}

/// The message of `ApplyFailed` by which a Stack knows that no other Workspace would fare better.
pub const NAMESPACE_TERMINATING: &str = "its namespace is being deleted";
pub const SETTING_UP: &str = "the source, dependencies and stacks are being set up";

pub fn write(unready: Option<&Unready>, conditions: &mut Conditions) {
    let Some(Unready(reason, message)) = unready else {
        return conditions.set("Ready", Truth::True, "Succeeded", "");
    };
    conditions.set("Ready", Truth::False, &format!("{reason:?}"), message);
    if reason.stalls() {
        conditions.set("Stalled", Truth::True, &format!("{reason:?}"), message);
    }
}
