//! What a Stack with no run in progress does next.

use std::time::Duration;

use jiff::Timestamp;
use reconcile_core::object::Object;

use super::{
    due::{Cause, Due, Inputs, due},
    phase::{Obstacle, Phase, Stall, Waiting, summary},
};
use crate::{
    api::{CurrentUpdate, Purpose, StackSpec, StackStatus, UpdateType, has_changes, names},
    workspace::{Reason, Unready},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing is due, until this has passed.
    Rest(Phase, Option<Duration>),
    AwaitApproval(Phase),
    Run(Order),
}

/// A run to start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub cause: Cause,
    pub changed: Vec<String>,
    pub purpose: Purpose,
    pub kind: UpdateType,
    pub refresh: bool,
    /// The saved plan that it is held to.
    pub plan: Option<String>,
}

/// Whether a Stack that is being deleted may go.
pub fn is_released(spec: &StackSpec, status: &StackStatus) -> bool {
    let last = status.last_update.as_ref();
    let destroyed = last.is_some_and(|last| last.kind == UpdateType::Destroy && last.succeeded());
    !spec.destroy_on_finalize || spec.preview || status.deployed.is_none() || destroyed
}

pub fn decide(
    stack: &Object,
    spec: &StackSpec,
    status: &StackStatus,
    inputs: &Inputs,
    now: Timestamp,
) -> Step {
    let last = status.last_update.as_ref();
    let rest = |wait| Step::Rest(last.map_or(Phase::Ready, |last| Phase::after(spec, last)), wait);
    let (cause, changed) = match due(spec, status, inputs, stack.is_terminating(), now) {
        Due::Now(cause, changed) => (cause, changed),
        Due::After(wait) => return rest(Some(wait)),
        Due::Never => return rest(None),
    };
    // A failure may come from a state that no longer matches the world. New inputs get one plain
    // try first, since they may be what a refresh would need. So does the retry after a failed
    // refresh: that uses the credentials in the state, and only an up replaces those.
    let refresh_failed =
        last.and_then(|last| last.failure.as_ref()).is_some_and(|f| f.refresh_failed);
    let interrupted = last.is_some_and(|last| !last.succeeded()) && !status.dead_runs.is_empty();
    let recovers = matches!(cause, Cause::Retry(_)) || interrupted;
    let refresh = spec.refresh || (!spec.preview && recovers && !refresh_failed);
    let checks_drift = cause == Cause::DriftCheck;
    let order =
        |purpose, kind, refresh| Order { cause, changed, purpose, kind, refresh, plan: None };
    if stack.is_terminating() {
        return Step::Run(order(Purpose::Sync, UpdateType::Destroy, false));
    }
    if checks_drift {
        return Step::Run(order(Purpose::DriftCheck, UpdateType::Refresh, false));
    }
    if spec.preview || !spec.require_approval {
        let kind = if spec.preview { UpdateType::Preview } else { UpdateType::Up };
        return Step::Run(order(Purpose::Sync, kind, refresh));
    }
    let fingerprint = inputs.fingerprint().to_string();
    let Some(plan) = status.plan.as_ref().filter(|plan| plan.fingerprint == fingerprint) else {
        return Step::Run(order(Purpose::Plan, UpdateType::Preview, refresh));
    };
    if has_changes(&plan.changes) && stack.annotation(names::APPROVAL_ANNOTATION) != Some(&plan.id)
    {
        let (effect, annotation) = (summary(&plan.changes), names::APPROVAL_ANNOTATION);
        let message =
            format!("the plan would {effect}; to run it, annotate {annotation}={}", plan.id);
        return Step::AwaitApproval(Phase::Reconciling(Waiting::AwaitingApproval, message));
    }
    Step::Run(Order {
        plan: Some(plan.saved_as.clone()),
        ..order(Purpose::Sync, UpdateType::Up, plan.refresh)
    })
}

/// Whether `run` only repeats what has succeeded, so that a Ready Stack stays Ready meanwhile.
pub fn is_routine(stack: &Object, status: &StackStatus, run: &CurrentUpdate) -> bool {
    let request = stack.annotation(names::REQUEST_ANNOTATION).unwrap_or_default();
    let repeats = status.last_update.as_ref().is_some_and(|last| {
        last.succeeded()
            && (Some(last.generation), last.reconcile_request.as_str())
                == (stack.generation(), request)
            && last.last_attempted_commit == run.commit
    });
    repeats && run.changed_inputs.is_empty() && crate::context::holds(stack, "Ready")
}

