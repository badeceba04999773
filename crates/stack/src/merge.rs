//! Strategic merge patches, for the templates that users lay over generated objects.
//!
//! Maps merge, and `null` removes a field. A list with a merge key merges item by item; any other
//! list is replaced. Generated items keep their place, and new ones follow them.

use serde_json::Value;

/// Lists that merge: the field that holds the list's owner (empty for any), the list, and its key.
const MERGE_KEYS: &[(&str, &str, &str)] = &[
    ("", "containers", "name"),
    ("", "initContainers", "name"),
    ("", "ephemeralContainers", "name"),
    ("", "volumes", "name"),
    ("", "imagePullSecrets", "name"),
    ("", "schedulingGates", "name"),
    ("", "resourceClaims", "name"),
    ("", "hostAliases", "ip"),
    ("", "topologySpreadConstraints", "topologyKey"),
    ("", "env", "name"),
    ("", "ports", "containerPort"),
    ("", "volumeMounts", "mountPath"),
    ("", "volumeDevices", "devicePath"),
    ("metadata", "ownerReferences", "uid"),
    ("spec", "stacks", "name"),
    ("stacks", "config", "key"),
];

/// Lays `patch` over `base`.
pub fn strategic(base: &mut Value, patch: &Value) {
    merge(base, patch, "", "");
}

fn merge(base: &mut Value, patch: &Value, parent: &str, field: &str) {
    match patch {
        Value::Object(fields) => {
            if !base.is_object() || patch["$patch"] == "replace" {
                *base = Value::Object(serde_json::Map::new());
            }
            let Value::Object(known) = base else { return };
            for (name, value) in fields.iter().filter(|(name, _)| *name != "$patch") {
                if value.is_null() || value["$patch"] == "delete" {
                    known.remove(name);
                } else if (parent, name.as_str()) == ("stacks", "value") {
                    // A config value is the user's own data, not part of the patch language.
                    known.insert(name.clone(), value.clone());
                } else {
                    merge(known.entry(name).or_insert(Value::Null), value, field, name);
                }
            }
            settle_alternatives(known, fields, field);
        }
        Value::Array(items) => match merge_key(parent, field) {
            Some(key) => merge_items(base, items, key, parent, field),
            None => base.clone_from(patch),
        },
        _ => base.clone_from(patch),
    }
}

fn merge_items(base: &mut Value, items: &[Value], key: &str, parent: &str, field: &str) {
    if !base.is_array() {
        *base = Value::Array(Vec::new());
    }
    let Value::Array(known) = base else { return };
    for item in items {
        let place = known.iter().position(|other| !item[key].is_null() && other[key] == item[key]);
        if item["$patch"] == "delete" {
            known.retain(|other| other[key] != item[key]);
        } else if let Some(place) = place {
            merge(&mut known[place], item, parent, field);
        } else {
            let mut added = Value::Null;
            merge(&mut added, item, parent, field);
            known.push(added);
        }
    }
}

/// A volume has one source, and a variable one of `value` and `valueFrom`: the patch's choice wins.
fn settle_alternatives(
    merged: &mut serde_json::Map<String, Value>,
    patch: &serde_json::Map<String, Value>,
    list: &str,
) {
    if matches!(list, "volumes" | "env") && patch.keys().any(|name| name != "name") {
        merged.retain(|name, _| patch.contains_key(name));
    }
}

fn merge_key(parent: &str, field: &str) -> Option<&'static str> {
    let applies = |owner: &str, list: &str| list == field && (owner.is_empty() || owner == parent);
    MERGE_KEYS.iter().find(|(owner, list, _)| applies(owner, list)).map(|(.., key)| *key)
}

/// The text of a secret config value that has the same key as a `plain` one. Two JSON objects merge,
/// field by field. Otherwise the secret wins.
pub fn secret_over(plain: Option<&Value>, secret: String) -> String {
    fn deep(base: &mut Value, over: Value) {
        match (base, over) {
            (Value::Object(base), Value::Object(over)) => {
                for (name, value) in over {
                    deep(base.entry(name).or_insert(Value::Null), value);
                }
            }
            (base, over) => *base = over,
        }
    }
    match (plain.cloned(), serde_json::from_str(&secret)) {
        (Some(mut merged @ Value::Object(_)), Ok(over @ Value::Object(_))) => {
            deep(&mut merged, over);
            merged.to_string()
        }
        _ => secret,
    }
}

/// Drops fields that are `null` or an empty string, list or map, at the top of `object` only.
pub fn without_empty(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| match value {
            Value::Null => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        });
    }
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(mut base: Value, patch: &Value) -> Value {
        strategic(&mut base, patch);
        base
    }

    #[test]
    fn keyed_lists_merge_and_generated_items_stay_first() {
        let base = json!({"initContainers": [{"name": "bootstrap", "args": ["a"], "image": "i"}]});
        let patch =
            json!({"initContainers": [{"name": "mine"}, {"name": "bootstrap", "args": ["b"]}]});
        assert_eq!(
            merged(base, &patch)["initContainers"],
            json!([{"name": "bootstrap", "args": ["b"], "image": "i"}, {"name": "mine"}])
        );
    }

    #[test]
    fn null_and_directives_remove() {
        let base = json!({"a": 1, "b": {"c": 1}, "env": [{"name": "X"}, {"name": "Y"}]});
        let patch = json!({
            "a": null, "b": {"$patch": "replace", "d": 2}, "env": [{"name": "X", "$patch": "delete"}],
        });
        assert_eq!(merged(base, &patch), json!({"b": {"d": 2}, "env": [{"name": "Y"}]}));
    }

    #[test]
    fn a_volume_or_variable_takes_the_patchs_source_only() {
        let base = json!({
            "volumes": [{"name": "share", "emptyDir": {}}],
            "env": [{"name": "X", "valueFrom": {"secretKeyRef": {}}}],
        });
        let patch = json!({
            "volumes": [{"name": "share", "hostPath": {"path": "/x"}}],
            "env": [{"name": "X", "value": "1"}],
        });
        assert_eq!(merged(base, &patch), patch);
    }

    #[test]
    fn a_config_value_is_taken_as_it_is() {
        let patch = json!({"spec": {"stacks": [{"name": "dev", "config": [
            {"key": "k", "value": {"a": null, "env": [{"name": "x"}, {"name": "x"}]}},
        ]}]}});
        assert_eq!(merged(json!({}), &patch), patch);
    }
}
