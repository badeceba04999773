//! A definition's conditions. Each step of a pass sets its own. No I/O.
//!
//! A step that is about to finish by itself causes another pass when it does, and is not reported:
//! that would cost two writes, and one restart would flip every definition.

use graph_compiler::Graph;
use reconcile_core::{
    driver::{self, Error, Stop},
    object::{ApiError, Object},
    status::{Conditions, Truth},
};

use crate::{
    account::Account,
    rollout::{ROLLED_OUT, Stage},
    serving::Health,
};

const ACCEPTED: &str = "GraphAccepted";
const RESOLVED: &str = "GraphRevisionsResolved";
const KIND_READY: &str = "KindReady";
const CONTROLLER_READY: &str = "ControllerReady";

#[derive(Debug)]
pub enum Reason {
    InvalidGraph,
    /// The CRD is written, and the server has yet to answer.
    CrdPending,
    CrdRefused,
    VersionRemovalBlocked,
}

impl driver::Reason for Reason {}

/// Whether an earlier pass accepted this very spec.
pub fn is_accepted(definition: &Object) -> bool {
    definition.current_condition(ACCEPTED).is_some_and(|old| old.status == Truth::True)
}

pub fn accepted(conditions: &mut Conditions, graph: &Graph) {
    let warnings = graph.warnings().map(|all| format!(", with warnings: {all}"));
    let message = format!("the definition compiles{}", warnings.unwrap_or_default());
    conditions.set(ACCEPTED, Truth::True, "Valid", &message);
}

pub fn rejected(conditions: &mut Conditions, why: &str) {
    conditions.set(ACCEPTED, Truth::False, "InvalidResourceGraph", why);
}

/// Says whether the step has finished.
pub fn crd(conditions: &mut Conditions, stop: Option<&Stop<Reason>>) -> bool {
    match stop {
        None => conditions.set(KIND_READY, Truth::True, "Ready", "the CRD is established"),
        Some(Stop::Waiting(..)) => return false,
        // The server writes to a CRD after each edit, so losing that race is no verdict.
        Some(Stop::Failed(Error::Api(error))) if error.is_conflict() => return false,
        Some(Stop::Stalled(Reason::VersionRemovalBlocked, why)) => {
            conditions.set(KIND_READY, Truth::False, "VersionRemovalBlocked", why);
        }
        Some(stop) => conditions.set(KIND_READY, Truth::False, "Failed", &stop.to_string()),
    }
    true
}

/// Says whether the step has finished, as it has not until the issued revision is served.
pub fn revision(
    conditions: &mut Conditions,
    issued: &Result<i64, ApiError>,
    health: Health,
) -> bool {
    match issued {
        Ok(number) => {
            let message = format!("revision {number} is in use");
            conditions.set(RESOLVED, Truth::True, "Resolved", &message);
        }
        Err(error) => conditions.set(RESOLVED, Truth::False, "Failed", &error.to_string()),
    }
    match health {
        Health::Starting => issued.is_err(),
        Health::Running(served) => {
            let message = "instances are being reconciled";
            conditions.set(CONTROLLER_READY, Truth::True, "Running", message);
            issued.as_ref().ok().is_none_or(|issued| *issued == served)
        }
        Health::CannotWatch(error) => {
            conditions.set(CONTROLLER_READY, Truth::False, "FailedToStart", &error.to_string());
            true
        }
    }
}

pub fn no_account(conditions: &mut Conditions, account: &Account) {
    let message = format!("{account} does not exist");
    conditions.set(CONTROLLER_READY, Truth::False, "AccountUnavailable", &message);
}

pub fn migration_failed(conditions: &mut Conditions, error: &Error) {
    let message = format!("cannot migrate the stored instances: {error}");
    conditions.set(KIND_READY, Truth::False, "Failed", &message);
}

/// The reason and message of what needs a person, if anything does.
pub fn failure(all: &Conditions) -> Option<(&str, String)> {
    let needs_someone = |kind: &str, reason: &str| {
        kind != ROLLED_OUT || Stage::FAILURES.map(Stage::as_str).contains(&reason)
    };
    let mut failed = all.current().iter().filter(|it| it.status == Truth::False.as_str());
    let first = failed.find(|it| needs_someone(&it.type_, &it.reason))?;
    Some((&first.reason, first.message.clone()))
}

/// All the conditions in kro's order, and the state. `None` if the pass has `found` nothing.
///
/// One whose step was not reached is restated, since tools wait until each has the new generation.
/// The last good revision is still served, but a failure was about an older spec.
///
/// `Ready` is about the kind, as in kro, and leaves the rollout out.
pub fn complete(definition: &Object, found: &Conditions) -> Option<(Conditions, &'static str)> {
    found.current().first()?;
    let mut all = Conditions::of(definition);
    for kind in [ACCEPTED, RESOLVED, KIND_READY, CONTROLLER_READY] {
        let earlier = found.previous(kind).filter(|old| {
            old.status == Truth::True.as_str() || old.observed_generation == definition.generation()
        });
        match found.current().iter().find(|new| new.type_ == kind).or(earlier) {
            Some(it) => all.set(kind, Truth::parse(&it.status), &it.reason, &it.message),
            None => all.set(kind, Truth::Unknown, "AwaitingReconciliation", ""),
        }
    }
    let mut summed = all.clone();
    summed.summarize("Ready", "Ready");
    let ready = summed.into_vec().pop()?;
    match found.current().iter().find(|new| new.type_ == ROLLED_OUT) {
        Some(it) => all.set(ROLLED_OUT, Truth::parse(&it.status), &it.reason, &it.message),
        None if ready.status == Truth::True.as_str() => drop(all.keep(ROLLED_OUT)),
        None => all.set(ROLLED_OUT, Truth::False, Stage::NotStarted.as_str(), &ready.message),
    }
    all.set("Ready", Truth::parse(&ready.status), &ready.reason, &ready.message);
    let is_active = [ACCEPTED, KIND_READY, CONTROLLER_READY].iter().all(|kind| all.holds(kind));
    Some((all, if is_active { "Active" } else { "Inactive" }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_that_was_not_reached_keeps_a_success_but_not_an_older_failure() {
        let old = |kind, status| json!({"type": kind, "status": status, "observedGeneration": 1, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let status = json!({"conditions": [old(KIND_READY, "False"), old(RESOLVED, "True")]});
        let definition = Object::new(json!({"metadata": {"generation": 2}, "status": status}));
        let mut found = Conditions::of(&definition);
        assert!(complete(&definition, &found).is_none());

        rejected(&mut found, "a typo");
        let (all, state) = complete(&definition, &found).unwrap();
        let truths: Vec<_> = all.current().iter().map(|it| it.status.as_str()).collect();
        assert_eq!(truths, ["False", "True", "Unknown", "Unknown", "False", "False"]);
        assert_eq!(state, "Inactive");
    }

    #[test]
    fn a_revision_is_reported_only_once_it_is_served() {
        let mut conditions = Conditions::of(&Object::new(json!({})));
        let healths = [Health::Starting, Health::Running(1), Health::Running(2)];
        assert_eq!(healths.map(|it| revision(&mut conditions, &Ok(2), it)), [false, false, true]);
    }
}