/// What a Workspace that is not ready means for its Stack.
pub fn behind_workspace(Unready(reason, message): Unready) -> Phase {
    let stall = match reason {
        _ if !reason.stalls() => {
            return Phase::Reconciling(
                Waiting::StackProcessing,
                format!("waiting for the workspace: {message}"),
            );
        }
        _ if is_namespace_ending(&message) => return Phase::Stalled(refusal(message)),
        Reason::SpecInvalid | Reason::SourceAuthFailed => Stall::SpecInvalid,
        Reason::ReferenceUnavailable => Stall::ReferenceUnavailable,
        Reason::SourceUnavailable
        | Reason::DigestMismatch
        | Reason::SourceTooLarge
        | Reason::SourceInvalid => Stall::SourceUnavailable,
        Reason::IncompatibleConfiguration => Stall::PulumiVersionTooLow,
        _ => Stall::WorkspaceFailed,
    };
    Phase::Stalled(Obstacle(stall, format!("{reason:?}: {message}")))
}

/// What the server's refusal of a Workspace or an Update means for its Stack.
pub fn refusal(message: String) -> Obstacle {
    if is_namespace_ending(&message) {
        let message = "the namespace is being deleted, so nothing can run in it. Destroy the stack's \
            resources by hand, then set destroyOnFinalize to false";
        Obstacle(Stall::NamespaceTerminating, message.to_owned())
    } else {
        Obstacle::invalid(message)
    }
}

fn is_namespace_ending(message: &str) -> bool {
    message.contains("because it is being terminated")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{Failure, LastUpdate, Plan, RunState};

    fn step(metadata: &Value, spec: Value, status: &StackStatus) -> Step {
        let (stack, spec) =
            (Object::new(json!({"metadata": metadata})), serde_json::from_value(spec).unwrap());
        decide(&stack, &spec, status, &Inputs::default(), Timestamp::now())
    }

    fn run(step: Step) -> (Purpose, UpdateType, bool, Option<String>) {
        let Step::Run(order) = step else { panic!("no run: {step:?}") };
        (order.purpose, order.kind, order.refresh, order.plan)
    }

    fn planned(fingerprint: String, operation: &str) -> StackStatus {
        let (id, saved_as, changes) =
            ("p1".into(), "file".into(), [(operation.to_owned(), 1)].into());
        StackStatus {
            plan: Some(Plan { id, saved_as, fingerprint, changes, ..Plan::default() }),
            ..StackStatus::default()
        }
    }

    #[test]
    fn a_retry_refreshes_but_a_destroy_reads_nothing_back() {
        let last =
            LastUpdate { kind: UpdateType::Up, state: RunState::Failed, ..LastUpdate::default() };
        let failed = StackStatus { last_update: Some(last), ..StackStatus::default() };
        assert_eq!(
            run(step(&json!({}), json!({}), &failed)),
            (Purpose::Sync, UpdateType::Up, true, None)
        );
        assert!(!run(step(&json!({}), json!({}), &StackStatus::default())).2);
        let deleting = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
        let spec = json!({"refresh": true, "requireApproval": true});
        assert_eq!(
            run(step(&deleting, spec, &failed)),
            (Purpose::Sync, UpdateType::Destroy, false, None)
        );
    }

    #[test]
    fn only_the_approved_plan_for_the_present_inputs_runs() {
        let spec = || json!({"requireApproval": true});
        let approving = |id| json!({"annotations": {names::APPROVAL_ANNOTATION: id}});
        let present = Inputs::default().fingerprint().to_string();
        let held = (Purpose::Sync, UpdateType::Up, false, Some("file".to_owned()));

        assert_eq!(run(step(&approving("p1"), spec(), &StackStatus::default())).0, Purpose::Plan);
        assert_eq!(
            run(step(&approving("p1"), spec(), &planned("older".into(), "create"))).0,
            Purpose::Plan
        );
        let creating = planned(present.clone(), "create");
        assert!(matches!(step(&approving("p0"), spec(), &creating), Step::AwaitApproval(_)));
        assert_eq!(run(step(&approving("p1"), spec(), &creating)), held);
        assert_eq!(run(step(&json!({}), spec(), &planned(present, "same"))), held);
    }

    #[test]
    fn the_retry_after_a_failed_refresh_is_plain_unless_the_spec_asks_for_one() {
        let failure = Some(Failure { refresh_failed: true, ..Failure::default() });
        let last = LastUpdate { kind: UpdateType::Up, failure, ..LastUpdate::default() };
        let failed = StackStatus { last_update: Some(last), ..StackStatus::default() };
        assert!(!run(step(&json!({}), json!({}), &failed)).2);
        assert!(!run(step(&json!({}), json!({"requireApproval": true}), &failed)).2);
        assert!(run(step(&json!({}), json!({"refresh": true}), &failed)).2);
    }
}
