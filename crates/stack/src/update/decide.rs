//! Whether an Update may start, what it asks of the agent, and what its result means.

use jiff::{SignedDuration, Timestamp};
use operator_shell::flags::duration;
use reconcile_core::{driver::Stop, object::Object};
use stack_agent::protocol::{self, Operation, Options, Outcome, RunRequest, Secret, Setup};

use super::conditions::{Reason, abandon};
use crate::{
    api::{
        DeadRun, Diff, Failure, FailureReason, ProjectInfo, PropertyChange, UpdateSpec,
        UpdateStatus, UpdateType,
    },
    workspace::state::{self, readiness},
};

/// How far the clocks of the controller and of a pod's node may differ.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(5);

/// What keeps an Update that has not started from doing so.
pub fn blocker(
    update: &Object,
    spec: &UpdateSpec,
    workspace: Option<&Object>,
) -> Option<Stop<Reason>> {
    let invalid = |why: String| Some(abandon(FailureReason::UpdateFailed, why));
    let canceled = |why: &str| Some(abandon(FailureReason::Canceled, why));
    if update.is_terminating() {
        return canceled("it was deleted before it started");
    }
    if update.controller().is_none() {
        return canceled("it has no controller; give it an owner reference to its Workspace");
    }
    if spec.kind == UpdateType::Unknown {
        return invalid("type must be up, preview, refresh or destroy".to_owned());
    }
    if spec.stack_name.is_empty() {
        return invalid("stackName is empty".to_owned());
    }
    if let Some(Err(error)) = spec.ttl_after_completed.as_deref().map(duration) {
        return invalid(format!("ttlAfterCompleted is invalid: {error}"));
    }
    let switches = [("previewOnly", spec.preview_only), ("outputsOnly", spec.outputs_only)];
    if let Some((name, _)) = switches.iter().find(|(_, on)| *on && spec.kind != UpdateType::Refresh)
    {
        return invalid(format!("{name} is for type refresh"));
    }
    match workspace.map(readiness) {
        None => Some(Stop::Waiting(
            Reason::WorkspaceNotFound,
            format!("there is no Workspace {:?}", spec.workspace_name),
        )),
        Some(Err(why)) => Some(Stop::Waiting(Reason::WorkspaceNotReady, why.1)),
        Some(Ok(())) => None,
    }
}

/// Whether a Stack's waiting Update should give up. The Stack does nothing until it ends, so it
/// must not wait for something that only the Stack can put right.
pub fn is_hopeless(workspace: Option<&Object>, stack_has_moved_on: bool) -> bool {
    let lost = |workspace| {
        readiness(workspace).is_err_and(|why| why.0.stalls() || why.0 == state::Reason::Deleting)
    };
    stack_has_moved_on || workspace.is_none_or(lost)
}

pub fn request(spec: &UpdateSpec, setup: Setup, plan_copy: Option<Secret>) -> RunRequest {
    let operation = match spec.kind {
        UpdateType::Up => Operation::Up { plan: spec.plan.clone() },
        UpdateType::Preview => Operation::Preview { save_plan: spec.save_plan },
        UpdateType::Refresh if spec.outputs_only => Operation::ReadOutputs,
        UpdateType::Refresh if spec.preview_only => Operation::DetectDrift,
        UpdateType::Refresh => Operation::Refresh,
        UpdateType::Destroy => Operation::Destroy { remove: spec.remove },
        UpdateType::Unknown => Operation::Prepare,
    };
    let options = Options {
        message: spec.message.clone(),
        parallel: spec.parallel.and_then(|count| count.try_into().ok()).filter(|count| *count > 0),
        targets: spec.target.clone(),
        target_dependents: spec.target_dependents,
        refresh: spec.refresh,
        expect_no_changes: spec.expect_no_changes,
        replace: spec.replace.clone(),
        continue_on_error: spec.continue_on_error,
        run_program: spec.run_program,
    };
    let wanted = spec.recovery.clone().unwrap_or_default();
    let dead = |run: DeadRun| protocol::DeadRun {
        host: run.host,
        started: run.start_time,
        ended: run.end_time,
    };
    let recovery = protocol::Recovery {
        dead_runs: wanted.dead_runs.into_iter().map(dead).collect(),
        clear_pending_creates: wanted.clear_pending_creates,
        deployed: wanted.deployed,
    };
    let timeout_seconds = spec.timeout_seconds.map(Into::into);
    RunRequest {
        setup,
        stack: spec.stack_name.clone(),
        operation,
        plan_copy,
        options,
        recovery,
        timeout_seconds,
    }
}

