//! `runtime.newCondition` and `runtime.condition`.

use super::Pattern::{self, Dyn, Map, Str};
use super::{Answer, Function, global};
use crate::Condition;
use crate::meter::{Fault, Meter, Outcome};
use crate::value::{self, Opaque, Value};

pub(crate) const CONDITION_FIELDS: [&str; 4] = ["type", "status", "reason", "message"];
pub(crate) const CONDITION_STATUSES: [&str; 3] = ["True", "False", "Unknown"];

pub(super) const FUNCTIONS: &[Function] = &[
    global("runtime.newCondition", &[(&[Map(&Str, &Str)], Pattern::Condition)], new_condition),
    global("runtime.condition", &[(&[Dyn, Str], Pattern::Condition)], find_condition),
];

impl Condition {
    /// The values of [`CONDITION_FIELDS`].
    pub(crate) fn fields(&self) -> [&str; 4] {
        [&self.type_, &self.status, &self.reason, &self.message]
    }

    /// Reads the fields that are strings, and leaves the others empty.
    fn read(meter: &Meter, map: &value::Map<'_>) -> Outcome<Self> {
        let [type_, status, reason, message] =
            CONDITION_FIELDS.map(|name| match map.field(meter, name)? {
                Some(Value::String(text)) => meter.allocate(text.len()).map(|()| text.to_string()),
                _ => Ok(String::new()),
            });
        Ok(Self { type_: type_?, status: status?, reason: reason?, message: message? })
    }
}

fn new_condition<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::Map(map)] = arguments else { return Err(Fault::NoOverload) };
    if let Some(other) =
        map.entries(meter)?.values().find(|value| !matches!(value, Value::String(_)))
    {
        return Err(other.is_not("strings in a condition"));
    }
    let condition = Condition::read(meter, map)?;
    if condition.type_.is_empty() {
        return Err(Fault::Invalid("a condition's type must not be empty"));
    }
    if !CONDITION_STATUSES.contains(&condition.status.as_str()) {
        return Err(Fault::Invalid("a condition's status must be `True`, `False` or `Unknown`"));
    }
    Ok(Value::opaque(Opaque::Condition(condition)))
}

fn find_condition<'a>(meter: &Meter, arguments: &[Value<'a>]) -> Answer<'a> {
    let [Value::Map(object), Value::String(wanted)] = arguments else {
        return Err(Fault::NoOverload);
    };
    let conditions = match object.field(meter, "status")? {
        Some(Value::Map(status)) => status.field(meter, "conditions")?,
        None | Some(Value::Null) => None,
        Some(other) => return Err(other.is_not("an object as `status`")),
    };
    match conditions {
        Some(Value::List(list)) => {
            for item in list.iter(meter) {
                let item = item?;
                let Value::Map(map) = &item else {
                    return Err(item.is_not("objects in `status.conditions`"));
                };
                if matches!(map.field(meter, "type")?, Some(Value::String(found)) if *found == **wanted)
                {
                    return Ok(Value::opaque(Opaque::Condition(Condition::read(meter, map)?)));
                }
            }
        }
        None | Some(Value::Null) => {}
        Some(other) => return Err(other.is_not("a list as `status.conditions`")),
    }
    Ok(Value::opaque(Opaque::Condition(Condition::default())))
}
