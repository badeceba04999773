//! List functions of cel-go, Kubernetes and kro.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::Pattern::{A, Bool, Double, Duration, Dyn, Int, List, Ordered, Uint};
use super::operators::{add_times, arithmetic};
use super::{Answer, Function, Pattern, global, method};
use crate::limits::with_stack;
use crate::map_order::hull;
use crate::meter::{Fault, Meter, Outcome, within};
use crate::value::{self, Key, Value, equal, order, position, same_keys};
use crate::{Limit, ListType};

const LIST: Pattern = List(&A);
const ORDERED: Pattern = List(&Ordered);
const OUT_OF_RANGE: Fault = Fault::Invalid("the position is outside the list");
const UNORDERED: Fault = Fault::Invalid("the elements must be of one type that can be ordered");

pub(super) const FUNCTIONS: &[Function] = &[
    method("slice", &[(&[LIST, Int, Int], LIST)], slice),
    method("flatten", &[(&[List(&LIST)], LIST), (&[List(&Dyn), Int], List(&Dyn))], flatten),
    method("distinct", &[(&[LIST], LIST)], |meter, arguments| {
        Value::list(meter, distinct(meter, list(arguments)?.to_vec(meter)?)?)
    }),
    method("reverse", &[(&[LIST], LIST)], |meter, arguments| {
        Value::list(meter, list(arguments)?.iter(meter).rev().collect::<Outcome<_>>()?)
    }),
    method("sort", &[(&[ORDERED], ORDERED)], |meter, arguments| {
        let pairs = list(arguments)?.iter(meter).map(|item| item.map(|item| (item.clone(), item)));
        Ok(sort_by_keys(meter, pairs.collect::<Outcome<_>>()?)?.0)
    }),
    method("isSorted", &[(&[ORDERED], Bool)], |meter, arguments| {
        let items = list(arguments)?.to_vec(meter)?;
        let in_order = |sorted: bool, pair: &[Value<'_>]| {
            Ok(sorted && compare(meter, &pair[0], &pair[1])?.is_le())
        };
        items.windows(2).try_fold(true, in_order).map(Value::Bool)
    }),
    method("min", &[(&[ORDERED], A)], |meter, arguments| extreme(meter, arguments, Ordering::Less)),
    method("max", &[(&[ORDERED], A)], |meter, arguments| {
        extreme(meter, arguments, Ordering::Greater)
    }),
    method(
        "sum",
        &[
            (&[List(&Int)], Int),
            (&[List(&Uint)], Uint),
            (&[List(&Double)], Double),
            (&[List(&Duration)], Duration),
        ],
        sum,
    ),
    method("indexOf", &[(&[LIST, A], Int)], |meter, arguments| {
        let [Value::List(list), wanted] = arguments else { return Err(Fault::NoOverload) };
        Ok(position(list.iter(meter), |item| equal(meter, item, wanted))?
            .map_or(Value::Int(-1), Value::count))
    }),
    method("lastIndexOf", &[(&[LIST, A], Int)], |meter, arguments| {
        let [Value::List(list), wanted] = arguments else { return Err(Fault::NoOverload) };
        let from_end = position(list.iter(meter).rev(), |item| equal(meter, item, wanted))?;
        Ok(from_end.map_or(Value::Int(-1), |index| Value::count(list.len() - 1 - index)))
    }),
    global("lists.range", &[(&[Int], List(&Int))], |meter, arguments| {
        let [Value::Int(length)] = *arguments else { return Err(Fault::NoOverload) };
        let size = usize::try_from(length);
        within(size.or(Err(Fault::Invalid("the size must not be negative")))?, Limit::ListLength)?;
        Value::list(meter, (0..length).map(Value::Int).collect())
    }),
    global("lists.setAtIndex", &[(&[LIST, Int, A], LIST)], |meter, arguments| match arguments {
        [Value::List(list), Value::Int(index), item] => splice(meter, list, *index, 1, Some(item)),
        _ => Err(Fault::NoOverload),
    }),
    global("lists.insertAtIndex", &[(&[LIST, Int, A], LIST)], |meter, arguments| match arguments {
        [Value::List(list), Value::Int(index), item] => splice(meter, list, *index, 0, Some(item)),
        _ => Err(Fault::NoOverload),
    }),
    global("lists.removeAtIndex", &[(&[LIST, Int], LIST)], |meter, arguments| match arguments {
        [Value::List(list), Value::Int(index)] => splice(meter, list, *index, 1, None),
        _ => Err(Fault::NoOverload),
    }),
];

pub(super) fn list<'v, 'a>(arguments: &'v [Value<'a>]) -> Outcome<&'v value::List<'a>> {
    if let [Value::List(list)] = arguments { Ok(list) } else { Err(Fault::NoOverload) }
}

/// `a + b`. A set on the left takes only new elements, and a map list replaces those of equal key.
pub(super) fn concatenate<'a>(
    meter: &Meter,
    a: &value::List<'a>,
    b: &value::List<'a>,
) -> Answer<'a> {
    let mut items = a.to_vec(meter)?;
    for item in b.iter(meter) {
        let item = item?;
        let replaced = match a.list_type() {
            ListType::Map(keys) => {
                position(a.iter(meter), |known| same_keys(meter, keys, known, &item))?
            }
            _ => None,
        };
        match replaced {
            Some(index) => items[index] = item,
            None => items.push(item),
        }
    }
    if *a.list_type() == ListType::Set {
        items = distinct(meter, items)?;
    }
    // If nothing was merged, each side keeps its place.
    let from_map = if items.len() == a.len() + b.len() {
        let right = b.map_ordered();
        hull(a.map_ordered(), a.len() + right.start..a.len() + right.end)
    } else {
        0..0
    };
    Ok(Value::List(value::List::build(meter, items, a.list_type())?)
        .partly_ordered_by_map(from_map))
}

