//! `a.b`, `a[b]`, their optional forms, and `has`.

use crate::library::CONDITION_FIELDS;
use crate::meter::{Fault, Meter, Outcome};
use crate::syntax::Access;
use crate::value::{Opaque, Value};

pub(super) fn get<'a>(
    meter: &Meter,
    operand: &Value<'a>,
    key: &Value<'a>,
    access: Access,
) -> Outcome<Value<'a>> {
    let found =
        operand.present().map(|container| find(meter, container, key)).transpose()?.flatten();
    match (access, operand) {
        (Access::Test, _) => Ok(Value::Bool(found.is_some())),
        (Access::Optional, _) | (_, Value::Optional(_)) => Ok(Value::optional(found)),
        (_, Value::List(_)) => found.ok_or(Fault::Pending("index out of bounds")),
        _ => found.ok_or(Fault::Pending("no such key")),
    }
}

/// As in cel-go, null and other scalars simply have no keys, so reading through a null waits.
fn find<'a>(meter: &Meter, container: &Value<'a>, key: &Value<'a>) -> Outcome<Option<Value<'a>>> {
    match (container, container.as_opaque(), key) {
        (Value::Map(map), ..) => map.get(meter, key),
        (Value::List(list), ..) => {
            let index = usize::try_from(
                key.as_whole().ok_or_else(|| key.is_not("a whole number as an index"))?,
            );
            index
                .ok()
                .filter(|index| *index < list.len())
                .map(|index| list.get(meter, index))
                .transpose()
        }
        (_, Some(Opaque::Condition(condition)), Value::String(name)) => {
            let field = CONDITION_FIELDS
                .iter()
                .zip(condition.fields())
                .find(|(known, _)| **known == &**name);
            field.map(|(_, text)| Value::string(meter, text)).transpose()
        }
        _ => Ok(None),
    }
}
