//! JSON text as Go's `encoding/json` writes it, for values that must hash or compare equal to kro's.

use std::fmt::Write;

use serde_json::Value;

use crate::limits::with_stack;

/// Compact JSON with sorted keys, `<`, `>`, `&`, U+2028 and U+2029 escaped, and Go's number format.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value);
    out
}

/// Appends [`to_string`] of `value`, for callers that lay out a Go struct's fields themselves.
pub fn write(out: &mut String, value: &Value) {
    match value {
        Value::String(text) => write_string(out, text),
        Value::Number(number) if number.is_f64() => {
            write_double(out, number.as_f64().unwrap_or_default());
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => _ = write!(out, "{value}"),
        Value::Array(items) => with_stack(|| {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write(out, item);
            }
            out.push(']');
        }),
        Value::Object(entries) => with_stack(|| {
            out.push('{');
            for (index, (key, item)) in entries.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write_string(out, key);
                out.push(':');
                write(out, item);
            }
            out.push('}');
        }),
    }
}

/// Appends `text` as a quoted JSON string.
pub fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\0'..='\u{1f}' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                _ = write!(out, "\\u{:04x}", u32::from(c));
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

fn write_double(out: &mut String, number: f64) {
    let magnitude = number.abs();
    if magnitude >= 1e21 {
        out.push_str(&format!("{number:e}").replace('e', "e+"));
    } else if magnitude > 0.0 && magnitude < 1e-6 {
        _ = write!(out, "{number:e}");
    } else {
        _ = write!(out, "{number}");
    }
}
