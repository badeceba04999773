//! A one-resource YAML program, and what its checkpoint says.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use super::{PROJECT, STACK, inputs::invalid};
use crate::protocol::{Failure, SIGNATURE_KEY, as_secret, has_secret, secret};

const RESOURCE: &str = "res";
const PROVIDERS: &str = "pulumi:providers:";

pub fn urn(token: &str) -> String {
    format!("urn:pulumi:{STACK}::{PROJECT}::{token}::{RESOURCE}")
}

/// The program's text. Nothing in `inputs` or `config` is evaluated.
pub fn render(
    token: &str,
    inputs: &Map<String, Value>,
    config: &Map<String, Value>,
) -> Result<String, Failure> {
    let properties = |values: &Map<String, Value>| -> Result<Map<_, _>, Failure> {
        (values.iter())
            .map(|(name, value)| Ok((key(name, name)?.to_owned(), literal(value, name)?)))
            .collect()
    };
    let mut program =
        json!({"resources": {RESOURCE: {"type": token, "properties": properties(inputs)?}}});
    if !config.is_empty() {
        let kind = format!("{PROVIDERS}{}", token.split(':').next().unwrap_or_default());
        program["resources"]["provider"] = json!({"type": kind, "properties": properties(config)?});
        // The first serves the resource itself, and the second its parts.
        program["resources"][RESOURCE]["options"] =
            json!({"provider": "${provider}", "providers": ["${provider}"]});
    }
    // JSON is YAML, but for these, which YAML refuses or takes for line breaks.
    let special = |it| {
        matches!(
            it,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    Ok(program.to_string().chars().fold(String::new(), |mut text, next| {
        let _ = if special(next) {
            write!(text, "\\u{:04x}", u32::from(next))
        } else {
            text.write_char(next)
        };
        text
    }))
}

fn literal(value: &Value, property: &str) -> Result<Value, Failure> {
    let escape = |text: &str| text.replace('$', "$$");
    Ok(match value {
        _ if let Some(inner) = as_secret(value) => json!({"fn::secret": literal(inner, property)?}),
        Value::String(text) => escape(text).into(),
        Value::Array(items) => {
            items.iter().map(|it| literal(it, property)).collect::<Result<_, _>>()?
        }
        Value::Object(fields) => (fields.iter())
            .map(|(name, field)| Ok((escape(key(name, property)?), literal(field, property)?)))
            .collect::<Result<_, Failure>>()?,
        scalar => scalar.clone(),
    })
}

/// Such a key calls a function, which may read the runner's files, and it cannot be escaped.
fn key<'a>(name: &'a str, property: &str) -> Result<&'a str, Failure> {
    if name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("fn::")) {
        return Err(invalid(
            property,
            "has a key that starts with fn::, which Pulumi YAML would run",
        ));
    }
    Ok(name)
}

/// A checkpoint whose provider has today's secret settings. A destroy runs no program, and would
/// otherwise sign in with those of the last update.
pub fn with_secrets(checkpoint: &Value, config: &Map<String, Value>) -> Value {
    fn exported(value: &Value) -> Value {
        match value {
            _ if let Some(inner) = as_secret(value) => {
                json!({SIGNATURE_KEY: value[SIGNATURE_KEY], "plaintext": inner.to_string()})
            }
            Value::Object(fields) => {
                fields.iter().map(|(name, it)| (name.clone(), exported(it))).collect()
            }
            Value::Array(items) => items.iter().map(exported).collect(),
            scalar => scalar.clone(),
        }
    }
    let mut checkpoint = checkpoint.clone();
    let all = checkpoint.pointer_mut("/deployment/resources").and_then(Value::as_array_mut);
    for resource in all.into_iter().flatten() {
        let kind = resource["type"].as_str().filter(|it| it.starts_with(PROVIDERS));
        let is_ours = kind.is_some_and(|it| {
            resource["urn"] == format!("urn:pulumi:{STACK}::{PROJECT}::{it}::provider")
        });
        if let Some(inputs) =
            resource.get_mut("inputs").and_then(Value::as_object_mut).filter(|_| is_ours)
        {
            let secrets = config.iter().filter(|(_, value)| has_secret(value));
            inputs.extend(secrets.map(|(key, value)| (key.clone(), exported(value))));
        }
    }
    checkpoint
}

pub fn resources(checkpoint: &Value) -> &[Value] {
    checkpoint["deployment"]["resources"].as_array().map(Vec::as_slice).unwrap_or_default()
}

pub fn find<'a>(checkpoint: &'a Value, token: &str) -> Option<&'a Value> {
    let urn = urn(token);
    resources(checkpoint).iter().find(|it| it["urn"] == *urn && it["delete"] != true)
}

/// Whether an operation was cut short, so that something may exist that the checkpoint lacks.
pub fn has_pending(checkpoint: &Value) -> bool {
    checkpoint["deployment"]["pending_operations"].as_array().is_some_and(|it| !it.is_empty())
}

/// Turns the secrets of a decrypted export into ours.
pub fn decrypted(value: &Value) -> Value {
    match value {
        Value::Object(wrapper) if as_secret(value).is_some() => {
            let text = wrapper.get("plaintext").and_then(Value::as_str).unwrap_or_default();
            secret(decrypted(&serde_json::from_str(text).unwrap_or_default()))
        }
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.clone(), decrypted(it))).collect()
        }
        Value::Array(items) => items.iter().map(decrypted).collect(),
        scalar => scalar.clone(),
    }
}

pub fn may_hold_secrets(value: &Value) -> bool {
    value.to_string().contains(SIGNATURE_KEY)
}
