//! How a Stack stands, and the conditions that say so.

use reconcile_core::status::{Conditions, Truth};

use super::due::{has_pending_creates, is_stalled};
use crate::api::{Changes, LastUpdate, StackSpec, StackStatus, UpdateType, has_changes};

/// Each variant's name is its condition reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    StackProcessing,
    RetryingAfterFailure,
    PreviewFailed,
    PrerequisiteNotSatisfied,
    AwaitingApproval,
    AwaitingDependents,
}

/// Each variant's name is its condition reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    SpecInvalid,
    SourceUnavailable,
    ReferenceUnavailable,
    WorkspaceFailed,
    PulumiVersionTooLow,
    UpdateFailed,
    PendingCreates,
    StackConflict,
    StackMoved,
    DestroyBlocked,
    OutputsLost,
    NamespaceTerminating,
}

impl Stall {
    /// Whether a destroy might get past it by doing without the source.
    pub fn may_be_the_source(self) -> bool {
        !matches!(self, Self::NamespaceTerminating | Self::StackConflict)
    }
}

/// Something that keeps a Stack from running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle(pub Stall, pub String);

impl Obstacle {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self(Stall::SpecInvalid, message.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Ready,
    Reconciling(Waiting, String),
    Stalled(Obstacle),
}

impl Phase {
    /// That of a Stack with no run due.
    pub fn after(spec: &StackSpec, last: &LastUpdate) -> Self {
        if last.succeeded() {
            return Self::Ready;
        }
        let attempts = u64::from(last.failures) + 1;
        let message = format!("{} failed (attempt {attempts}): {}", last.kind, last.message);
        if has_pending_creates(last) {
            Self::Stalled(Obstacle(Stall::PendingCreates, message))
        } else if is_stalled(spec, last) {
            Self::Stalled(Obstacle(Stall::UpdateFailed, message))
        } else if last.kind == UpdateType::Preview {
            Self::Reconciling(Waiting::PreviewFailed, message)
        } else {
            Self::Reconciling(Waiting::RetryingAfterFailure, message)
        }
    }

    pub fn write(&self, conditions: &mut Conditions) {
        let (kind, summary, reason, message) = match self {
            Self::Ready => {
                let message = "the stack is up to date";
                return conditions.set("Ready", Truth::True, "ProcessingCompleted", message);
            }
            Self::Reconciling(reason, message) => {
                ("Reconciling", "NotReadyInProgress", format!("{reason:?}"), message)
            }
            Self::Stalled(Obstacle(reason, message)) => {
                ("Stalled", "NotReadyStalled", format!("{reason:?}"), message)
            }
        };
        conditions.set("Ready", Truth::False, summary, message);
        conditions.set(kind, Truth::True, &reason, message);
    }
}

/// Sets the conditions that do not bear on `Ready`.
pub fn write_findings(status: &StackStatus, conditions: &mut Conditions) {
    if !status.outputs_omitted.is_empty() {
        let message = status.outputs_omitted.join("; ");
        conditions.set("OutputsComplete", Truth::False, "OutputsOmitted", &message);
    }
    if let Some(drift) = &status.drift {
        let (truth, reason, message) = match &drift.error {
            Some(error) => (Truth::Unknown, "CheckFailed", error.clone()),
            None if has_changes(&drift.changes) => {
                (Truth::True, "ResourcesDiffer", summary(&drift.changes))
            }
            None => (Truth::False, "InSync", "the resources match the state".to_owned()),
        };
        conditions.set("Drifted", truth, reason, &message);
    }
}

/// Such as `create 2, same 1`.
pub fn summary(changes: &Changes) -> String {
    let counts = changes.iter().map(|(operation, count)| format!("{operation} {count}"));
    counts.collect::<Vec<_>>().join(", ")
}
