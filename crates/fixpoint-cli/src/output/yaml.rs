//! Writes YAML that means the same to kubectl and to readers of YAML 1.2.

use serde_json::Value;

use crate::input::scalar;

/// Readers look only this far for the `:` after a key.
const LONGEST_SIMPLE_KEY: usize = 1000;

pub fn document(value: &Value) -> String {
    let mut text = String::new();
    write(&mut text, value, 0);
    text
}

/// Continues the current line; further lines start at column `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (position, (key, value)) in entries.iter().enumerate() {
                out.push_str(if position == 0 { "" } else { &margin });
                let key = one_line(key);
                if key.len() > LONGEST_SIMPLE_KEY {
                    out.extend(["? ", &key, "\n", &margin]);
                } else {
                    out.push_str(&key);
                }
                let is_nested = value.as_object().is_some_and(|entries| !entries.is_empty())
                    || value.as_array().is_some_and(|items| !items.is_empty());
                out.extend(if is_nested { [":\n", &margin, "  "] } else { [": ", "", ""] });
                write(out, value, indent + 2);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                out.extend([if position == 0 { "" } else { &margin }, "- "]);
                write(out, item, indent + 2);
            }
        }
        Value::String(text) if fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                out.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&one_line(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

fn fits_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with([' ', '\t']))
        && !text.contains(|c| needs_escape(c) && c != '\n' && c != '\t')
}

fn fits_plain(text: &str) -> bool {
    // Of all that starts with a digit, only quantities such as `64Mi` are strings to every reader.
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let starts_well = text.starts_with(|c: char| c.is_alphabetic() || "/$".contains(c))
        || matches!(unit, "m" | "s" | "Ki" | "Mi" | "Gi" | "Ti");
    starts_well
        && !text.ends_with([' ', ':'])
        && !text.contains(needs_escape)
        && !text.contains(": ")
        && !text.contains(" #")
        && scalar::resolve(text).is_some_and(|value| value.is_string())
}

fn one_line(text: &str) -> String {
    if fits_plain(text) {
        return text.to_owned();
    }
    let escape =
        |c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { String::from(c) };
    Value::from(text).to_string().chars().map(escape).collect()
}
