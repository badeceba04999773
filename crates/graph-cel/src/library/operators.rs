//! Arithmetic, comparison, `in` and `size`.

use std::cmp::Ordering;

use jiff::SignedDuration;

use super::Pattern::{
    A, B, Bool, Bytes, Double, Duration, Int, List, Map, Ordered, Str, Timestamp, Uint,
};
use super::{Answer, Function, Signature, global, lists, method, only, operator};
use crate::meter::{Fault, Meter, Outcome};
use crate::value::{Time, Value, contains, equal, order};

const OVERFLOW: Fault = Fault::Invalid("the result is out of range");

/// `$same`, and every pair of different numeric types.
macro_rules! comparison {
    ($same:expr) => {
        &[
            (&[$same, $same], Bool),
            (&[Int, Uint], Bool),
            (&[Int, Double], Bool),
            (&[Uint, Int], Bool),
            (&[Uint, Double], Bool),
            (&[Double, Int], Bool),
            (&[Double, Uint], Bool),
        ]
    };
}

const EQUALITY: &[Signature] = comparison!(A);
const ORDER: &[Signature] = comparison!(Ordered);
const NUMBERS: &[Signature] =
    &[(&[Int, Int], Int), (&[Uint, Uint], Uint), (&[Double, Double], Double)];
const SIZE: &[Signature] =
    &[(&[Str], Int), (&[Bytes], Int), (&[List(&A)], Int), (&[Map(&A, &B)], Int)];

pub(super) const FUNCTIONS: &[Function] = &[
    operator("==", EQUALITY, |meter, arguments| equals(meter, arguments).map(Value::Bool)),
    operator("!=", EQUALITY, |meter, arguments| {
        equals(meter, arguments).map(|same| Value::Bool(!same))
    }),
    operator("<", ORDER, |_, arguments| compare(arguments, Ordering::is_lt)),
    operator("<=", ORDER, |_, arguments| compare(arguments, Ordering::is_le)),
    operator(">", ORDER, |_, arguments| compare(arguments, Ordering::is_gt)),
    operator(">=", ORDER, |_, arguments| compare(arguments, Ordering::is_ge)),
    operator("!", &[(&[Bool], Bool)], |_, arguments| match arguments {
        [Value::Bool(value)] => Ok(Value::Bool(!value)),
        _ => Err(Fault::NoOverload),
    }),
    operator("+", NUMBERS, |_, arguments| arithmetic(arguments, i128::checked_add, |a, b| a + b)),
    operator("-", NUMBERS, |_, arguments| arithmetic(arguments, i128::checked_sub, |a, b| a - b)),
    operator("*", NUMBERS, |_, arguments| arithmetic(arguments, i128::checked_mul, |a, b| a * b)),
    operator("/", NUMBERS, |_, arguments| {
        arithmetic(nonzero_divisor(arguments)?, i128::checked_div, |a, b| a / b)
    }),
    operator("%", &[(&[Int, Int], Int), (&[Uint, Uint], Uint)], remainder),
    operator("-", &[(&[Int], Int), (&[Double], Double)], |_, arguments| match only(arguments)? {
        Value::Int(value) => value.checked_neg().map(Value::Int).ok_or(OVERFLOW),
        Value::Double(value) => Ok(Value::Double(-value)),
        _ => Err(Fault::NoOverload),
    }),
    operator(
        "+",
        &[(&[Str, Str], Str), (&[Bytes, Bytes], Bytes), (&[List(&A), List(&A)], List(&A))],
        concatenate,
    ),
    operator(
        "+",
        &[
            (&[Timestamp, Duration], Timestamp),
            (&[Duration, Timestamp], Timestamp),
            (&[Duration, Duration], Duration),
        ],
        add_times,
    ),
    operator(
        "-",
        &[
            (&[Timestamp, Duration], Timestamp),
            (&[Timestamp, Timestamp], Duration),
            (&[Duration, Duration], Duration),
        ],
        subtract_times,
    ),
    operator("in", &[(&[A, List(&A)], Bool), (&[A, Map(&A, &B)], Bool)], |meter, arguments| {
        match arguments {
            [wanted, Value::List(list)] => contains(meter, list, wanted).map(Value::Bool),
            [key, Value::Map(map)] => Ok(Value::Bool(map.get(meter, key)?.is_some())),
            _ => Err(Fault::NoOverload),
        }
    }),
    global("size", SIZE, size),
    method("size", SIZE, size),
];

