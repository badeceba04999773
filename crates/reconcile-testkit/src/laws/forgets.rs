//! Law 5: what is gone is made again, and what cannot be seen is not.

use serde_json::Value;
use tokio::time::sleep;

use super::external::Switch;
use super::object::{Id, is_terminating};
use super::{External, Run, Verdict, counted};

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    run.create().await;
    run.settle().await;
    let (children, things) = (run.children().await, run.things().len());
    assert!(
        !children.is_empty() || things > 0,
        "law 5 needs a child or an external thing, and the controller made neither",
    );
    for child in &children {
        comes_back(run, child).await?;
    }

    let mut outages = 0;
    if let Some(external) = &run.subject.external {
        for (state, switch) in
            [("unreadable", run.unreadable()), ("unreachable", run.unreachable())]
        {
            if let Some(switch) = switch {
                outages += 1;
                sits_out(run, external, (state, switch), outages).await?;
            }
        }
        is_made_again(run, external, outages + 1).await?;
    }
    Ok(format!(
        "{} and {} came back, and {} made nothing twice",
        counted(children.len(), "child object"),
        counted(things, "external thing"),
        counted(outages, "outage"),
    ))
}

/// It counts objects of the kind, because the replacement may have a generated name.
async fn comes_back(run: &Run<'_>, child: &Value) -> Verdict<()> {
    let id = Id::of(child);
    let live = async || {
        let objects = run.scope.list(&id.api_version, &id.kind).await;
        objects.iter().filter(|object| !is_terminating(object)).count()
    };
    let before = live().await;
    id.delete(&run.scope).await;
    let restored = async || {
        if live().await >= before { Ok(()) } else { Err("it is still missing".to_owned()) }
    };
    run.wait(&format!("after the child {id} was deleted"), restored).await
}

async fn sits_out(
    run: &mut Run<'_>,
    external: &External,
    (state, switch): (&str, &Switch),
    edit: usize,
) -> Verdict<()> {
    run.settle().await;
    let (before, creates) = (run.things(), external.creates(&run.trial));
    switch(&run.trial, true);
    run.restart().await?;
    sleep(run.subject.rest).await;
    // Counted before the edit, which may call for a new thing in place of an old one.
    let repeats = external.creates(&run.trial).saturating_sub(creates);
    run.apply(edit).await;
    run.settle().await;
    switch(&run.trial, false);
    let when = format!("after the external system was {state}");
    if repeats > 0 {
        return Err(format!(
            "{when}, it had got {repeats} more creates, though {before:?} existed"
        ));
    }
    // A restart spares the wait for its next retry.
    run.restart().await?;
    run.edit(edit, &when).await?;
    run.wait(&when, async || as_many_as(run, &before)).await
}

async fn is_made_again(run: &mut Run<'_>, external: &External, edit: usize) -> Verdict<()> {
    run.settle().await;
    let before = run.things();
    for id in &before {
        (external.remove)(&run.trial, id);
    }
    // Nothing tells a controller of that, so it gets two occasions to look.
    run.restart().await?;
    let when = format!("after {before:?} was removed, a restart and an edit");
    run.edit(edit, &when).await?;
    run.wait(&when, async || as_many_as(run, &before)).await
}

fn as_many_as(run: &Run<'_>, before: &[String]) -> Verdict<()> {
    match run.things() {
        now if now.len() == before.len() => Ok(()),
        now => Err(format!("the external things are {now:?}, where they were {before:?}")),
    }
}
