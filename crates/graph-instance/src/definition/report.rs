//! A definition's status, from what one pass found.

use std::sync::Arc;

use reconcile_core::{
    object::{ApiError, Object},
    status::{Conditions, Truth},
};

use super::crd::Installation;
use crate::{
    api::{DefinitionStatus, GraphStatus},
    compiler::Program,
    serving::Health,
};

const ACCEPTED: &str = "GraphAccepted";
const RESOLVED: &str = "GraphRevisionsResolved";
const KIND_READY: &str = "KindReady";
const CONTROLLER_READY: &str = "ControllerReady";

/// The result of each step; `None` for one that was not reached.
#[derive(Default)]
pub struct Findings {
    pub lookup_failure: Option<String>,
    pub graph: Option<Result<Arc<Program>, String>>,
    pub crd: Option<Installation>,
    pub revision: Option<Result<i64, ApiError>>,
    pub health: Option<Health>,
}

impl Findings {
    /// Whether a step is about to finish by itself, and will cause another pass when it does.
    fn is_in_flight(&self) -> bool {
        match (&self.crd, &self.revision, &self.health) {
            (Some(Installation::Pending), ..) | (_, Some(Ok(_)), Some(Health::Starting)) => true,
            (_, Some(Ok(issued)), Some(Health::Running(served))) => issued != served,
            _ => false,
        }
    }
}

/// The status to write, or `None` to leave it. Passing states are not reported: each would cost two
/// writes, and one restart would flip every definition.
pub fn status(definition: &Object, findings: &Findings) -> Option<DefinitionStatus> {
    let mut conditions = Conditions::of(definition);
    let judged = conditions.previous(ACCEPTED).is_some_and(|old| {
        old.observed_generation == definition.generation() && old.status == Truth::True.as_str()
    });
    // An API that is unreachable for now does not make an accepted definition invalid.
    if findings.is_in_flight() || (findings.lookup_failure.is_some() && judged) {
        return None;
    }
    let mut report = |kind: &str, verdict: Option<(bool, &str, String)>| match verdict {
        Some((holds, reason, message)) => conditions.set(kind, holds.into(), reason, &message),
        None => carry_over(&mut conditions, kind, definition.generation()),
    };
    let failure = findings.lookup_failure.clone().map(Err);
    let graph = findings.graph.clone().or(failure);
    report(
        ACCEPTED,
        graph.as_ref().map(|graph| match graph {
            Ok(program) => {
                let warnings =
                    program.graph.warnings().map(|all| format!(", with warnings: {all}"));
                (true, "Valid", format!("the definition compiles{}", warnings.unwrap_or_default()))
            }
            Err(why) => (false, "InvalidResourceGraph", why.clone()),
        }),
    );
    report(
        RESOLVED,
        findings.revision.as_ref().map(|revision| match revision {
            Ok(number) => (true, "Resolved", format!("revision {number} is in use")),
            Err(error) => (false, "Failed", error.to_string()),
        }),
    );
    report(
        KIND_READY,
        findings.crd.as_ref().map(|crd| match crd {
            Installation::Refused(why) => (false, "Failed", why.clone()),
            _ => (true, "Ready", "the CRD is established".to_owned()),
        }),
    );
    report(
        CONTROLLER_READY,
        findings.health.as_ref().and_then(|health| match health {
            Health::Starting => None,
            Health::Running(_) => {
                Some((true, "Running", "instances are being reconciled".to_owned()))
            }
            Health::CannotWatch(error) => Some((false, "FailedToStart", error.to_string())),
        }),
    );
    conditions.summarize("Ready", "Ready");

    let active = [ACCEPTED, KIND_READY, CONTROLLER_READY].iter().all(|kind| conditions.holds(kind));
    let shape = graph.and_then(Result::ok).map(|program| GraphStatus::of(&program.graph));
    let issued = findings.revision.clone().and_then(Result::ok);
    Some(DefinitionStatus {
        state: if active { "Active" } else { "Inactive" }.to_owned(),
        last_issued_revision: issued.max(definition["status"]["lastIssuedRevision"].as_i64()),
        graph: GraphStatus { conditions: conditions.into_vec(), ..shape.unwrap_or_default() },
    })
}

/// Restates a condition whose step was not reached, since tools wait until each has the new
/// generation. The last good revision is still served, but a failure was about an older spec.
fn carry_over(conditions: &mut Conditions, kind: &str, generation: Option<i64>) {
    let previous = conditions.previous(kind).cloned();
    match previous
        .filter(|old| old.status == Truth::True.as_str() || old.observed_generation == generation)
    {
        Some(old) => conditions.set(kind, Truth::parse(&old.status), &old.reason, &old.message),
        None => conditions.set(kind, Truth::Unknown, "AwaitingReconciliation", ""),
    }
}
