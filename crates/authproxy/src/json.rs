//! Reading JSON in which anything may be missing or of another type.

use serde_json::Value;

pub(crate) fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The entries of a map of strings, such as labels.
pub(crate) fn strings(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

/// The metadata that a cache must keep of `object`.
pub(crate) fn identity(object: &Value) -> Value {
    let fields = ["name", "namespace", "uid", "resourceVersion"].into_iter();
    fields.map(|field| (field, object["metadata"][field].clone())).collect()
}

/// An object's `creationTimestamp`, in seconds since 1970.
pub(crate) fn created(object: &Value) -> i64 {
    text(&object["metadata"]["creationTimestamp"]).parse().map_or(0, jiff::Timestamp::as_second)
}
