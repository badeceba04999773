//! The CRD that a definition stands for.

mod compare;

use serde_json::{Map, Value, json};

pub(crate) use self::compare::breaking_changes;
pub use self::compare::{
    BreakingChange, BreakingKind, CrdComparison, compare_crds, compare_crds_conservatively,
};
use crate::{DefinitionSpec, Gvk, PrinterColumn, json::entries};

/// Builds the CRD in the form in which the API server returns it, so that an unchanged one compares equal.
pub(crate) fn generate(
    definition: &DefinitionSpec,
    (spec, previous): (&Value, &[Value]),
    mut status: Map<String, Value>,
) -> Value {
    let schema = &definition.schema;
    let Gvk { group, version, kind } = definition.instance_gvk();
    let plural = crate::plural(&kind);
    status.insert("state".to_owned(), json!({ "type": "string" }));
    let usual = conditions_schema();
    if !status.get("conditions").is_some_and(|inferred| holds(inferred, &usual)) {
        status.insert("conditions".to_owned(), usual);
    }

    let mut metadata =
        schema.metadata.as_ref().map_or_else(|| json!({}), |metadata| json!(metadata));
    metadata["name"] = json!(format!("{plural}.{group}"));
    let mut names = json!({ "kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase() });
    for (key, values) in [("shortNames", &schema.short_names), ("categories", &schema.categories)] {
        if !values.is_empty() {
            names[key] = json!(values);
        }
    }
    let served = |name: &str, spec: &Value| {
        json!({
            "name": name,
            "served": true,
            "storage": name == version,
            "subresources": { "status": {} },
            "additionalPrinterColumns": columns(&schema.additional_printer_columns),
            "schema": { "openAPIV3Schema": {
                "type": "object",
                "properties": {
                    "apiVersion": { "type": "string" },
                    "kind": { "type": "string" },
                    "metadata": { "type": "object" },
                    "spec": spec,
                    // Our own fields are not declared: kro refuses to take back a CRD from which it must drop one.
                    "status": { "type": "object", "properties": status, "x-kubernetes-preserve-unknown-fields": true },
                },
            } },
        })
    };
    let mut versions = vec![served(&version, spec)];
    for (older, spec) in schema.previous_versions.iter().zip(previous) {
        let mut entry = served(&older.api_version, spec);
        if older.deprecated == Some(true) {
            entry["deprecated"] = true.into();
        }
        versions.push(entry);
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": { "group": group, "names": names, "scope": schema.scope, "versions": versions },
    })
}

/// Whether an inferred schema, whose objects keep unknown fields, takes every value of `wanted`.
fn holds(inferred: &Value, wanted: &Value) -> bool {
    inferred["type"].is_null()
        || (inferred["type"] == wanted["type"]
            && inferred["format"].is_null()
            && inferred["additionalProperties"].is_null()
            && holds(&inferred["items"], &wanted["items"])
            && entries(&wanted["properties"])
                .all(|(name, wanted)| holds(&inferred["properties"][name], wanted)))
}

fn conditions_schema() -> Value {
    let text = json!({ "type": "string" });
    json!({
        "type": "array",
        "items": {
            "type": "object",
            "properties": {
                "type": text,
                "status": text,
                "reason": text,
                "message": text,
                "lastTransitionTime": text,
                "observedGeneration": { "type": "integer" },
            },
        },
    })
}

fn columns(custom: &[PrinterColumn]) -> Value {
    if !custom.is_empty() {
        return custom.iter().map(|column| json!(column.without_empty_fields())).collect();
    }
    json!([
        { "name": "State", "type": "string", "jsonPath": ".status.state" },
        { "name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status" },
        { "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" },
    ])
}
