//! Equality and order.

use std::cmp::Ordering;

use super::{List, Map, Opaque, Value};
use crate::ListType;
use crate::limits::with_stack;
use crate::meter::{Fault, Meter, Outcome};

/// CEL's `==`: numbers compare across types, and other values of different types are unequal.
pub(crate) fn equal<'a>(meter: &Meter, a: &Value<'a>, b: &Value<'a>) -> Outcome<bool> {
    meter.scan(a.text_length().min(b.text_length()))?;
    Ok(match (a, b) {
        (Value::Omit, _) | (_, Value::Omit) => {
            return Err(Fault::Invalid("`omit()` cannot be compared"));
        }
        (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => true,
        (Value::Type(a), Value::Type(b)) => a == b,
        (Value::Optional(Some(a)), Value::Optional(Some(b))) => with_stack(|| equal(meter, a, b))?,
        (Value::List(a), Value::List(b)) => with_stack(|| equal_lists(meter, a, b))?,
        (Value::Map(a), Value::Map(b)) => with_stack(|| equal_maps(meter, a, b))?,
        (Value::Opaque(a), Value::Opaque(b)) => match (&**a, &**b) {
            (Opaque::Url(a), Opaque::Url(b)) => a == b,
            (Opaque::Quantity(a), Opaque::Quantity(b)) => a.compare(b).is_eq(),
            (Opaque::Ip(a), Opaque::Ip(b)) => a == b,
            (Opaque::Cidr(a), Opaque::Cidr(b)) => a == b,
            (Opaque::Semver(a), Opaque::Semver(b)) => a.cmp_precedence(b).is_eq(),
            (Opaque::Condition(a), Opaque::Condition(b)) => a == b,
            _ => false,
        },
        _ => order(a, b) == Ok(Ordering::Equal),
    })
}

pub(crate) fn order(a: &Value<'_>, b: &Value<'_>) -> Outcome<Ordering> {
    Ok(match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::String(a), Value::String(b)) => (**a).cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.utc().cmp(&b.utc()),
        (Value::Duration(a), Value::Duration(b)) => a.cmp(b),
        (Value::Int(_) | Value::Uint(_), Value::Int(_) | Value::Uint(_)) => {
            a.as_whole().cmp(&b.as_whole())
        }
        _ => {
            let (a, b) = a.as_double().zip(b.as_double()).ok_or(Fault::NoOverload)?;
            a.partial_cmp(&b).ok_or(Fault::Invalid("NaN cannot be ordered"))?
        }
    })
}

/// The index of the first of `items` that `matches`.
pub(crate) fn position<'a>(
    items: impl Iterator<Item = Outcome<Value<'a>>>,
    mut matches: impl FnMut(&Value<'a>) -> Outcome<bool>,
) -> Outcome<Option<usize>> {
    for (index, item) in items.enumerate() {
        if matches(&item?)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

pub(crate) fn contains<'a>(meter: &Meter, list: &List<'a>, wanted: &Value<'a>) -> Outcome<bool> {
    Ok(position(list.iter(meter), |item| equal(meter, item, wanted))?.is_some())
}

/// Whether two elements of a map list have the same identity.
pub(crate) fn same_keys<'a>(
    meter: &Meter,
    keys: &'a [String],
    a: &Value<'a>,
    b: &Value<'a>,
) -> Outcome<bool> {
    let (Value::Map(a), Value::Map(b)) = (a, b) else { return Ok(false) };
    for key in keys {
        meter.charge(1)?;
        if !equal(
            meter,
            &Value::optional(a.field(meter, key)?),
            &Value::optional(b.field(meter, key)?),
        )? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The left list's type decides whether order matters, as in Kubernetes validation rules.
fn equal_lists<'a>(meter: &Meter, a: &List<'a>, b: &List<'a>) -> Outcome<bool> {
    if a.len() != b.len() {
        return Ok(false);
    }
    let ordered = *a.list_type() == ListType::Atomic;
    for (left, right) in a.iter(meter).zip(b.iter(meter)) {
        let (left, right) = (left?, right?);
        if !equal(meter, &left, &right)?
            && (ordered || !contains(meter, a, &right)? || !contains(meter, b, &left)?)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn equal_maps<'a>(meter: &Meter, a: &Map<'a>, b: &Map<'a>) -> Outcome<bool> {
    if a.len(meter)? != b.len(meter)? {
        return Ok(false);
    }
    for key in a.keys(meter)? {
        match (a.get(meter, key.value())?, b.get(meter, key.value())?) {
            (Some(left), Some(right)) if equal(meter, &left, &right)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}
