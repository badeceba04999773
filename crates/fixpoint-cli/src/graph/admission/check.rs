//! Checks a value against the OpenAPI keywords that a definition can produce.

use std::collections::{HashMap, HashSet};

use graph_compiler::Segment;
use regex::Regex;
use serde_json::{Map, Value};

use super::{Fault, FaultKind, field, items, properties, rules};

const MAX_FAULTS: usize = 200;

#[derive(Default)]
pub struct Checker {
    patterns: HashMap<String, Option<Regex>>,
    path: Vec<Segment>,
    faults: Vec<Fault>,
}

impl Checker {
    /// The faults of a value that has had its defaults applied.
    pub fn check(&mut self, value: &Value, schema: &Value) -> Vec<Fault> {
        self.value(value, schema);
        std::mem::take(&mut self.faults)
    }

    fn value(&mut self, value: &Value, schema: &Value) {
        if value.is_null() && schema["nullable"] == true {
            return;
        }
        if let Some(expected) = expected_instead(value, schema) {
            let is_scalar = value.is_boolean() || value.is_number();
            let help = (is_scalar && schema["type"] == "string").then(|| "put it in quotes".into());
            let message = format!("expected {expected}, found {}", describe(value));
            return self.add(FaultKind::Invalid, message, help);
        }
        let faults_before = self.faults.len();
        self.allowed_values(value, items(&schema["enum"]));
        match value {
            Value::Number(number) => self.range(number.as_f64().unwrap_or_default(), schema),
            Value::String(text) => self.string(text, schema),
            Value::Array(list) => self.list(list, schema),
            Value::Object(fields) => self.map(fields, schema),
            Value::Null | Value::Bool(_) => {}
        }
        // A rule over a malformed value would only repeat the fault.
        if !self.faults[faults_before..].iter().any(Fault::is_error) {
            for (kind, message) in rules::broken(value, schema) {
                self.add(kind, message, None);
            }
        }
    }

    fn allowed_values(&mut self, value: &Value, allowed: &[Value]) {
        if !allowed.is_empty() && !allowed.contains(value) {
            let list: Vec<_> = allowed.iter().map(Value::to_string).collect();
            let names = allowed.iter().filter_map(Value::as_str);
            let help = value.as_str().and_then(|text| did_you_mean(text, names));
            self.add(FaultKind::Invalid, format!("must be one of {}", list.join(", ")), help);
        }
    }

    fn range(&mut self, number: f64, schema: &Value) {
        if schema["minimum"].as_f64().is_some_and(|minimum| number < minimum) {
            self.invalid(format!("must be at least {}", schema["minimum"]));
        }
        if schema["maximum"].as_f64().is_some_and(|maximum| number > maximum) {
            self.invalid(format!("must be at most {}", schema["maximum"]));
        }
    }

    /// `keyword` is what follows `min` and `max`.
    fn size(&mut self, size: usize, schema: &Value, keyword: &str, unit: &str) {
        let bound = |side| schema[format!("{side}{keyword}")].as_u64();
        if let Some(minimum) = bound("min").filter(|minimum| *minimum > size as u64) {
            self.invalid(format!("the number of {unit} is {size}, and must be at least {minimum}"));
        }
        if let Some(maximum) = bound("max").filter(|maximum| *maximum < size as u64) {
            self.invalid(format!("the number of {unit} is {size}, and must be at most {maximum}"));
        }
    }

    fn string(&mut self, text: &str, schema: &Value) {
        self.size(text.chars().count(), schema, "Length", "characters");
        let Some(pattern) = schema["pattern"].as_str() else { return };
        let regex = self.patterns.entry(pattern.to_owned());
        let regex = regex.or_insert_with(|| Regex::new(&Self::in_rust_syntax(pattern)).ok());
        match regex.as_ref().map(|regex| regex.is_match(text)) {
            Some(true) => {}
            Some(false) => {
                let help = schema["description"].as_str().map(str::to_owned);
                self.add(FaultKind::Invalid, format!("must match the pattern {pattern}"), help);
            }
            None => {
                let message = format!("only the API server can check the pattern {pattern}");
                self.add(FaultKind::Unchecked, message, None);
            }
        }
    }

