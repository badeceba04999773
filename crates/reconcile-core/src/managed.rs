//! Reading `metadata.managedFields`.
//!
//! A field set is a tree whose keys are `f:name` for a field, `k:{...}` for a list item by its keys,
//! `v:value` for a set member, `i:n` for a list item by position, and `.` for the node itself.

use serde_json::{Value, json};
use sha2::digest::Update;

use crate::{
    fingerprint::{feed, feed_text},
    json,
    object::Object,
};

impl Object {
    /// Whether the annotation `key` is as `manager` last wrote it, and not from a copy or an edit.
    pub fn is_annotated_by(&self, manager: &str, key: &str) -> bool {
        let mut ours = entries(self).iter().filter(|entry| entry["manager"] == manager);
        ours.any(|entry| owns_annotation(&entry["fieldsV1"], key))
    }
}

fn is_apply_of(entry: &Value, manager: &str) -> bool {
    is_apply_through(entry, manager, false)
}

fn is_apply_through(entry: &Value, manager: &str, status: bool) -> bool {
    entry["manager"] == manager
        && entry["operation"] == "Apply"
        && entry["subresource"].as_str() == status.then_some("status")
}

fn entries(object: &Object) -> &[Value] {
    object.metadata_list("managedFields")
}

/// The fields that `manager` owns by apply; `null` if there are none.
pub(crate) fn applied_by<'a>(object: &'a Object, manager: &str) -> &'a Value {
    applied_through(object, manager, false)
}

/// Like [`applied_by`], through the status subresource or not.
pub(crate) fn applied_through<'a>(object: &'a Object, manager: &str, status: bool) -> &'a Value {
    let ours = entries(object).iter().find(|entry| is_apply_through(entry, manager, status));
    ours.map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// The fields of each manager.
pub(crate) fn sets(object: &Object) -> impl Iterator<Item = &Value> {
    entries(object).iter().map(|entry| &entry["fieldsV1"])
}

/// When `manager` last changed the object by apply; `null` if it never did.
pub(crate) fn applied_at<'a>(object: &'a Object, manager: &str) -> &'a Value {
    let ours = entries(object).iter().find(|entry| is_apply_of(entry, manager));
    ours.map_or(&Value::Null, |entry| &entry["time"])
}

pub(crate) fn owns_label(set: &Value, key: &str) -> bool {
    !set["f:metadata"]["f:labels"][format!("f:{key}")].is_null()
}

pub(crate) fn owns_annotation(set: &Value, key: &str) -> bool {
    !set["f:metadata"]["f:annotations"][format!("f:{key}")].is_null()
}

pub(crate) fn is_managed_by_any(object: &Object, managers: &[String]) -> bool {
    entries(object).iter().any(|entry| managers.iter().any(|name| entry["manager"] == **name))
}

/// The manager whose entry is oldest, which most likely created the object.
pub(crate) fn earliest_manager(object: &Object) -> Option<&str> {
    let writers = entries(object).iter().filter(|entry| entry["subresource"].is_null());
    writers.min_by_key(|entry| entry["time"].as_str())?["manager"].as_str()
}

fn steps(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.as_object().map(json::sorted).into_iter().flatten()
}

pub(crate) fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(serde_json::Map::is_empty)
}

/// The part of `value` that one step of a field set names.
pub(crate) fn follow<'a>(value: &'a Value, step: &str) -> Option<&'a Value> {
    let (tag, rest) = step.split_once(':')?;
    if tag == "f" {
        return value.get(rest);
    }
    let (items, wanted) = (value.as_array()?, serde_json::from_str::<Value>(rest).ok()?);
    match tag {
        "i" => items.get(usize::try_from(wanted.as_u64()?).ok()?),
        "v" => items.iter().find(|item| **item == wanted),
        _ => {
            let keys = wanted.as_object()?;
            let exact = |item: &&Value| keys.iter().all(|(name, key)| item[name] == *key);
            // A request may leave out a key that has a default, such as a port's protocol.
            let defaulted = |item: &&Value| {
                keys.iter().all(|(name, key)| item.get(name).is_none_or(|found| found == key))
            };
            items.iter().find(exact).or_else(|| items.iter().find(defaulted))
        }
    }
}

/// Feeds `sink` the fields that `manager` has applied, and their live values. Times play no part:
/// a field can leave an entry without its time changing.
pub(crate) fn feed_owned(sink: &mut dyn Update, object: &Object, manager: &str, status: bool) {
    let others = entries(object).iter().filter(|entry| !is_apply_through(entry, manager, status));
    let others: Vec<&Value> = others.map(|entry| &entry["fieldsV1"]).collect();
    feed_set(sink, applied_through(object, manager, status), object, &others);
}

fn feed_set(sink: &mut dyn Update, set: &Value, value: &Value, others: &[&Value]) {
    sink.update(b"(");
    for (step, below) in steps(set) {
        feed_text(sink, step);
        let value = follow(value, step).unwrap_or(&Value::Null);
        let others: Vec<&Value> = others.iter().filter_map(|other| other.get(step)).collect();
        if is_leaf(below) {
            feed_leaf(sink, value, &others);
        } else {
            feed_set(sink, below, value, &others);
        }
    }
    sink.update(b")");
}

