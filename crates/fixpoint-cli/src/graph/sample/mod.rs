//! `fixpoint graph instance`: a sample that passes its own CRD.
//!
//! For each field, candidates are proposed from its constraints, and those that admission accepts
//! are kept.

mod pattern;
mod scalars;

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{
    admission::{self, Checker, Fault, items, properties},
    definition::Definition,
};
use crate::report::Report;

/// The most that a list's items, or a string, may come to.
const MAX_BYTES: usize = 1 << 18;
const MAX_ITEMS: usize = 1000;
/// How many of a map's optional fields are tried alone, or left out alone, to satisfy a rule.
const MAX_TOGGLED: usize = 32;

/// Where no valid value is found, it is reported, and the sample holds the best attempt.
pub fn of(definition: &Definition, report: &mut Report) -> Value {
    let (gvk, schema) = (&definition.kind.gvk, definition.schema());
    let spec = samples(&schema["properties"]["spec"], 1, &mut Checker::default());
    let sample = json!({
        "apiVersion": gvk.api_version(),
        "kind": gvk.kind,
        "metadata": { "name": format!("my-{}", gvk.kind.to_lowercase()) },
        "spec": spec.values.first(),
    });
    for fault in admission::admit(&sample, schema).1.iter().filter(|fault| fault.is_error()) {
        let help = "no valid sample was found; set the value by hand, or give the field a default";
        report.add(&fault.finding_in_definition(&definition.document).help(help.to_owned()));
    }
    sample
}

struct Samples {
    /// Distinct, and never empty.
    values: Vec<Value>,
    /// If not, the one value is only the right type.
    are_valid: bool,
}

impl Samples {
    fn nth(&self, index: usize) -> Value {
        self.values[index % self.values.len()].clone()
    }
}

/// Up to `count` values, the most natural first.
fn samples(schema: &Value, count: usize, checker: &mut Checker) -> Samples {
    let proposed = match schema["type"].as_str() {
        _ if schema["enum"].is_array() => items(&schema["enum"]).to_vec(),
        Some("string") => scalars::strings(schema, count),
        Some("integer" | "number") => scalars::numbers(schema, count),
        Some("boolean") => vec![json!(false), json!(true)],
        Some("array") => lists(schema, count, checker),
        _ if schema["additionalProperties"].is_object() => maps(schema, count, checker),
        _ => objects(schema, count, checker),
    };
    // A default of `{}` only makes the defaults inside apply; those are worth showing.
    let is_filler = schema["default"] == json!({}) && properties(schema).next().is_some();
    let default = Some(schema["default"].clone()).filter(|value| !value.is_null() && !is_filler);
    let attempt = proposed.first().cloned().unwrap_or_default();
    let mut seen = HashSet::new();
    let is_valid = |value: &Value| {
        let mut stored = value.clone();
        admission::apply_defaults(&mut stored, schema);
        !checker.check(&stored, schema).iter().any(Fault::is_error) && seen.insert(stored)
    };
    let values: Vec<_> = default.into_iter().chain(proposed).filter(is_valid).take(count).collect();
    let are_valid = !values.is_empty();
    Samples { values: if are_valid { values } else { vec![attempt] }, are_valid }
}

/// The lengths to try for a list or map, and values enough to fill `count` of each.
fn contents(
    schema: &Value,
    inner: &Value,
    count: usize,
    checker: &mut Checker,
) -> (Vec<usize>, Samples) {
    let mut lengths = scalars::sizes(schema, "minItems", MAX_ITEMS);
    let longest = lengths.iter().copied().max().unwrap_or(1);
    let values = samples(inner, (longest + count).min(MAX_ITEMS + 1), checker);
    let bytes = values.nth(0).to_string().len();
    lengths.retain(|length| length * bytes * count <= MAX_BYTES);
    lengths.push(0);
    (lengths, values)
}

fn lists(schema: &Value, count: usize, checker: &mut Checker) -> Vec<Value> {
    let (lengths, values) = contents(schema, &schema["items"], count, checker);
    let list = |first, length| (first..first + length).map(|index| values.nth(index)).collect();
    lengths.iter().flat_map(|length| (0..count).map(|first| list(first, *length))).collect()
}

fn maps(schema: &Value, count: usize, checker: &mut Checker) -> Vec<Value> {
    let (lengths, values) = contents(schema, &schema["additionalProperties"], count, checker);
    let key = |index| if index == 0 { "key".to_owned() } else { format!("key{}", index + 1) };
    let map = |first, length| (first..first + length).map(|i| (key(i), values.nth(i))).collect();
    let mut maps: Vec<Value> =
        lengths.iter().flat_map(|length| (0..count).map(|first| map(first, *length))).collect();
    maps.push(scalars::quoted_in_rules(schema).map(|key| (key, values.nth(0))).collect());
    maps
}

fn objects(schema: &Value, count: usize, checker: &mut Checker) -> Vec<Value> {
    let is_required = |name: &str| items(&schema["required"]).iter().any(|other| other == name);
    // A rule may relate fields, so it gets a second value of each to choose from.
    let has_rules = schema["x-kubernetes-validations"].is_array();
    let wanted = if has_rules { count.max(2) } else { count };
    let fields = properties(schema).map(|(name, field)| (name, samples(field, wanted, checker)));
    let fields: Vec<_> =
        fields.filter(|(name, found)| found.are_valid || is_required(name)).collect();
    let build = |pick: &dyn Fn(&str) -> Option<usize>| {
        let chosen = fields.iter().filter_map(|(name, found)| {
            let index = pick(name).or(is_required(name).then_some(0))?;
            Some(((*name).clone(), found.nth(index)))
        });
        Value::Object(chosen.collect::<Map<_, _>>())
    };
    let mut objects: Vec<_> = (0..count).map(|index| build(&|_| Some(index))).collect();
    for (toggled, _) in fields.iter().take(if has_rules { MAX_TOGGLED } else { 0 }) {
        objects.push(build(&|name| Some(usize::from(name == *toggled))));
        objects.push(build(&|name| (name != *toggled).then_some(0)));
        objects.push(build(&|name| (name == *toggled).then_some(0)));
    }
    objects.push(build(&|_| None));
    objects
}
