//! The schema of a status field, from the type of its expression.

use serde_json::{Map, Value, json};

use crate::limits::with_stack;
use crate::schema::escape::escape;
use crate::{Schema, Type};

impl Type {
    /// The structural OpenAPI schema for a status field that holds results of this type.
    ///
    /// It has every property and type that kro infers, so that replacing kro's CRD breaks nothing.
    /// It adds what kro's schema would prune: a property such as `namespace` appears under its own
    /// name as well as kro's escaped one, and open objects preserve unknown fields.
    pub fn status_schema(&self) -> Value {
        infer(self, false)
    }
}

fn infer(of: &Type, inside_object: bool) -> Value {
    with_stack(|| match of {
        Type::Bool => json!({"type": "boolean"}),
        Type::Int | Type::Uint => json!({"type": "integer"}),
        Type::Double => json!({"type": "number"}),
        Type::String => json!({"type": "string"}),
        Type::Bytes => json!({"type": "string", "format": "byte"}),
        Type::Timestamp if !inside_object => json!({"type": "string", "format": "date-time"}),
        Type::List(element) => container("array", "items", infer(element, inside_object)),
        Type::Map(_, value) => {
            container("object", "additionalProperties", infer(value, inside_object))
        }
        Type::Object(schema) => object(schema),
        _ => json!({"x-kubernetes-preserve-unknown-fields": true}),
    })
}

fn container(kind: &str, keyword: &str, content: Value) -> Value {
    let mut schema = json!({"type": kind});
    schema[keyword] = content;
    schema
}

fn object(schema: &Schema) -> Value {
    let mut properties = Map::new();
    for (name, property) in schema.properties() {
        let inferred = infer(&Type::from_schema(property), true);
        if let Some(escaped) = escape(name).filter(|escaped| escaped != name) {
            // No value is ever stored under this name: it only keeps kro's property.
            properties.insert(escaped, alias(&Type::from_schema(property)));
        }
        properties.insert(name.to_owned(), inferred);
    }
    let mut inferred = if properties.is_empty() {
        json!({"type": "object"})
    } else {
        container("object", "properties", properties.into())
    };
    if schema.allows_unknown_fields() {
        inferred["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    inferred
}

/// What kro infers under an escaped name: the same shape, with escaped names only.
fn alias(of: &Type) -> Value {
    with_stack(|| match of {
        Type::List(element) => container("array", "items", alias(element)),
        Type::Map(_, value) => container("object", "additionalProperties", alias(value)),
        Type::Object(schema) => {
            let escaped =
                |(name, property)| Some((escape(name)?, alias(&Type::from_schema(property))));
            let properties: Map<_, _> = schema.properties().filter_map(escaped).collect();
            if properties.is_empty() {
                json!({"type": "object"})
            } else {
                container("object", "properties", properties.into())
            }
        }
        scalar => infer(scalar, true),
    })
}
