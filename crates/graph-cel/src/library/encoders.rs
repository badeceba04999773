//! Base64 and JSON.

use base64::Engine;
use base64::alphabet;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value as Json;

use super::Pattern::{Bytes, Dyn, Str};
use super::{Answer, Function, global, only, text};
use crate::limits::{with_deep_stack, with_stack};
use crate::meter::{Fault, Meter, Outcome, within};
use crate::value::export::{Dialect, Exporter};
use crate::value::{Key, Value};
use crate::{Limit, go_json};

/// Writes padding, and reads with or without it.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub(super) const FUNCTIONS: &[Function] = &[
    global("base64.encode", &[(&[Bytes], Str)], |meter, arguments| match arguments {
        [Value::Bytes(bytes)] => Value::string(meter, &BASE64.encode(bytes)),
        _ => Err(Fault::NoOverload),
    }),
    global("base64.decode", &[(&[Str], Bytes)], |meter, arguments| {
        let decoded = BASE64.decode(text(arguments)?.replace(['\r', '\n'], ""));
        Value::bytes(meter, &decoded.map_err(|_| Fault::Invalid("the string is not base64"))?)
    }),
    global("json.marshal", &[(&[Dyn], Str)], |meter, arguments| {
        encode(meter, only(arguments)?, Dialect::Marshal)
    }),
    global("json.encode", &[(&[Dyn], Str)], |meter, arguments| {
        encode(meter, only(arguments)?, Dialect::Encode)
    }),
    global("json.unmarshal", &[(&[Str], Dyn)], unmarshal),
];

fn encode<'a>(meter: &Meter, value: &Value<'a>, dialect: Dialect) -> Answer<'a> {
    Value::string(meter, &go_json::to_string(&Exporter::new(meter, dialect).json(value)?))
}

fn unmarshal<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let text = text(arguments)?;
    // A parsed tree is many times the size of its text, so it is paid for before it exists.
    let tree_bytes = |byte| match byte {
        b'{' => 640,
        b'[' => 128,
        b',' => 32,
        _ => 1,
    };
    meter.allocate(text.bytes().map(tree_bytes).sum())?;
    let text = without_lone_surrogates(text);
    let json = with_deep_stack(|| serde_json::from_str(&text)).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            Fault::Limit(Limit::ValueNesting)
        } else {
            Fault::Invalid("the string is not JSON")
        }
    })?;
    import(meter, &json, 0)
}

/// Go reads half a surrogate pair as U+FFFD, where `serde_json` fails.
fn without_lone_surrogates(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let (length, replacement) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
            (Some(0xd800..0xe000), _) => (6, Some("\\ufffd")),
            _ => (escape.ceil_char_boundary(2), None),
        };
        mended.extend([before, replacement.unwrap_or(&escape[..length])]);
        rest = &escape[length..];
    }
    mended + rest
}

fn import<'a>(meter: &Meter, json: &Json, depth: usize) -> Answer<'a> {
    within(depth, Limit::ValueNesting)?;
    let inner = |json| with_stack(|| import(meter, json, depth + 1));
    match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(value) => Ok(Value::Bool(*value)),
        Json::Number(number) => Ok(Value::Double(number.as_f64().unwrap_or_default())),
        Json::String(text) => Value::string(meter, text),
        Json::Array(items) => Value::list(meter, items.iter().map(inner).collect::<Outcome<_>>()?),
        Json::Object(object) => {
            let entries = object.iter().map(|(name, item)| {
                Ok((Key::new(meter, Value::string(meter, name)?)?, inner(item)?))
            });
            Value::map(meter, entries.collect::<Outcome<_>>()?)
        }
    }
}
