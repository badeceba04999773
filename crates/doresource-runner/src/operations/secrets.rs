//! Keeps secrets marked in state, and out of messages.

use secret_redactor::Redactor;
use serde_json::{Map, Value};

use crate::protocol::{Request, SIGNATURE_KEY, State, as_secret, has_secret, secret, shorten};

const MAX_MESSAGE_BYTES: usize = 4096;
/// Masking anything shorter would garble messages.
const MIN_BYTES: usize = 3;
/// A credential is often a document. A word of this length in it is likely the key itself.
const MIN_WORD_BYTES: usize = 16;

/// The secret values of one request.
pub struct Secrets(Redactor);

impl Secrets {
    pub fn of(request: &Request, partial: Option<&State>) -> Self {
        let mut secrets = Self(Redactor::new("(redacted)", MIN_BYTES));
        for credential in request.credentials.0.values() {
            secrets.0.add(credential);
            let words = credential.split(|it: char| it.is_whitespace() || "\"',".contains(it));
            let keys = words.filter(|word| word.len() >= MIN_WORD_BYTES && !word.contains("://"));
            keys.for_each(|key| secrets.0.add(key));
        }
        let states = request.operation.state().into_iter().chain(partial);
        let known = states.flat_map(|state| {
            [&state.inputs, &state.outputs].into_iter().chain(&state.observed_inputs)
        });
        for value in known
            .chain(request.operation.inputs())
            .chain([&request.setup.config])
            .flat_map(|it| it.0.values())
        {
            secrets.collect(value, false);
        }
        secrets
    }

    fn collect(&mut self, value: &Value, inside: bool) {
        match value {
            _ if let Some(inner) = as_secret(value) => self.collect(inner, true),
            Value::Array(items) => items.iter().for_each(|item| self.collect(item, inside)),
            Value::Object(fields) => fields.values().for_each(|field| self.collect(field, inside)),
            Value::String(text) if inside => self.0.add(text),
            Value::Number(number) if inside => self.0.add(&number.to_string()),
            _ => {}
        }
    }

    /// Cuts only afterwards, so that no secret escapes by losing its end.
    pub fn redact(&self, text: &str) -> String {
        shorten(&self.0.redact(text), MAX_MESSAGE_BYTES)
    }
}

/// Marks each of `values` that is named like a secret in `known`. A provider that is sent plain
/// values cannot do so itself.
pub fn mark_like(known: &Map<String, Value>, values: &mut Map<String, Value>) {
    for (name, value) in values {
        let Some(known) = known.get(name).filter(|known| has_secret(known)) else { continue };
        if value.is_null() || as_secret(value).is_some() {
            continue;
        }
        let is_plain = |map: &Map<String, Value>| !map.contains_key(SIGNATURE_KEY);
        match (known, &mut *value) {
            (Value::Object(known), Value::Object(inner)) if is_plain(known) && is_plain(inner) => {
                mark_like(known, inner);
            }
            // Its marks are where they were. Any other list may have been reordered.
            (known, same) if known == same => {}
            _ => *value = secret(value.take()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marks_follow_names_into_maps_and_cover_whole_lists() {
        let known = json!({"a": {"b": secret(json!(1)), "c": 2}, "list": [secret(json!(1)), 2]});
        let mut values = json!({"a": {"b": 3, "c": 2}, "list": [2, 1], "other": 1});
        mark_like(known.as_object().unwrap(), values.as_object_mut().unwrap());
        let marked = json!({"a": {"b": secret(json!(3)), "c": 2}, "list": secret(json!([2, 1])), "other": 1});
        assert_eq!(values, marked);
    }
}
