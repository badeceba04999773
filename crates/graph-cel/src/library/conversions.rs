//! Conversions between the standard types.

use super::Pattern::{Bool, Bytes, Double, Duration, Dyn, Int, Named, Str, Timestamp, Uint};
use super::{Answer, Function, global, only};
use crate::meter::{Fault, Meter};
use crate::value::{Time, Value, time};

pub(super) const FUNCTIONS: &[Function] = &[
    global("dyn", &[(&[Dyn], Dyn)], |_, arguments| only(arguments).cloned()),
    global("type", &[(&[Dyn], Named("type"))], |_, arguments| {
        Ok(Value::Type(only(arguments)?.type_name()))
    }),
    global(
        "int",
        &[
            (&[Int], Int),
            (&[Uint], Int),
            (&[Double], Int),
            (&[Str], Int),
            (&[Timestamp], Int),
            (&[Duration], Int),
        ],
        to_int,
    ),
    global("uint", &[(&[Int], Uint), (&[Uint], Uint), (&[Double], Uint), (&[Str], Uint)], to_uint),
    global(
        "double",
        &[(&[Int], Double), (&[Uint], Double), (&[Double], Double), (&[Str], Double)],
        to_double,
    ),
    global(
        "string",
        &[
            (&[Str], Str),
            (&[Bool], Str),
            (&[Int], Str),
            (&[Uint], Str),
            (&[Double], Str),
            (&[Bytes], Str),
            (&[Timestamp], Str),
            (&[Duration], Str),
        ],
        to_string,
    ),
    global("bytes", &[(&[Bytes], Bytes), (&[Str], Bytes)], |meter, arguments| {
        match only(arguments)? {
            same @ Value::Bytes(_) => Ok(same.clone()),
            Value::String(text) => Value::bytes(meter, text.as_bytes()),
            _ => Err(Fault::NoOverload),
        }
    }),
    global("bool", &[(&[Bool], Bool), (&[Str], Bool)], |_, arguments| match only(arguments)? {
        same @ Value::Bool(_) => Ok(same.clone()),
        Value::String(text) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
            _ => Err(Fault::Invalid("the string is not a bool")),
        },
        _ => Err(Fault::NoOverload),
    }),
    global(
        "timestamp",
        &[(&[Timestamp], Timestamp), (&[Str], Timestamp), (&[Int], Timestamp)],
        |_, arguments| {
            let time = match only(arguments)? {
                Value::Timestamp(time) => Some(*time),
                Value::String(text) => Time::parse(text),
                Value::Int(seconds) => Time::from_unix(*seconds),
                _ => return Err(Fault::NoOverload),
            };
            time.map(Value::Timestamp)
                .ok_or(Fault::Invalid("the value is not an RFC 3339 time in the years 1 to 9999"))
        },
    ),
    global(
        "duration",
        &[(&[Duration], Duration), (&[Str], Duration), (&[Int], Duration)],
        |_, arguments| {
            let nanoseconds = match only(arguments)? {
                Value::Duration(nanoseconds) | Value::Int(nanoseconds) => Some(*nanoseconds),
                Value::String(text) => time::parse_duration(text),
                _ => return Err(Fault::NoOverload),
            };
            nanoseconds
                .map(Value::Duration)
                .ok_or(Fault::Invalid("the string is not a duration such as `1h30m`"))
        },
    ),
];

fn to_int<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let converted = match only(arguments)? {
        Value::Int(value) | Value::Duration(value) => Some(*value),
        Value::Uint(value) => (*value).try_into().ok(),
        // CEL excludes both ends of the range for doubles.
        Value::Double(value) => truncate(*value).filter(|whole| *whole != i64::MIN),
        Value::String(text) => text.parse().ok(),
        Value::Timestamp(time) => Some(time.unix()),
        _ => return Err(Fault::NoOverload),
    };
    converted.map(Value::Int).ok_or(Fault::Invalid("the value cannot be converted to an int"))
}

fn to_uint<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let converted = match only(arguments)? {
        Value::Uint(value) => Some(*value),
        Value::Int(value) => (*value).try_into().ok(),
        Value::Double(value) => truncate(*value).filter(|_| *value >= 0.0),
        Value::String(text) => text.parse().ok().filter(|_| !text.starts_with('+')),
        _ => return Err(Fault::NoOverload),
    };
    converted.map(Value::Uint).ok_or(Fault::Invalid("the value cannot be converted to a uint"))
}

fn truncate<T: TryFrom<i128>>(value: f64) -> Option<T> {
    Value::Double(value.trunc()).as_whole()?.try_into().ok()
}

fn to_double<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    match only(arguments)? {
        Value::String(text) => {
            let overflows =
                |value: &f64| value.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
            let parsed = parse_double(text).filter(|value| !overflows(value));
            parsed
                .map(Value::Double)
                .ok_or(Fault::Invalid("the string cannot be converted to a double"))
        }
        other => other.as_double().map(Value::Double).ok_or(Fault::NoOverload),
    }
}

/// Go also reads underscores between digits, and hexadecimal numbers such as `0x1.8p3`.
fn parse_double(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let is_hex = text.contains("0x");
    let is_digit = |byte: u8| byte.is_ascii_digit() || (is_hex && byte.is_ascii_hexdigit());
    let separates = |at: usize| {
        text[..at].bytes().next_back().is_some_and(|byte| is_digit(byte) || byte == b'x')
            && text[at + 1..].bytes().next().is_some_and(is_digit)
    };
    if !text.match_indices('_').all(|(at, _)| separates(at)) {
        return None;
    }
    let text = text.replace('_', "");
    let Some((sign, number)) = text.split_once("0x") else { return text.parse().ok() };
    let (mantissa, exponent) = number.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let digits = u128::from_str_radix(&digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
    let places = i32::try_from(4 * fraction.len()).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(places)?;
    let magnitude: f64 =
        format!("{sign}{digits}").parse().ok().filter(|_| matches!(sign, "" | "+" | "-"))?;
    // In two steps, since the power alone may be out of range.
    Some(magnitude * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

fn to_string<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let text = match only(arguments)? {
        same @ Value::String(_) => return Ok(same.clone()),
        Value::Bytes(bytes) => {
            return Value::string(
                meter,
                str::from_utf8(bytes).map_err(|_| Fault::Invalid("the bytes are not UTF-8"))?,
            );
        }
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Uint(value) => value.to_string(),
        Value::Double(value) => shortest(*value),
        Value::Timestamp(time) => time.to_string(),
        Value::Duration(nanoseconds) => time::duration_in_seconds(*nanoseconds),
        _ => return Err(Fault::NoOverload),
    };
    Value::string(meter, &text)
}

/// Go's `%g`.
fn shortest(value: f64) -> String {
    if value.is_infinite() {
        if value > 0.0 { "+Inf" } else { "-Inf" }.to_owned()
    } else if value.is_nan() || value == 0.0 || (1e-4..1e6).contains(&value.abs()) {
        value.to_string()
    } else {
        go_exponent(&format!("{value:e}"))
    }
}

/// Gives the exponent of Rust's scientific notation a sign and two digits.
pub(super) fn go_exponent(scientific: &str) -> String {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}