/// Owning `data: {}` looks like owning an atomic map. What others put into it is theirs, and the
/// server may store it as empty or not at all.
fn feed_leaf(sink: &mut dyn Update, value: &Value, others: &[&Value]) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, field) in json::sorted(fields) {
                let step = format!("f:{name}");
                if !others.iter().any(|other| other.get(&step).is_some()) {
                    feed_text(sink, name);
                    feed(sink, field);
                }
            }
        }
        Value::Array(_) if others.iter().any(|other| !is_leaf(other)) => {}
        Value::Array(items) => items.iter().for_each(|item| feed(sink, item)),
        scalar => feed(sink, scalar),
    }
    sink.update(b";");
}

/// The managers that have taken fields of `request` from `manager`, sorted. Removing a field
/// leaves no trace, so failing that it is the manager that wrote last.
pub(crate) fn rivals(object: &Object, manager: &str, request: &Value) -> Vec<String> {
    let ours = applied_by(object, manager);
    let others = entries(object)
        .iter()
        .filter(|entry| !is_apply_of(entry, manager) && entry["subresource"] != "status");
    let mut rivals: Vec<&Value> =
        others.clone().filter(|entry| has_taken(&entry["fieldsV1"], ours, request)).collect();
    if rivals.is_empty() {
        rivals.extend(others.max_by_key(|entry| entry["time"].as_str()));
    }
    let mut names: Vec<String> =
        rivals.iter().filter_map(|entry| entry["manager"].as_str().map(str::to_owned)).collect();
    names.sort();
    names.dedup();
    names
}

fn has_taken(theirs: &Value, ours: &Value, request: &Value) -> bool {
    steps(theirs).any(|(step, below)| {
        follow(request, step).is_some_and(|wanted| {
            if is_leaf(below) {
                ours[step].is_null()
            } else {
                has_taken(below, &ours[step], wanted)
            }
        })
    })
}

/// The entries with those of `predecessors` merged into `manager`'s, or `None` if there are none.
pub(crate) fn inherit(object: &Object, manager: &str, predecessors: &[String]) -> Option<Value> {
    let is_inherited = |entry: &&Value| {
        entry["subresource"].is_null()
            && !is_apply_of(entry, manager)
            && predecessors.iter().any(|name| entry["manager"] == **name)
    };
    let (inherited, others): (Vec<&Value>, Vec<&Value>) =
        entries(object).iter().partition(is_inherited);
    let time = &inherited.first()?["time"];
    let sets = inherited.iter().map(|entry| &entry["fieldsV1"]);
    Some(with_more_fields(object, manager, others.into_iter().cloned(), sets, time))
}

/// Whether someone other than `manager` owns the label `mark`.
pub(crate) fn shares_label(object: &Object, manager: &str, mark: &str) -> bool {
    entries(object).iter().any(|e| !is_apply_of(e, manager) && owns_label(&e["fieldsV1"], mark))
}

/// The entries after `manager` has taken back the fields of `request` from whoever restored the
/// object, or `None` if nobody did. Only a copy of our own work brings along the label `mark`.
///
/// Otherwise the two would share each field, and one that we later omit would stay.
pub(crate) fn reclaim(
    object: &Object,
    manager: &str,
    mark: &str,
    request: &Value,
) -> Option<Value> {
    let (mut others, mut taken, mut time) = (Vec::new(), Vec::new(), None);
    for entry in entries(object) {
        let mut other = entry.clone();
        if !is_apply_of(entry, manager) && owns_label(&entry["fieldsV1"], mark) {
            time = Some(&entry["time"]);
            taken.push(take(&mut other["fieldsV1"], request));
            // The restorer also owns the defaults, which would keep alive a block that we drop.
            json::remove(&mut other, "/fieldsV1", "f:spec");
        }
        others.push(other);
    }
    Some(with_more_fields(object, manager, others.into_iter(), taken.iter(), time?))
}

/// Removes from `set` the fields that `request` has, and returns them.
fn take(set: &mut Value, request: &Value) -> Value {
    let mut taken = json!({});
    let Value::Object(steps) = set else { return taken };
    steps.retain(|step, below| {
        let Some(wanted) = follow(request, step) else { return true };
        if is_leaf(below) {
            taken[step] = json!({});
            return false;
        }
        let mut part = take(below, wanted);
        // An apply owns the list items that it sets, but not the maps.
        if let Some(itself) = below.as_object_mut().and_then(|below| below.remove("."))
            && step.starts_with("k:")
        {
            part["."] = itself;
        }
        if !is_leaf(&part) {
            taken[step] = part;
        }
        !is_leaf(below)
    });
    taken
}

/// `others`, with an Apply entry of `manager` that owns `sets` too.
fn with_more_fields<'a>(
    object: &'a Object,
    manager: &str,
    others: impl Iterator<Item = Value>,
    sets: impl Iterator<Item = &'a Value>,
    time: &Value,
) -> Value {
    let mut fields = json!({});
    for set in sets.chain([applied_by(object, manager)]) {
        unite(&mut fields, set);
    }
    let ours = json!({
        "manager": manager,
        "operation": "Apply",
        "apiVersion": object["apiVersion"],
        "time": time,
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    });
    others.filter(|entry| !is_apply_of(entry, manager)).chain([ours]).collect()
}

fn unite(into: &mut Value, set: &Value) {
    let Value::Object(known) = into else { return };
    for (step, below) in steps(set) {
        unite(known.entry(step).or_insert_with(|| json!({})), below);
    }
}
