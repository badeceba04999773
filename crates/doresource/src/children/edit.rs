//! What a parent changes in a child.
//!
//! A parent owns only the spec fields that it renders. They belong to our own kinds, whose defaults
//! we know, so they can be compared directly; and they are replaced whole, so that properties which
//! doplane or a person wrote do not linger.

use reconcile_core::{object::Object, status::Truth};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    api::{CompositeView, ResourceView, StatusView, names, view},
    conditions::holds,
    reason::compact,
    resource::annotations,
    values::go_json,
};

/// In [`names::FORWARDED`]: the revision under which the approval was passed on.
const REVISION: &str = "revision";
const LIFECYCLE: [&str; 3] = [names::PAUSED, names::POLL_INTERVAL, names::RECONCILE_REQUESTED_AT];

/// What a parent wants of one child.
#[derive(Debug, Default, PartialEq)]
pub struct Child {
    pub name: String,
    pub labels: Map<String, Value>,
    /// The fields that the parent owns. `null` removes one.
    pub spec: Map<String, Value>,
    /// The fields that it owns only while it sets them. `null` removes one that it has set.
    pub optional: Map<String, Value>,
    pub external_name: Option<String>,
    /// The revision that a composite has rendered it from.
    pub revision: Option<String>,
}

impl Child {
    pub fn new<'a>(name: &str, spec: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let spec = spec.into_iter().map(|(field, value)| (field.to_owned(), value)).collect();
        Self { name: name.to_owned(), spec, ..Self::default() }
    }

    pub fn view(&self) -> ResourceView<'_> {
        ResourceView::deserialize(&self.spec).unwrap_or_default()
    }

    /// An empty list counts as not set.
    pub fn with_optional<'a>(self, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let set = |value: Value| if value == json!([]) { Value::Null } else { value };
        let optional = fields.into_iter().map(|(field, value)| (field.to_owned(), set(value)));
        Self { optional: optional.collect(), ..self }
    }
}