fn equals(meter: &Meter, arguments: &[Value<'_>]) -> Outcome<bool> {
    let [a, b] = arguments else { return Err(Fault::NoOverload) };
    equal(meter, a, b)
}

fn compare<'a>(arguments: &[Value<'a>], holds: fn(Ordering) -> bool) -> Answer<'a> {
    let [a, b] = arguments else { return Err(Fault::NoOverload) };
    order(a, b).map(|ordering| Value::Bool(holds(ordering)))
}

pub(super) fn arithmetic<'a>(
    arguments: &[Value<'a>],
    whole: fn(i128, i128) -> Option<i128>,
    double: fn(f64, f64) -> f64,
) -> Answer<'a> {
    match *arguments {
        [Value::Int(a), Value::Int(b)] => {
            whole(a.into(), b.into()).and_then(|n| n.try_into().ok()).map(Value::Int)
        }
        [Value::Uint(a), Value::Uint(b)] => {
            whole(a.into(), b.into()).and_then(|n| n.try_into().ok()).map(Value::Uint)
        }
        [Value::Double(a), Value::Double(b)] => Some(Value::Double(double(a, b))),
        _ => return Err(Fault::NoOverload),
    }
    .ok_or(OVERFLOW)
}

fn nonzero_divisor<'v, 'a>(arguments: &'v [Value<'a>]) -> Outcome<&'v [Value<'a>]> {
    match arguments {
        [Value::Int(_), Value::Int(0)] | [Value::Uint(_), Value::Uint(0)] => {
            Err(Fault::Invalid("division by zero"))
        }
        _ => Ok(arguments),
    }
}

fn remainder<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    match *nonzero_divisor(arguments)? {
        [Value::Int(a), Value::Int(b)] => a.checked_rem(b).map(Value::Int).ok_or(OVERFLOW),
        [Value::Uint(a), Value::Uint(b)] => Ok(Value::Uint(a % b)),
        _ => Err(Fault::NoOverload),
    }
}

fn concatenate<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    match arguments {
        [Value::String(a), Value::String(b)] => {
            meter.allocate(a.len() + b.len())?;
            Ok(Value::prepaid(&[&**a, &**b].concat()))
        }
        [Value::Bytes(a), Value::Bytes(b)] => Value::bytes(meter, &[&**a, &**b].concat()),
        [Value::List(a), Value::List(b)] => lists::concatenate(meter, a, b),
        _ => Err(Fault::NoOverload),
    }
}

fn shift<'a>(time: Time, by: SignedDuration) -> Answer<'a> {
    time.plus(by).map(Value::Timestamp).ok_or(OVERFLOW)
}

pub(super) fn add_times<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    match *arguments {
        [Value::Timestamp(time), Value::Duration(by)]
        | [Value::Duration(by), Value::Timestamp(time)] => {
            shift(time, SignedDuration::from_nanos(by))
        }
        [Value::Duration(a), Value::Duration(b)] => {
            a.checked_add(b).map(Value::Duration).ok_or(OVERFLOW)
        }
        _ => Err(Fault::NoOverload),
    }
}

fn subtract_times<'a>(_: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    match *arguments {
        [Value::Timestamp(time), Value::Duration(by)] => {
            shift(time, -SignedDuration::from_nanos(by))
        }
        [Value::Timestamp(a), Value::Timestamp(b)] => a
            .utc()
            .duration_since(b.utc())
            .as_nanos()
            .try_into()
            .map(Value::Duration)
            .map_err(|_| OVERFLOW),
        [Value::Duration(a), Value::Duration(b)] => {
            a.checked_sub(b).map(Value::Duration).ok_or(OVERFLOW)
        }
        _ => Err(Fault::NoOverload),
    }
}

fn size<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    Ok(Value::count(match only(arguments)? {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(meter)?,
        _ => return Err(Fault::NoOverload),
    }))
}