    /// In Go's patterns, `\d`, `\s` and `\w` cover only ASCII, and `\<` is no word boundary.
    pub fn in_rust_syntax(pattern: &str) -> String {
        let (mut translated, mut characters) = (String::new(), pattern.chars());
        while let Some(character) = characters.next() {
            match (character == '\\').then(|| characters.next()).flatten() {
                None => translated.push(character),
                Some('d') => translated.push_str("[0-9]"),
                Some('D') => translated.push_str("[^0-9]"),
                Some('s') => translated.push_str(r"[\t\n\f\r ]"),
                Some('S') => translated.push_str(r"[^\t\n\f\r ]"),
                Some('w') => translated.push_str("[0-9A-Za-z_]"),
                Some('W') => translated.push_str("[^0-9A-Za-z_]"),
                Some(bracket @ ('<' | '>')) => translated.push(bracket),
                Some(other) => translated.extend(['\\', other]),
            }
        }
        translated
    }

    fn list(&mut self, list: &[Value], schema: &Value) {
        self.size(list.len(), schema, "Items", "items");
        let keys = items(&schema["x-kubernetes-list-map-keys"]).iter().filter_map(Value::as_str);
        let mut seen = HashSet::new();
        for (index, item) in list.iter().enumerate() {
            self.path.push(Segment::Index(index));
            self.value(item, &schema["items"]);
            let identity = match schema["x-kubernetes-list-type"].as_str() {
                Some("set") => vec![item],
                Some("map") => keys.clone().map(|key| &item[key]).collect(),
                _ => Vec::new(),
            };
            if !identity.is_empty() && !seen.insert(identity) {
                self.invalid("duplicates an earlier item".to_owned());
            }
            self.path.pop();
        }
    }

    fn map(&mut self, fields: &Map<String, Value>, schema: &Value) {
        self.size(fields.len(), schema, "Properties", "entries");
        let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true
            || schema["additionalProperties"] == true
            || schema["type"].is_null();
        for (key, value) in fields {
            self.path.push(Segment::Key(key.as_str().into()));
            match field(schema, key) {
                Some(field) => self.value(value, field),
                None if is_open => {}
                None => {
                    let help = did_you_mean(key, properties(schema).map(|(name, _)| &**name));
                    self.add(FaultKind::UnknownField, "unknown field".to_owned(), help);
                }
            }
            self.path.pop();
        }
        for name in items(&schema["required"]).iter().filter_map(Value::as_str) {
            if !fields.contains_key(name) {
                self.invalid(format!("the required field `{name}` is missing"));
            }
        }
    }

    fn invalid(&mut self, message: String) {
        self.add(FaultKind::Invalid, message, None);
    }

    fn add(&mut self, kind: FaultKind, message: String, help: Option<String>) {
        // Warnings must never crowd out an error.
        let room = if kind == FaultKind::Unchecked { MAX_FAULTS / 2 } else { MAX_FAULTS };
        if self.faults.len() < room {
            self.faults.push(Fault { kind, path: self.path.clone(), message, help });
        }
    }
}

fn did_you_mean<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<String> {
    graph_cel::suggest(word, candidates).map(|meant| format!("did you mean `{meant}`?"))
}

/// The schema's type, if the value has another.
fn expected_instead(value: &Value, schema: &Value) -> Option<&'static str> {
    let (fits, expected) = match schema["type"].as_str()? {
        "boolean" => (value.is_boolean(), "a boolean"),
        "integer" => (value.is_i64(), "an integer"),
        "number" => (value.is_number(), "a number"),
        "string" => (value.is_string(), "a string"),
        "array" => (value.is_array(), "a list"),
        _ => (value.is_object(), "a map"),
    };
    (!fits).then_some(expected)
}

fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
