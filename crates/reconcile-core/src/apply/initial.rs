//! Fields that only a create sets. No I/O.

use serde_json::Value;

use crate::{
    managed::{self, follow, is_leaf},
    object::Object,
};

/// One step of a path into a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "JSON has maps and lists, and nothing else to enter")]
pub enum Step {
    /// A key of a map.
    Field(String),
    /// The item at this position of the manifest's list.
    Item(usize),
    /// Every item of a list.
    Items,
}

/// Edits `request` so that applying it leaves the fields at `paths` as `live` has them.
///
/// Leaving a field out is not enough: the server removes one that only we own. So what is ours is
/// sent again as it is. Returns whether any was, since the request then holds only for this version.
pub(super) fn keep(request: &mut Value, live: &Object, manager: &str, paths: &[Vec<Step>]) -> bool {
    let owners =
        Owners { ours: managed::applied_by(live, manager), all: managed::sets(live).collect() };
    let mut repeats = false;
    for path in paths {
        repeats |= keep_path(request, live, Some(&owners), path);
    }
    repeats
}

/// The field sets of one place in an object.
struct Owners<'a> {
    ours: &'a Value,
    all: Vec<&'a Value>,
}

impl Owners<'_> {
    /// `None` inside an atomic value, which can only be sent whole.
    fn enter(&self, step: &str) -> Option<Self> {
        let all: Vec<&Value> = self.all.iter().filter_map(|set| set.get(step)).collect();
        let is_atomic = !all.is_empty() && all.iter().all(|set| is_leaf(set));
        (!is_atomic).then(|| Self { ours: &self.ours[step], all })
    }

    /// The step by which the server knows an item that we ask for.
    fn key_of(&self, item: &Value) -> Option<&str> {
        let alone = Value::Array(vec![item.clone()]);
        let mut steps = self.all.iter().filter_map(|set| set.as_object()).flatten();
        let found =
            steps.find(|(step, _)| step.starts_with("k:") && follow(&alone, step).is_some());
        found.map(|(step, _)| step.as_str())
    }
}

fn keep_path(
    request: &mut Value,
    live: &Value,
    owners: Option<&Owners<'_>>,
    path: &[Step],
) -> bool {
    match (path, request) {
        ([Step::Field(name)], Value::Object(fields)) => {
            let kept = match owners {
                Some(owners) => owned_part(&live[name], &owners.ours[format!("f:{name}")]),
                None => live.get(name).cloned(),
            };
            fields.remove(name);
            fields.extend(kept.map(|value| (name.clone(), value)));
            fields.contains_key(name)
        }
        ([Step::Field(name), rest @ ..], Value::Object(fields)) => {
            let below = owners.and_then(|owners| owners.enter(&format!("f:{name}")));
            let field = fields.get_mut(name);
            field.is_some_and(|field| keep_path(field, &live[name], below.as_ref(), rest))
        }
        ([step, rest @ ..], Value::Array(items)) => {
            let is_meant = |at: usize| [Step::Items, Step::Item(at)].contains(step);
            let mut repeats = false;
            for (at, item) in items.iter_mut().enumerate().filter(|(at, _)| is_meant(*at)) {
                let key = owners.and_then(|owners| owners.key_of(item));
                let below = owners.zip(key).and_then(|(owners, key)| owners.enter(key));
                let existing = match owners {
                    Some(_) => key.and_then(|key| follow(live, key)),
                    None => live.get(at),
                };
                // An item that is new is being created.
                repeats |= existing.is_some_and(|it| keep_path(item, it, below.as_ref(), rest));
            }
            repeats
        }
        _ => false,
    }
}

/// The part of `value` that the field set `set` covers.
fn owned_part(value: &Value, set: &Value) -> Option<Value> {
    let steps = set.as_object().filter(|_| !value.is_null())?;
    Some(match value {
        Value::Object(fields) if !steps.is_empty() => {
            let part = |(name, field): (&String, &Value)| {
                Some((name.clone(), owned_part(field, &set[format!("f:{name}")])?))
            };
            fields.iter().filter_map(part).collect()
        }
        Value::Array(items) if !steps.is_empty() => {
            let part = |item: &Value| {
                let is_item = |step: &str| follow(value, step).is_some_and(|found| found == item);
                owned_part(item, steps.iter().find(|(step, _)| is_item(step))?.1)
            };
            items.iter().filter_map(part).collect()
        }
        whole => whole.clone(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The spec that is sent in place of `asked`, and whether it repeats a live value.
    fn sent(asked: Value, live: Value, sets: [Value; 2], path: &str) -> (Value, bool) {
        let entry = |(manager, set): (&str, Value)| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": set}});
        let entries: Vec<_> = ["us", "them"].into_iter().zip(sets).map(entry).collect();
        let mut object = json!({"metadata": {"managedFields": entries}});
        let mut request = json!({});
        (object["spec"], request["spec"]) = (live, asked);
        let step = |name: &str| if name == "*" { Step::Items } else { Step::Field(name.into()) };
        let paths = [path.split('.').map(step).collect()];
        let repeats = keep(&mut request, &Object::new(object), "us", &paths);
        (request["spec"].take(), repeats)
    }

    #[test]
    fn a_field_is_repeated_while_it_is_ours_and_left_out_once_it_is_not() {
        let (size, other) = (|| json!({"f:size": {}}), || json!({"f:other": {}}));
        let send = |sets| sent(json!({"size": 1}), json!({"size": 5}), sets, "spec.size");
        assert_eq!(send([size(), other()]), (json!({"size": 5}), true));
        assert_eq!(send([other(), size()]), (json!({}), false));
    }

    #[test]
    fn only_our_part_of_a_map_is_repeated() {
        let part = |name: &str| json!({"f:limits": {name: {}}});
        let (asked, live) = (json!({"limits": {"a": 0}}), json!({"limits": {"a": 1, "b": 2}}));
        let (request, _) = sent(asked, live, [part("f:a"), part("f:b")], "spec.limits");
        assert_eq!(request, json!({"limits": {"a": 1}}));
    }

    #[test]
    fn items_are_matched_by_their_keys_and_a_new_one_gets_its_value() {
        let set = json!({"f:all": {r#"k:{"name":"old"}"#: {".": {}, "f:name": {}, "f:size": {}}}});
        let asked = json!({"all": [{"name": "new", "size": 1}, {"name": "old", "size": 1}]});
        let live = json!({"all": [{"name": "old", "size": 5}]});
        let (request, _) = sent(asked, live, [set, json!({})], "spec.all.*.size");
        assert_eq!([&request["all"][0]["size"], &request["all"][1]["size"]], [1, 5]);
    }

    #[test]
    fn inside_an_atomic_list_the_live_value_is_sent_whoever_owns_it() {
        let (asked, live) = (json!({"all": [{"size": 1}]}), json!({"all": [{"size": 5}]}));
        let sets = [json!({"f:other": {}}), json!({"f:all": {}})];
        assert_eq!(sent(asked, live.clone(), sets, "spec.all.*.size"), (live, true));
    }
}
