//! Objects that another object controls: a composite's resources and a typed object's mirror.
//!
//! A parent owns only the spec fields that it renders. They belong to our own kinds, whose defaults
//! we know, so they can be compared directly; and they are replaced whole, so that properties which
//! doplane or a person wrote do not linger.

use reconcile_core::{
    object::{Key, Object},
    watch::Cache,
};
use serde_json::{Map, Value, json};

use crate::{
    api::names,
    context::Context,
    fault::{Fault, Reason},
    resource::annotations,
    values::go_json,
};

const LIFECYCLE: [&str; 3] = [names::PAUSED, names::POLL_INTERVAL, names::RECONCILE_REQUESTED_AT];

/// What a parent wants of one child.
#[derive(Debug, Default, PartialEq)]
pub struct Child {
    pub name: String,
    pub labels: Map<String, Value>,
    /// The fields that the parent owns. `null` removes one.
    pub spec: Map<String, Value>,
    pub external_name: Option<String>,
}

impl Context {
    /// The child if it exists. One that the parent does not control is never adopted.
    pub fn child_of(cache: &Cache, parent: &Object, name: &str) -> Result<Option<Object>, Fault> {
        match cache.get(&parent.sibling(name)) {
            Some(other) if !other.is_controlled_by(parent) => Err(Reason::ApplyFailed
                .because(format!("{other} exists, and is not controlled by {parent}"))),
            ours => Ok(ours),
        }
    }

    /// Brings a child in line, with no request if it already is.
    pub async fn apply_child(
        &self,
        cache: &Cache,
        parent: &Object,
        child: &Child,
    ) -> Result<Object, Fault> {
        let kind = cache.kind();
        let live = Self::child_of(cache, parent, &child.name)?;
        let blank = || {
            let metadata = json!({"namespace": parent.namespace(), "name": child.name, "ownerReferences": [parent.controller_reference()]});
            Object::new(
                json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}),
            )
        };
        let wanted = edited(&live.clone().unwrap_or_else(blank), parent, child);
        if let Some(live) = live.as_ref().filter(|live| live.is_terminating() || ***live == wanted)
        {
            // A terminating child must still hear that it is no longer paused.
            if !live.is_terminating()
                || live["metadata"]["annotations"] == wanted["metadata"]["annotations"]
            {
                return Ok(live.clone());
            }
        }
        let subject = format!("{} {}", kind.name(), Key::of(&wanted));
        let content = json!([wanted["spec"], wanted["metadata"]["annotations"][names::FORWARDED]]);
        let write = async {
            match live {
                Some(_) => cache.objects().replace(&wanted).await,
                None => cache.objects().create(&wanted).await,
            }
        };
        let written =
            self.guard.attempt(&subject, content.to_string(), Vec::new, write).await.map_err(
                |fight| {
                    self.shell.laws(crate::composite::CONTROLLER).slowed(&fight);
                    Reason::ApplyFailed.because(fight)
                },
            )?;
        written.map_err(|error| Fault::from(error).during(Reason::ApplyFailed))
    }
}

/// `live` with the parent's wishes worked in.
fn edited(live: &Object, parent: &Object, child: &Child) -> Value {
    let mut edited = (**live).clone();
    // As Go writes them, 1.0 and 1 are alike.
    let differs = |(field, value): &(&String, &Value)| {
        go_json::to_string(&live["spec"][field]) != go_json::to_string(value)
    };
    let changes: Vec<_> =
        child.spec.iter().filter(differs).filter(|_| !live.is_terminating()).collect();
    let generation =
        live.generation().map_or(1, |generation| generation + i64::from(!changes.is_empty()));
    for (field, value) in changes {
        put(&mut edited["spec"], field, value.clone());
    }
    for (key, value) in &child.labels {
        put(&mut edited["metadata"]["labels"], key, value.clone());
    }
    for (key, value) in forwarded(live, parent, generation) {
        put(&mut edited["metadata"]["annotations"], &key, value);
    }
    // Once the child has a resource, the annotation is the child's to keep current.
    let has_resource =
        !live["status"]["id"].is_null() || live.annotation(names::CREATE_PENDING).is_some();
    if let Some(name) = child.external_name.as_deref().filter(|_| !has_resource) {
        put(&mut edited["metadata"]["annotations"], names::EXTERNAL_NAME, name.into());
    }
    edited
}

