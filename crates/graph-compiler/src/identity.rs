//! What may name an object. Names go into URLs, and may come from Secret data, so no fault quotes one.

use serde_json::Value;

/// Where an object is, within its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub namespace: Option<String>,
    pub name: String,
}

impl Identity {
    pub(crate) fn of(object: &Value) -> Self {
        let text = |key: &str| {
            object["metadata"][key].as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        Self { namespace: text("namespace"), name: text("name").unwrap_or_default() }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Checks only that the name is one segment of a URL path. Each kind's own rules are the API server's to apply.
pub(crate) fn name(value: &Value) -> Result<&str, &'static str> {
    match value {
        Value::Null => Err("the name is missing"),
        Value::String(name) if name.is_empty() => Err("the name is empty"),
        Value::String(name) if name == "." || name == ".." => Err("the name cannot be . or .."),
        Value::String(name) if name.contains(|c: char| c.is_control() || "/%?#".contains(c)) => {
            Err("the name cannot contain /, %, ?, # or a control character such as a newline")
        }
        Value::String(name) => Ok(name),
        _ => Err("the name is not a string"),
    }
}

/// `None` if the namespace is absent or empty.
pub(crate) fn namespace(value: &Value) -> Result<Option<&str>, &'static str> {
    match value {
        Value::Null => Ok(None),
        Value::String(namespace) if namespace.is_empty() => Ok(None),
        Value::String(namespace) if is_dns_label(namespace) => Ok(Some(namespace)),
        _ => Err("the namespace must be at most 63 lower-case letters, digits and inner hyphens"),
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}
