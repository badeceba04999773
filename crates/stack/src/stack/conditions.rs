//! Why a Stack is not ready, and the conditions that say so.

use std::time::Duration;

use reconcile_core::{
    driver::{self, Stop},
    status::{Conditions, Truth},
};

use crate::api::{Changes, StackStatus, has_changes};

/// How soon a stall that no watch would report as over is looked at again.
pub const RECHECK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    StackProcessing,
    RetryingAfterFailure,
    PreviewFailed,
    PrerequisiteNotSatisfied,
    AwaitingApproval,
    AwaitingDependents,
    Suspended,

    // Those below are for stalls.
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

impl driver::Reason for Reason {}

pub fn invalid(message: impl Into<String>) -> Stop<Reason> {
    Stop::Stalled(Reason::SpecInvalid, message.into())
}

pub fn suspended(message: &str) -> Stop<Reason> {
    Stop::Waiting(Reason::Suspended, message.to_owned())
}

pub fn write(stop: Option<&Stop<Reason>>, status: &StackStatus, conditions: &mut Conditions) {
    if let Some(Stop::Waiting(Reason::Suspended, message)) = stop {
        // It is neither at work nor at fault.
        conditions.set("Ready", Truth::False, "Suspended", message);
    } else if let Some(stop) = stop {
        let (kind, summary) = if stop.is_stalled() {
            ("Stalled", "NotReadyStalled")
        } else {
            ("Reconciling", "NotReadyInProgress")
        };
        conditions.set("Ready", Truth::False, summary, &stop.to_string());
        conditions.set(kind, Truth::True, &stop.reason(), &stop.to_string());
    } else {
        conditions.set("Ready", Truth::True, "ProcessingCompleted", "the stack is up to date");
    }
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
