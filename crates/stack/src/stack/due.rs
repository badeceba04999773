//! Whether a run is due. Nothing else starts one.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;
use reconcile_core::{fingerprint::Fingerprint, object::Object};
use serde_json::{Value, json};

use crate::{
    api::{FailureReason, LastUpdate, StackSpec, StackStatus, UpdateType, request_of},
    clock::{GoDuration, until},
};

const GENERATION: &str = "generation";
const REQUEST: &str = "request";
const REVISION: &str = "revision";
/// Before a prerequisite's name, it names the input that is its outputs.
pub const PREREQUISITE: &str = "prerequisites.";

const SHORTEST_PERIOD: Duration = Duration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_hours(24);
const DRIFT_INTERVAL: Duration = Duration::from_hours(1);
/// Retries after which a Stack counts as stalled.
const PROMPT_RETRIES: u32 = 3;
/// A stalled Stack waits at least this long, whatever its cap.
const STALLED_RETRY: Duration = Duration::from_mins(15);

/// Everything whose change causes a run.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub generation: i64,
    pub request: String,
    pub revision: String,
    /// The values behind `configRef` and `secretsRef`.
    pub referenced: Fingerprint,
    /// What stands for each prerequisite's outputs, if they are known.
    pub prerequisites: BTreeMap<String, Value>,
}

impl Inputs {
    pub fn of_metadata(stack: &Object) -> Self {
        let generation = stack.generation().unwrap_or_default();
        Self { generation, request: request_of(stack).to_owned(), ..Self::default() }
    }

    /// Those of a finished run. One that upstream's operator made has no record of referenced
    /// values, and is trusted to have seen those of `present`.
    pub fn of(last: &LastUpdate, present: &Fingerprint) -> Self {
        let recorded = last.fingerprint.as_deref().and_then(|text| text.parse().ok());
        Self {
            generation: last.generation,
            request: last.reconcile_request.clone(),
            revision: last.last_attempted_commit.clone(),
            referenced: recorded.unwrap_or_else(|| present.clone()),
            prerequisites: BTreeMap::new(),
        }
    }

