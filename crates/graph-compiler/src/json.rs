//! Small questions about JSON values.

use serde_json::{Map, Value};

/// Roughly how large a value is as compact JSON, and how deep.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub bytes: usize,
    pub depth: usize,
}

impl Size {
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Object(entries) => Self::of_map(entries),
            Value::Array(items) => Self::of_children(items.iter().map(|item| (1, item))),
            Value::String(text) => Self { bytes: text.len() + 2, depth: 0 },
            _ => Self { bytes: 4, depth: 0 },
        }
    }

    pub(crate) fn of_map(entries: &Map<String, Value>) -> Self {
        Self::of_children(entries.iter().map(|(key, value)| (key.len() + 4, value)))
    }

    fn of_children<'a>(children: impl Iterator<Item = (usize, &'a Value)>) -> Self {
        children.fold(Self { bytes: 2, depth: 1 }, |total, (overhead, child)| {
            let child = Self::of(child);
            Self {
                bytes: total.bytes + overhead + child.bytes,
                depth: total.depth.max(child.depth + 1),
            }
        })
    }
}

/// The value's type, for a message that must not quote the value.
pub(crate) fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a number",
        Value::Number(_) => "an integer",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// Equality after a trip through the API server, which may turn `1.0` into `1` and drops null entries.
pub(crate) fn equivalent(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_f64() || y.is_f64() => {
            x.as_f64() == y.as_f64()
        }
        (Value::Array(x), Value::Array(y)) => {
            x.len() == y.len() && x.iter().zip(y).all(|(x, y)| equivalent(x, y))
        }
        (Value::Object(x), Value::Object(y)) => {
            x.iter().all(|(key, value)| equivalent(value, &b[key]))
                && y.iter().all(|(key, value)| value.is_null() || x.contains_key(key))
        }
        _ => a == b,
    }
}

/// The items of a list; none for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map; none for anything else.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
