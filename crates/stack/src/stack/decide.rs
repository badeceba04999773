//! What a Stack with no run in progress does next.

use std::time::Duration;

use jiff::Timestamp;
use reconcile_core::{driver::Stop, object::Object};

use super::{
    absorb::is_same_revision,
    conditions::{Reason, summary},
    due::{Cause, Due, Inputs, due, has_pending_creates, is_stalled, until_drift_check},
};
use crate::{
    api::{
        CurrentUpdate, DriftAction, LastUpdate, Purpose, StackSpec, StackStatus, UpdateType,
        has_changes, names, request_of,
    },
    workspace::state::{self, Unready},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing is due, until this has passed.
    Rest(Option<Duration>),
    /// With the time until the next drift check, if checks go on meanwhile.
    AwaitApproval(String, Option<Duration>),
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
    let fingerprint = inputs.fingerprint().to_string();
    let plan = status.plan.as_ref().filter(|plan| plan.fingerprint == fingerprint);
    let unapproved = plan.filter(|plan| {
        has_changes(&plan.changes) && stack.annotation(names::APPROVAL_ANNOTATION) != Some(&plan.id)
    });
    let has_drift = has_drift_to_repair(spec, status);
    // While the resources cannot be read, no new repair is planned until a check has succeeded.
    let can_repair = status.drift.as_ref().is_some_and(|drift| drift.error.is_none())
        || plan.is_some_and(|plan| plan.refresh);
    let repairs = has_drift && can_repair && last.is_some_and(LastUpdate::succeeded);
    let (cause, changed, next_check) = match due(spec, status, inputs, stack.is_terminating(), now)
    {
        Due::Now(Cause::Resync(_) | Cause::DriftCheck, _) | Due::After(_) if repairs => {
            // Checks go on while a repair waits, since the drift may grow or be undone by hand.
            let left = until_drift_check(spec, status, now);
            let checks = left == Some(Duration::ZERO) && unapproved.is_some_and(|it| it.refresh);
            (if checks { Cause::DriftCheck } else { Cause::Drift }, Vec::new(), left)
        }
        Due::Now(cause, changed) => (cause, changed, None),
        Due::After(wait) => return Step::Rest(Some(wait)),
        Due::Never => return Step::Rest(None),
    };
    // A failure may come from a state that no longer matches the world. New inputs get one plain
    // try first, since they may be what a refresh would need. So does the retry after a failed
    // refresh: that uses the credentials in the state, and only an up replaces those.
    let refresh_failed =
        last.and_then(|last| last.failure.as_ref()).is_some_and(|f| f.refresh_failed);
    let interrupted = last.is_some_and(|last| !last.succeeded()) && !status.dead_runs.is_empty();
    let recovers = matches!(cause, Cause::Retry(_)) || interrupted;
    let (checks_drift, is_repair) = (cause == Cause::DriftCheck, cause == Cause::Drift);
    let refresh = spec.refresh || is_repair || (!spec.preview && recovers && !refresh_failed);
    // No one asked for these runs, and their refresh would repair the drift too.
    let may_repair = recovers || refresh && matches!(cause, Cause::Resync(_));
    let needs_approval = spec.require_approval || is_repair || has_drift && may_repair;
    let order =
        |purpose, kind, refresh| Order { cause, changed, purpose, kind, refresh, plan: None };
    if stack.is_terminating() {
        return Step::Run(order(Purpose::Sync, UpdateType::Destroy, false));
    }
    if checks_drift {
        return Step::Run(order(Purpose::DriftCheck, UpdateType::Refresh, false));
    }
    if spec.preview || !needs_approval {
        let kind = if spec.preview { UpdateType::Preview } else { UpdateType::Up };
        return Step::Run(order(Purpose::Sync, kind, refresh));
    }
    let Some(plan) = plan.filter(|plan| plan.refresh || !is_repair) else {
        return Step::Run(order(Purpose::Plan, UpdateType::Preview, refresh));
    };
    if unapproved.is_some() {
        let mut counts = plan.changes.clone();
        counts.remove("same");
        let (effect, annotation) = (summary(&counts), names::APPROVAL_ANNOTATION);
        let message = format!(
            "the plan would {effect}; see it with `fixpoint stack plan`. To run it, use `fixpoint \
             stack approve`, or annotate {annotation}={}",
            plan.id
        );
        return Step::AwaitApproval(message, next_check);
    }
    Step::Run(Order {
        plan: Some(plan.saved_as.clone()),
        ..order(Purpose::Sync, UpdateType::Up, plan.refresh)
    })
}

/// Whether the last check found drift, and the spec asks for a plan to repair it.
fn has_drift_to_repair(spec: &StackSpec, status: &StackStatus) -> bool {
    let action = spec.drift_detection.as_ref().and_then(|detection| detection.action);
    let has_drifted = status.drift.as_ref().is_some_and(|drift| has_changes(&drift.changes));
    action == Some(DriftAction::Plan) && !spec.preview && has_drifted
}

/// Whether `run` only repeats what has succeeded, so that a Ready Stack stays Ready meanwhile.
pub fn is_routine(stack: &Object, status: &StackStatus, run: &CurrentUpdate) -> bool {
    let repeats = status.last_update.as_ref().is_some_and(|last| {
        last.succeeded()
            && (Some(last.generation), last.reconcile_request.as_str())
                == (stack.generation(), request_of(stack))
            && is_same_revision(last, run)
    });
    repeats && run.changed_inputs.is_empty() && stack.is_true("Ready")
}

