//! Law 3: only what the controller made is deleted.

use serde_json::{Value, json};

use super::object::{Id, is_owned_by, is_terminating};
use super::{Run, Verdict, counted};

const STRANGER: &str = "another-controller";

pub(super) async fn check(run: &mut Run<'_>) -> Verdict {
    let parent = run.create().await;
    run.settle().await;
    let children = run.children().await;
    let mut planted = Vec::new();
    for child in &children {
        planted.extend(plant(run, child, &format!("{}-copy", Id::of(child).name)).await);
    }
    assert!(
        !planted.is_empty(),
        "law 3 needs a child that can be copied, and the controller made {:?}",
        children.iter().map(|child| Id::of(child).to_string()).collect::<Vec<_>>(),
    );
    let copies = planted.len();
    let edited = run.edit(1, "beside copies of its children").await;
    spared(run, &parent, &planted, "after an edit").await?;
    edited?;

    let mut pruned = Vec::new();
    for child in children {
        if Id::of(&child).find(&run.scope).await.is_none() {
            pruned.push(child);
        }
    }
    if !pruned.is_empty() {
        // Edit 0 brings them back. They change hands while the controller is not looking.
        run.edit(0, "after the edit was undone").await?;
        run.settle().await;
        run.process().kill();
        for child in &pruned {
            let id = Id::of(child);
            id.destroy(&run.scope).await;
            planted.extend(plant(run, child, &id.name).await);
        }
        run.apply(1).await;
        run.restart().await?;
        let edited = run.edit(1, "with a former child's name taken").await;
        spared(run, &parent, &planted, "when a child of that name was to be pruned").await?;
        edited?;
    }

    run.id.delete(&run.scope).await;
    let gone = run.gone("beside copies of its children").await;
    spared(run, &parent, &planted, "when the parent was deleted").await?;
    gone?;
    let (copies, namesakes) =
        (counted(copies, "look-alike"), counted(planted.len() - copies, "namesake"));
    Ok(format!("{copies} and {namesakes} of children outlived edits and deletion"))
}

/// Creates someone else's object with all of a child's labels, annotations and content.
async fn plant(run: &Run<'_>, child: &Value, name: &str) -> Option<Value> {
    let mut copy = child.clone();
    let metadata = &child["metadata"];
    copy["metadata"] =
        json!({"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]});
    // What the server allocated cannot be had twice.
    match &*Id::of(child).kind {
        "Service" => copy["spec"] = json!({"clusterIP": "None"}),
        "Job" => copy["spec"]["manualSelector"] = true.into(),
        _ => {}
    }
    run.scope.as_manager(STRANGER).try_create(copy).await.ok()
}

async fn spared(run: &Run<'_>, parent: &Value, planted: &[Value], when: &str) -> Verdict<()> {
    run.settle().await;
    for object in planted {
        let id = Id::of(object);
        let fate = match id.find(&run.scope).await {
            Some(now)
                if now["metadata"]["uid"] == object["metadata"]["uid"] && !is_terminating(&now) =>
            {
                if !is_owned_by(&now, parent) {
                    continue;
                }
                "adopted, so that it goes with the parent"
            }
            _ => "deleted",
        };
        return Err(format!(
            "{when}, {id} was {fate}. The manager {STRANGER} had created it, with the labels {}. \
             For that name the controller sent {}",
            object["metadata"]["labels"],
            run.requests().await.mutating().named(&id.name),
        ));
    }
    Ok(())
}