/// Records all of an outcome but its outputs.
pub fn record(status: &mut UpdateStatus, outcome: Outcome, now: Timestamp) {
    let count =
        |(operation, count): (String, u64)| (operation, count.try_into().unwrap_or(i64::MAX));
    status.end_time = Timestamp::from_second(outcome.ended.as_second()).ok();
    status.permalink = outcome.permalink;
    status.project_info = outcome.project.map(ProjectInfo::from).or(status.project_info.take());
    status.changes = outcome.counts.into_iter().map(count).collect();
    status.resources =
        outcome.changes.iter().map(|change| format!("{} {}", change.op, change.urn)).collect();
    status.plan = outcome.plan;
    status.warnings = outcome.warnings;
    if outcome.released_lock {
        status.warnings.push("released the lock of an interrupted run".to_owned());
    }
    let may_exist = |urn| format!("the creation of {urn} was interrupted; it may exist");
    let Some(failure) = outcome.failure else {
        status.warnings.extend(outcome.pending_creates.iter().map(may_exist));
        return;
    };
    let reason = match failure.reason {
        protocol::Reason::UpdateConflict => FailureReason::UpdateConflict,
        protocol::Reason::InvalidAccessToken => FailureReason::InvalidAccessToken,
        protocol::Reason::PlanUnavailable => FailureReason::PlanLost,
        protocol::Reason::PendingCreates => FailureReason::PendingCreates,
        protocol::Reason::TimedOut => FailureReason::TimedOut,
        protocol::Reason::Canceled => FailureReason::Canceled,
        protocol::Reason::Interrupted => FailureReason::Aborted,
        protocol::Reason::Internal => FailureReason::Unknown,
        _ => FailureReason::UpdateFailed,
    };
    let cut_short = matches!(
        reason,
        FailureReason::TimedOut | FailureReason::Canceled | FailureReason::Aborted
    );
    status.warnings.extend(outcome.pending_creates.iter().filter(|_| cut_short).map(may_exist));
    let host = status.agent.as_ref().filter(|_| cut_short).map(|agent| agent.host.clone());
    status.failure = Some(Failure {
        reason,
        resource: failure.resource,
        pending_creates: outcome.pending_creates,
        refresh_failed: outcome.refresh_failed,
        dead_runs: dead_run(host, status.start_time, now),
    });
    status.message = Some(failure.message);
}

/// `stored` is the name and the digest of the whole diff, if that was stored.
pub fn summarize(diff: protocol::Diff, stored: Option<(String, String)>) -> Diff {
    let change = |it: protocol::PropertyChange| PropertyChange {
        resource: it.urn,
        path: it.path,
        old: it.old,
        new: it.new,
        forces_replacement: it.forces_replacement,
    };
    let (config_map, digest) = stored.unzip();
    let total = diff.total.try_into().unwrap_or(i64::MAX);
    Diff {
        properties: diff.properties.into_iter().map(change).collect(),
        total,
        config_map,
        digest,
    }
}

/// The record of a run that died on `host`, whose lock a later run may therefore release.
pub fn dead_run(host: Option<String>, started: Option<Timestamp>, now: Timestamp) -> Vec<DeadRun> {
    let run = || {
        let (start_time, end_time) =
            (started?.checked_sub(CLOCK_SLACK).ok()?, now.checked_add(CLOCK_SLACK).ok()?);
        Some(DeadRun { host: host?, start_time, end_time })
    };
    run().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn workspace(status: &str, reason: &str) -> Object {
        let conditions =
            json!([{"type": "Ready", "status": status, "reason": reason, "message": "m"}]);
        let status = json!({"observedGeneration": 1, "conditions": conditions});
        Object::new(json!({"metadata": {"generation": 1}, "status": status}))
    }

    fn judge(metadata: &Value, spec: Value, workspace: Option<&Object>) -> String {
        let spec = serde_json::from_value(spec).unwrap();
        format!("{:?}", blocker(&Object::new(json!({"metadata": metadata})), &spec, workspace))
    }

    #[test]
    fn an_update_starts_only_if_it_is_owned_valid_and_has_a_ready_workspace() {
        let owned = json!({"ownerReferences": [{"controller": true}]});
        let (up, ready) =
            (json!({"type": "up", "stackName": "dev"}), workspace("True", "Succeeded"));
        assert_eq!(judge(&owned, up.clone(), Some(&ready)), "None");
        assert!(judge(&owned, up.clone(), None).contains("WorkspaceNotFound"));
        assert!(
            judge(&owned, up.clone(), Some(&workspace("False", "X"))).contains("WorkspaceNotReady")
        );
        assert!(judge(&json!({}), up, Some(&ready)).contains("Canceled"));
        assert!(judge(&owned, json!({"type": "import"}), Some(&ready)).contains("type must be"));
        let harmless = json!({"type": "destroy", "stackName": "dev", "previewOnly": true});
        assert!(judge(&owned, harmless, Some(&ready)).contains("previewOnly is for type refresh"));
    }

    #[test]
    fn a_stacks_update_waits_only_for_a_workspace_that_is_on_its_way() {
        let starting = workspace("False", "WaitingForReplicas");
        assert!(!is_hopeless(Some(&starting), false));
        assert!(is_hopeless(Some(&starting), true));
        assert!(is_hopeless(Some(&workspace("False", "SourceUnavailable")), false));
        assert!(is_hopeless(None, false));
    }
}
