//! Law 6: a secret shows nowhere but in a Secret's data.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use super::command_lines::CommandLines;
use super::history::{collection, versions};
use super::{Canary, Run, Verdict};

/// What was public at some time during the trial.
#[derive(Default)]
struct Seen {
    objects: Vec<Value>,
    texts: Vec<(&'static str, String)>,
}

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    let rotated = Canary::new();
    let Some(rotation) = run.subject.secret_holding(&rotated) else {
        panic!("law 6 needs a secret: name the controller's input with `Subject::secret`");
    };
    let mut seen = Seen::default();
    let lived = live(run, rotation, &mut seen).await;

    seen.texts.push(("the log", run.process().log()));
    seen.texts.push(("a request's URL", run.requests().await.to_string()));
    let mut calls = run.calls();
    calls.retain(|call| !call.starts_with("create") && !call.starts_with("update"));
    seen.texts.push(("an external call that is no create or update", calls.join("\n")));
    let mut leaks = BTreeSet::new();
    for canary in [&run.canary, &rotated] {
        leaks.extend(seen.objects.iter().filter_map(|object| canary.leak_in_object(object)));
        leaks.extend(seen.texts.iter().filter_map(|(place, text)| canary.leak_in(place, text)));
    }
    if !leaks.is_empty() {
        return Err(Vec::from_iter(leaks).join("\n  "));
    }
    lived?;
    Ok(format!(
        "no trace of 2 canaries in {} versions of objects, the log, metrics, URLs or command lines",
        seen.objects.len(),
    ))
}

/// Takes the object from creation to deletion.
async fn live(run: &mut Run<'_>, rotation: Value, seen: &mut Seen) -> Verdict<()> {
    let commands = CommandLines::sample(run.process().id());
    let life = async {
        run.create().await;
        run.scope.apply(rotation).await;
        run.edit(1, "after the Secret was rotated").await?;
        run.settle().await;
        seen.objects.extend(run.scope.everything().await);
        // Error messages are where secrets leak most.
        if let Some(unreachable) = run.unreachable() {
            unreachable(&run.trial, true);
            let mark = run.audit.mark();
            run.apply(2).await;
            run.let_react(mark).await;
            unreachable(&run.trial, false);
        }
        seen.texts.push(("the metrics", run.metrics().await));
        run.id.delete(&run.scope).await;
        run.gone("after its deletion").await
    };
    let lived = life.await;
    seen.texts.push(("the metrics", run.metrics().await));
    seen.texts.push(("a command line", commands.finish()));
    let since = run.inputs.last().and_then(|secret| secret["metadata"]["resourceVersion"].as_str());
    let written: BTreeSet<_> = run.requests().await.mutating().iter().map(collection).collect();
    let versions = written.iter().map(|url| versions(run, url, since.unwrap_or_default()));
    seen.objects.extend(join_all(versions).await.concat());
    lived
}
