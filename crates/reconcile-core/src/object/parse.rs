//! Reading objects so that one odd object cannot fail the list or watch that carries it.

use std::sync::Arc;

use serde_json::Value;

use super::{Kind, Object};

/// How deeply an object's JSON may nest. The API server allows far more; deeper parts read as
/// `null`, and [`Object::is_truncated`] says so.
pub const MAX_DEPTH: usize = 127;

pub(crate) fn object(json: &str, kind: &Kind) -> Result<Object, serde_json::Error> {
    let (mut fields, truncated): (serde_json::Map<String, Value>, bool) =
        match serde_json::from_str(json) {
            Ok(fields) => (fields, false),
            Err(_) => (serde_json::from_str(&without_deep_parts(json))?, true),
        };
    // Items of a list of a built-in kind come without their type.
    fields.entry("apiVersion").or_insert_with(|| kind.api_version().into());
    fields.entry("kind").or_insert_with(|| kind.name().into());
    Ok(Object { value: Arc::new(Value::Object(fields)), truncated })
}

fn without_deep_parts(json: &str) -> String {
    let mut kept = String::with_capacity(json.len());
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for character in json.chars() {
        let opens = !in_string && matches!(character, '{' | '[');
        let closes = !in_string && matches!(character, '}' | ']');
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        depth += usize::from(opens);
        if depth <= MAX_DEPTH {
            kept.push(character);
        } else if opens && depth == MAX_DEPTH + 1 {
            kept.push_str("null");
        }
        depth = depth.saturating_sub(usize::from(closes));
    }
    kept
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    fn nested(levels: usize) -> Object {
        let (open, close) = ("[".repeat(levels - 1), "]".repeat(levels - 1));
        let json = format!(r#"{{"a":"[\"\\","deep":{open}"]"{close},"metadata":{{"name":"x"}}}}"#);
        object(&json, &Kind::of::<ConfigMap>()).unwrap()
    }

    #[test]
    fn an_object_at_the_limit_is_whole_and_typed() {
        let object = nested(MAX_DEPTH);
        assert!(!object.is_truncated());
        assert_eq!(object.to_string(), "ConfigMap x");
    }

    #[test]
    fn a_deeper_object_keeps_its_shallow_parts() {
        for levels in [MAX_DEPTH + 1, 9000] {
            let object = nested(levels);
            assert!(object.is_truncated());
            assert_eq!(object.name(), "x");
            assert_eq!(object["a"], "[\"\\");
        }
    }
}
