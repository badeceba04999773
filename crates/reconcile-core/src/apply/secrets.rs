//! What applying secret values needs.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::json;

const HIDDEN: &str = "[redacted]";
/// Shorter values occur in any sentence by chance, and are hidden only where the server quotes them.
const SHORTEST_SEARCHED: usize = 4;

/// The server records `stringData` as owned but stores it in `data`, where dropped keys would stay
/// for ever and edits would go unnoticed.
pub(super) fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let plain = match secret.as_object_mut().and_then(|fields| fields.remove("stringData")) {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::Object(plain)) => plain,
        Some(_) => return Err("stringData is not a map".to_owned()),
    };
    for (key, value) in plain {
        let text = match &value {
            Value::String(text) => text,
            Value::Null => "",
            _ => return Err(format!("stringData.{key} is not a string")),
        };
        json::set(secret, &["data", &key], STANDARD.encode(text).into());
    }
    Ok(())
}

/// An error message with everything removed that could be a value from `manifest`.
pub(super) fn without_values(message: &str, manifest: &Value) -> String {
    // A refusal by RBAC quotes only the user, verb and resource, and is useless without them.
    if message.split_once(": ").is_some_and(|(subject, cause)| {
        subject.ends_with(" is forbidden") && cause.starts_with("User \"")
    }) {
        return message.to_owned();
    }
    let mut values = Vec::new();
    for (field, value) in manifest.as_object().into_iter().flatten() {
        match field.as_str() {
            "apiVersion" | "kind" => {}
            "metadata" => {
                collect(&value["labels"], &mut values);
                collect(&value["annotations"], &mut values);
            }
            _ => collect(value, &mut values),
        }
    }
    values.retain(|value| value.len() >= SHORTEST_SEARCHED);
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    // Values go first: one that holds a quote would otherwise be only half hidden.
    let searched =
        values.iter().fold(message.to_owned(), |text, value| text.replace(value, HIDDEN));
    without_quoted(&searched)
}

fn collect(value: &Value, values: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            values.extend(STANDARD.decode(text).ok().and_then(|raw| String::from_utf8(raw).ok()));
            values.push(text.clone());
        }
        Value::Number(number) => values.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect(item, values)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, values)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn without_quoted(message: &str) -> String {
    let mut kept = String::new();
    let (mut quoted, mut escaped) = (false, false);
    for character in message.chars() {
        if character == '"' && !escaped {
            quoted = !quoted;
            kept.push_str(if quoted { HIDDEN } else { "" });
        } else if !quoted {
            kept.push(character);
        }
        escaped = quoted && character == '\\' && !escaped;
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn string_data_wins_over_data() {
        let mut secret = json!({"data": {"a": "b2xk", "b": "eA=="}, "stringData": {"a": "new"}});
        fold_string_data(&mut secret).unwrap();
        assert_eq!(secret, json!({"data": {"a": "bmV3", "b": "eA=="}}));
        let fault = fold_string_data(&mut json!({"stringData": {"pin": 1234}})).unwrap_err();
        assert_eq!(fault, "stringData.pin is not a string");
    }

    #[test]
    fn only_a_refusal_by_rbac_is_left_whole() {
        let manifest = json!({"data": {"a": "aHVudGVyMg=="}});
        let rbac = r#"secrets "a" is forbidden: User "u" cannot patch resource "secrets""#;
        assert_eq!(without_values(rbac, &manifest), rbac);
        let webhook =
            r#"admission webhook "w" denied the request: "hunter2" cannot be in resource "a""#;
        assert!(!without_values(webhook, &manifest).contains("hunter2"));
    }

    #[test]
    fn values_are_hidden_whether_quoted_escaped_bare_or_decoded() {
        let manifest =
            json!({"data": {"a": "aHVudGVyMg=="}, "spec": {"pin": 98765, "b": "x\"y\n"}});
        let message = r#"spec.b: Invalid value: "x\"y\n": too odd; hunter2 and 98765 are weak"#;
        assert_eq!(
            without_values(message, &manifest),
            "spec.b: Invalid value: [redacted]: too odd; [redacted] and [redacted] are weak"
        );
    }
}
