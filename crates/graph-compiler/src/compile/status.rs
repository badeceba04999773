//! Compiles `schema.status`, and infers its part of the CRD.

use std::collections::HashMap;

use graph_cel::{Declarations, Schema};
use serde_json::{Map, Value, json};

use super::expressions::{Allows, Checker, Place};
use crate::{
    Cause, Path,
    diagnostic::Report,
    json, limits,
    template::{Site, Template},
};

const BUILT_IN_CONDITIONS: [&str; 4] =
    ["InstanceManaged", "GraphResolved", "ResourcesReady", "Ready"];
/// The fields in which the controller reports an instance's revision.
pub(crate) const REVISION_FIELDS: [&str; 2] = ["graphRevision", "targetGraphRevision"];
const PRESERVES_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) struct Status {
    pub fields: Template,
    /// The OpenAPI schema of each field.
    pub properties: Map<String, Value>,
    pub conditions: Vec<Site>,
}

impl Status {
    /// Whether the author leaves those fields to the controller, as a definition with a rollout must.
    pub(super) fn leaves_revision_fields(&self, has_rollout: bool, report: &mut Report) -> bool {
        let taken = REVISION_FIELDS.iter().find(|name| self.properties.contains_key(**name));
        let Some(name) = taken else { return true };
        let path = Path::of(&["spec", "schema", "status", name]);
        let mut added = if has_rollout {
            report.add(Cause::Structure, &path, "a rollout needs this field for the controller")
        } else {
            report.warn(&path, "instances cannot report their revision beside a field of this name")
        };
        added.suggest("rename it");
        false
    }
}

pub(super) fn compile(
    status: Option<&Value>,
    declarations: &Declarations,
    checker: &mut Checker,
) -> Status {
    let status = status.unwrap_or(&Value::Null);
    let path = Path::of(&["spec", "schema", "status"]);
    if !status.is_object() && !status.is_null() {
        checker.report.add(
            Cause::Structure,
            &path,
            format!("expected a map, found {}", json::describe(status)),
        );
    }
    let place = Place {
        declarations,
        allows: Allows::Neither,
        visible: "the status sees schema and resource ids",
    };
    let (written, at) = (&status["conditions"], path.key("conditions"));
    let with_runtime = Place { allows: Allows::Runtime, ..place };
    let (conditions, inferred) = match written.as_str() {
        Some(text) => (Vec::new(), ignored_conditions(text, &at, with_runtime, checker)),
        None => (conditions(written, &at, with_runtime, checker), None),
    };
    let mut inference = Inference { checker, place, bytes: 0 };
    let (mut fields, mut properties) =
        inference.map(json::entries(status).filter(|(key, _)| *key != "conditions"), &path, 1);
    // As in kro, an author's `state` is checked and then ignored: the controller owns the field.
    fields.retain(|(key, _)| key != "state");
    let mut fields = Template::Map(fields);
    fields.write_to(Some(&Schema::from_openapi(&json!({ "properties": properties }))));
    properties.extend(inferred.map(|schema| ("conditions".to_owned(), schema)));
    Status { fields, properties, conditions }
}

struct Inference<'a, 'c> {
    checker: &'a mut Checker<'c>,
    place: Place<'a>,
    bytes: usize,
}

impl Inference<'_, '_> {
    fn map<'v>(
        &mut self,
        entries: impl Iterator<Item = (&'v String, &'v Value)>,
        path: &Path,
        depth: usize,
    ) -> (Vec<(String, Template)>, Map<String, Value>) {
        let field = |(key, value): (&String, &Value)| {
            let (template, schema) = self.value(value, &path.key(key), depth)?;
            Some(((key.clone(), template), (key.clone(), schema)))
        };
        entries.filter_map(field).unzip()
    }

    /// `None` for a fault, and for a map or list with no expression in it.
    fn value(&mut self, value: &Value, path: &Path, depth: usize) -> Option<(Template, Value)> {
        if depth > limits::SCHEMA_DEPTH {
            let message = format!("fields nest past the limit of {} levels", limits::SCHEMA_DEPTH);
            self.checker.report.add(Cause::Limit, path, message);
            return None;
        }
        match value {
            Value::Object(entries) => {
                let (fields, properties) = self.map(entries.iter(), path, depth + 1);
                (!fields.is_empty()).then(|| {
                    (Template::Map(fields), json!({ "type": "object", "properties": properties }))
                })
            }
            Value::Array(items) => {
                let item = |(index, item)| self.value(item, &path.index(index), depth + 1);
                let (items, schemas): (Vec<_>, Vec<_>) =
                    items.iter().enumerate().filter_map(item).unzip();
                Some((
                    Template::List(items),
                    json!({ "type": "array", "items": schemas.into_iter().reduce(union)? }),
                ))
            }
            leaf => self.leaf(leaf, path, depth),
        }
    }

    fn leaf(&mut self, value: &Value, path: &Path, depth: usize) -> Option<(Template, Value)> {
        let unparsed = self.checker.unparsed;
        let (template, result) =
            self.checker.string(value.as_str().unwrap_or_default(), path, self.place);
        if self.checker.unparsed == unparsed
            && template.sites().iter().all(|site| site.variables().next().is_none())
        {
            self.checker
                .report
                .add(
                    Cause::Structure,
                    path,
                    "a status field must be an expression that mentions a resource or schema",
                )
                .suggest("its type is inferred, as in ${deployment.status.readyReplicas}");
        }
        if self.bytes > limits::SCHEMA_BYTES {
            return None;
        }
        let mut schema = result.status_schema();
        loosen(&mut schema, depth);
        self.bytes += json::Size::of(&schema).bytes;
        if self.bytes > limits::SCHEMA_BYTES {
            let message =
                format!("the status schema passes the limit of {} MiB", limits::SCHEMA_BYTES >> 20);
            self.checker.report.add(Cause::Limit, path, message);
        }
        Some((template, schema))
    }
}

