//! The OpenAPI schemas that definitions carry and generated CRDs are made of.

use boon::{Compiler, Draft, Schemas, SchemeUrlLoader, ValidationError};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::values::marks::rewrite;

/// Keywords that Go drops when they are false or empty.
const OMITTED_IF_EMPTY: [&str; 14] = [
    "description",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "nullable",
    "pattern",
    "properties",
    "required",
    "title",
    "uniqueItems",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
    "x-kubernetes-validations",
];

/// The schema as the API server or doplane would store it, for comparing.
pub fn canonical(schema: &Value) -> Value {
    fn without_empty(value: &Value) -> Value {
        rewrite(value, &|part| {
            let is_empty =
                |value: &Value| [json!(false), json!(""), json!([]), json!({})].contains(value);
            let kept = part.as_object()?.iter().filter(|(key, value)| {
                !(OMITTED_IF_EMPTY.contains(&key.as_str()) && is_empty(value))
            });
            Some(kept.map(|(key, value)| (key.clone(), without_empty(value))).collect())
        })
    }
    without_empty(
        &JSONSchemaProps::deserialize(schema).map_or_else(|_| schema.clone(), |typed| json!(typed)),
    )
}

/// Checks parameters against a schema. CEL rules are left to a typed API's own admission.
pub fn validate(schema: &Value, parameters: &Value) -> Result<(), String> {
    const LOCATION: &str = "urn:parametersSchema";
    let unusable =
        |error: boon::CompileError| format!("parametersSchema is not a valid schema: {error}");
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.set_default_draft(Draft::V4);
    // The default loader would follow a `$ref` into our files.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(LOCATION, as_draft_4(&canonical(schema))).map_err(unusable)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(unusable)?;
    schemas.validate(parameters, index).map_err(|error| {
        let mut found = leaves(&error);
        found.sort();
        found.join("; ")
    })
}

fn as_draft_4(schema: &Value) -> Value {
    rewrite(schema, &|part| {
        if let Some(number) = part.as_f64().filter(|_| part.is_f64()) {
            // Limits such as `maxLength` must be integers.
            return serde_json::from_str(&number.to_string()).ok();
        }
        let mut fields: Value =
            part.as_object()?.iter().map(|(key, value)| (key.clone(), as_draft_4(value))).collect();
        if part["nullable"] == true && part["type"].is_string() {
            fields["type"] = json!([part["type"], "null"]);
        }
        Some(fields)
    })
}

fn leaves(error: &ValidationError<'_, '_>) -> Vec<String> {
    if error.causes.is_empty() {
        vec![format!(
            "spec.parameters{}: {}",
            error.instance_location.to_string().replace('/', "."),
            error.kind
        )]
    } else {
        error.causes.iter().flat_map(leaves).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn violations_come_with_their_path() {
        let schema = json!({"type": "object", "required": ["team"], "properties": {
            "team": {"type": "string", "minLength": 1},
            "size": {"type": "integer", "nullable": true, "maximum": 3, "required": []},
        }});
        assert_eq!(validate(&schema, &json!({"team": "a", "size": null, "more": 1})), Ok(()));
        let problems = validate(&schema, &json!({"size": 4})).unwrap_err();
        assert!(
            problems.contains("spec.parameters.size: ") && problems.contains("team"),
            "{problems}"
        );
    }

    #[test]
    fn a_schema_cannot_read_a_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let schema = json!({"$ref": format!("file://{}", file.path().display())});
        assert!(validate(&schema, &json!({})).unwrap_err().contains("not a valid schema"));
    }

    #[test]
    fn what_go_would_drop_makes_no_difference() {
        let written = json!({"type": "object", "required": [], "typo": 1, "properties": {"a": {"minimum": 1, "nullable": false}}});
        assert_eq!(
            canonical(&written),
            canonical(&json!({"type": "object", "properties": {"a": {"minimum": 1.0}}}))
        );
        assert_ne!(canonical(&json!({"additionalProperties": false})), canonical(&json!({})));
    }
}
