//! Law 3: an object that was there first, under a child's name, is a conflict.

use std::slice;

use serde_json::{Value, json};

use super::object::{Id, one_of_each_kind, says, uid};
use super::strangers::{STRANGER, namesake, plant, spared};
use super::{Run, Verdict};

/// Begins and ends with no parent. `children` are those of an earlier one at edit 0. Returns the
/// number of conflicts that it staged.
pub(super) async fn before_creation(run: &Run<'_>, children: &[Value]) -> Verdict<usize> {
    let rival = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": STRANGER}});
    let rival = run.scope.apply(rival).await;
    let named = one_of_each_kind(children.iter().filter(|child| has_fixed_name(child)));
    let mut cases: Vec<_> = named.iter().map(|child| (namesake(child), "with no labels")).collect();
    if let Some(child) = named.last() {
        let mut taken = labelled_namesake(child);
        taken["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "v1", "kind": "ConfigMap", "name": STRANGER, "uid": uid(&rival),
            "controller": true,
        }]);
        cases.push((taken, "under another controller"));
    }
    let mut staged = 0;
    for (object, how) in cases {
        let Some(planted) = plant(run, object).await else { continue };
        let when = format!("with a child's name taken by an object {how}");
        is_refused(run, &planted, children.len(), &when).await?;
        run.id.delete(&run.scope).await;
        let gone = run.gone(&when).await;
        run.settle().await;
        spared(run, slice::from_ref(&planted), &format!("{when} and the parent deleted")).await?;
        gone?;
        run.clear_away(&[planted]).await;
        staged += 1;
    }
    Ok(staged)
}

/// Takes the name of a child that an edit brings back, with the labels that this very parent gave
/// it. Begins with no parent, and ends with a ready one at edit 1.
pub(super) async fn before_an_edit(run: &Run<'_>) -> Verdict<usize> {
    run.edit(0, "once its children's names were free").await?;
    run.settle().await;
    let children = run.children().await;
    run.edit(1, "after an edit").await?;
    run.settle().await;
    for child in children.iter().filter(|child| has_fixed_name(child)) {
        // Only a child that the edit took away has left its name free.
        let Some(planted) = plant(run, labelled_namesake(child)).await else { continue };
        let when = "with a child's name taken by an object with its labels";
        is_refused(run, &planted, children.len(), when).await?;
        let edited = run.edit(1, &format!("{when} and then not needed")).await;
        run.settle().await;
        spared(run, slice::from_ref(&planted), when).await?;
        edited?;
        Id::of(&planted).destroy(&run.scope).await;
        return Ok(1);
    }
    Ok(0)
}

/// Applies edit 0, which calls for `wanted` children.
async fn is_refused(run: &Run<'_>, planted: &Value, wanted: usize, when: &str) -> Verdict<()> {
    let id = Id::of(planted);
    run.apply(0).await;
    let judged = async || {
        let object = run.object().await;
        if (run.subject.is_ready)(&object) || says(&object, &id.name) {
            return Ok(());
        }
        Err(format!("no condition names {id}, in the status {}", object["status"]))
    };
    let judged = run.wait(when, judged).await;
    run.settle().await;
    spared(run, slice::from_ref(planted), when).await?;
    judged?;
    // A controller that derives names from the parent's UID has no conflict.
    let own = run.children().await.iter().filter(|child| uid(child) != uid(planted)).count();
    if own < wanted && (run.subject.is_ready)(&run.object().await) {
        return Err(format!("{when}, {} is ready, though {id} is not its own", run.id));
    }
    Ok(())
}

fn has_fixed_name(child: &Value) -> bool {
    child["metadata"]["generateName"].is_null()
}

fn labelled_namesake(child: &Value) -> Value {
    let mut object = namesake(child);
    object["metadata"]["labels"] = child["metadata"]["labels"].clone();
    object
}
