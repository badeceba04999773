//! Property paths as Pulumi spells them, such as `rules[0].tags["a.b"]`.

use serde_json::Value;

use crate::provider::as_secret;

/// Adds a key to `path`.
pub(super) fn push_key(path: &mut String, key: &str) {
    if key.is_empty() || key.contains(|c: char| !c.is_alphanumeric() && !"_-".contains(c)) {
        path.extend(["[", &Value::from(key).to_string(), "]"]);
    } else {
        path.extend([if path.is_empty() { "" } else { "." }, key]);
    }
}

/// Whether `path` is `outer`, or lies within it.
pub(super) fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The value at `path`, or the secret that it is part of.
pub(super) fn find<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    // Providers do not always quote a key that needs it.
    if let Some(value) = root.get(path) {
        return Some(value);
    }
    let (mut value, mut rest) = (root, path);
    while !rest.is_empty() && as_secret(value).is_none() {
        (value, rest) = if let Some(quoted) = rest.strip_prefix("[\"") {
            let (key, rest) = quoted.split_once("\"]")?;
            (value.get(key.replace("\\\"", "\""))?, rest)
        } else if let Some(bracketed) = rest.strip_prefix('[') {
            let (index, rest) = bracketed.split_once(']')?;
            (value.get(index.parse::<usize>().ok()?)?, rest)
        } else {
            let name = rest.strip_prefix('.').unwrap_or(rest);
            let (key, rest) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (value.get(key)?, rest)
        };
    }
    Some(value)
}
