//! SimpleSchema, the short notation for an instance's `spec`, translated to OpenAPI.

mod markers;
mod syntax;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use self::{
    markers::FieldSchema,
    syntax::{Container, Field},
};
use crate::{Cause, InstanceSchema, Path, diagnostic::Report, json, limits};

const BUILT_IN_TYPES: [&str; 5] = ["string", "integer", "boolean", "float", "object"];

/// The OpenAPI schema of the instance's `spec`. A faulty field is reported and left untyped.
///
/// The second is that of each previous version.
pub(crate) fn translate(schema: &InstanceSchema, report: &mut Report) -> (Value, Vec<Value>) {
    let empty = Map::new();
    let [fields, types] =
        [("spec", &schema.spec), ("types", &schema.types)].map(|(name, section)| {
            if section.as_ref().is_some_and(|section| !section.is_object() && !section.is_null()) {
                report.add(
                    Cause::SimpleSchema,
                    &Path::of(&["spec", "schema", name]),
                    "must be a map",
                );
            }
            section.as_ref().and_then(Value::as_object).unwrap_or(&empty)
        });
    let mut translator = Translator { types, named: BTreeMap::new(), inlined_bytes: 0, report };
    for name in types.keys() {
        translator.resolve(name, 0);
    }
    let path = Path::of(&["spec", "schema", "spec"]);
    let newest = Value::Object(translator.structure(fields, &path, 0).keywords);
    let mut previous = Vec::new();
    for (index, version) in schema.previous_versions.iter().enumerate() {
        let path = Path::of(&["spec", "schema", "previousVersions"]).index(index).key("spec");
        previous.push(match version.spec.as_ref().and_then(Value::as_object) {
            Some(fields) => Value::Object(translator.structure(fields, &path, 0).keywords),
            None => newest.clone(),
        });
    }
    (newest, previous)
}

enum Named {
    Resolving,
    Faulty,
    Resolved { schema: FieldSchema, size: json::Size },
}

struct Translator<'a> {
    types: &'a Map<String, Value>,
    named: BTreeMap<&'a str, Named>,
    inlined_bytes: usize,
    report: &'a mut Report,
}

impl<'a> Translator<'a> {
    fn structure(
        &mut self,
        fields: &'a Map<String, Value>,
        path: &Path,
        depth: usize,
    ) -> FieldSchema {
        let mut properties = Map::new();
        let mut required = Vec::new();
        let mut has_default = false;
        for (name, field) in fields {
            let Some(field) = self.field(field, &path.key(name), depth + 1) else {
                properties
                    .insert(name.clone(), json!({ "x-kubernetes-preserve-unknown-fields": true }));
                continue;
            };
            required.extend(field.required.then_some(name.as_str()));
            has_default |= field.keywords.contains_key("default");
            properties.insert(name.clone(), Value::Object(field.keywords));
        }
        let mut schema = FieldSchema::of_type("object");
        if !properties.is_empty() {
            schema = schema.with("properties", properties);
        }
        match (required.is_empty(), has_default) {
            (false, _) => schema.with("required", required),
            // The API server applies a child's default only if the parent exists.
            (true, true) => schema.with("default", Map::new()),
            (true, false) => schema,
        }
    }

    fn field(&mut self, field: &'a Value, path: &Path, depth: usize) -> Option<FieldSchema> {
        self.check_depth(depth, path)?;
        match field {
            Value::Object(fields) => return Some(self.structure(fields, path, depth)),
            Value::String(text) => match syntax::parse(text) {
                Ok(field) => return self.typed_field(&field, path, depth),
                Err(error) => {
                    self.report.add(Cause::SimpleSchema, path, error.message).span(error.span);
                }
            },
            other => {
                let message =
                    format!("expected a type or a map of fields, found {}", json::describe(other));
                self.report
                    .add(Cause::SimpleSchema, path, message)
                    .suggest("a list type needs quotes: \"[]string\"");
            }
        }
        None
    }

