//! How a Workspace stands, and the conditions that say so.

use reconcile_core::{
    object::Object,
    status::{Conditions, Truth},
};
use serde::Deserialize;
use stack_agent::protocol::{self, Failure};

use crate::{context::holds, error::Halt};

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

    pub fn because(self, message: impl Into<String>) -> Halt<Unready> {
        Halt::Blocked(Unready(self, message.into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unready(pub Reason, pub String);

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
    let current = workspace["status"]["observedGeneration"].as_i64() == workspace.generation();
    let ready = workspace.condition("Ready");
    if workspace.is_terminating() {
        Err(Unready(Reason::Deleting, "it is being deleted".to_owned()))
    } else if current && holds(workspace, "Ready") {
        Ok(())
    } else {
        let reason = Reason::deserialize(&ready["reason"]).ok().filter(|_| current);
        let said = reason.zip(ready["message"].as_str());
        let (reason, message) = said.unwrap_or((Reason::Initializing, SETTING_UP));
        Err(Unready(reason, message.to_owned()))
    }
}

pub const SETTING_UP: &str = "the source, dependencies and stacks are being set up";

pub fn write(state: &Result<(), Unready>, conditions: &mut Conditions) {
    let Err(Unready(reason, message)) = state else {
        return conditions.set("Ready", Truth::True, "Succeeded", "");
    };
    conditions.set("Ready", Truth::False, &format!("{reason:?}"), message);
    if reason.stalls() {
        conditions.set("Stalled", Truth::True, &format!("{reason:?}"), message);
    }
}
