use serde_json::Value;

use super::*;
use crate::api::{Drift, Failure, FailureReason, RunState};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + seconds).unwrap()
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn spec(fields: Value) -> StackSpec {
    serde_json::from_value(fields).unwrap()
}

fn inputs() -> Inputs {
    let referenced = Fingerprint::default().with("configRef/size", &json!("small"));
    Inputs {
        generation: 2,
        request: "r".into(),
        revision: "abc".into(),
        referenced,
        ..Inputs::default()
    }
}

fn last(state: RunState, failures: u32) -> LastUpdate {
    LastUpdate {
        kind: UpdateType::Up,
        generation: 2,
        reconcile_request: "r".into(),
        last_attempted_commit: "abc".into(),
        last_resync_time: Some(at(0)),
        fingerprint: Some(inputs().fingerprint().to_string()),
        state,
        failures,
        ..LastUpdate::default()
    }
}

fn after(last: LastUpdate) -> StackStatus {
    StackStatus { last_update: Some(last), ..StackStatus::default() }
}

fn synced() -> StackStatus {
    after(last(RunState::Succeeded, 0))
}

fn message(due: Due) -> String {
    match due {
        Due::Now(cause, changed) => format!("{cause} {changed:?}"),
        other => panic!("not due: {other:?}"),
    }
}

#[test]
fn a_synced_stack_is_never_due_unless_it_asks_for_resync() {
    for period in
        [json!({}), json!({"resyncFrequencySeconds": 0}), json!({"resyncFrequencySeconds": 60})]
    {
        assert_eq!(due(&spec(period), &synced(), &inputs(), false, at(9_999_999)), Due::Never);
    }
}

#[test]
fn the_first_changed_input_names_the_cause() {
    let of = |inputs: Inputs| message(due(&spec(json!({})), &synced(), &inputs, false, at(1)));
    let referenced = Fingerprint::default().with("configRef/size", &json!("large"));
    assert_eq!(
        of(Inputs { generation: 3, revision: "d".into(), ..inputs() }),
        r#"New stack generation: 3 ["generation", "revision"]"#
    );
    assert_eq!(
        of(Inputs { request: String::new(), ..inputs() }),
        r#"Sync request: "" ["request"]"#
    );
    assert_eq!(
        of(Inputs { revision: "d".into(), ..inputs() }),
        r#"New commit detected: "d" ["revision"]"#
    );
    assert_eq!(
        of(Inputs { referenced, ..inputs() }),
        r#"Referenced value changed: configRef/size ["configRef/size"]"#
    );
    let first = due(&spec(json!({})), &StackStatus::default(), &inputs(), false, at(0));
    assert_eq!(message(first), "Initial stack update []");
}

#[test]
fn upstreams_record_of_a_run_is_trusted() {
    let status = after(LastUpdate { fingerprint: None, ..last(RunState::Succeeded, 0) });
    assert_eq!(due(&spec(json!({})), &status, &inputs(), false, at(1)), Due::Never);
    let edited = Inputs { generation: 3, ..inputs() };
    assert!(matches!(due(&spec(json!({})), &status, &edited, false, at(1)), Due::Now(..)));
}

#[test]
fn resync_has_a_floor_of_a_minute_and_a_negative_period_turns_it_off() {
    let every = |seconds: i64, now| {
        let spec =
            spec(json!({"continueResyncOnCommitMatch": true, "resyncFrequencySeconds": seconds}));
        due(&spec, &synced(), &inputs(), false, at(now))
    };
    assert_eq!(every(0, 20), Due::After(secs(40)));
    assert_eq!(message(every(5, 60)), "Resync time elapsed: 1m0s []");
    assert_eq!(every(3600, 60), Due::After(secs(3540)));
    assert_eq!(every(-1, 99_999), Due::Never);
    assert!(matches!(every(i64::MAX, 60), Due::After(_)));
}

#[test]
fn retries_triple_and_slow_down_but_do_not_stop() {
    let delay = |fields, failures| retry_delay(&spec(fields), &last(RunState::Failed, failures));
    let plain: Vec<_> =
        [0, 1, 2, 3, 5, u32::MAX].map(|n| delay(json!({}), n).unwrap().as_secs()).into();
    assert_eq!(plain, [10, 30, 90, 900, 2430, 86_400]);
    assert_eq!(delay(json!({"retryMaxBackoffDurationSeconds": 2}), 2), Some(secs(2)));
    assert_eq!(delay(json!({"retryMaxBackoffDurationSeconds": 2}), 3), Some(STALLED_RETRY));
    assert_eq!(delay(json!({"retryLimit": 5}), 3), Some(secs(270)));
    assert_eq!(delay(json!({"retryLimit": 5}), 5), None);
    let status = after(last(RunState::Failed, 0));
    assert_eq!(
        message(due(&spec(json!({})), &status, &inputs(), false, at(10))),
        "Backoff time elapsed: 10s []"
    );
}

#[test]
fn a_lock_or_a_lost_pod_never_stalls() {
    let failure = Some(Failure { reason: FailureReason::UpdateConflict, ..Failure::default() });
    let locked = LastUpdate { failure, ..last(RunState::Failed, 3) };
    assert!(!is_stalled(&spec(json!({})), &locked));
    assert_eq!(retry_delay(&spec(json!({})), &locked), Some(secs(270)));
}

#[test]
fn a_failing_destroy_backs_off_for_ever() {
    let spec = spec(json!({"retryLimit": 0}));
    assert_eq!(
        message(due(&spec, &synced(), &inputs(), true, at(0))),
        "Stack marked for deletion []"
    );
    let status = after(LastUpdate { kind: UpdateType::Destroy, ..last(RunState::Failed, 4) });
    assert_eq!(due(&spec, &status, &inputs(), true, at(10)), Due::After(secs(800)));
}

#[test]
fn a_drift_check_counts_from_the_last_run_or_check() {
    let spec = spec(json!({"driftDetection": {"intervalSeconds": 100}}));
    assert_eq!(message(due(&spec, &synced(), &inputs(), false, at(100))), "Drift check []");
    let drift = Some(Drift { last_check_time: Some(at(100)), ..Drift::default() });
    let checked = StackStatus { drift, ..synced() };
    assert_eq!(due(&spec, &checked, &inputs(), false, at(130)), Due::After(secs(70)));
}

#[test]
fn a_prerequisites_outputs_count_from_when_they_are_first_seen_and_while_it_exists() {
    let seeing =
        |outputs| Inputs { prerequisites: [("net".into(), json!(outputs))].into(), ..inputs() };
    let mut status = synced();
    let mut judge = |inputs: Inputs| {
        inputs.complete(status.last_update.as_mut().unwrap());
        due(&spec(json!({})), &status, &inputs, false, at(1))
    };
    assert_eq!(judge(seeing(1)), Due::Never);
    assert_eq!(judge(inputs()), Due::Never);
    assert_eq!(
        message(judge(seeing(2))),
        r#"Prerequisite's outputs changed: net ["prerequisites.net"]"#
    );
}
