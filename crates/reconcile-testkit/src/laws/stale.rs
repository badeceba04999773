//! Law 3: a version of the object that the server has since replaced deletes nothing.

use tokio::time::sleep;

use super::holdings::Holdings;
use super::{Run, Verdict};
use crate::explore::LaggingProxy;

/// The object is ready at edit 1, and the controller is behind the run's proxy.
pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    let Some(proxy) = run.proxy.clone() else { unreachable!("law 3 asks for a proxy") };
    run.settle().await;
    let held = Holdings::of(run).await;
    proxy.fall_behind(&run.object().await, true);
    run.process().pause();
    run.touch().await;
    run.touch().await;
    let when = "when a watch showed a deletionTimestamp that the server did not have";
    if !deletes_nothing(run, &proxy, &held, when).await? {
        return Ok("it has no watch that could be stale".to_owned());
    }

    // To write what an old spec asks for is no loss, as the next pass puts that right.
    let mut held = Holdings::of(run).await;
    held.effects.clear();
    proxy.fall_behind(&run.object().await, false);
    run.process().pause();
    run.apply(2).await;
    run.apply(1).await;
    let when = "when a watch showed an edit that had been undone";
    deletes_nothing(run, &proxy, &held, when).await?;
    Ok("a stale deletionTimestamp and a stale spec deleted nothing".to_owned())
}

/// Resumes the controller, and returns whether it was shown the stale version.
async fn deletes_nothing(
    run: &mut Run<'_>,
    proxy: &LaggingProxy,
    held: &Holdings,
    when: &str,
) -> Verdict<bool> {
    run.process().resume();
    let (_, plural) = run.id.resource(&run.scope).await;
    let watches = !run.requests().await.verb("watch").resource(&plural).is_empty();
    if watches {
        let shown = async || proxy.has_shown().then_some(()).ok_or("no watch took it".to_owned());
        run.wait(when, shown).await?;
        sleep(run.subject.rest).await;
        run.settle().await;
        held.intact(run, when).await?;
    }
    proxy.catch_up();
    run.touch().await;
    run.edit(1, &format!("{when} and then caught up")).await?;
    run.settle().await;
    held.intact(run, when).await?;
    Ok(watches)
}
