//! Taking a finished run into a Stack's status.

use jiff::Timestamp;
use reconcile_core::fingerprint::Fingerprint;
use serde_json::json;
use stack_agent::protocol::MAX_LISTED;

use crate::{
    api::{
        CurrentUpdate, DeadRun, Deployed, Drift, Failure, FailureReason, LastUpdate, Plan, Purpose,
        RunState, StackStatus, UpdateStatus, UpdateType, has_changes,
    },
    outputs::Outputs,
};

/// Only one of them can hold the lock, and which one is unknown. The oldest is the likeliest.
const DEAD_RUNS_KEPT: usize = 5;

/// A run that has ended, or whose Update is gone.
#[derive(Clone, Default)]
pub struct Finished {
    pub uid: String,
    pub kind: UpdateType,
    pub refreshed: bool,
    /// Whether it may have touched resources.
    pub started: bool,
    /// It failed if this has a `failure`.
    pub status: UpdateStatus,
    /// The contents of the Secret that `status` names, unless that is gone.
    pub outputs: Option<Outputs>,
}

impl Finished {
    /// A run whose Update was removed before its result was known. That is never a success.
    pub fn lost(name: &str, kind: UpdateType) -> Self {
        let status = UpdateStatus {
            message: Some(format!("Update {name} was removed before its result was recorded")),
            failure: Some(Failure { reason: FailureReason::Aborted, ..Failure::default() }),
            ..UpdateStatus::default()
        };
        Self { kind, started: true, status, ..Self::default() }
    }
}

/// Notes what an up acted on, so that a destroy acts on the same. `uid` is the Stack's.
pub fn note_deployed(
    status: &mut StackStatus,
    uid: &str,
    run: &CurrentUpdate,
    finished: &Finished,
) {
    let Some(location) = finished.status.location.as_ref().or(status.location.as_ref()).cloned()
    else {
        return;
    };
    if finished.kind == UpdateType::Up && finished.started {
        let (location, commit) = (location.clone(), run.commit.clone());
        status.deployed = Some(Deployed { location, commit, uid: uid.to_owned() });
    }
    if finished.kind != UpdateType::Destroy {
        status.location = Some(location);
    }
}

pub fn absorb(status: &mut StackStatus, run: CurrentUpdate, finished: Finished, now: Timestamp) {
    status.current_update = None;
    status.run_count = Some(status.run_count.unwrap_or_default().saturating_add(1));
    // A failed run may have created resources too, and their destroy must not need the source.
    // A preview of another project must not turn that destroy away from what is deployed.
    if let Some(project) = &finished.status.project_info
        && (finished.kind == UpdateType::Up && finished.started || status.project_info.is_none())
    {
        status.project_info = Some(project.clone());
    }
    note_dead_runs(&mut status.dead_runs, &finished);
    let failed = finished.status.failure.is_some();
    match run.purpose {
        Purpose::DriftCheck => note_check(status, run.name, finished.status, now),
        Purpose::RestoreOutputs if failed => {}
        Purpose::RestoreOutputs => take_outputs(status, &finished),
        Purpose::Plan if !failed => {
            let fingerprint = run.fingerprint.unwrap_or_default();
            let identity = Fingerprint::default().with("plan", &json!([finished.uid, fingerprint]));
            status.plan = Some(Plan {
                id: identity.name("plan"),
                update: run.name,
                saved_as: finished.status.plan.unwrap_or_default(),
                fingerprint,
                commit: run.commit,
                refresh: finished.refreshed,
                changes: finished.status.changes,
                resources: finished.status.resources,
                diff: finished.status.diff,
            });
        }
        Purpose::Plan | Purpose::Sync => {
            status.plan = None;
            if !failed && finished.kind != UpdateType::Preview {
                take_outputs(status, &finished);
                // An update that did not look at the real resources has not repaired them.
                status.drift = status.drift.take().filter(|_| !finished.refreshed);
            }
            // Its retry does not refresh, and must not be followed by the same attempt at once.
            if finished.status.failure.as_ref().is_some_and(|failure| failure.refresh_failed)
                && let Some(drift) = status.drift.as_mut().filter(|it| has_changes(&it.changes))
            {
                drift.error = Some(finished.status.message.clone().unwrap_or_default());
            }
            status.last_update = Some(record(status.last_update.as_ref(), run, finished, now));
        }
    }
}

