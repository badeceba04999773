//! The Kubernetes semantic version library.

use std::cmp::Ordering;

use semver::Version;

use super::Pattern::{Bool, Int, Named, Str};
use super::{Answer, Function, Pattern, Signature, global, method, only};
use crate::meter::{Fault, Outcome};
use crate::value::{Opaque, Value};

const SEMVER: Pattern = Named("Semver");
const PART: &[Signature] = &[(&[SEMVER], Int)];
const TEST: &[Signature] = &[(&[SEMVER, SEMVER], Bool)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("isSemver", &[(&[Str], Bool), (&[Str, Bool], Bool)], |_, arguments| {
        Ok(Value::Bool(parse(arguments)?.is_some()))
    }),
    global("semver", &[(&[Str], SEMVER), (&[Str, Bool], SEMVER)], |meter, arguments| {
        let version =
            parse(arguments)?.ok_or(Fault::Invalid("the string is not a semantic version"))?;
        meter.allocate(version.pre.len() + version.build.len())?;
        Ok(Value::opaque(Opaque::Semver(version)))
    }),
    method("major", PART, |_, arguments| part(version(only(arguments)?)?.major)),
    method("minor", PART, |_, arguments| part(version(only(arguments)?)?.minor)),
    method("patch", PART, |_, arguments| part(version(only(arguments)?)?.patch)),
    method("compareTo", &[(&[SEMVER, SEMVER], Int)], |_, arguments| {
        precedence(arguments).map(|order| Value::Int(order as i64))
    }),
    method("isLessThan", TEST, |_, arguments| {
        precedence(arguments).map(|order| Value::Bool(order.is_lt()))
    }),
    method("isGreaterThan", TEST, |_, arguments| {
        precedence(arguments).map(|order| Value::Bool(order.is_gt()))
    }),
];

fn parse(arguments: &[Value<'_>]) -> Outcome<Option<Version>> {
    match arguments {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => Ok(text.parse().ok()),
        [Value::String(text), Value::Bool(true)] => Ok(parse_loosely(text)),
        _ => Err(Fault::NoOverload),
    }
}

/// Allows a leading `v`, leading zeros, and a missing minor or patch number if nothing follows.
fn parse_loosely(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, labels) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers =
        core.splitn(3, '.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
    let number = |index: usize| numbers.get(index).copied().or(labels.is_empty().then_some(0));
    format!("{}.{}.{}{labels}", number(0)?, number(1)?, number(2)?).parse().ok()
}

fn version<'v>(value: &'v Value<'_>) -> Outcome<&'v Version> {
    if let Some(Opaque::Semver(version)) = value.as_opaque() {
        Ok(version)
    } else {
        Err(Fault::NoOverload)
    }
}

fn part<'a>(number: u64) -> Answer<'a> {
    number
        .try_into()
        .map(Value::Int)
        .map_err(|_| Fault::Invalid("the number is too large for an int"))
}

fn precedence(arguments: &[Value<'_>]) -> Outcome<Ordering> {
    let [a, b] = arguments else { return Err(Fault::NoOverload) };
    Ok(version(a)?.cmp_precedence(version(b)?))
}
