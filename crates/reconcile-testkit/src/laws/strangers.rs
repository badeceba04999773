//! Law 3: other people's objects, which look like children and must be left as they are.

use serde_json::{Value, json};

use super::object::{Id, content, is_terminating, uid};
use super::{Run, Verdict};

pub(super) const STRANGER: &str = "another-controller";

/// An object called `name`, with all of a child's labels, annotations and content.
pub(super) fn look_alike(child: &Value, name: &str) -> Value {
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
    copy
}

/// An object with a child's name, and with data of its own if its kind allows any.
pub(super) fn namesake(child: &Value) -> Value {
    let id = Id::of(child);
    let mut object = look_alike(child, &id.name);
    object["metadata"] = json!({"name": id.name});
    if id.kind == "ConfigMap" || child["type"] == "Opaque" {
        object["data"] = json!({"theirs": "a2VlcA=="});
    }
    object
}

/// Creates `object` as someone else, unless the server refuses it.
pub(super) async fn plant(run: &Run<'_>, object: Value) -> Option<Value> {
    run.scope.as_manager(STRANGER).try_create(object).await.ok()
}

pub(super) async fn spared(run: &Run<'_>, planted: &[Value], when: &str) -> Verdict<()> {
    for object in planted {
        let id = Id::of(object);
        let Some(fate) = fate(object, id.find(&run.scope).await.as_ref()) else { continue };
        return Err(format!(
            "{when}, {id} was {fate}. The manager {STRANGER} had created it, with the labels {}. \
             For that name the controller sent {}",
            object["metadata"]["labels"],
            run.requests().await.mutating().named(&id.name),
        ));
    }
    Ok(())
}

/// Its own controller may give it a status, annotations and finalizers.
fn fate(planted: &Value, now: Option<&Value>) -> Option<&'static str> {
    let Some(now) = now.filter(|now| uid(now) == uid(planted) && !is_terminating(now)) else {
        return Some("deleted");
    };
    let differs = |field: &str| now["metadata"][field] != planted["metadata"][field];
    if differs("ownerReferences") {
        Some("adopted, so that it goes with the parent")
    } else {
        (differs("labels") || content(now) != content(planted)).then_some("overwritten")
    }
}