fn note_check(status: &mut StackStatus, update: String, found: UpdateStatus, now: Timestamp) {
    let UpdateStatus { changes, mut resources, message, failure, .. } = found;
    let (old, last_check_time) = (status.drift.take().unwrap_or_default(), Some(now));
    // What cannot be read has not been repaired, so the last findings and their plan stand.
    if failure.is_some() {
        let error = Some(message.unwrap_or_default());
        status.drift = Some(Drift { update, last_check_time, error, ..old });
        return;
    }
    // They are read in no fixed order.
    resources.sort();
    // A waiting repair is for the drift that was found before. Of a long list, any part shows.
    if old.changes != changes || old.resources != resources && resources.len() < MAX_LISTED {
        status.plan = None;
    }
    status.drift = Some(Drift { update, last_check_time, changes, resources, error: None });
}

/// Only a success that took the lock shows that theirs are gone: a failure may have come before the
/// run could look. A drift check takes it with older CLIs only, such as 3.218.
fn note_dead_runs(known: &mut Vec<DeadRun>, finished: &Finished) {
    match &finished.status.failure {
        Some(failure) => known.extend(failure.dead_runs.iter().cloned()),
        None if matches!(finished.kind, UpdateType::Up | UpdateType::Destroy) => known.clear(),
        None => {}
    }
    while known.len() > DEAD_RUNS_KEPT {
        known.remove(1);
    }
}

fn take_outputs(status: &mut StackStatus, finished: &Finished) {
    let secret = &finished.status.outputs;
    let shown = match &finished.outputs {
        Some(outputs) => outputs.masked(),
        None if secret.is_none() => Default::default(),
        // Someone deleted the Secret. The outputs are not gone, and are read again to restore it.
        None => return status.outputs_secret.clone_from(secret),
    };
    status.outputs = shown.0;
    status.outputs_omitted = [finished.status.outputs_omitted.clone(), shown.1].concat();
    status.outputs_secret.clone_from(secret);
}

/// A run of ours lists a changed revision, and so not a commit that `paths` passes over.
pub fn is_same_revision(last: &LastUpdate, run: &CurrentUpdate) -> bool {
    last.last_attempted_commit == run.commit
        || run.fingerprint.is_some() && run.changed_inputs.is_empty()
}

