//! Properties as JSON, and as `google.protobuf.Struct`.

use bytes::Bytes;
use prost::Message;
use serde_json::{Map, Number, Value, json};

use super::{
    Error,
    wire::{List, Struct, Wrapped, wrapped::Kind},
};

/// The key that marks an object as a secret, an asset or another special value.
pub const SIGNATURE_KEY: &str = "4dabf18193072939515e22adb298388d";
/// How deeply a provider's answer may nest.
pub const MAX_DEPTH: usize = 100;

const SECRET_SIGNATURE: &str = "1b47061264138c4ac30d75fd1eb44270";
const LARGEST_EXACT: u64 = 1 << 53;
const UNKNOWNS: [&str; 7] = [
    "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

/// Inputs or outputs. Numbers travel as doubles, and whole ones come back as integers.
pub type Properties = Map<String, Value>;

/// Marks a value as secret.
pub fn secret(value: Value) -> Value {
    let mut wrapper = json!({SIGNATURE_KEY: SECRET_SIGNATURE});
    wrapper["value"] = value;
    wrapper
}

/// The value inside, if this one is marked as secret.
pub fn as_secret(value: &Value) -> Option<&Value> {
    (value[SIGNATURE_KEY] == SECRET_SIGNATURE).then(|| &value["value"])
}

/// Whether `value` or any part of it is marked as secret.
pub fn has_secret(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_secret),
        Value::Object(fields) => as_secret(value).is_some() || fields.values().any(has_secret),
        _ => false,
    }
}

/// Whether providers read `text` as "not known yet". In an answer, such a value becomes null.
pub fn is_unknown(text: &str) -> bool {
    UNKNOWNS.contains(&text)
}

/// Whether `number` is an integer beyond 2^53, which a provider would round to a double.
pub fn is_too_large(number: &Number) -> bool {
    number.as_i128().is_some_and(|whole| whole.unsigned_abs() > LARGEST_EXACT.into())
}

/// Without `keep_secrets`, secrets are sent as plain values.
pub(super) fn encode(properties: &Properties, keep_secrets: bool) -> Bytes {
    let fields =
        properties.iter().map(|(name, value)| (name.clone(), encode_value(value, keep_secrets)));
    Struct { fields: fields.collect() }.encode_to_vec().into()
}

fn encode_value(value: &Value, keep_secrets: bool) -> Bytes {
    if let Some(inner) = as_secret(value).filter(|_| !keep_secrets) {
        return encode_value(inner, keep_secrets);
    }
    let kind = match value {
        Value::Null => Kind::Null(0),
        Value::Bool(flag) => Kind::Bool(*flag),
        Value::Number(number) => Kind::Number(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::Text(text.clone()),
        Value::Object(fields) => Kind::Struct(encode(fields, keep_secrets)),
        Value::Array(items) => {
            let values = items.iter().map(|item| encode_value(item, keep_secrets)).collect();
            Kind::List(List { values }.encode_to_vec().into())
        }
    };
    Wrapped { kind: Some(kind) }.encode_to_vec().into()
}

pub(super) fn decode(encoded: Bytes) -> Result<Properties, Error> {
    decode_struct(encoded, MAX_DEPTH)
}

fn decode_struct(encoded: Bytes, room: usize) -> Result<Properties, Error> {
    let fields = Struct::decode(encoded).map_err(Error::malformed)?.fields;
    fields.into_iter().map(|(name, value)| Ok((name, decode_value(value, room)?))).collect()
}

fn decode_value(encoded: Bytes, room: usize) -> Result<Value, Error> {
    let too_deep = || Error::malformed(format!("it nests more than {MAX_DEPTH} deep"));
    let room = room.checked_sub(1).ok_or_else(too_deep)?;
    Ok(match Wrapped::decode(encoded).map_err(Error::malformed)?.kind {
        Some(Kind::Text(text)) if !is_unknown(&text) => text.into(),
        None | Some(Kind::Null(_) | Kind::Text(_)) => Value::Null,
        Some(Kind::Bool(flag)) => flag.into(),
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_precision_loss,
            reason = "both casts are exact"
        )]
        Some(Kind::Number(whole))
            if whole.fract() == 0.0 && whole.abs() <= LARGEST_EXACT as f64 =>
        {
            (whole as i64).into()
        }
        Some(Kind::Number(number)) => number.into(),
        Some(Kind::Struct(fields)) => decode_struct(fields, room)?.into(),
        Some(Kind::List(list)) => {
            let items = List::decode(list).map_err(Error::malformed)?.values.into_iter();
            items.map(|item| decode_value(item, room)).collect::<Result<_, _>>()?
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(value: Value, keep_secrets: bool) -> Result<Value, Error> {
        let properties = Properties::from_iter([("a".to_owned(), value)]);
        Ok(decode(encode(&properties, keep_secrets))?["a"].take())
    }

    #[test]
    fn values_come_back_as_they_went() {
        let value =
            json!([null, false, "", 0, -1.5, 1_u64 << 53, 1e300, {"": {}}, [[]], secret(json!(1))]);
        assert_eq!(round_trip(value.clone(), true).unwrap(), value);
        assert_eq!(round_trip(json!(3.0), true).unwrap().to_string(), "3");
    }

    #[test]
    fn secrets_are_unwrapped_at_every_depth_on_request() {
        let value = secret(json!({"b": [secret(json!("c"))]}));
        assert_eq!(round_trip(value, false).unwrap(), json!({"b": ["c"]}));
    }

    #[test]
    fn an_unknown_is_never_returned() {
        assert_eq!(round_trip(json!(UNKNOWNS[0]), true).unwrap(), Value::Null);
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| (1..depth).fold(json!(1), |inner, _| json!([inner]));
        assert_eq!(round_trip(nested(MAX_DEPTH), true).unwrap(), nested(MAX_DEPTH));
        assert!(matches!(round_trip(nested(MAX_DEPTH + 1), true), Err(Error::Malformed(_))));
    }
}
