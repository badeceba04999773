//! Converts values to JSON, within the limits on size and nesting.

use std::mem::take;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::{List, Map, Value, time};
use crate::limits::with_stack;
use crate::map_order::hull;
use crate::meter::{Fault, Meter, Outcome, within};
use crate::{Limit, MapOrder, Schema, SchemaKind};

/// What one JSON value counts as against the memory limit, beside its text.
const VALUE_BYTES: usize = 32;

/// What a JSON object counts as: its tree allocates room for eleven entries at a time.
const OBJECT_BYTES: usize = 640;

/// The largest integer that every JSON reader holds exactly.
const LARGEST_SAFE_INTEGER: u128 = (1 << 53) - 1;

/// Whose rules apply to the values that JSON has no type for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// A field of an object or of a status.
    Field,
    /// `json.marshal`: Go's encoding of native values.
    Marshal,
    /// `json.encode`: the protobuf JSON mapping.
    Encode,
}

pub(crate) struct Exporter<'m> {
    meter: &'m Meter,
    dialect: Dialect,
    size: usize,
    depth: usize,
    /// The schema of the place that the next value is written to.
    pub field: Option<&'m Schema>,
    /// Of the value that was exported last.
    pub map_order: MapOrder,
}

impl<'m> Exporter<'m> {
    pub(crate) fn new(meter: &'m Meter, dialect: Dialect) -> Self {
        Self { meter, dialect, size: 0, depth: 0, field: None, map_order: MapOrder::default() }
    }

    /// The JSON for `value`, or `None` where a field is to be left out.
    pub(crate) fn unless_omitted(&mut self, value: &Value<'_>) -> Outcome<Option<Json>> {
        match value.present() {
            Some(Value::Omit) if self.dialect == Dialect::Field => Ok(None),
            _ => self.json(value).map(Some),
        }
    }

    pub(crate) fn json(&mut self, value: &Value<'_>) -> Outcome<Json> {
        let value = value.present().unwrap_or(&Value::Null);
        self.count(value.text_length())?;
        let (meter, field) = (self.meter, self.field);
        match value {
            Value::List(list) => self.nested(|this| this.list(list)),
            // As in kro, an object that is passed on whole is not converted field by field.
            Value::Map(Map::Json(object, _)) => self.copy_object(object),
            Value::Map(map) => self.nested(|this| {
                meter.allocate(OBJECT_BYTES)?;
                let (mut object, mut order) = (serde_json::Map::new(), MapOrder::default());
                for (key, item) in map.entries(meter)? {
                    let Value::String(name) = key.value() else {
                        return Err(key.value().is_not("string keys"));
                    };
                    this.count(name.len())?;
                    this.field = field.and_then(|field| field.member(name));
                    object.extend(this.unless_omitted(&item)?.map(|item| (name.to_string(), item)));
                    order.nest(&&**name, take(&mut this.map_order));
                }
                this.map_order = order;
                Ok(object.into())
            }),
            scalar => self.scalar(scalar),
        }
    }

    fn list(&mut self, list: &List<'_>) -> Outcome<Json> {
        let (mut items, mut order) = (Vec::new(), MapOrder::default());
        let field = self.field.and_then(Schema::items);
        for (index, item) in list.iter(self.meter).enumerate() {
            self.field = field;
            let Some(item) = self.unless_omitted(&item?)? else { continue };
            let place = items.len();
            items.push(item);
            order.nest(&place, take(&mut self.map_order));
            if list.map_ordered().contains(&index) {
                order.items = hull(order.items, place..place + 1);
            }
        }
        self.map_order = order;
        Ok(items.into())
    }

    fn scalar(&self, value: &Value<'_>) -> Outcome<Json> {
        let is_unsafe =
            value.as_whole().is_some_and(|whole| whole.unsigned_abs() > LARGEST_SAFE_INTEGER);
        let takes_base64 = self.field.is_some_and(|field| field.kind() == SchemaKind::Bytes);
        Ok(match (value, self.dialect) {
            (Value::Null, _) => Json::Null,
            (Value::Bool(value), _) => (*value).into(),
            (Value::String(text), _) => (**text).into(),
            (Value::Int(value), Dialect::Encode) if is_unsafe => value.to_string().into(),
            (Value::Uint(value), Dialect::Encode) if is_unsafe => value.to_string().into(),
            (Value::Uint(value), Dialect::Field) if i64::try_from(*value).is_err() => {
                return Err(Fault::Invalid(
                    "the uint is too large for a field; convert it with `string(…)`",
                ));
            }
            (Value::Int(value), _) => (*value).into(),
            (Value::Uint(value), _) => (*value).into(),
            (Value::Double(number), _) if !number.is_finite() => {
                return Err(Fault::Invalid("NaN and infinity have no JSON form"));
            }
            (Value::Double(number), dialect) => match value.as_whole().map(i64::try_from) {
                Some(Ok(whole)) if dialect == Dialect::Field => whole.into(),
                _ => (*number).into(),
            },
            (Value::Bytes(_), Dialect::Field) if !takes_base64 => {
                return Err(Fault::Invalid(
                    "bytes can be written only to a base64 field; use `base64.encode(…)` or `string(…)`",
                ));
            }
            (Value::Bytes(bytes), _) => STANDARD.encode(bytes).into(),
            (Value::Timestamp(time), Dialect::Encode) => time.to_string().into(),
            (Value::Timestamp(time), _) => time.to_field().into(),
            (Value::Duration(nanoseconds), Dialect::Encode) => {
                time::duration_in_seconds(*nanoseconds).into()
            }
            (Value::Duration(nanoseconds), _) => time::duration_in_units(*nanoseconds).into(),
            (other, _) => return Err(other.is_not("a value with a JSON form")),
        })
    }

    fn copy(&mut self, json: &Json) -> Outcome<Json> {
        self.count(json.as_str().map_or(0, str::len))?;
        match json {
            Json::Array(items) => self.copy_array(items),
            Json::Object(object) => self.copy_object(object),
            scalar => Ok(scalar.clone()),
        }
    }

    pub(super) fn copy_array(&mut self, items: &[Json]) -> Outcome<Json> {
        self.nested(|this| items.iter().map(|item| this.copy(item)).collect())
    }

    fn copy_object(&mut self, object: &serde_json::Map<String, Json>) -> Outcome<Json> {
        self.meter.allocate(OBJECT_BYTES)?;
        self.nested(|this| {
            let entries = object.iter().map(|(name, item)| {
                this.count(name.len())?;
                Ok((name.clone(), this.copy(item)?))
            });
            entries.collect()
        })
    }

    /// Accounts for a key or value with this much text, and its punctuation.
    fn count(&mut self, text: usize) -> Outcome<()> {
        self.size += text + 3;
        within(self.size, Limit::ResultSize)?;
        self.meter.allocate(text + VALUE_BYTES)
    }

    fn nested<T>(&mut self, level: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.depth += 1;
        within(self.depth, Limit::ValueNesting)?;
        self.count(0)?;
        let result = with_stack(|| level(self));
        self.depth -= 1;
        result
    }
}
