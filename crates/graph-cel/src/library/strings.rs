//! String functions. Positions count characters, not bytes.

use super::Pattern::{Bool, Int, List, Str};
use super::{Answer, Function, Signature, at_most, global, method, text, texts};
use crate::Limit;
use crate::meter::{Fault, Meter, Outcome, within};
use crate::value::Value;

const OUT_OF_RANGE: Fault = Fault::Invalid("the position is outside the string");
const TEST: &[Signature] = &[(&[Str, Str], Bool)];
const TRANSFORM: &[Signature] = &[(&[Str], Str)];
const SEARCH: &[Signature] = &[(&[Str, Str], Int), (&[Str, Str, Int], Int)];

pub(super) const FUNCTIONS: &[Function] = &[
    method("contains", TEST, |_, arguments| {
        texts(arguments).map(|(text, part)| Value::Bool(text.contains(part)))
    }),
    method("startsWith", TEST, |_, arguments| {
        texts(arguments).map(|(text, part)| Value::Bool(text.starts_with(part)))
    }),
    method("endsWith", TEST, |_, arguments| {
        texts(arguments).map(|(text, part)| Value::Bool(text.ends_with(part)))
    }),
    method("lowerAscii", TRANSFORM, |meter, arguments| {
        Value::string(meter, &text(arguments)?.to_ascii_lowercase())
    }),
    method("upperAscii", TRANSFORM, |meter, arguments| {
        Value::string(meter, &text(arguments)?.to_ascii_uppercase())
    }),
    method("trim", TRANSFORM, |meter, arguments| Value::string(meter, text(arguments)?.trim())),
    method("reverse", TRANSFORM, |meter, arguments| {
        Value::string(meter, &text(arguments)?.chars().rev().collect::<String>())
    }),
    method("charAt", &[(&[Str, Int], Str)], char_at),
    method("substring", &[(&[Str, Int], Str), (&[Str, Int, Int], Str)], substring),
    method("indexOf", SEARCH, index_of),
    method("lastIndexOf", SEARCH, last_index_of),
    method("replace", &[(&[Str, Str, Str], Str), (&[Str, Str, Str, Int], Str)], replace),
    method("split", &[(&[Str, Str], List(&Str)), (&[Str, Str, Int], List(&Str))], split),
    method("join", &[(&[List(&Str)], Str), (&[List(&Str), Str], Str)], join),
    global("strings.quote", TRANSFORM, quote),
];

/// The byte offset of a character position, which may be the end.
fn offset(text: &str, position: i64) -> Outcome<usize> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    usize::try_from(position).ok().and_then(|position| offsets.nth(position)).ok_or(OUT_OF_RANGE)
}

fn char_at<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::String(text), Value::Int(position)] = arguments else {
        return Err(Fault::NoOverload);
    };
    let rest = &text[offset(text, *position)?..];
    Value::string(meter, &rest[..rest.ceil_char_boundary(1)])
}

fn substring<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let part = match arguments {
        [Value::String(text), Value::Int(start)] => text.get(offset(text, *start)?..),
        [Value::String(text), Value::Int(start), Value::Int(end)] => {
            text.get(offset(text, *start)?..offset(text, *end)?)
        }
        _ => return Err(Fault::NoOverload),
    };
    Value::string(meter, part.ok_or(Fault::Invalid("the start is after the end"))?)
}

/// The text, the part to find, and the byte offset to start from, if one was given.
///
/// As in cel-go, a start past the end is no error: only the empty string is found there.
fn search<'v>(arguments: &'v [Value<'_>]) -> Outcome<(&'v str, &'v str, Option<usize>)> {
    match arguments {
        [Value::String(text), Value::String(part)] => Ok((text, part, None)),
        [Value::String(_), Value::String(_), Value::Int(..0)] => Err(OUT_OF_RANGE),
        [Value::String(text), Value::String(part), Value::Int(start)] => {
            Ok((text, part, Some(offset(text, *start).unwrap_or(text.len()))))
        }
        _ => Err(Fault::NoOverload),
    }
}

fn found_at<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    offset.map_or(Value::Int(-1), |offset| Value::count(text[..offset].chars().count()))
}

fn index_of<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (text, part, start) = search(arguments)?;
    let start = start.unwrap_or(0);
    Ok(found_at(text, text[start..].find(part).map(|offset| start + offset)))
}

fn last_index_of<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (text, part, start) = search(arguments)?;
    let found = match start {
        None => text.rfind(part),
        Some(start) if start == text.len() && !part.is_empty() => None,
        Some(start) => text[..text.floor_char_boundary(start + part.len())].rfind(part),
    };
    Ok(found_at(text, found))
}

fn replace<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (text, old, new, limit) = match arguments {
        [Value::String(text), Value::String(old), Value::String(new)] => {
            (text, old, new, usize::MAX)
        }
        [Value::String(text), Value::String(old), Value::String(new), Value::Int(limit)] => {
            (text, old, new, at_most(*limit))
        }
        _ => return Err(Fault::NoOverload),
    };
    let count = text.matches(&**old).take(limit).count();
    meter.charge(count)?;
    meter.allocate(count.saturating_mul(new.len()).saturating_add(text.len()))?;
    Ok(Value::prepaid(&text.replacen(&**old, new, count)))
}

fn split<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (text, separator, limit) = match arguments {
        [Value::String(text), Value::String(separator)] => (text, separator, usize::MAX),
        [Value::String(text), Value::String(separator), Value::Int(limit)] => {
            (text, separator, at_most(*limit))
        }
        _ => return Err(Fault::NoOverload),
    };
    let mut parts = Vec::new();
    let mut add = |part: &str| {
        parts.push(Value::string(meter, part)?);
        within(parts.len(), Limit::ListLength)
    };
    if separator.is_empty() {
        for (index, (start, character)) in text.char_indices().take(limit).enumerate() {
            add(if index + 1 == limit {
                &text[start..]
            } else {
                &text[start..start + character.len_utf8()]
            })?;
        }
    } else {
        text.splitn(limit, &**separator).try_for_each(add)?;
    }
    Value::list(meter, parts)
}

fn join<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (list, separator) = match arguments {
        [Value::List(list)] => (list, ""),
        [Value::List(list), Value::String(separator)] => (list, &**separator),
        _ => return Err(Fault::NoOverload),
    };
    let mut joined = String::new();
    for (index, item) in list.iter(meter).enumerate() {
        let item = item?;
        let Value::String(part) = &item else { return Err(item.is_not("strings to join")) };
        meter.allocate(separator.len() + part.len())?;
        joined.extend([if index == 0 { "" } else { separator }, part]);
    }
    Ok(Value::prepaid(&joined))
}

fn quote<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    const SPECIAL: &str = "\u{7}\u{8}\u{c}\n\r\t\u{b}\\\"";
    const LETTERS: &[u8] = b"abfnrtv\\\"";
    let mut quoted = String::from('"');
    for character in text(arguments)?.chars() {
        match SPECIAL.find(character) {
            Some(index) => quoted.extend(['\\', LETTERS[index].into()]),
            None => quoted.push(character),
        }
    }
    quoted.push('"');
    Value::string(meter, &quoted)
}