/// Lets inferred objects keep unknown fields, and cuts them off at the depth limit.
///
/// Their fields mirror another kind's, which change when that kind is upgraded, and which kro takes from its own
/// Kubernetes version rather than the cluster's. With unknown fields kept, neither is a breaking change.
fn loosen(schema: &mut Value, depth: usize) {
    if depth > limits::SCHEMA_DEPTH {
        *schema = json!({ PRESERVES_UNKNOWN: true });
    } else if let Some(key) =
        ["items", "additionalProperties"].into_iter().find(|key| schema[key].is_object())
    {
        loosen(&mut schema[key], depth + 1);
    } else if schema["type"] == "object" {
        schema[PRESERVES_UNKNOWN] = json!(true);
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        properties.into_iter().flatten().for_each(|(_, property)| loosen(property, depth + 1));
    }
}

/// A schema for the items of a list that holds values of both.
fn union(mut first: Value, mut second: Value) -> Value {
    if first == second {
        return first;
    }
    if first["type"] == "array" && second["type"] == "array" {
        first["items"] = union(first["items"].take(), second["items"].take());
        return first;
    }
    let (Some(Value::Object(ours)), Some(Value::Object(theirs))) =
        (first.get_mut("properties"), second.get_mut("properties"))
    else {
        return json!({ PRESERVES_UNKNOWN: true });
    };
    for (key, schema) in std::mem::take(theirs) {
        let merged = match ours.remove(&key) {
            Some(existing) => union(existing, schema),
            None => schema,
        };
        ours.insert(key, merged);
    }
    if second[PRESERVES_UNKNOWN] == true {
        first[PRESERVES_UNKNOWN] = json!(true);
    }
    first
}

/// Up to 0.9.2, kro checks `conditions: ${…}` like any field and gives the CRD its type, but writes
/// its own conditions there. Returns that type, which kro would not let go when it takes a CRD back.
fn ignored_conditions(
    text: &str,
    path: &Path,
    place: Place,
    checker: &mut Checker,
) -> Option<Value> {
    let (site, result) = checker.single(text, path, place)?;
    if site.expression.features().runtime.is_some() {
        checker
            .report
            .add(Cause::Structure, path, "expected a list of expressions, found a string")
            .suggest("make the expression an item of a list");
        return None;
    }
    checker
        .report
        .warn(
            path,
            "conditions as a single expression are ignored, and instances get the built-in ones",
        )
        .span(site.span())
        .suggest("rename the field, or list runtime.newCondition(...) expressions");
    let mut schema = result.status_schema();
    loosen(&mut schema, 1);
    Some(schema)
}

fn conditions(value: &Value, path: &Path, place: Place, checker: &mut Checker) -> Vec<Site> {
    if !value.is_array() && !value.is_null() {
        let message = format!("expected a list of expressions, found {}", json::describe(value));
        checker.report.add(Cause::Structure, path, message);
    }
    let mut sites = Vec::new();
    let mut declared_by = HashMap::new();
    for (index, entry) in json::items(value).iter().enumerate() {
        let path = path.index(index);
        let Some((site, result)) = checker.single(entry.as_str().unwrap_or_default(), &path, place)
        else {
            continue;
        };
        if !result.can_be_conditions() {
            let message = format!(
                "expected runtime.newCondition(...) or a list of conditions, found {result}"
            );
            checker.report.add(Cause::TypeMismatch, &path, message).span(site.span());
        }
        let features = site.expression.features();
        // One entry may name a type in several branches.
        for declared in &features.new_condition_types {
            let first = *declared_by.entry(declared.name.clone()).or_insert(index);
            if first != index {
                let message = format!(
                    "condition type {:?} is already declared by entry {first}",
                    declared.name
                );
                checker
                    .report
                    .add(Cause::Structure, &path, message)
                    .span(site.locate(&declared.span));
            }
        }
        for read in features
            .schema_condition_types
            .iter()
            .filter(|read| !BUILT_IN_CONDITIONS.contains(&&*read.name))
        {
            let message = format!(
                "only {} can be read from schema, not {:?}",
                BUILT_IN_CONDITIONS.join(", "),
                read.name
            );
            let mut added = checker.report.add(Cause::Expression, &path, message);
            added.span(site.locate(&read.span)).closest(&read.name, BUILT_IN_CONDITIONS);
        }
        sites.push(site);
    }
    sites
}
