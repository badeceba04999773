//! `merge`, `deepMerge` and `omit`.

use super::Pattern::{A, B, Dyn, Map};
use super::{Answer, Function, global, method};
use crate::limits::with_stack;
use crate::meter::{Fault, Meter};
use crate::value::{self, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    method("merge", &[(&[Map(&A, &B), Map(&A, &B)], Map(&A, &B))], |meter, arguments| {
        let [Value::Map(base), Value::Map(overrides)] = arguments else {
            return Err(Fault::NoOverload);
        };
        let mut entries = base.entries(meter)?;
        entries.extend(overrides.entries(meter)?);
        Value::map(meter, entries)
    }),
    method("deepMerge", &[(&[Dyn, Dyn], Dyn)], |meter, arguments| match arguments {
        [Value::Map(base), Value::Map(overrides)] => deep_merge(meter, base, overrides),
        _ => Err(Fault::NoOverload),
    }),
    global("omit", &[(&[], Dyn)], |_, arguments| {
        arguments.is_empty().then_some(Value::Omit).ok_or(Fault::NoOverload)
    }),
];

fn deep_merge<'a>(meter: &Meter, base: &value::Map<'a>, overrides: &value::Map<'a>) -> Answer<'a> {
    // A map that is passed on whole keeps its JSON form, such as the base64 of Secret data.
    if overrides.len(meter)? == 0 {
        return Ok(Value::Map(base.clone()));
    }
    if base.len(meter)? == 0 {
        return Ok(Value::Map(overrides.clone()));
    }
    let mut entries = base.entries(meter)?;
    for (key, value) in overrides.entries(meter)? {
        let merged = match (entries.get(&key), &value) {
            (Some(Value::Map(old)), Value::Map(new)) => with_stack(|| deep_merge(meter, old, new))?,
            _ => value,
        };
        entries.insert(key, merged);
    }
    Value::map(meter, entries)
}
