//! Views variables as values, without copying them.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde_json::Value as Json;

use super::{Key, List, Map, Time, Value, time};
use crate::limits::with_stack;
use crate::meter::{Fault, Meter, Outcome};
use crate::variables::Stored;
use crate::{Schema, SchemaKind, Variable};

impl<'a> Value<'a> {
    /// One level of `json`, typed by `schema`. JSON of another shape than declared stays as it is.
    pub(crate) fn view(meter: &Meter, json: &'a Json, schema: Option<&'a Schema>) -> Outcome<Self> {
        let kind = schema.map_or(SchemaKind::Any, Schema::kind);
        Ok(match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => {
                let double = Self::Double(number.as_f64().unwrap_or_default());
                let whole = || double.as_whole().and_then(|whole| i64::try_from(whole).ok());
                match kind {
                    SchemaKind::Number => None,
                    SchemaKind::Integer => number.as_i64().or_else(whole),
                    _ => number.as_i64(),
                }
                .map_or(double, Self::Int)
            }
            Json::String(text) => return Self::formatted(meter, text, kind),
            Json::Array(items) => Self::List(List::Json(items, schema)),
            Json::Object(object) => Self::Map(Map::Json(object, schema)),
        })
    }

    fn formatted(meter: &Meter, text: &'a str, kind: SchemaKind) -> Outcome<Self> {
        let parsed = match kind {
            SchemaKind::Bytes => {
                meter.allocate(text.len())?;
                STANDARD
                    .decode(text)
                    .or_else(|_| URL_SAFE.decode(text))
                    .ok()
                    .map(|bytes| Self::Bytes(bytes.into()))
            }
            SchemaKind::Date | SchemaKind::DateTime => {
                meter.scan(text.len())?;
                Time::parse_field(text).map(Self::Timestamp)
            }
            SchemaKind::Duration => {
                meter.scan(text.len())?;
                time::parse_duration_field(text).map(Self::Duration)
            }
            _ => Some(Self::borrowed(text)),
        };
        parsed.ok_or(Fault::Invalid("the field does not have the format that its schema declares"))
    }

    pub(crate) fn of_variable(meter: &Meter, variable: &'a Variable) -> Outcome<Self> {
        Ok(match &variable.0 {
            Stored::Json(json, schema) => return Self::view(meter, json, schema.as_ref()),
            Stored::List(list) => Self::List(List::Bound(list)),
            Stored::Map(entries) => {
                let entry = |(key, value): &'a (Variable, Variable)| {
                    Ok((
                        Key::new(meter, Self::of_variable(meter, key)?)?,
                        Self::of_variable(meter, value)?,
                    ))
                };
                return with_stack(|| {
                    Self::map(meter, entries.iter().map(entry).collect::<Outcome<_>>()?)
                });
            }
            Stored::Optional(content) => Self::optional(
                content
                    .as_deref()
                    .map(|content| with_stack(|| Self::of_variable(meter, content)))
                    .transpose()?,
            ),
            Stored::Uint(value) => Self::Uint(*value),
            Stored::Double(value) => Self::Double(*value),
            Stored::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Stored::Timestamp(time) => Self::Timestamp(*time),
            Stored::Duration(nanoseconds) => Self::Duration(*nanoseconds),
            Stored::Opaque(opaque) => Self::Opaque(opaque.clone()),
            Stored::Type(name) => Self::Type(name),
        })
    }
}
