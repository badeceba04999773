//! Law 3: only what the controller made is overwritten or deleted, and only when that is asked for.

use serde_json::Value;

use super::holdings::Holdings;
use super::object::Id;
use super::strangers::{look_alike, plant, spared};
use super::{Run, Verdict, counted, namesakes, stale};

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    run.create().await;
    run.settle().await;
    let held = Holdings::of(run).await;
    assert!(
        !held.is_empty(),
        "law 3 needs a child, an external thing or an effect, and the controller made none",
    );
    let mut seen = Vec::new();
    if held.children.is_empty() {
        run.edit(1, "after an edit").await?;
    } else {
        seen.push(look_alikes(run, &held.children).await?);
        let conflicts = namesakes::before_creation(run, &held.children).await?
            + namesakes::before_an_edit(run).await?;
        seen.push(format!("{} stayed untouched", counted(conflicts, "conflicting object")));
    }
    seen.push(stale::check(run).await?);
    Ok(seen.join("; "))
}

/// It ends with the parent deleted, and the namespace cleared.
async fn look_alikes(run: &mut Run<'_>, children: &[Value]) -> Verdict {
    let mut planted = Vec::new();
    for child in children {
        planted
            .extend(plant(run, look_alike(child, &format!("{}-copy", Id::of(child).name))).await);
    }
    assert!(
        !planted.is_empty(),
        "law 3 needs a child that can be copied, and the controller made {:?}",
        children.iter().map(|child| Id::of(child).to_string()).collect::<Vec<_>>(),
    );
    let copies = planted.len();
    let edited = run.edit(1, "beside copies of its children").await;
    run.settle().await;
    spared(run, &planted, "after an edit").await?;
    edited?;

    let mut pruned = Vec::new();
    for child in children {
        if Id::of(child).find(&run.scope).await.is_none() {
            pruned.push(child);
        }
    }
    if !pruned.is_empty() {
        // Edit 0 brings them back. They change hands while the controller is not looking.
        run.edit(0, "after the edit was undone").await?;
        run.settle().await;
        run.process().kill();
        for child in pruned {
            let id = Id::of(child);
            id.destroy(&run.scope).await;
            planted.extend(plant(run, look_alike(child, &id.name)).await);
        }
        run.apply(1).await;
        run.restart().await?;
        let edited = run.edit(1, "with a former child's name taken").await;
        run.settle().await;
        spared(run, &planted, "when a child of that name was to be pruned").await?;
        edited?;
    }

    run.id.delete(&run.scope).await;
    let gone = run.gone("beside copies of its children").await;
    run.settle().await;
    spared(run, &planted, "when the parent was deleted").await?;
    gone?;
    run.clear_away(&planted).await;
    let (copies, namesakes) =
        (counted(copies, "look-alike"), counted(planted.len() - copies, "namesake"));
    Ok(format!("{copies} and {namesakes} of children outlived edits and deletion"))
}