/// # Errors
/// What a Stack with no run due says, if its last run failed.
pub fn check_last_run(spec: &StackSpec, status: &StackStatus) -> Result<(), Stop<Reason>> {
    let Some(last) = status.last_update.as_ref().filter(|it| !it.succeeded()) else {
        return Ok(());
    };
    let attempts = u64::from(last.failures) + 1;
    let message = format!("{} failed (attempt {attempts}): {}", last.kind, last.message);
    Err(if has_pending_creates(last) {
        Stop::Stalled(Reason::PendingCreates, message)
    } else if is_stalled(spec, last) {
        Stop::Stalled(Reason::UpdateFailed, message)
    } else if last.kind == UpdateType::Preview {
        Stop::Waiting(Reason::PreviewFailed, message)
    } else {
        Stop::Waiting(Reason::RetryingAfterFailure, message)
    })
}

/// What a Workspace that is not ready means for its Stack.
pub fn behind_workspace(Unready(reason, message): Unready) -> Stop<Reason> {
    use state::Reason as Its;
    let ours = match reason {
        _ if !reason.stalls() => {
            let message = format!("waiting for the workspace: {message}");
            return Stop::Waiting(Reason::StackProcessing, message);
        }
        _ if message == state::NAMESPACE_TERMINATING => return namespace_terminating(),
        Its::SpecInvalid | Its::SourceAuthFailed => Reason::SpecInvalid,
        Its::ReferenceUnavailable => Reason::ReferenceUnavailable,
        Its::SourceUnavailable | Its::DigestMismatch | Its::SourceTooLarge | Its::SourceInvalid => {
            Reason::SourceUnavailable
        }
        Its::IncompatibleConfiguration => Reason::PulumiVersionTooLow,
        _ => Reason::WorkspaceFailed,
    };
    Stop::Stalled(ours, format!("{reason:?}: {message}"))
}

pub fn namespace_terminating() -> Stop<Reason> {
    let message = "the namespace is being deleted, so nothing can run in it. Destroy the stack's \
        resources by hand, then set destroyOnFinalize to false";
    Stop::Stalled(Reason::NamespaceTerminating, message.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{Drift, Failure, Plan, RunState};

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
        assert!(matches!(step(&approving("p0"), spec(), &creating), Step::AwaitApproval(..)));
        assert_eq!(run(step(&approving("p1"), spec(), &creating)), held);
        assert_eq!(run(step(&json!({}), spec(), &planned(present, "same"))), held);
    }

    #[test]
    fn drift_is_repaired_only_by_an_approved_plan_even_on_a_retry() {
        let spec = |action| {
            let detection = json!({"intervalSeconds": 600, "action": action});
            json!({"driftDetection": detection, "continueResyncOnCommitMatch": action == "Plan"})
        };
        let approving = json!({"annotations": {names::APPROVAL_ANNOTATION: "p1"}});
        let drifted = |state, checked, mut status: StackStatus| {
            let changes = [("update".to_owned(), 1)].into();
            status.drift = Some(Drift { changes, last_check_time: checked, ..Drift::default() });
            status.last_update =
                Some(LastUpdate { kind: UpdateType::Up, state, ..LastUpdate::default() });
            status.plan.iter_mut().for_each(|plan| plan.refresh = true);
            status
        };
        let (just_now, none) = (Some(Timestamp::now()), StackStatus::default);
        let planning = (Purpose::Plan, UpdateType::Preview, true, None);
        let found = drifted(RunState::Succeeded, just_now, none());
        assert!(matches!(step(&json!({}), spec("Report"), &found), Step::Rest(Some(_))));
        assert_eq!(run(step(&json!({}), spec("Plan"), &found)), planning);
        let failed = drifted(RunState::Failed, just_now, none());
        assert_eq!(run(step(&approving, spec("Plan"), &failed)), planning);

        let plan = || planned(Inputs::default().fingerprint().to_string(), "update");
        let waiting = drifted(RunState::Succeeded, just_now, plan());
        assert!(matches!(
            step(&json!({}), spec("Plan"), &waiting),
            Step::AwaitApproval(_, Some(_))
        ));
        let stale = drifted(RunState::Succeeded, None, plan());
        assert_eq!(run(step(&json!({}), spec("Plan"), &stale)).0, Purpose::DriftCheck);
        let repair = (Purpose::Sync, UpdateType::Up, true, Some("file".to_owned()));
        assert_eq!(run(step(&approving, spec("Plan"), &stale)), repair);
    }

    #[test]
    fn drift_that_cannot_be_confirmed_waits_for_a_check_and_no_resync_repairs_it() {
        let (now, changes) = (Some(Timestamp::now()), [("update".to_owned(), 1)].into());
        let error = Some("no route".to_owned());
        let drift = Some(Drift { changes, error, last_check_time: now, ..Drift::default() });
        let last = LastUpdate { state: RunState::Succeeded, ..LastUpdate::default() };
        let status = StackStatus { drift, last_update: Some(last), ..StackStatus::default() };
        let mut spec = json!({"driftDetection": {"action": "Plan"}, "refresh": true});
        assert!(matches!(step(&json!({}), spec.clone(), &status), Step::Rest(Some(_))));
        spec["continueResyncOnCommitMatch"] = true.into();
        assert_eq!(run(step(&json!({}), spec, &status)).0, Purpose::Plan);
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