fn record(
    earlier: Option<&LastUpdate>,
    run: CurrentUpdate,
    finished: Finished,
    now: Timestamp,
) -> LastUpdate {
    let UpdateStatus { permalink, message, changes, failure, .. } = finished.status;
    let repeated = earlier.filter(|earlier| {
        let referenced_alike = earlier.fingerprint.is_none() || run.changed_inputs.is_empty();
        (earlier.generation, &earlier.reconcile_request) == (run.generation, &run.reconcile_request)
            && is_same_revision(earlier, &run)
            && referenced_alike
    });
    let failures = repeated.map_or(0, |earlier| earlier.failures.saturating_add(1));
    let mut last = LastUpdate {
        name: run.name,
        kind: finished.kind,
        generation: run.generation,
        reconcile_request: run.reconcile_request,
        state: RunState::Succeeded,
        last_successful_commit: run.commit.clone(),
        last_attempted_commit: run.commit,
        permalink,
        last_resync_time: Some(now),
        fingerprint: run.fingerprint,
        changed_inputs: run.changed_inputs,
        changes,
        ..LastUpdate::default()
    };
    if let Some(failure) = failure {
        last.state = RunState::Failed;
        last.failures = failures;
        last.message = message.unwrap_or_default();
        last.failure = Some(failure);
        last.last_successful_commit =
            earlier.map(|earlier| earlier.last_successful_commit.clone()).unwrap_or_default();
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(commit: &str, purpose: Purpose) -> CurrentUpdate {
        CurrentUpdate { generation: 1, commit: commit.into(), purpose, ..CurrentUpdate::default() }
    }

    fn success(kind: UpdateType, secret: Option<&str>, value: Option<&str>) -> Finished {
        let outputs = value.map(|json| Outputs::collect([("url".into(), json.into(), false)]).0);
        let status = UpdateStatus { outputs: secret.map(Into::into), ..UpdateStatus::default() };
        Finished { kind, status, outputs, ..Finished::default() }
    }

    fn take(status: &mut StackStatus, commit: &str, finished: Finished) -> LastUpdate {
        absorb(status, run(commit, Purpose::Sync), finished, Timestamp::UNIX_EPOCH);
        status.last_update.clone().unwrap()
    }

    #[test]
    fn failures_are_counted_for_as_long_as_the_inputs_stay() {
        let mut status = StackStatus::default();
        let failure = || Finished::lost("u", UpdateType::Up);
        assert_eq!(take(&mut status, "a", failure()).failures, 0);
        assert_eq!(take(&mut status, "a", failure()).failures, 1);
        assert_eq!(take(&mut status, "b", failure()).failures, 0);
        assert_eq!(take(&mut status, "b", success(UpdateType::Up, None, None)).failures, 0);
        assert_eq!(take(&mut status, "b", failure()).failures, 1);
        let last = take(&mut status, "c", failure());
        assert_eq!((last.failures, &*last.last_successful_commit), (0, "b"));
        assert_eq!(status.run_count, Some(6));
    }

    #[test]
    fn outputs_are_cleared_only_when_an_update_has_none() {
        let mut status = StackStatus::default();
        take(&mut status, "a", success(UpdateType::Up, Some("s"), Some("1")));
        take(&mut status, "a", success(UpdateType::Preview, None, None));
        take(&mut status, "a", Finished::lost("u", UpdateType::Up));
        take(&mut status, "a", success(UpdateType::Up, Some("deleted"), None));
        assert_eq!(json!(status.outputs), json!({"url": 1}));
        take(&mut status, "a", success(UpdateType::Up, None, None));
        assert!(status.outputs.is_empty() && status.outputs_secret.is_none());
    }

    #[test]
    fn only_an_up_changes_which_project_a_destroy_is_for() {
        let mut status = StackStatus::default();
        let mut project_after = |kind, name: &str| {
            let mut finished = Finished::lost("u", kind);
            let project = crate::api::ProjectInfo { name: name.into(), runtime: "yaml".into() };
            finished.status.project_info = Some(project);
            take(&mut status, "a", finished);
            status.project_info.clone().unwrap().name
        };
        assert_eq!(project_after(UpdateType::Preview, "first"), "first");
        assert_eq!(project_after(UpdateType::Up, "deployed"), "deployed");
        assert_eq!(project_after(UpdateType::Preview, "proposed"), "deployed");
    }

    #[test]
    fn the_first_and_the_latest_dead_runs_are_kept_until_a_run_gets_the_lock() {
        let mut status = StackStatus::default();
        for host in 0..8 {
            let (mut died, time) =
                (Finished::lost("u", UpdateType::Refresh), Timestamp::UNIX_EPOCH);
            let dead = DeadRun { host: host.to_string(), start_time: time, end_time: time };
            died.status.failure.as_mut().unwrap().dead_runs.push(dead);
            absorb(&mut status, run("a", Purpose::DriftCheck), died, time);
        }
        take(&mut status, "a", success(UpdateType::Preview, None, None));
        take(&mut status, "a", success(UpdateType::Refresh, None, None));
        take(&mut status, "a", Finished::lost("u", UpdateType::Up));
        let hosts: String = status.dead_runs.iter().map(|run| run.host.as_str()).collect();
        assert_eq!(hosts, "04567");
        take(&mut status, "a", success(UpdateType::Up, None, None));
        assert_eq!(status.dead_runs, []);
    }

    #[test]
    fn a_plan_or_a_drift_check_is_no_update() {
        let mut status = StackStatus::default();
        let mut ids = Vec::new();
        for uid in ["1", "2"] {
            let preview = Finished { uid: uid.into(), ..success(UpdateType::Preview, None, None) };
            absorb(&mut status, run("a", Purpose::Plan), preview, Timestamp::UNIX_EPOCH);
            ids.push(status.plan.clone().unwrap().id);
        }
        assert_ne!(ids[0], ids[1], "an approval must not carry over to another plan");
        let check = Finished::lost("u", UpdateType::Refresh);
        absorb(&mut status, run("a", Purpose::DriftCheck), check, Timestamp::UNIX_EPOCH);
        assert!(status.last_update.is_none() && status.drift.unwrap().error.is_some());
    }
}
