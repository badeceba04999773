//! Maps: views of JSON objects, or built by an expression. Both iterate in key order.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value as Json;

use super::{Text, Value};
use crate::Schema;
use crate::meter::{Meter, Outcome};
use crate::schema::escape::unescape;

#[derive(Clone)]
pub(crate) enum Map<'a> {
    Json(&'a serde_json::Map<String, Json>, Option<&'a Schema>),
    Built(Rc<Built<'a>>),
}

pub(crate) struct Built<'a> {
    entries: Entries<'a>,
    depth: usize,
}

pub(crate) type Entries<'a> = BTreeMap<Key<'a>, Value<'a>>;

/// A bool, int, uint or string. An int and a uint of the same value are the same key.
#[derive(Clone)]
pub(crate) struct Key<'a>(Value<'a>);

impl<'a> Key<'a> {
    pub(crate) fn new(meter: &Meter, value: Value<'a>) -> Outcome<Self> {
        meter.scan(value.text_length())?;
        match value {
            Value::Bool(_) | Value::Int(_) | Value::Uint(_) | Value::String(_) => Ok(Self(value)),
            other => Err(other.is_not("a bool, int, uint or string as a key")),
        }
    }

    pub(crate) fn value(&self) -> &Value<'a> {
        &self.0
    }

    fn rank(&self) -> (u8, i128, &str) {
        match &self.0 {
            Value::Bool(value) => (0, (*value).into(), ""),
            Value::String(text) => (2, 0, text),
            number => (1, number.as_whole().unwrap_or_default(), ""),
        }
    }
}

impl Ord for Key<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Key<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key<'_> {}

impl<'a> Value<'a> {
    pub(crate) fn map(meter: &Meter, entries: Entries<'a>) -> Outcome<Self> {
        // A key and a value each, in tree nodes that have room for eleven.
        meter.allocate_elements(0)?;
        meter.allocate(entries.len().next_multiple_of(11) * 64)?;
        let depth = 1 + entries.values().map(Self::depth).max().unwrap_or(0);
        Ok(Self::Map(Map::Built(Rc::new(Built { entries, depth }))))
    }
}

/// Whether the schema names the object's properties, in which case null ones are absent.
fn is_struct(schema: Option<&Schema>) -> bool {
    schema.is_some_and(|schema| schema.properties().next().is_some())
}

impl<'a> Map<'a> {
    pub(crate) fn len(&self, meter: &Meter) -> Outcome<usize> {
        Ok(match self {
            Self::Json(object, schema) if is_struct(*schema) => {
                meter.charge(object.len())?;
                object.values().filter(|value| !value.is_null()).count()
            }
            Self::Json(object, _) => object.len(),
            Self::Built(built) => built.entries.len(),
        })
    }

    pub(crate) fn field(&self, meter: &Meter, name: &'a str) -> Outcome<Option<Value<'a>>> {
        self.get(meter, &Value::borrowed(name))
    }

    pub(crate) fn get(&self, meter: &Meter, key: &Value<'a>) -> Outcome<Option<Value<'a>>> {
        meter.scan(key.text_length())?;
        match (self, key) {
            (Self::Json(object, schema), Value::String(name)) => {
                let mut found = object.get_key_value(&**name);
                if is_struct(*schema) {
                    found = found
                        .or_else(|| object.get_key_value(&*unescape(name)))
                        .filter(|(_, value)| !value.is_null());
                }
                let view = |(name, value): (&String, _)| {
                    Value::view(meter, value, schema.and_then(|schema| schema.member(name)))
                };
                found.map(view).transpose()
            }
            (Self::Json(..), _) => Ok(None),
            (Self::Built(built), Value::Bool(_) | Value::String(_)) => {
                Ok(built.entries.get(&Key(key.clone())).cloned())
            }
            (Self::Built(built), _) => {
                Ok(key.as_whole().and_then(|_| built.entries.get(&Key(key.clone()))).cloned())
            }
        }
    }

    pub(crate) fn keys(&self, meter: &Meter) -> Outcome<Vec<Key<'a>>> {
        meter.charge(self.len(meter)?)?;
        Ok(match self {
            Self::Json(object, schema) => {
                let present =
                    object.iter().filter(|(_, value)| !(value.is_null() && is_struct(*schema)));
                present.map(|(name, _)| Key(Value::String(Text::Borrowed(name)))).collect()
            }
            Self::Built(built) => built.entries.keys().cloned().collect(),
        })
    }

    pub(crate) fn entries(&self, meter: &Meter) -> Outcome<Entries<'a>> {
        let entry = |key: Key<'a>| {
            let value = self.get(meter, key.value())?.unwrap_or(Value::Null);
            Ok((key, value))
        };
        self.keys(meter)?.into_iter().map(entry).collect()
    }

    pub(super) fn depth(&self) -> usize {
        if let Self::Built(built) = self { built.depth } else { 0 }
    }
}
