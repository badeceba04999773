//! An Update's conditions.

use reconcile_core::{
    driver::{self, Stop},
    status::{Conditions, Truth},
};

use crate::api::{FailureReason, UpdateStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    WorkspaceNotFound,
    WorkspaceNotReady,
    TransientFailure,
    /// It was started, and is not known to have ended.
    Progressing,
    /// The agent finished the run, but the Update must stay for its Stack to read.
    Complete,
    /// It failed with no result from an agent.
    Failed(FailureReason),
}

impl driver::Reason for Reason {}

pub fn abandon(reason: FailureReason, why: impl Into<String>) -> Stop<Reason> {
    Stop::Stalled(Reason::Failed(reason), why.into())
}

/// Without a stop, the agent finished the run. It failed if the status has a `failure`.
pub fn write(stop: Option<&Stop<Reason>>, status: &UpdateStatus, conditions: &mut Conditions) {
    let (progressing, complete) = match stop.map(|stop| (stop.own_reason(), stop)) {
        None | Some((Some(Reason::Complete), _)) => ("Complete", "Updated"),
        Some((Some(Reason::Failed(_)), _)) => ("Failed", "Failed"),
        Some((reason, stop)) => {
            let started = Truth::from(reason == Some(&Reason::Progressing));
            conditions.set("Progressing", started, &stop.reason(), &stop.to_string());
            conditions.set("Complete", Truth::False, "Progressing", "");
            return conditions.set("Failed", Truth::False, "Progressing", "");
        }
    };
    conditions.set("Progressing", Truth::False, progressing, "");
    conditions.set("Complete", Truth::True, complete, "");
    match &status.failure {
        Some(failure) => {
            let message = status.message.as_deref().unwrap_or_default();
            conditions.set("Failed", Truth::True, &format!("{:?}", failure.reason), message);
        }
        None => conditions.set("Failed", Truth::False, "UpdateSucceeded", ""),
    }
}
