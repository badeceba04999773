//! How two versions of an object differ. No I/O.

use std::collections::BTreeSet;

use graph_compiler::{Path, Segment};
use serde::Serialize;
use serde_json::Value;

/// What the server changes by itself with any write.
const INCIDENTAL: [&str; 5] = [
    "status",
    "apiVersion",
    "metadata.managedFields",
    "metadata.resourceVersion",
    "metadata.generation",
];

/// A field that would change. A side that is absent has no such field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// Such as `spec.template.spec.containers[0].image`.
    pub path: String,
    /// Its value now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    /// Its value afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    /// Whether the values are left out, since they may come from a Secret.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

/// With `is_partial`, `after` is a manifest, and says nothing of the fields that it lacks.
pub fn differences(
    before: &Value,
    after: &Value,
    is_partial: bool,
    hidden: bool,
) -> Vec<FieldChange> {
    let mut found = Vec::new();
    compare(&mut Vec::new(), before, after, is_partial, &mut found);
    for change in found.iter_mut().filter(|_| hidden) {
        (change.before, change.after, change.hidden) = (None, None, true);
    }
    found
}

fn compare(
    at: &mut Vec<Segment>,
    before: &Value,
    after: &Value,
    is_partial: bool,
    found: &mut Vec<FieldChange>,
) {
    let path = |at: &[Segment]| at.iter().cloned().collect::<Path>().to_string();
    if before == after
        || (is_partial && after.is_null())
        || (at.len() <= 2 && INCIDENTAL.contains(&&*path(at)))
    {
        return;
    }
    let mut below: Vec<(Segment, &Value, &Value)> = Vec::new();
    let is_map = |value: &Value| value.is_object() || value.is_null();
    match (before.as_array(), after.as_array()) {
        (Some(old), Some(new)) => {
            below.extend(
                (0..old.len().max(new.len()))
                    .map(|at| (Segment::Index(at), &before[at], &after[at])),
            );
        }
        _ if is_map(before)
            && is_map(after)
            && !matches!(at.last(), Some(Segment::Index(_)) if before.is_null() || after.is_null()) =>
        {
            let keys = [before, after]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(serde_json::Map::keys);
            let keys = keys.collect::<BTreeSet<_>>().into_iter();
            below.extend(
                keys.map(|key| (Segment::Key(key.as_str().into()), &before[key], &after[key])),
            );
        }
        _ => {}
    }
    if below.is_empty() {
        let side = |value: &Value| Some(value.clone()).filter(|value| !value.is_null());
        found.push(FieldChange {
            path: path(at),
            before: side(before),
            after: side(after),
            hidden: false,
        });
    }
    for (segment, before, after) in below {
        at.push(segment);
        compare(at, before, after, is_partial, found);
        at.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_are_named_one_by_one_and_a_new_item_whole() {
        let before =
            json!({"metadata": {"generation": 1}, "data": {"a.b": "1", "c": "2"}, "list": [1]});
        let after =
            json!({"metadata": {"generation": 2}, "data": {"a.b": "3"}, "list": [1, {"x": 2}]});
        let expected = json!([
            {"path": "data[\"a.b\"]", "before": "1", "after": "3"},
            {"path": "data.c", "before": "2"},
            {"path": "list[1]", "after": {"x": 2}},
        ]);
        assert_eq!(json!(differences(&before, &after, false, false)), expected);
        assert_eq!(differences(&before, &after, true, false).len(), 2);
        assert_eq!(
            json!(differences(&before, &after, false, true)[1]),
            json!({"path": "data.c", "hidden": true})
        );
    }
}