/// An object to edit. All that it does not name passes through unchanged.
#[derive(Default, Serialize, Deserialize)]
struct Draft {
    metadata: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<Map<String, Value>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    owner_references: Vec<Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// How [`names::CHILD_OF`] and stored state name a parent.
pub fn title(parent: &Object) -> String {
    format!("{}/{}", parent.kind_name(), parent.name())
}

/// The reason and message with which a child has turned down its present spec.
pub fn failure(child: &Object) -> Option<(String, String)> {
    let synced = child.current_condition("Synced").filter(|it| it.status == Truth::False)?;
    Some((synced.reason.to_owned(), compact(&format!("{child}: {}", synced.message))))
}

/// An object that has no controller, with `parent` as that.
pub fn with_controller(child: &Object, parent: &Object) -> Value {
    let mut draft: Draft = child.parse().unwrap_or_default();
    draft.metadata.owner_references.push(parent.controller_reference());
    json!(draft)
}

/// `live` as the parent wants it. One that is being deleted gets only annotations, since it must
/// still hear that it is no longer paused.
pub fn edited(live: &Object, parent: &Object, child: &Child) -> Value {
    let (mut draft, mut is_changed) = (live.parse::<Draft>().unwrap_or_default(), false);
    let rendered = live.annotation(names::RENDERED_FIELDS).unwrap_or_default();
    let optional = (child.optional.iter())
        .filter(|(field, value)| !value.is_null() || rendered.split(',').any(|it| it == *field));
    for (field, value) in child.spec.iter().chain(optional).filter(|_| !live.is_terminating()) {
        let present = draft.spec.as_ref().and_then(|spec| spec.get(field)).unwrap_or(&Value::Null);
        // As Go writes them, 1.0 and 1 are alike.
        if go_json::to_string(present) != go_json::to_string(value) {
            put(&mut draft.spec, field, value.clone());
            is_changed = true;
        }
    }
    for (key, value) in child.labels.iter().filter(|_| !live.is_terminating()) {
        put(&mut draft.metadata.labels, key, value.clone());
    }
    let generation = live.generation().map_or(1, |it| it + i64::from(is_changed));
    let mut annotate = |key: &str, value| put(&mut draft.metadata.annotations, key, value);
    for (key, value) in forwarded(live, parent, generation, child.revision.as_deref()) {
        annotate(&key, value);
    }
    if !child.optional.is_empty() && !live.is_terminating() {
        let set = child.optional.iter().filter(|(_, value)| !value.is_null());
        let set = set.map(|(field, _)| field.as_str()).collect::<Vec<_>>().join(",");
        annotate(names::RENDERED_FIELDS, Some(set).filter(|it| !it.is_empty()).into());
    }
    if let Some(name) = external_name(live, parent, child) {
        annotate(names::EXTERNAL_NAME, name.clone());
        annotate(names::FORWARDED_NAME, name);
    }
    // A composite has no stored state that could show whose it is. On a resource, it shows that
    // the typed object has had our finalizer.
    if parent.kind_name() != names::COMPOSITE_KIND
        && parent.has_finalizer(names::CHILDREN_FINALIZER)
    {
        annotate(names::CHILD_OF, title(parent).into());
    }
    json!(draft)
}

/// The external name to set or, if `null`, remove.
fn external_name(live: &Object, parent: &Object, child: &Child) -> Option<Value> {
    let [present, passed] =
        [names::EXTERNAL_NAME, names::FORWARDED_NAME].map(|it| live.annotation(it));
    // It is passed on when it changes. Otherwise the annotation is the child's to keep current.
    if let Some(name) = child.external_name.as_deref() {
        return (![present, passed].contains(&Some(name))).then(|| name.into());
    }
    // A name that led nowhere is taken back. One that stands for the child's resource stays.
    let is_unused = passed.is_some() && present == passed && StatusView::of(live).id != passed;
    (is_unused && !parent.is_terminating() && failure(live).is_some()).then_some(Value::Null)
}

/// Whether an approval is for one of a composite's own revisions, as in `3.shop-v2`.
fn names_revision(parent: &Object, approval: &str) -> bool {
    parent.kind_name() == names::COMPOSITE_KIND
        && approval.contains(&format!(".{}-v", view::<CompositeView<'_>>(parent).definition))
}

/// The annotations to set or, if `null`, remove. Each is passed on once, when the parent's
/// changes, so one that was set on the child directly stands.
fn forwarded(
    live: &Object,
    parent: &Object,
    generation: i64,
    revision: Option<&str>,
) -> Map<String, Value> {
    let last: Value = live
        .annotation(names::FORWARDED)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let (mut now, mut changes) = (Map::new(), Map::new());
    for key in LIFECYCLE {
        let value = parent.annotation(key);
        now.extend(value.map(|value| (key.to_owned(), value.into())));
        if value != last[key].as_str() {
            changes.insert(key.to_owned(), value.into());
        }
    }
    let key = names::APPROVE_REPLACEMENT;
    let (approval, passed) = (
        annotations::approval(parent).filter(|it| !names_revision(parent, it)),
        last[key].as_str(),
    );
    if let Some(passed) = passed.filter(|it| parent.annotation(key) == Some(*it)) {
        // It stays on record once it is withdrawn, so that it is never passed on again.
        now.insert(key.into(), passed.into());
        now.extend(last.get(REVISION).map(|it| (REVISION.to_owned(), it.clone())));
        let is_over = revision.is_some_and(|revision| {
            last[REVISION].as_str().is_some_and(|then| then != revision)
                || (StatusView::of(parent).revision == Some(revision) && holds(parent, "Ready"))
        });
        let given = live.annotation(key).and_then(|it| it.split_once('.'));
        if given.is_some_and(|(_, it)| it == passed) && (is_over || approval.is_none()) {
            changes.insert(key.into(), Value::Null);
        }
    } else if let Some(approval) = approval {
        now.insert(key.into(), approval.into());
        now.extend(revision.map(|it| (REVISION.to_owned(), it.into())));
        // An approval names a generation, and the child counts its own.
        changes.insert(key.into(), format!("{generation}.{approval}").into());
    } else if passed.is_some() {
        changes.insert(key.into(), Value::Null);
    }
    if !changes.is_empty() {
        let text = (!now.is_empty()).then(|| Value::Object(now).to_string());
        changes.insert(names::FORWARDED.into(), text.into());
    }
    changes
}

fn put(map: &mut Option<Map<String, Value>>, key: &str, value: Value) {
    if !value.is_null() {
        map.get_or_insert_default().insert(key.to_owned(), value);
    } else if let Some(map) = map {
        map.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(generation: i64, annotations: &Value, spec: &Value) -> Object {
        let metadata = json!({"generation": generation, "annotations": annotations});
        Object::new(json!({"metadata": metadata, "spec": spec, "status": {"id": "new"}}))
    }

    fn plain(generation: i64) -> Object {
        object(generation, &json!({}), &json!({}))
    }

    fn child(spec: &Value) -> Child {
        let spec = spec.as_object().unwrap().clone();
        Child { spec, external_name: Some("old".into()), ..Child::default() }
    }

    fn annotations_of(edited: &Value) -> Value {
        edited["metadata"]["annotations"].clone()
    }

    #[test]
    fn only_rendered_fields_are_owned() {
        let annotations = json!({names::EXTERNAL_NAME: "new", names::FORWARDED_NAME: "old", names::PAUSED: "true"});
        let spec = json!({"protect": false, "package": "p", "properties": {"a": 1, "b": 2}});
        let live = object(1, &annotations, &spec);
        let tell = |spec| edited(&live, &plain(1), &child(&spec));
        assert_eq!(tell(json!({"properties": {"a": 1.0, "b": 2}})), *live);
        let changed = tell(json!({"package": null, "properties": {"a": null}}));
        assert_eq!(changed["spec"], json!({"protect": false, "properties": {"a": null}}));
        assert_eq!(annotations_of(&changed), annotations);
    }

    #[test]
    fn an_optional_field_is_removed_only_if_the_parent_had_set_it() {
        let tell = |live: &Object, value: Value| {
            let child = Child::default()
                .with_optional([("initProvider", value), ("valuesFrom", json!([]))]);
            Object::new(edited(live, &plain(1), &child))
        };
        let by_hand = object(1, &json!({}), &json!({"valuesFrom": [1]}));
        let set = tell(&by_hand, json!({"a": 1}));
        assert_eq!(set["spec"], json!({"valuesFrom": [1], "initProvider": {"a": 1}}));
        assert_eq!(edited(&set, &plain(1), &Child::default()), *set);
        assert_eq!(*tell(&set, Value::Null), *by_hand);
    }

    #[test]
    fn a_corrected_external_name_reaches_a_child_that_has_a_resource() {
        let annotations = json!({names::EXTERNAL_NAME: "made", names::FORWARDED_NAME: "typo"});
        let told = edited(&object(1, &annotations, &json!({})), &plain(1), &child(&json!({})));
        assert_eq!(annotations_of(&told)[names::EXTERNAL_NAME], "old");
    }

    #[test]
    fn an_approval_is_translated_once_and_a_pause_comes_and_goes() {
        let given = json!({names::APPROVE_REPLACEMENT: "2", names::PAUSED: "true"});
        let (parent, wanted) =
            (object(2, &given, &json!({})), Child::new("", [("package", json!("q"))]));
        let first = edited(&plain(6), &parent, &wanted);
        let passed = annotations_of(&first);
        assert_eq!([&passed[names::APPROVE_REPLACEMENT], &passed[names::PAUSED]], ["7.2", "true"]);

        let later = object(8, &passed, &first["spec"]);
        assert_eq!(edited(&later, &parent, &wanted), *later);
        assert_eq!(annotations_of(&edited(&later, &plain(3), &wanted)), json!({}));
    }

    #[test]
    fn a_composites_approval_ends_with_its_change_and_is_not_passed_on_again() {
        let composite = |generation: i64, ready: &str| {
            let metadata =
                json!({"generation": generation, "annotations": {names::APPROVE_REPLACEMENT: "2"}});
            let ready = json!({"type": "Ready", "status": ready, "observedGeneration": generation});
            let status = json!({"revision": "v1", "conditions": [ready]});
            Object::new(json!({"kind": "DoComposite", "metadata": metadata, "status": status}))
        };
        let tell = |live: &Object, parent: &Object, revision: &str| {
            let child = Child { revision: Some(revision.into()), ..Child::default() };
            Object::new(edited(live, parent, &child))
        };
        let busy = composite(2, "False");
        let armed = tell(&plain(1), &busy, "v1");
        assert_eq!(tell(&armed, &busy, "v1").annotation(names::APPROVE_REPLACEMENT), Some("1.2"));
        let (ready, restored) = (composite(2, "True"), composite(1, "False"));
        for (parent, revision) in [(&ready, "v1"), (&busy, "v2"), (&restored, "v1")] {
            let later = tell(&tell(&armed, parent, revision), &busy, "v1");
            assert_eq!(later.annotation(names::APPROVE_REPLACEMENT), None);
        }
    }

    #[test]
    fn a_removed_external_name_is_taken_back_unless_it_stands_for_the_resource() {
        let left = |name: &str| {
            let annotations = json!({names::EXTERNAL_NAME: name, names::FORWARDED_NAME: name});
            let mut live = object(1, &annotations, &json!({})).into_value();
            live["status"]["conditions"] = json!([
                {"type": "Synced", "status": "False", "reason": "r", "message": "m", "observedGeneration": 1},
            ]);
            annotations_of(&edited(&Object::new(live), &plain(1), &Child::default()))
        };
        assert_eq!(left("typo"), json!({}));
        assert_eq!(left("new")[names::EXTERNAL_NAME], "new");
    }
}
