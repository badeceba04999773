//! Does an operation, and clears from its way what earlier runs provably left behind.

use pulumi_driver::processes::is_live_cli;
use pulumi_driver::{Error, LockHolder, Operation, Options, Report, Stack, Unsettled};

use super::Job;
use crate::protocol::{Change, DeadRun, MAX_LISTED, Outcome};

/// How providers say that a resource does not exist.
const MISSING: [&str; 4] = ["not found", "notfound", "does not exist", "no such file"];
const ROOT_RESOURCE: &str = "**::pulumi:pulumi:Stack::**";

/// Whether an up may go ahead. If not, `outcome` lists the creates that it might repeat.
///
/// A create that was cut short has no id, so its provider cannot be asked whether it exists.
pub(super) async fn settle_creates(
    job: &Job,
    stack: Stack<'_>,
    outcome: &mut Outcome,
) -> Result<bool, Error> {
    let clear_pending_creates = job.request.recovery.clear_pending_creates;
    let pending = async || {
        let Unsettled { pending_creates: mut urns, pending_but_present, .. } =
            stack.unsettled().await?;
        // Without a dead run to have begun a replacement, it is an old entry, and was made again.
        if job.dead_runs.is_empty() && !clear_pending_creates {
            urns.retain(|urn| !pending_but_present.contains(urn));
        }
        urns.truncate(MAX_LISTED);
        Ok::<_, Error>(urns)
    };
    let before = pending().await?;
    if before.is_empty() {
        return Ok(true);
    }
    // They may be those of a run in progress, which only the lock can tell. This reads no resource.
    let refresh = Operation::Refresh { clear_pending_creates };
    let options = Options { targets: vec![ROOT_RESOURCE.to_owned()], ..Options::default() };
    let refreshed = past_dead_locks(job, stack, refresh, &options, outcome).await;
    outcome.counts.clear();
    if !matches!(refreshed, Ok(_) | Err(Error::Failed { .. })) {
        return refreshed.map(|_| false);
    }
    outcome.pending_creates = pending().await?;
    if clear_pending_creates && outcome.pending_creates.is_empty() {
        let forgot = |urn| format!("forgot the interrupted creation of {urn}; it may exist");
        outcome.warnings.extend(before.iter().map(forgot));
    } else if clear_pending_creates {
        refreshed?;
    }
    Ok(outcome.pending_creates.is_empty())
}

pub(super) async fn operate(
    job: &Job,
    stack: Stack<'_>,
    operation: Operation<'_>,
    outcome: &mut Outcome,
) -> Result<Report, Error> {
    let options = &job.request.options;
    let writes = !matches!(operation, Operation::Preview { .. } | Operation::PreviewRefresh);
    let mut verdict = past_dead_locks(job, stack, operation, options, outcome).await;
    let unclean = matches!(verdict, Err(Error::Failed { .. })) || outcome.released_lock;
    if !writes || !(unclean || verdict.is_ok() && !job.dead_runs.is_empty()) {
        return verdict;
    }
    // This only adds to the report, so its failure must not replace the operation's verdict.
    let Ok(unsettled) = stack.unsettled().await else { return verdict };
    if let Err(Error::Failed { message, resource: Some(urn) }) = &verdict
        && matches!(operation, Operation::Up { plan: None })
        && unsettled.pending_replacements.contains(urn)
        && MISSING.iter().any(|words| message.to_lowercase().contains(words))
        && stack.forget(urn).await.is_ok()
    {
        outcome.warnings.push(format!("forgot {urn}, which an earlier run deleted to replace it"));
        verdict = past_dead_locks(job, stack, operation, options, outcome).await;
    }
    outcome.pending_creates = unsettled.pending_creates.into_iter().take(MAX_LISTED).collect();
    verdict
}

async fn past_dead_locks(
    job: &Job,
    stack: Stack<'_>,
    operation: Operation<'_>,
    options: &Options,
    outcome: &mut Outcome,
) -> Result<Report, Error> {
    let (mut report, mut verdict) = stack.run(operation, options).await;
    let lives = |holder: &LockHolder| holder.host == crate::host() && is_live_cli(holder.pid);
    if let Err(Error::Locked { holders, .. }) = &verdict
        && are_ours(holders, &job.dead_runs)
        && !holders.iter().any(lives)
    {
        // No one else can have locked the stack since: the dead lock kept them out.
        stack.break_locks().await?;
        tracing::info!(stack = job.request.stack, "released the lock of a dead run");
        outcome.released_lock = true;
        (report, verdict) = stack.run(operation, options).await;
    }
    absorb(&report, outcome);
    // The state lists these too, but a stopped run cannot read it.
    if matches!((operation, &verdict), (Operation::Up { .. }, Err(Error::Stopped))) {
        outcome.pending_creates =
            report.unfinished_creates.iter().take(MAX_LISTED).cloned().collect();
    }
    outcome.refresh_failed =
        options.refresh && !report.past_refresh && matches!(verdict, Err(Error::Failed { .. }));
    verdict.map(|()| report)
}

/// Breaking a lock breaks them all, so each must have been taken during a dead run, on its host.
fn are_ours(holders: &[LockHolder], dead_runs: &[DeadRun]) -> bool {
    let took = |run: &DeadRun, holder: &LockHolder| {
        let during = run.started.as_second()..=run.ended.as_second();
        run.host == holder.host && during.contains(&holder.since.as_second())
    };
    !holders.is_empty()
        && holders.iter().all(|holder| dead_runs.iter().any(|run| took(run, holder)))
}

fn absorb(report: &Report, outcome: &mut Outcome) {
    let changes = report.changes.iter().take(MAX_LISTED).cloned();
    outcome.changes = changes.map(|step| Change { op: step.op, urn: step.urn }).collect();
    outcome.counts = report.counts.clone().into_iter().take(MAX_LISTED).collect();
    outcome.permalink.clone_from(&report.permalink);
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn every_lock_must_match_a_dead_run_in_host_and_time() {
        let at = |millis| Timestamp::from_millisecond(millis).unwrap();
        let dead = [DeadRun { host: "pod".into(), started: at(10_500), ended: at(20_000) }];
        let lock = |host: &str, millis| LockHolder { host: host.into(), pid: 1, since: at(millis) };
        assert!(are_ours(&[lock("pod", 10_000), lock("pod", 20_000)], &dead));
        assert!(!are_ours(&[], &dead));
        for stranger in [lock("laptop", 15_000), lock("pod", 9_000), lock("pod", 21_000)] {
            assert!(!are_ours(&[lock("pod", 15_000), stranger], &dead));
        }
    }
}