/// The annotations to set or, if `null`, remove. Each is passed on once, when the parent's
/// changes, so one that was set on the child directly stands.
fn forwarded(live: &Object, parent: &Object, generation: i64) -> Map<String, Value> {
    let last: Value = live
        .annotation(names::FORWARDED)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let approval = (names::APPROVE_REPLACEMENT, annotations::approval(parent));
    let (mut now, mut changes) = (Map::new(), Map::new());
    for (key, value) in
        LIFECYCLE.into_iter().map(|key| (key, parent.annotation(key))).chain([approval])
    {
        now.extend(value.map(|value| (key.to_owned(), value.into())));
        if value != last[key].as_str() {
            // An approval names a generation, and the child counts its own.
            let own = value.map(|value| {
                if key == approval.0 { format!("{generation}.{value}") } else { value.to_owned() }
            });
            changes.insert(key.to_owned(), own.into());
        }
    }
    if !changes.is_empty() {
        changes.insert(
            names::FORWARDED.into(),
            (!now.is_empty()).then(|| Value::Object(now).to_string()).into(),
        );
    }
    changes
}

fn put(map: &mut Value, key: &str, value: Value) {
    match map {
        Value::Object(fields) if value.is_null() => _ = fields.remove(key),
        _ if value.is_null() => {}
        _ => map[key] = value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(generation: i64, annotations: &Value, spec: &Value) -> Object {
        let metadata = json!({"generation": generation, "annotations": annotations});
        Object::new(json!({"metadata": metadata, "spec": spec, "status": {"id": "new"}}))
    }

    fn child(spec: &Value) -> Child {
        Child {
            spec: spec.as_object().unwrap().clone(),
            external_name: Some("old".into()),
            ..Child::default()
        }
    }

    #[test]
    fn only_rendered_fields_are_owned() {
        let annotations = json!({names::EXTERNAL_NAME: "new", names::PAUSED: "true"});
        let live = object(
            1,
            &annotations,
            &json!({"protect": false, "package": "p", "properties": {"a": 1, "b": 2}}),
        );
        let parent = object(1, &json!({}), &Value::Null);
        assert_eq!(
            edited(&live, &parent, &child(&json!({"properties": {"a": 1.0, "b": 2}}))),
            *live
        );
        let changed =
            edited(&live, &parent, &child(&json!({"package": null, "properties": {"a": null}})));
        assert_eq!(changed["spec"], json!({"protect": false, "properties": {"a": null}}));
        assert_eq!(changed["metadata"]["annotations"], annotations);
    }

    #[test]
    fn an_approval_is_translated_once_and_a_pause_comes_and_goes() {
        let parent = object(
            2,
            &json!({names::APPROVE_REPLACEMENT: "2", names::PAUSED: "true"}),
            &Value::Null,
        );
        let wanted = child(&json!({"package": "q"}));
        let first = edited(&object(6, &json!({}), &json!({})), &parent, &wanted);
        let annotations = &first["metadata"]["annotations"];
        assert_eq!(
            [&annotations[names::APPROVE_REPLACEMENT], &annotations[names::PAUSED]],
            ["7.2", "true"]
        );

        let later = object(8, annotations, &first["spec"]);
        assert_eq!(edited(&later, &parent, &wanted), *later);
        assert_eq!(
            edited(&later, &object(3, &json!({}), &Value::Null), &wanted)["metadata"]["annotations"],
            json!({})
        );
    }
}
