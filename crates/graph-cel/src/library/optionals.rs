//! Functions that make and open optionals.

use super::Pattern::{A, Bool, List, Optional, Unconstrained};
use super::lists::list;
use super::{Answer, Function, Signature, global, method, only};
use crate::meter::{Fault, Meter, Outcome};
use crate::value::Value;

const WRAP: &[Signature] = &[(&[A], Optional(&A))];
const UNWRAP: &[Signature] = &[(&[List(&Optional(&A))], List(&A))];
const END: &[Signature] = &[(&[List(&A)], Optional(&A))];

pub(super) const FUNCTIONS: &[Function] = &[
    global("optional.of", WRAP, |_, arguments| Ok(Value::optional(Some(only(arguments)?.clone())))),
    global("optional.ofNonZeroValue", WRAP, |meter, arguments| {
        let value = only(arguments)?;
        Ok(Value::optional((!is_zero(meter, value)?).then(|| value.clone())))
    }),
    global("optional.none", &[(&[], Optional(&Unconstrained))], |_, arguments| {
        arguments.is_empty().then_some(Value::Optional(None)).ok_or(Fault::NoOverload)
    }),
    global("optional.unwrap", UNWRAP, unwrap),
    method("unwrapOpt", UNWRAP, unwrap),
    method("hasValue", &[(&[Optional(&A)], Bool)], |_, arguments| {
        Ok(Value::Bool(only(arguments)?.as_optional()?.is_some()))
    }),
    method("value", &[(&[Optional(&A)], A)], |_, arguments| {
        only(arguments)?.as_optional()?.ok_or(Fault::Invalid("the optional is empty"))
    }),
    method("first", END, |meter, arguments| {
        list(arguments)?.iter(meter).next().transpose().map(Value::optional)
    }),
    method("last", END, |meter, arguments| {
        list(arguments)?.iter(meter).next_back().transpose().map(Value::optional)
    }),
];

fn is_zero(meter: &Meter, value: &Value<'_>) -> Outcome<bool> {
    Ok(match value {
        Value::Null | Value::Bool(false) | Value::Duration(0) => true,
        Value::String(_) | Value::Bytes(_) => value.text_length() == 0,
        Value::Timestamp(time) => time.is_zero(),
        Value::List(list) => list.len() == 0,
        Value::Map(map) => map.len(meter)? == 0,
        other => other.as_whole() == Some(0),
    })
}

fn unwrap<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let contents = list(arguments)?
        .iter(meter)
        .filter_map(|item| item.and_then(|item| item.as_optional()).transpose());
    Value::list(meter, contents.collect::<Outcome<_>>()?)
}
