//! Property values: paths into them, their secret parts, and their text.

pub mod go_json;
pub mod marks;
mod path;

use doresource_runner::protocol::as_secret;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub use path::{FieldPath, Path};

use crate::api::Json;

/// A free-form field that must be an object, if it is given at all.
pub fn object_of(field: Option<&Json>) -> Option<Map<String, Value>> {
    match field.map(|json| &json.0) {
        None | Some(Value::Null) => Some(Map::new()),
        Some(other) => other.as_object().cloned(),
    }
}

/// A value as part of a string: null is empty, and collections are JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => go_json::to_string(other),
    }
}

/// Whether a value is null or empty text, as providers write one that is not set.
pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Whether two values are numbers or text, are both set, and are not alike as Go writes them.
pub fn contradict(one: &Value, other: &Value) -> bool {
    let is_scalar = |value: &Value| value.is_number() || (value.is_string() && value != "");
    is_scalar(one) && is_scalar(other) && go_json::to_string(one) != go_json::to_string(other)
}

/// Keeps what `under` has beyond `over` at any depth, such as a generated name.
pub fn overlay(under: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (name, value) in over {
        match (under.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(fields)) if as_secret(value).is_none() => {
                overlay(inner, fields);
            }
            _ => _ = under.insert(name.clone(), value.clone()),
        }
    }
}

/// The first `digits` hex digits of SHA-256, at most 64.
pub fn short_hash(input: impl AsRef<[u8]>, digits: usize) -> String {
    let mut hash = hex::encode(Sha256::digest(input));
    hash.truncate(digits);
    hash
}

/// A value's JSON type, with its article.
pub fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}