    fn typed_field(&mut self, field: &Field<'a>, path: &Path, depth: usize) -> Option<FieldSchema> {
        let depth = depth + field.containers.len();
        self.check_depth(depth, path)?;
        let base = match field.base {
            "string" | "integer" | "boolean" => FieldSchema::of_type(field.base),
            "float" => FieldSchema::of_type("number"),
            "object" => {
                FieldSchema::of_type("object").with("x-kubernetes-preserve-unknown-fields", true)
            }
            _ => self.inline(field, path, depth)?,
        };
        let mut schema =
            field.containers.iter().rev().fold(base, |inner, container| match container {
                Container::List => FieldSchema::of_type("array").with("items", inner.keywords),
                Container::Map => {
                    FieldSchema::of_type("object").with("additionalProperties", inner.keywords)
                }
            });
        for marker in &field.markers {
            let (name, span) = (marker.name, marker.span.clone());
            if !markers::NAMES.contains(&name) {
                let message = format!("unknown marker {name:?}");
                self.report
                    .add(Cause::SimpleSchema, path, message)
                    .span(span)
                    .closest(name, markers::NAMES);
            } else if let Err(fault) = schema.apply(name, &marker.value) {
                self.report.add(Cause::SimpleSchema, path, format!("{name} {fault}")).span(span);
            }
        }
        if schema.has_keys_without_map_type() {
            self.report.add(Cause::SimpleSchema, path, "listMapKey needs listType=map");
        }
        Some(schema)
    }

    /// A copy of a named type. Copies are metered, because types that each use the next twice grow exponentially.
    fn inline(&mut self, field: &Field<'a>, path: &Path, depth: usize) -> Option<FieldSchema> {
        let (name, span) = (field.base, field.base_span.clone());
        self.resolve(name, depth);
        match self.named.get(name) {
            Some(Named::Resolved { .. }) if self.inlined_bytes > limits::SCHEMA_BYTES => {}
            Some(Named::Resolved { schema, size }) => {
                self.inlined_bytes += size.bytes;
                if self.inlined_bytes <= limits::SCHEMA_BYTES {
                    let (schema, levels) = (schema.clone(), size.depth / 2);
                    return self.check_depth(depth + levels, path).map(|()| schema);
                }
                let message = format!(
                    "named types expand past the limit of {} MiB",
                    limits::SCHEMA_BYTES >> 20
                );
                self.report.add(Cause::Limit, path, message).span(span);
            }
            Some(Named::Faulty) => {}
            Some(Named::Resolving) => {
                self.report
                    .add(Cause::SimpleSchema, path, format!("type {name:?} contains itself"))
                    .span(span);
            }
            None => {
                let known = BUILT_IN_TYPES.into_iter().chain(self.types.keys().map(String::as_str));
                let mut added =
                    self.report.add(Cause::SimpleSchema, path, format!("unknown type {name:?}"));
                match usual_spelling(name) {
                    Some(ours) => added.span(span).did_you_mean(ours),
                    None => added.span(span).closest(name, known),
                };
            }
        }
        None
    }

    fn resolve(&mut self, name: &'a str, depth: usize) {
        let Some(definition) = self.types.get(name).filter(|_| !self.named.contains_key(name))
        else {
            return;
        };
        self.named.insert(name, Named::Resolving);
        let path = Path::of(&["spec", "schema", "types", name]);
        let resolved = self.field(definition, &path, depth + 1).map_or(Named::Faulty, |schema| {
            Named::Resolved { size: json::Size::of_map(&schema.keywords), schema }
        });
        self.named.insert(name, resolved);
    }

    fn check_depth(&mut self, depth: usize, path: &Path) -> Option<()> {
        if depth > limits::SCHEMA_DEPTH {
            self.report.add(
                Cause::Limit,
                path,
                format!("fields nest past the limit of {} levels", limits::SCHEMA_DEPTH),
            );
            return None;
        }
        Some(())
    }
}

/// Our name for a type that other languages spell differently.
fn usual_spelling(name: &str) -> Option<&'static str> {
    match name {
        "int" | "int32" | "int64" => Some("integer"),
        "bool" => Some("boolean"),
        "number" | "double" | "float64" => Some("float"),
        "map" | "any" => Some("object"),
        _ => None,
    }
}
