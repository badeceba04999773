//! Turns values into variables that outlive an evaluation, with every type kept.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::export::{Dialect, Exporter};
use super::{List, Map, StoredList, Value};
use crate::limits::with_stack;
use crate::meter::{Fault, Meter, Outcome};
use crate::variables::Stored;
use crate::{Schema, Variable};

type Object = serde_json::Map<String, Json>;

pub(crate) struct Store<'a> {
    meter: &'a Meter,
    /// The input objects by address, so that filtering a collection shares its members.
    inputs: HashMap<(*const Object, Option<*const Schema>), &'a Variable>,
}

impl<'a> Store<'a> {
    pub(crate) fn new(
        meter: &'a Meter,
        inputs: impl Iterator<Item = &'a Variable>,
    ) -> Outcome<Self> {
        let mut store = Self { meter, inputs: HashMap::new() };
        for input in inputs {
            let members = if let Stored::List(list) = &input.0 {
                &list.items[..]
            } else {
                std::slice::from_ref(input)
            };
            meter.charge(members.len())?;
            for member in members {
                if let Stored::Json(json, schema) = &member.0
                    && let Json::Object(object) = &**json
                {
                    store.inputs.insert(address(object, schema.as_ref()), member);
                }
            }
        }
        Ok(store)
    }

    pub(crate) fn items(&self, list: &List<'_>) -> Outcome<Vec<Variable>> {
        self.meter.allocate_elements(list.len())?;
        list.iter(self.meter).map(|item| self.variable(&item?)).collect()
    }

    fn variable(&self, value: &Value<'_>) -> Outcome<Variable> {
        let exporter = || Exporter::new(self.meter, Dialect::Field);
        Ok(Variable(match value {
            Value::Map(Map::Json(object, schema)) => {
                match self.inputs.get(&address(object, *schema)) {
                    Some(input) => input.0.clone(),
                    None => Stored::Json(Arc::new(exporter().json(value)?), schema.cloned()),
                }
            }
            Value::List(List::Json(items, schema)) => {
                Stored::Json(Arc::new(exporter().copy_array(items)?), schema.cloned())
            }
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::String(_) => {
                Stored::Json(Arc::new(exporter().json(value)?), None)
            }
            Value::List(list) => {
                let items = with_stack(|| self.items(list))?;
                Stored::List(Arc::new(StoredList {
                    items,
                    order_from_map: value.is_ordered_by_map(),
                }))
            }
            Value::Map(map) => {
                let entries = map.entries(self.meter)?;
                self.meter.allocate_elements(2 * entries.len())?;
                let copies = entries
                    .iter()
                    .map(|(key, value)| Ok((self.variable(key.value())?, self.variable(value)?)));
                Stored::Map(with_stack(|| copies.collect::<Outcome<_>>())?)
            }
            Value::Optional(None) => Stored::Optional(None),
            Value::Optional(Some(content)) => {
                self.meter.allocate_elements(0)?;
                Stored::Optional(Some(Arc::new(with_stack(|| self.variable(content))?)))
            }
            Value::Uint(value) => Stored::Uint(*value),
            Value::Double(value) => Stored::Double(*value),
            Value::Bytes(bytes) => Stored::Bytes(bytes.clone()),
            Value::Timestamp(time) => Stored::Timestamp(*time),
            Value::Duration(nanoseconds) => Stored::Duration(*nanoseconds),
            Value::Opaque(opaque) => Stored::Opaque(opaque.clone()),
            Value::Type(name) => Stored::Type(name),
            Value::Omit => return Err(Fault::Invalid("`omit()` cannot be part of an item")),
        }))
    }
}

fn address(object: &Object, schema: Option<&Schema>) -> (*const Object, Option<*const Schema>) {
    (std::ptr::from_ref(object), schema.map(std::ptr::from_ref))
}
