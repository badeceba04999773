//! Secret marks inside values, and the limits on what a user may send to a provider.

use doresource_runner::protocol::{SIGNATURE_KEY, as_secret, is_too_large, is_unknown, secret};
use secret_redactor::Redactor;
use serde_json::Value;

use super::Path;

/// What status shows for a secret value.
pub const MASK: &str = "[secret]";
/// How deeply properties may nest. A provider's gRPC library counts three messages to a level.
pub const MAX_DEPTH: usize = 32;
/// A shorter secret turns up inside other text by chance, so only an exact match counts.
const DISTINCTIVE_BYTES: usize = 6;

/// A copy of `value`, with each outermost part that `replacement` answers for replaced.
pub fn rewrite(value: &Value, replacement: &impl Fn(&Value) -> Option<Value>) -> Value {
    replacement(value).unwrap_or_else(|| match value {
        Value::Array(items) => items.iter().map(|item| rewrite(item, replacement)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), rewrite(field, replacement))).collect()
        }
        scalar => scalar.clone(),
    })
}

pub fn masked(value: &Value) -> Value {
    rewrite(value, &|part| as_secret(part).map(|_| MASK.into()))
}

pub fn revealed(value: &Value) -> Value {
    rewrite(value, &|part| as_secret(part).map(revealed))
}

pub fn has_mask(value: &Value) -> bool {
    value == MASK || parts(value).any(has_mask)
}

/// Marks the parts of `value` that `shown` has masked, or all of it if their shapes differ.
pub fn mark_like(shown: &Value, value: &mut Value) {
    if !has_mask(shown) || value.is_null() || as_secret(value).is_some() {
        return;
    }
    match (shown, value) {
        (Value::Object(masks), Value::Object(fields)) => {
            for (key, mask) in masks {
                if let Some(field) = fields.get_mut(key) {
                    mark_like(mask, field);
                }
            }
        }
        // The items of a list may have moved.
        (_, value) => *value = secret(value.take()),
    }
}

/// The non-empty strings in `value`, other than keys.
pub fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        _ => parts(value).flat_map(texts).collect(),
    }
}

/// The non-empty strings inside the secret parts of `value`.
pub fn secret_texts(value: &Value) -> Vec<String> {
    as_secret(value).map_or_else(
        || parts(value).flat_map(secret_texts).collect(),
        |inner| texts(&revealed(inner)),
    )
}

fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    value.as_array().into_iter().flatten().chain(fields)
}

/// Recognises secret inputs that a provider has handed back unmarked.
pub struct Echoes(Redactor);

impl Echoes {
    pub fn of<'a>(secrets: impl IntoIterator<Item = &'a String>) -> Self {
        let mut redactor = Redactor::new("(redacted)", DISTINCTIVE_BYTES);
        secrets.into_iter().for_each(|secret| redactor.add(secret));
        Self(redactor)
    }

    /// Whether `text` holds a secret that is too long to be there by chance.
    pub fn inside(&self, text: &str) -> bool {
        self.0.occurs_in(text)
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.redact(text)
    }

    /// Marks as secret each string that echoes one, and each map with such a key.
    pub fn mark(&self, value: &Value) -> Value {
        rewrite(value, &|part| {
            let echoed = match part {
                _ if as_secret(part).is_some() => return Some(part.clone()),
                Value::String(text) => self.0.is_secret(text) || self.inside(text),
                Value::Object(fields) => fields.keys().any(|key| self.inside(key)),
                _ => false,
            };
            echoed.then(|| secret(part.clone()))
        })
    }
}

/// Refuses what a provider would not take as plain data. A forged asset could read its files.
pub fn check_plain(value: &Value, at: &Path) -> Result<(), String> {
    let problem = match value {
        _ if at.depth() > MAX_DEPTH => format!("is nested more than {MAX_DEPTH} levels deep"),
        Value::Object(fields) if fields.contains_key(SIGNATURE_KEY) => {
            "carries Pulumi's signature key for assets and secrets, which is not allowed".into()
        }
        Value::Object(fields) => {
            return fields.iter().try_for_each(|(key, field)| check_plain(field, &at.key(key)));
        }
        Value::Array(items) => {
            return items
                .iter()
                .enumerate()
                .try_for_each(|(i, item)| check_plain(item, &at.index(i)));
        }
        Value::Number(number) if is_too_large(number) => {
            "is an integer beyond 2^53, which a provider would round".into()
        }
        Value::String(text) if is_unknown(text) => {
            "is Pulumi's marker for an unknown value, which is not allowed".into()
        }
        _ => return Ok(()),
    };
    let subject = if at.depth() == 0 { "the top level".into() } else { format!("property {at}") };
    Err(format!("{subject} {problem}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn echoes_are_masked_in_each_spelling() {
        let echoes = Echoes::of(&["line\"one\n".to_owned(), "ab".to_owned()]);
        let outputs = json!({
            "url": "x://line\"one@host", "base64": "bGluZSJvbmUK", "json": r#"{"k":"line\"one\n"}"#,
            "keyed": {"line\"one": 1}, "short": "ab", "chance": "table", "marked": secret(json!(1)),
        });
        let expected = json!({
            "url": MASK, "base64": MASK, "json": MASK,
            "keyed": MASK, "short": MASK, "chance": "table", "marked": MASK,
        });
        assert_eq!(masked(&echoes.mark(&outputs)), expected);
        assert_eq!(revealed(&echoes.mark(&outputs)), revealed(&outputs));
    }

    #[test]
    fn what_is_not_plain_data_is_refused_with_its_path() {
        let check = |value| check_plain(&json!({"a": [value]}), &Path::default());
        let deep = (0..MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]));
        let asset = json!({SIGNATURE_KEY: "c44067f5952c0a294b673a41bacd8c17", "path": "/keys"});
        let big = [json!((1_u64 << 53) + 1), json!(-9_007_199_254_740_993_i64)];
        let unknown = json!("04da6b54-80e4-46f7-96ec-b56ff0331ba9");
        for bad in [asset, secret(json!("s")), unknown, deep].into_iter().chain(big) {
            assert!(check(bad).unwrap_err().starts_with("property a[0]"));
        }
        assert_eq!(check(json!([1_u64 << 53, 1e300, null])), Ok(()));
    }
}
