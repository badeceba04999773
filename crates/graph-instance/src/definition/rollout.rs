//! Leads a definition's rollout: admits instances to the newest revision, and says how far it is.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use reconcile_core::{
    driver::{Context, Pass},
    object::{ApiError, Key},
    status::{Conditions, Truth},
};
use serde_json::json;

use super::{Definitions, fleet::Fleet};
use crate::{
    api::RolloutStatus,
    names::annotation,
    rollout::{Marks, Policy, Progress, ROLLED_OUT, Stage},
};

/// However fast instances change, their counts are written no more often than this.
const COUNTS_EVERY: Duration = Duration::from_secs(3);
const CONCURRENT_ADMISSIONS: usize = 16;
const CULPRITS_NAMED: usize = 3;
/// An instance's own message may take 32 KiB.
const CAUSE_CHARACTERS: usize = 300;

/// Returns the revisions that must be kept. Nothing is reported unless `instances_report` theirs.
pub async fn lead(
    pass: &mut Pass<Definitions>,
    policy: &Policy,
    fleet: &mut Fleet,
    instances_report: bool,
) -> Result<BTreeSet<i64>, ApiError> {
    let wave_label = policy.rollout.as_ref().and_then(|rollout| rollout.wave_label.as_deref());
    fleet.refresh(wave_label).await?;
    let progress = Progress::assess(policy, &fleet.instances, pass.object(), Timestamp::now());
    if !instances_report {
        return Ok(progress.in_use);
    }
    admit(pass, policy, fleet, &progress.admit).await?;
    if let Some(deadline) = progress.deadline {
        pass.requeue_after(deadline);
    }

    let Progress { status, stage, culprits, mut in_use, .. } = progress;
    let message = message(stage, &status, &culprits, fleet, wave_label);
    let stands =
        pass.object().current_condition(ROLLED_OUT).is_some_and(|old| old.reason == stage.as_str())
            && pass.status.rollout.as_ref().is_some_and(|old| old.revision == status.revision);
    let wait = pass.state.counted.and_then(|at| COUNTS_EVERY.checked_sub(at.elapsed()));
    if let Some(wait) = wait.filter(|_| stands) {
        pass.conditions.keep(ROLLED_OUT);
        pass.requeue_after(wait);
    } else {
        // Others fall back on it, so some instance must have been ready on it.
        let is_proven = status.ready > 0
            || policy.rollout.is_none()
            || pass.status.last_rolled_out_revision.is_none();
        if stage == Stage::Complete && is_proven {
            pass.status.last_rolled_out_revision = Some(status.revision);
        }
        // Otherwise each new instance would cost a write here, also where no rollout was asked for.
        let status = Some(status).filter(|_| stage != Stage::Complete || policy.rollout.is_some());
        if pass.status.rollout != status {
            pass.state.counted = Some(Instant::now());
        }
        pass.status.rollout = status;
        pass.conditions.set(ROLLED_OUT, stage.truth(), stage.as_str(), &message);
    }
    // New instances fall back on it, and so does `undo`.
    in_use.extend(pass.status.last_rolled_out_revision.filter(|_| policy.rollout.is_some()));
    Ok(in_use)
}

pub fn report_complete(conditions: &mut Conditions, revision: i64) {
    conditions.set(ROLLED_OUT, Truth::True, Stage::Complete.as_str(), &complete(revision));
}

fn complete(revision: i64) -> String {
    format!("revision {revision} has been rolled out")
}

/// The order is fixed and each write demands the version that was judged. So a leader whose cache
/// is behind picks the same instances again, and not more.
async fn admit(
    context: &Context,
    policy: &Policy,
    fleet: &mut Fleet,
    keys: &[Key],
) -> Result<(), ApiError> {
    let objects = fleet.cache.objects().with_client(context.client());
    // The hash comes along, so that the instance needs no write of its own to record it.
    let patch = json!({"metadata": {"annotations": {
        annotation::ADMITTED: policy.ticket(),
        annotation::REVISION_HASH: policy.hash_to_record(policy.newest, &Marks::default()),
    }}});
    let instances: Vec<_> = keys.iter().filter_map(|key| fleet.cache.get(key)).collect();
    let writes: Vec<_> = instances.iter().map(|it| objects.update(it, patch.clone())).collect();
    let results: Vec<_> = stream::iter(writes).buffered(CONCURRENT_ADMISSIONS).collect().await;
    keys.iter().cloned().for_each(|key| fleet.reread(key));
    // The change that got in the way causes another pass.
    let mut failures = results.into_iter().filter_map(Result::err);
    failures.find(|error| !error.is_conflict() && !error.is_not_found()).map_or(Ok(()), Err)
}

fn message(
    stage: Stage,
    status: &RolloutStatus,
    culprits: &[Key],
    fleet: &Fleet,
    wave_label: Option<&str>,
) -> String {
    let RolloutStatus { revision, instances, updated, ready, failing, held, .. } = status;
    let mut counts =
        format!("revision {revision}: {updated} of {instances} instances updated, {ready} ready");
    for (count, word) in [(failing, "failing"), (held, "pinned or suspended")] {
        counts.extend((*count > 0).then(|| format!(", {count} {word}")));
    }
    counts.extend(status.wave.as_ref().map(|wave| format!(", in wave {wave:?}")));
    let cause = |key: &Key| {
        let instance = fleet.cache.get(key)?;
        if stage == Stage::UnknownWave {
            return Some(format!("{instance} is in wave {:?}", instance.label(wave_label?)?));
        }
        let conditions = ["ResourcesReady", "Ready"].into_iter().filter(|it| !instance.is_true(it));
        let why = conditions
            .filter_map(|it| instance.find_condition(it))
            .map(|it| it.message)
            .find(|it| !it.is_empty());
        let why = why.or_else(|| instance.annotation(annotation::PIN).map(|_| "it is pinned"));
        Some(format!(
            "{instance}: {:.CAUSE_CHARACTERS$}",
            why.unwrap_or("it has not reported on this revision")
        ))
    };
    let causes =
        culprits.iter().take(CULPRITS_NAMED).filter_map(cause).collect::<Vec<_>>().join("; ");
    match stage {
        Stage::Complete => complete(*revision),
        Stage::Halted | Stage::InstancesFailing => {
            format!("{counts}. Edit the definition, or undo the rollout. {causes}")
        }
        Stage::UnknownWave if culprits.is_empty() => {
            format!(
                "{counts}. No instance has the label {:?}, which spec.rollout.waveLabel names",
                wave_label.unwrap_or_default()
            )
        }
        Stage::UnknownWave => format!("{counts}. {causes}, which spec.rollout.waves does not list"),
        Stage::AwaitingManualUpdate => {
            format!("{counts}. Move the rest with the annotation {}", annotation::PIN)
        }
        Stage::Paused => format!("{counts}. spec.rollout.paused is set"),
        Stage::Progressing | Stage::NotStarted => counts,
    }
}
