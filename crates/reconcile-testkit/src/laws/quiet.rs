//! Law 1: with inputs unchanged, nothing is written.

use tokio::time::sleep;

use super::{Run, Verdict};
use crate::Mark;

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    run.create().await;
    run.settle().await;
    let (mark, calls) = (run.audit.mark(), run.calls().len());
    stays_quiet(run, mark, calls, "at rest").await?;
    run.restart().await?;
    // While it still fills its caches, its silence means nothing.
    run.pause(|_| true).await;
    let reads = stays_quiet(run, mark, calls, "after a restart").await?;
    // A controller that has stopped working is silent too.
    run.edit(1, "after the silence and an edit").await?;
    let rest = run.subject.rest;
    Ok(format!("0 writes and {reads} reads in {rest:?} at rest, a restart and {rest:?} more"))
}

/// Rests, and returns the number of reads since `mark`.
async fn stays_quiet(run: &Run<'_>, mark: Mark, calls: usize, when: &str) -> Verdict<usize> {
    sleep(run.subject.rest).await;
    let requests = run.requests_since(mark).await;
    let writes = requests.mutating();
    if !writes.is_empty() {
        return Err(format!("{when}, with no input changed, the controller sent {writes}"));
    }
    let changes: Vec<_> =
        run.calls().into_iter().skip(calls).filter(|call| !call.starts_with("read")).collect();
    if !changes.is_empty() {
        return Err(format!("{when}, with no input changed, the external system got {changes:?}"));
    }
    Ok(requests.len())
}
