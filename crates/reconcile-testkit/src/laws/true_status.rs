//! Law 9: the object is ready only while what it asks for exists, and otherwise says why.

use serde_json::Value;

use super::external::Switch;
use super::freeze::{REFUSAL, freeze, thaw};
use super::history::versions;
use super::object::{Id, is_terminating, says, uid};
use super::{Run, Verdict};

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    let mut tried = Vec::new();
    if let Some(unreachable) = run.unreachable() {
        begins_in_an_outage(run, unreachable).await?;
        tried.push("the external system was unreachable");
    }
    run.create().await;
    run.settle().await;
    if has_an_edit_refused(run).await? {
        tried.push("an edit was refused");
    }
    if let Some(child) = run.children().await.first() {
        misses(run, child).await?;
        tried.push("a child was missing");
    }
    if let Some(child) = run.children().await.last() {
        waits_out(run, child).await?;
        tried.push("a child was terminating");
    }
    assert!(
        !tried.is_empty(),
        "law 9 needs a child, an edit that writes to another object, or `External::unreachable`",
    );
    Ok(format!("the status was true while {}", tried.join(", while ")))
}

async fn begins_in_an_outage(run: &mut Run<'_>, unreachable: &Switch) -> Verdict<()> {
    let cause = run.subject.external.as_ref().map_or("", |external| &external.outage_says);
    let when = "created while the external system is unreachable";
    unreachable(&run.trial, true);
    let created = run.apply(0).await;
    let explained = explains(run, cause, when).await;
    let never_ready = was_never_ready(run, &created, when).await;
    run.process().kill();
    unreachable(&run.trial, false);
    never_ready.and(explained)?;
    recovers(run, 0, "after the external system came back").await
}

/// Returns whether the edit needed a write that could be refused.
async fn has_an_edit_refused(run: &mut Run<'_>) -> Verdict<bool> {
    let when = "with its writes refused by an admission policy";
    freeze(run).await;
    let mark = run.audit.mark();
    let edited = run.apply(1).await;
    let explained = explains(run, REFUSAL, when).await;
    let never_ready = was_never_ready(run, &edited, when).await;
    let writes = run.requests_since(mark).await.mutating();
    let refused = writes.iter().any(|write| write.code == Some(403));
    thaw(run).await;
    if refused {
        never_ready?;
    }
    explained?;
    recovers(run, 1, "after the admission policy was lifted").await?;
    Ok(refused)
}

async fn misses(run: &mut Run<'_>, child: &Value) -> Verdict<()> {
    let id = Id::of(child);
    freeze(run).await;
    id.destroy(&run.scope).await;
    let when = format!("with {id} deleted and its return refused by an admission policy");
    let noticed = run.wait(&when, async || admits(run, REFUSAL).await).await;
    thaw(run).await;
    noticed?;
    recovers(run, 1, &format!("once {id} could be made again")).await
}

async fn waits_out(run: &Run<'_>, child: &Value) -> Verdict<()> {
    let (id, wanted) = (Id::of(child), run.children().await.len());
    id.hold(&run.scope).await;
    id.delete(&run.scope).await;
    let noticed = async || {
        let live = |other: &&Value| !is_terminating(other) && uid(other) != uid(child);
        let is_replaced = run.children().await.iter().filter(live).count() >= wanted;
        if is_replaced { Ok(()) } else { admits(run, &id.name).await }
    };
    run.wait(&format!("with {id} terminating"), noticed).await?;
    id.release(&run.scope).await;
    run.edit(1, &format!("after {id} had gone")).await.map(drop)
}

/// Waits for the controller's verdict on a new generation, which is to be ready or to name `cause`.
async fn explains(run: &Run<'_>, cause: &str, when: &str) -> Verdict<()> {
    let judged = async || {
        if (run.subject.is_ready)(&run.object().await) { Ok(()) } else { admits(run, cause).await }
    };
    run.wait(when, judged).await
}

async fn admits(run: &Run<'_>, cause: &str) -> Verdict<()> {
    let object = run.object().await;
    if (run.subject.is_ready)(&object) {
        Err(format!("{} is still ready", run.id))
    } else if says(&object, cause) {
        Ok(())
    } else {
        Err(format!("no condition says {cause:?}, in the status {}", object["status"]))
    }
}

/// Looks at every version since `applied`, as one moment of readiness is enough to start a rollout.
async fn was_never_ready(run: &Run<'_>, applied: &Value, when: &str) -> Verdict<()> {
    run.settle().await;
    let api = run.scope.api(&run.id.api_version, &run.id.kind).await;
    let since = applied["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    let versions = versions(run, api.resource_url(), since).await;
    let is_ready = |version: &&Value| {
        uid(version) == uid(applied)
            && version["metadata"]["generation"] == applied["metadata"]["generation"]
            && (run.subject.is_ready)(version)
    };
    versions.iter().find(is_ready).map_or(Ok(()), |version| {
        Err(format!("{when}, {} was ready, with the status {}", run.id, version["status"]))
    })
}

/// A restart spares the wait for the controller's next retry.
async fn recovers(run: &mut Run<'_>, edit: usize, when: &str) -> Verdict<()> {
    run.restart().await?;
    run.edit(edit, when).await?;
    run.settle().await;
    Ok(())
}
