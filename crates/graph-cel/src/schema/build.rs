//! Reads OpenAPI JSON into [`Schema`] nodes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{ListType, Node, Schema, SchemaKind};
use crate::Limit;
use crate::limits::with_stack;

pub(super) fn build(schema: &Value, components: &Map<String, Value>) -> Schema {
    Builder { components, resolved: HashMap::new(), leaves: HashMap::new() }.schema(schema, 0)
}

struct Builder<'a> {
    components: &'a Map<String, Value>,
    resolved: HashMap<&'a str, Schema>,
    leaves: HashMap<SchemaKind, Schema>,
}

impl Builder<'_> {
    fn schema(&mut self, json: &Value, depth: usize) -> Schema {
        if depth >= Limit::ValueNesting.maximum() {
            return self.leaf(SchemaKind::Any);
        }
        with_stack(|| match declared_kind(json) {
            Some(SchemaKind::Array) => {
                let element = Some(self.schema(&json["items"], depth + 1));
                let node = Node {
                    kind: SchemaKind::Array,
                    list_type: list_type(json),
                    element,
                    ..Node::default()
                };
                Schema(Arc::new(node))
            }
            Some(SchemaKind::Object) => self.object(json, depth),
            Some(kind) => self.leaf(kind),
            None => match &self.bases(json, depth)[..] {
                [] => self.leaf(SchemaKind::Any),
                [first, rest @ ..] if rest.is_empty() || first.kind() != SchemaKind::Object => {
                    first.clone()
                }
                bases => self.extend(json, bases, depth),
            },
        })
    }

    fn leaf(&mut self, kind: SchemaKind) -> Schema {
        self.leaves
            .entry(kind)
            .or_insert_with(|| Schema(Arc::new(Node { kind, ..Node::default() })))
            .clone()
    }

    /// The schemas named by `$ref` and `allOf` that say something about shape.
    fn bases(&mut self, json: &Value, depth: usize) -> Vec<Schema> {
        let mut bases =
            Vec::from_iter(json["$ref"].as_str().map(|target| self.reference(target, depth)));
        bases.extend(
            json["allOf"].as_array().into_iter().flatten().map(|part| self.schema(part, depth + 1)),
        );
        bases.retain(|base| base.kind() != SchemaKind::Any);
        bases
    }

    fn reference(&mut self, target: &str, depth: usize) -> Schema {
        let name = target.rsplit('/').next().unwrap_or(target);
        if let Some(schema) = self.resolved.get(name) {
            return schema.clone();
        }
        let any = self.leaf(SchemaKind::Any);
        let Some((name, json)) = self.components.get_key_value(name) else { return any };
        // What a recursive reference finds while its target is being read.
        self.resolved.insert(name, any);
        let schema = if name == "io.k8s.apimachinery.pkg.api.resource.Quantity" {
            // Some documents call it a string, though the server also takes numbers.
            self.leaf(SchemaKind::Quantity)
        } else {
            self.schema(json, depth + 1)
        };
        self.resolved.insert(name, schema.clone());
        schema
    }

    fn object(&mut self, json: &Value, depth: usize) -> Schema {
        if json["additionalProperties"].is_object()
            && json["properties"].as_object().is_none_or(Map::is_empty)
        {
            let element = Some(self.schema(&json["additionalProperties"], depth + 1));
            return Schema(Arc::new(Node { kind: SchemaKind::Map, element, ..Node::default() }));
        }
        let bases = self.bases(json, depth);
        self.extend(json, &bases, depth)
    }

    /// An object with the properties of `bases` and its own, which win.
    fn extend(&mut self, json: &Value, bases: &[Schema], depth: usize) -> Schema {
        let mut properties: BTreeMap<_, _> =
            bases.iter().flat_map(|base| base.0.properties.iter().cloned()).collect();
        for (name, property) in json["properties"].as_object().into_iter().flatten() {
            properties.insert(name.as_str().into(), self.schema(property, depth + 1));
        }
        let mut preserves_unknown = json["x-kubernetes-preserve-unknown-fields"] == true
            || json["additionalProperties"] == true
            || json["additionalProperties"].is_object()
            || bases.iter().any(|base| base.0.preserves_unknown);
        if json["x-kubernetes-embedded-resource"] == true {
            preserves_unknown |= properties.is_empty();
            for name in ["apiVersion", "kind"] {
                properties.insert(name.into(), self.leaf(SchemaKind::String));
            }
            properties.insert("metadata".into(), self.schema(&embedded_metadata(), depth + 1));
        }
        let properties = properties.into_iter().collect();
        Schema(Arc::new(Node {
            kind: SchemaKind::Object,
            preserves_unknown,
            properties,
            ..Node::default()
        }))
    }
}

/// The server accepts all of `ObjectMeta` in an embedded resource, whatever the schema declares.
fn embedded_metadata() -> Value {
    json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"name": {"type": "string"}, "generateName": {"type": "string"}},
    })
}

fn declared_kind(json: &Value) -> Option<SchemaKind> {
    if json["x-kubernetes-int-or-string"] == true || json["format"] == "int-or-string" {
        return Some(SchemaKind::IntOrString);
    }
    let offers = |name: &str| {
        let mut choices =
            ["oneOf", "anyOf"].into_iter().filter_map(|key| json[key].as_array()).flatten();
        choices.any(|choice| choice["type"] == name)
    };
    Some(match (json["type"].as_str(), json["format"].as_str()) {
        (Some("boolean"), _) => SchemaKind::Boolean,
        (Some("integer"), _) => SchemaKind::Integer,
        (Some("number"), _) => SchemaKind::Number,
        (Some("string"), Some("byte")) => SchemaKind::Bytes,
        (Some("string"), Some("date")) => SchemaKind::Date,
        (Some("string"), Some("date-time")) => SchemaKind::DateTime,
        (Some("string"), Some("duration")) => SchemaKind::Duration,
        (Some("string"), _) => SchemaKind::String,
        (Some("array"), _) => SchemaKind::Array,
        (Some("object"), _) => SchemaKind::Object,
        (None, _) if json["properties"].is_object() => SchemaKind::Object,
        (None, _) if offers("string") && offers("number") => SchemaKind::Quantity,
        (None, _) if offers("string") && offers("integer") => SchemaKind::IntOrString,
        _ => return None,
    })
}

fn list_type(json: &Value) -> ListType {
    match (json["x-kubernetes-list-type"].as_str(), json["x-kubernetes-list-map-keys"].as_array()) {
        (Some("set"), _) => ListType::Set,
        (Some("map"), Some(keys)) => {
            ListType::Map(keys.iter().filter_map(Value::as_str).map(str::to_owned).collect())
        }
        _ => ListType::Atomic,
    }
}
