//! Checking inputs against a type's schema, before a provider is asked to change anything.

use doresource_runner::protocol::{Properties, PropertySchema, ResourceSchema};
use serde_json::Value;

use crate::{
    reason::{Cause, Reason},
    values::{Path, kind_of},
};

pub fn require_valid(schema: &ResourceSchema, inputs: &Value) -> Result<(), Cause> {
    let found = violations(schema, inputs);
    if found.is_empty() { Ok(()) } else { Err(Reason::ValidationFailed.because(found.join("; "))) }
}

/// Every fault found, each with its path. Named types and unions are left to the provider.
fn violations(schema: &ResourceSchema, inputs: &Value) -> Vec<String> {
    let missing = schema.required_inputs.iter().filter(|name| inputs.get(name).is_none());
    let mut found: Vec<_> = missing.map(|name| format!("property {name} is required")).collect();
    for (name, value) in inputs.as_object().into_iter().flatten() {
        let path = Path::default().key(name);
        match schema.input_properties.get(name) {
            Some(property) => check(property, value, &path, &mut found),
            None => found.push(format!("property {path} is not an input of this type")),
        }
    }
    found
}

/// Adds the inputs that can have only one value, as Pulumi's SDKs do. The Kubernetes provider
/// depends on it for `apiVersion` and `kind`.
pub fn with_constants(schema: &ResourceSchema, mut inputs: Properties) -> Properties {
    for (name, property) in &schema.input_properties {
        if let Some(constant) = &property.constant {
            inputs.0.entry(name).or_insert_with(|| constant.clone());
        }
    }
    inputs
}

fn check(schema: &PropertySchema, value: &Value, path: &Path, found: &mut Vec<String>) {
    if value.is_null() || schema.reference.is_some() || !schema.one_of.is_empty() {
        return;
    }
    match (schema.kind.as_str(), value) {
        ("array", Value::Array(items)) => {
            let Some(each) = &schema.items else { return };
            for (index, item) in items.iter().enumerate() {
                check(each, item, &path.index(index), found);
            }
        }
        ("object", Value::Object(fields)) => {
            let Some(each) = &schema.additional_properties else { return };
            for (key, field) in fields {
                check(each, field, &path.key(key), found);
            }
        }
        ("string", Value::String(_))
        | ("boolean", Value::Bool(_))
        | ("integer" | "number", Value::Number(_)) => {}
        (wanted @ ("array" | "object" | "string" | "boolean" | "integer" | "number"), _) => {
            found.push(format!("property {path} must be of type {wanted}, not {}", kind_of(value)));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_fault_is_reported_with_its_path() {
        let schema = json!({"requiredInputs": ["name"], "inputProperties": {
            "name": {"type": "string"},
            "rules": {"type": "array", "items": {"type": "object", "additionalProperties": {"type": "integer"}}},
            "named": {"type": "string", "$ref": "#/types/x"},
        }});
        let inputs =
            json!({"rules": [{"ok": 1, "unset": null}, {"a.b": "1"}], "named": 1, "typo": 1});
        assert_eq!(
            violations(&serde_json::from_value(schema).unwrap(), &inputs),
            [
                "property name is required",
                "property rules[1][\"a.b\"] must be of type integer, not a string",
                "property typo is not an input of this type",
            ]
        );
    }
}
