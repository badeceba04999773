//! Schemas for fields whose Rust type says too little.
//!
//! Embedded Kubernetes types are left open. That keeps the CRDs small, and lets a template use pod
//! fields newer than this release; the server checks them when the pod's StatefulSet is applied.

use schemars::{Schema, SchemaGenerator, json_schema};

pub fn anything(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

pub fn object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn map(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": anything(generator)})
}

pub fn objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": object(generator), "x-kubernetes-list-type": "atomic"})
}

pub fn named_objects(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": requiring("name", "Its name."),
    })
}

pub fn resources(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": requiring("type", "Its type token.")})
}

pub fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "format": "date-time"})
}

pub fn conditions() -> Schema {
    let text = |about: &str| json_schema!({"type": "string", "description": about});
    json_schema!({
        "description": "The latest observations of its state.",
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": text("What is observed."),
                "status": text("`True`, `False` or `Unknown`."),
                "reason": text("Why, in one word."),
                "message": text("Why, for people."),
                "observedGeneration": {
                    "type": "integer", "format": "int64", "description": "The generation observed.",
                },
                "lastTransitionTime": {
                    "type": "string", "format": "date-time", "description": "When `status` changed.",
                },
            },
        },
    })
}

fn requiring(field: &str, about: &str) -> Schema {
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "required": [field],
        "properties": {field: {"type": "string", "description": about}},
    })
}