/// Sorts items stably by the keys paired with them, and says whether two keys were equal.
pub(crate) fn sort_by_keys<'a>(
    meter: &Meter,
    mut pairs: Vec<(Value<'a>, Value<'a>)>,
) -> Outcome<(Value<'a>, bool)> {
    let rounds = pairs.len().checked_ilog2().unwrap_or(0) as usize + 1;
    for (_, key) in &pairs {
        meter.charge(rounds)?;
        meter.scan(rounds * key.text_length())?;
        // With one type and no NaN, the order is total.
        if key.type_name() != pairs[0].1.type_name() || order(key, key).is_err() {
            return Err(UNORDERED);
        }
    }
    pairs.sort_by(|a, b| order(&a.1, &b.1).unwrap_or(Ordering::Equal));
    let tied = pairs.windows(2).any(|pair| order(&pair[0].1, &pair[1].1) == Ok(Ordering::Equal));
    Ok((Value::list(meter, pairs.into_iter().map(|(item, _)| item).collect())?, tied))
}

fn compare(meter: &Meter, a: &Value<'_>, b: &Value<'_>) -> Outcome<Ordering> {
    meter.scan(a.text_length().min(b.text_length()))?;
    order(a, b).map_err(|_| UNORDERED)
}

fn extreme<'a>(meter: &Meter, arguments: &[Value<'a>], wanted: Ordering) -> Answer<'a> {
    let mut items = list(arguments)?.iter(meter);
    let first = items.next().ok_or(Fault::Invalid("the list is empty"))??;
    items.try_fold(first, |best, item| {
        let item = item?;
        Ok(if compare(meter, &item, &best)? == wanted { item } else { best })
    })
}

fn sum<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let mut items = list(arguments)?.iter(meter);
    let first = items.next().unwrap_or(Ok(Value::Int(0)))?;
    if first.as_double().is_none() && !matches!(first, Value::Duration(_)) {
        return Err(first.is_not("numbers or durations to sum"));
    }
    items.try_fold(first, |total, item| match [total, item?] {
        pair @ [Value::Duration(_), Value::Duration(_)] => add_times(meter, &pair),
        pair if pair[0].type_name() == pair[1].type_name() => {
            arithmetic(&pair, i128::checked_add, |a, b| a + b)
        }
        _ => Err(Fault::Invalid("the elements must be of one type")),
    })
}

fn distinct<'a>(meter: &Meter, items: Vec<Value<'a>>) -> Outcome<Vec<Value<'a>>> {
    // A double can equal an int, so only lists without one can use a tree.
    let all_keys =
        items.iter().all(|item| matches!(item, Value::String(_) | Value::Int(_) | Value::Uint(_)));
    let mut seen = BTreeSet::new();
    let mut kept: Vec<Value<'a>> = Vec::new();
    for item in items {
        let is_new = if all_keys {
            seen.insert(Key::new(meter, item.clone())?)
        } else {
            let earlier = kept.iter().map(|known| meter.charge(1).map(|()| known.clone()));
            position(earlier, |known| equal(meter, known, &item))?.is_none()
        };
        kept.extend(is_new.then_some(item));
    }
    Ok(kept)
}

fn slice<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::List(list), Value::Int(start), Value::Int(end)] = arguments else {
        return Err(Fault::NoOverload);
    };
    match (usize::try_from(*start), usize::try_from(*end)) {
        (Ok(start), Ok(end)) if start <= end && end <= list.len() => Value::list(
            meter,
            (start..end).map(|index| list.get(meter, index)).collect::<Outcome<_>>()?,
        ),
        _ => Err(OUT_OF_RANGE),
    }
}

fn splice<'a>(
    meter: &Meter,
    list: &value::List<'a>,
    index: i64,
    removed: usize,
    item: Option<&Value<'a>>,
) -> Answer<'a> {
    let start = usize::try_from(index)
        .ok()
        .filter(|start| start + removed <= list.len())
        .ok_or(OUT_OF_RANGE)?;
    let mut items = list.to_vec(meter)?;
    items.splice(start..start + removed, item.cloned());
    Value::list(meter, items)
}

fn flatten<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let (list, levels) = match arguments {
        [Value::List(list)] => (list, 1),
        [Value::List(_), Value::Int(..0)] => {
            return Err(Fault::Invalid("the depth must not be negative"));
        }
        [Value::List(list), Value::Int(levels)] => (list, *levels),
        _ => return Err(Fault::NoOverload),
    };
    let mut items = Vec::new();
    let from_map = flatten_into(meter, list, levels, &mut items)?;
    Ok(Value::list(meter, items)?.ordered_by_map(from_map))
}

/// Returns whether a list that was dissolved took its order from a map.
fn flatten_into<'a>(
    meter: &Meter,
    list: &value::List<'a>,
    levels: i64,
    out: &mut Vec<Value<'a>>,
) -> Outcome<bool> {
    let mut from_map = false;
    for item in list.iter(meter) {
        match &item? {
            item @ Value::List(inner) if levels > 0 => {
                from_map |= with_stack(|| flatten_into(meter, inner, levels - 1, out))?
                    || item.is_ordered_by_map();
            }
            item => out.push(item.clone()),
        }
        within(out.len(), Limit::ListLength)?;
    }
    Ok(from_map)
}