    /// Completes the record of a run that an earlier operator made, which is trusted to have seen
    /// these inputs.
    pub fn complete(&self, last: &mut LastUpdate) {
        let mut earlier = Self::of(last, &self.referenced);
        let (recorded, none) = (earlier.referenced.clone(), Fingerprint::default());
        let names = recorded.changed_since(&none);
        earlier.prerequisites.clone_from(&self.prerequisites);
        earlier.prerequisites.retain(|name, _| !names.contains(&&*format!("{PREREQUISITE}{name}")));
        if last.fingerprint.is_none() || !earlier.prerequisites.is_empty() {
            last.fingerprint = Some(earlier.fingerprint().to_string());
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let add =
            |all: Fingerprint, (name, outputs)| all.with(&format!("{PREREQUISITE}{name}"), outputs);
        (self.prerequisites.iter().fold(self.referenced.clone(), add))
            .with(GENERATION, &json!(self.generation))
            .with(REQUEST, &json!(self.request))
            .with(REVISION, &json!(self.revision))
    }
}

/// Why a run is due. It displays as the Update's message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Initial,
    Generation(i64),
    Request(String),
    Deletion,
    Revision(String),
    ReferencedValue(String),
    PrerequisiteOutputs(String),
    OutputsLost,
    Resync(Duration),
    Retry(Duration),
    DriftCheck,
    Drift,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Initial => f.write_str("Initial stack update"),
            Self::Generation(generation) => write!(f, "New stack generation: {generation}"),
            Self::Request(request) => write!(f, "Sync request: {request:?}"),
            Self::Deletion => f.write_str("Stack marked for deletion"),
            Self::Revision(revision) => write!(f, "New commit detected: {revision:?}"),
            Self::ReferencedValue(input) => write!(f, "Referenced value changed: {input}"),
            Self::PrerequisiteOutputs(name) => write!(f, "Prerequisite's outputs changed: {name}"),
            Self::OutputsLost => f.write_str("Outputs Secret deleted"),
            Self::Resync(period) => write!(f, "Resync time elapsed: {}", GoDuration(*period)),
            Self::Retry(delay) => write!(f, "Backoff time elapsed: {}", GoDuration(*delay)),
            Self::DriftCheck => f.write_str("Drift check"),
            Self::Drift => f.write_str("Drift detected"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Due {
    /// For this cause, with the names of the inputs that changed.
    Now(Cause, Vec<String>),
    After(Duration),
    /// Not until an input changes.
    Never,
}

pub fn due(
    spec: &StackSpec,
    status: &StackStatus,
    inputs: &Inputs,
    deleting: bool,
    now: Timestamp,
) -> Due {
    let Some(last) = &status.last_update else {
        return Due::Now(if deleting { Cause::Deletion } else { Cause::Initial }, Vec::new());
    };
    if deleting && last.kind != UpdateType::Destroy {
        return Due::Now(Cause::Deletion, Vec::new());
    }
    let (present, earlier) =
        (inputs.fingerprint(), Inputs::of(last, &inputs.referenced).fingerprint());
    let mut changed = present.changed_since(&earlier);
    // A prerequisite that has gone has not changed its outputs.
    changed.retain(|input| {
        input.strip_prefix(PREREQUISITE).is_none_or(|name| inputs.prerequisites.contains_key(name))
    });
    let cause = if changed.contains(&GENERATION) {
        Some(if deleting { Cause::Deletion } else { Cause::Generation(inputs.generation) })
    } else if changed.contains(&REQUEST) {
        Some(Cause::Request(inputs.request.clone()))
    } else if changed.contains(&REVISION) {
        Some(Cause::Revision(inputs.revision.clone()))
    } else {
        changed.first().map(|&input| match input.strip_prefix(PREREQUISITE) {
            Some(name) => Cause::PrerequisiteOutputs(name.to_owned()),
            None => Cause::ReferencedValue(input.to_owned()),
        })
    };
    if let Some(cause) = cause {
        return Due::Now(cause, changed.into_iter().map(str::to_owned).collect());
    }
    let nearest = timers(spec, status, last)
        .into_iter()
        .map(|(since, wait, cause)| (until(since, wait, now), cause))
        .min_by_key(|(left, _)| *left);
    match nearest {
        Some((Duration::ZERO, cause)) => Due::Now(cause, Vec::new()),
        Some((left, _)) => Due::After(left),
        None => Due::Never,
    }
}

/// Each running timer's start, length and cause.
fn timers(
    spec: &StackSpec,
    status: &StackStatus,
    last: &LastUpdate,
) -> Vec<(Option<Timestamp>, Duration, Cause)> {
    let finished = last.last_resync_time;
    if !last.succeeded() {
        return retry_delay(spec, last)
            .map(|d| (finished, d, Cause::Retry(d)))
            .into_iter()
            .collect();
    }
    let resync = period(spec).filter(|_| spec.continue_resync_on_commit_match);
    let drift = drift_timer(spec, status).map(|(since, wait)| (since, wait, Cause::DriftCheck));
    resync
        .map(|period| (finished, period, Cause::Resync(period)))
        .into_iter()
        .chain(drift)
        .collect()
}

fn drift_timer(spec: &StackSpec, status: &StackStatus) -> Option<(Option<Timestamp>, Duration)> {
    let seconds = spec.drift_detection.as_ref()?.interval_seconds;
    let finished = status.last_update.as_ref().and_then(|last| last.last_resync_time);
    let checked = status.drift.as_ref().and_then(|drift| drift.last_check_time);
    let interval = seconds.map_or(DRIFT_INTERVAL, |seconds| Duration::from_secs(seconds.into()));
    Some((checked.max(finished), interval))
}

pub fn until_drift_check(
    spec: &StackSpec,
    status: &StackStatus,
    now: Timestamp,
) -> Option<Duration> {
    drift_timer(spec, status).map(|(since, interval)| until(since, interval, now))
}

/// The time between branch polls and between resyncs, unless they are turned off.
pub fn period(spec: &StackSpec) -> Option<Duration> {
    let seconds = u64::try_from(spec.resync_frequency_seconds).ok()?;
    Some(Duration::from_secs(seconds).max(SHORTEST_PERIOD))
}

/// How long after a failed run the next one starts, unless `retryLimit` is spent.
pub fn retry_delay(spec: &StackSpec, last: &LastUpdate) -> Option<Duration> {
    if !is_always_retried(last) && spec.retry_limit.is_some_and(|n| last.failures >= n) {
        return None;
    }
    let seconds = u64::try_from(spec.retry_max_backoff_duration_seconds).ok().filter(|s| *s > 0);
    let cap = seconds.map_or(LONGEST_RETRY, Duration::from_secs);
    let delay = FIRST_RETRY.saturating_mul(3_u32.saturating_pow(last.failures)).min(cap);
    Some(if is_stalled(spec, last) { delay.max(STALLED_RETRY) } else { delay })
}

/// Whether a failed run has been retried so often that someone should look. Failures that say
/// nothing about the program, such as a lock or a lost pod, never count as that.
pub fn is_stalled(spec: &StackSpec, last: &LastUpdate) -> bool {
    let transient = last.failure.as_ref().is_some_and(|failure| failure.reason.is_transient());
    match spec.retry_limit {
        _ if is_always_retried(last) => false,
        _ if has_pending_creates(last) => true,
        Some(limit) => last.failures >= limit,
        None => last.failures >= PROMPT_RETRIES && !transient,
    }
}

/// Whether it was refused because it might make a resource twice. Only a person can settle that.
pub fn has_pending_creates(last: &LastUpdate) -> bool {
    last.failure.as_ref().is_some_and(|failure| failure.reason == FailureReason::PendingCreates)
}

/// Nothing but a destroy would release its Stack. And an up whose plan was lost has not been tried:
/// its retry only makes another plan.
fn is_always_retried(last: &LastUpdate) -> bool {
    let reason = last.failure.as_ref().map(|failure| failure.reason);
    last.kind == UpdateType::Destroy || reason == Some(FailureReason::PlanLost)
}

#[cfg(test)]
mod tests;
