//! The schema of a status field, from the type of its expression.

use serde_json::{Map, Value, json};

use crate::limits::with_stack;
use crate::schema::escape::escape;
use crate::{Schema, SchemaKind, Type};

impl Type {
    /// The structural OpenAPI schema for a status field that holds results of this type.
    ///
    /// It declares the properties that kro infers and no others, since kro refuses to drop one when
    /// it takes a CRD back. So `namespace` appears as `__namespace__`, and an object that has such
    /// a field, or one that kro cannot name or type, keeps it as an unknown field.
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
    let mut keeps_unknown = schema.allows_unknown_fields();
    for (name, property) in schema.properties() {
        let declared = escape(name).filter(|_| is_typed(property));
        keeps_unknown |= declared.as_deref() != Some(name);
        properties.extend(declared.map(|name| (name, infer(&Type::from_schema(property), true))));
    }
    let mut inferred = if properties.is_empty() {
        json!({"type": "object"})
    } else {
        container("object", "properties", properties.into())
    };
    if keeps_unknown {
        inferred["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    inferred
}

/// Whether kro gives a property a type, without which it leaves the property out.
fn is_typed(mut schema: &Schema) -> bool {
    while let Some(items) = schema.items() {
        schema = items;
    }
    !matches!(schema.kind(), SchemaKind::Any | SchemaKind::Quantity)
}
