//! What applying secret values needs.

use std::{collections::BTreeSet, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use secret_redactor::Redactor;
use serde_json::Value;

use crate::json;

const HIDDEN: &str = "[redacted]";
/// Shorter values occur in any sentence by chance, and are hidden only where the server quotes them.
const SHORTEST_SEARCHED: usize = 4;
/// What the server quotes right after these words is not from the object.
const BEFORE_A_NAME: [&str; 2] = ["webhook ", "PodSecurity "];
const BEFORE_CHOICES: &str = "supported values: ";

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

/// An error message with everything removed that could be a value from `manifest`. Its kind,
/// name, namespace and field names stay, also where a value happens to be part of one.
pub(super) fn without_values(message: &str, manifest: &Value) -> String {
    // A refusal by RBAC quotes only the user, verb and resource, and is useless without them.
    if message.split_once(": ").is_some_and(|(subject, cause)| {
        subject.ends_with(" is forbidden") && cause.starts_with("User \"")
    }) {
        return message.to_owned();
    }
    let mut values = Redactor::new(HIDDEN, SHORTEST_SEARCHED);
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
    let names = names(manifest);
    let public: Vec<_> = names.iter().flat_map(|name| occurrences(message, name)).collect();
    let mut places = values.find(message);
    places.retain(|place| {
        !public.iter().any(|name| name.start <= place.start && place.end <= name.end)
    });
    let mut hidden = vec![false; message.len()];
    for place in &places {
        hidden[place.clone()].fill(true);
    }
    // Values go first: a quote inside one would otherwise leave the rest only half hidden.
    for place in quotations(message, &hidden) {
        let (before, quoted) = (&message[..place.start], message[place.clone()].trim_matches('"'));
        let is_public = names.contains(quoted)
            || is_path(quoted, &names)
            || BEFORE_A_NAME.iter().any(|words| before.ends_with(words))
            || before.starts_with(BEFORE_CHOICES);
        if !is_public || hidden[place.start + 1..place.end].contains(&true) {
            places.push(place);
        }
    }
    values.mask(message, places)
}

/// What names the object, and its fields.
fn names(manifest: &Value) -> BTreeSet<String> {
    fn keys(value: &Value, names: &mut BTreeSet<String>) {
        for (key, field) in value.as_object().into_iter().flatten() {
            names.insert(key.clone());
            keys(field, names);
        }
        value.as_array().into_iter().flatten().for_each(|item| keys(item, names));
    }
    let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
    let identity = identity.into_iter().filter_map(|pointer| manifest.pointer(pointer)?.as_str());
    let mut names = identity.flat_map(|name| [name.to_owned(), name.to_lowercase()]).collect();
    keys(manifest, &mut names);
    names
}

/// Whether it is a path of known fields, such as `spec.ports[0].name`.
fn is_path(text: &str, names: &BTreeSet<String>) -> bool {
    let is_index = |c: char| c.is_ascii_digit() || c == ']';
    text.split('.').all(|step| {
        let (field, index) = step.split_once('[').unwrap_or((step, ""));
        names.contains(field) && index.chars().all(is_index)
    })
}

fn occurrences(message: &str, text: &str) -> impl Iterator<Item = Range<usize>> {
    message.match_indices(text).map(|(at, found)| at..at + found.len())
}

fn collect(value: &Value, values: &mut Redactor) {
    match value {
        Value::String(text) => {
            values.add(text);
            if let Ok(Ok(decoded)) = STANDARD.decode(text).map(String::from_utf8) {
                values.add(&decoded);
            }
        }
        Value::Number(number) => values.add(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect(item, values)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, values)),
        Value::Null | Value::Bool(_) => {}
    }
}

/// The quoted parts, with their quotes. Those in `hidden` text do not count.
fn quotations(message: &str, hidden: &[bool]) -> Vec<Range<usize>> {
    let (mut found, mut opened, mut escaped) = (Vec::new(), None, false);
    for (at, byte) in message.bytes().enumerate().filter(|(at, _)| !hidden[*at]) {
        if byte == b'"' && !escaped {
            match opened.take() {
                Some(start) => found.push(start..at + 1),
                None => opened = Some(at),
            }
        }
        escaped = opened.is_some() && byte == b'\\' && !escaped;
    }
    found.extend(opened.map(|start| start..message.len()));
    found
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
    fn names_stay_even_where_a_value_is_part_of_them() {
        let manifest = json!({
            "kind": "Secret",
            "metadata": {"name": "shop-login", "namespace": "team", "labels": {"a": "shop", "b": "secret"}},
            "data": {"password": "word", "pin": "12"},
        });
        for message in [
            r#"secrets "shop-login" is forbidden: exceeded quota"#,
            r#"namespaces "team" not found"#,
            r#"admission webhook "policy.example.com" denied the request: "data.password" is weak"#,
            r#"supported values: "Always", "Never""#,
        ] {
            assert_eq!(without_values(message, &manifest), message);
        }
        assert_eq!(
            without_values(r#"password is word, of shop, by webhook "a word", pin "12"#, &manifest),
            "password is [redacted], of [redacted], by webhook [redacted], pin [redacted]"
        );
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
