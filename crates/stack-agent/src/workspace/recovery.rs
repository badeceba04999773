//! Does an operation, and clears from its way what earlier runs provably left behind.

use pulumi_driver::processes::is_live_cli;
use pulumi_driver::{Error, LockHolder, Operation, Options, Report, Stack};

use super::Job;
use crate::protocol::{Change, DeadRun, MAX_LISTED, Outcome};

/// How providers say that a resource does not exist.
const MISSING: [&str; 4] = ["not found", "notfound", "does not exist", "no such file"];

pub(super) async fn operate(
    job: &Job,
    stack: Stack<'_>,
    operation: Operation<'_>,
    outcome: &mut Outcome,
) -> Result<Report, Error> {
    let options = &job.request.options;
    let writes = !matches!(operation, Operation::Preview { .. } | Operation::PreviewRefresh);
    if writes && job.request.recovery.clear_pending_creates {
        let clear = Operation::Refresh { clear_pending_creates: true };
        past_dead_locks(job, stack, clear, &Options::default(), outcome).await?;
    }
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
