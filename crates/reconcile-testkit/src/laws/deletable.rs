//! Law 4: teardown needs recorded state only.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::object::Id;
use super::{Run, Verdict, counted};

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    run.create().await;
    run.settle().await;
    let things = run.things();
    assert!(
        run.subject.external.is_none() || !things.is_empty(),
        "{} is ready, but `External` lists nothing",
        run.id,
    );
    run.process().kill();
    let before = run.id.find(&run.scope).await.unwrap_or_default();
    let mut lacking = Vec::new();
    for input in run.local_inputs() {
        let id = Id::of(input);
        id.destroy(&run.scope).await;
        lacking.push(format!("{id} deleted"));
    }
    run.id.delete(&run.scope).await;

    if let Some(unreachable) = run.unreachable() {
        unreachable(&run.trial, true);
        run.restart().await?;
        let when = "deleted while the external system is unreachable";
        let explained = run.wait(when, async || explains_or_goes(run, &before).await).await;
        run.settle().await;
        run.process().kill();
        unreachable(&run.trial, false);
        explained?;
        if run.id.find(&run.scope).await.is_none() {
            return Err(format!("{when}, {} went and left {:?} behind", run.id, run.things()));
        }
    }

    if let Some(unreadable) = run.unreadable() {
        unreadable(&run.trial, true);
        lacking.push("the external system unreadable".to_owned());
    }
    lacking.push("the controller restarted".to_owned());
    let when = format!("with {}", lacking.join(" and "));
    run.restart().await?;
    let gone = run.gone(&when).await;
    if let Some(unreadable) = run.unreadable() {
        unreadable(&run.trial, false);
    }
    gone?;
    match run.things() {
        left if left.is_empty() => {
            Ok(format!("{when}, it went with {}", counted(things.len(), "external thing")))
        }
        left => Err(format!("{when}, {} went and left {left:?} behind", run.id)),
    }
}

async fn explains_or_goes(run: &Run<'_>, before: &Value) -> Verdict<()> {
    let Some(object) = run.id.find(&run.scope).await else { return Ok(()) };
    let warns = |event: &Value| {
        event["type"] == "Warning" && event["involvedObject"]["uid"] == object["metadata"]["uid"]
    };
    let says_more = !words(&object["status"]).is_subset(&words(&before["status"]));
    if says_more || run.scope.list("v1", "Event").await.iter().any(warns) {
        return Ok(());
    }
    Err(format!("{} stays, and neither its status nor a Warning says why", run.id))
}

/// The texts in a status. A new generation or time explains nothing.
fn words(value: &Value) -> BTreeSet<&str> {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_err() => BTreeSet::from([&**text]),
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Object(fields) => fields.values().flat_map(words).collect(),
        _ => BTreeSet::new(),
    }
}
