//! Whether a result can be written to a field.

use crate::limits::with_stack;
use crate::{Schema, SchemaKind, Type};

/// A result type does not fit a field. It displays as a sentence that says where and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}{}", if path.is_empty() { String::new() } else { format!(" (at `{}`)", path.trim_start_matches('.')) })]
pub struct Mismatch {
    path: String,
    problem: String,
}

impl Mismatch {
    fn new(problem: String) -> Self {
        Self { path: String::new(), problem }
    }

    fn under(mut self, step: &str) -> Self {
        self.path.insert_str(0, step);
        self
    }
}

impl Type {
    /// Checks that a result of this type can be written to a field with this schema.
    ///
    /// `dyn` and `null` fit anything, optionals fit as their content does, and a type fits wherever
    /// its JSON form does: a string fits a base64 or date field, and an integer fits a number.
    ///
    /// # Errors
    ///
    /// The first place where the two disagree.
    pub fn fits(&self, field: &Schema) -> Result<(), Mismatch> {
        use SchemaKind as Kind;
        with_stack(|| match (self.required(), field.kind()) {
            (Self::Dyn | Self::Unconstrained | Self::Null, _)
            | (_, Kind::Any | Kind::IntOrString | Kind::Quantity)
            | (Self::Bool, Kind::Boolean)
            | (Self::Int | Self::Uint, Kind::Integer | Kind::Number)
            | (Self::Double, Kind::Number)
            | (
                Self::String,
                Kind::String | Kind::Bytes | Kind::Date | Kind::DateTime | Kind::Duration,
            )
            | (Self::Bytes, Kind::Bytes)
            | (Self::Timestamp, Kind::String | Kind::Date | Kind::DateTime)
            | (Self::Duration, Kind::String | Kind::Duration) => Ok(()),
            (Self::List(element), Kind::Array) => field
                .items()
                .map_or(Ok(()), |items| element.fits(items))
                .map_err(|mismatch| mismatch.under("[*]")),
            (Self::Map(key, value), Kind::Map | Kind::Object) => map_fits(key, value, field),
            (Self::Object(object), Kind::Map | Kind::Object) => object_fits(object, field),
            (found, _) => {
                Err(Mismatch::new(format!("expected {}, found {found}", Self::from_schema(field))))
            }
        })
    }
}

fn map_fits(key: &Type, value: &Type, field: &Schema) -> Result<(), Mismatch> {
    if !matches!(key, Type::String | Type::Dyn | Type::Unconstrained) {
        return Err(Mismatch::new(format!("expected string keys, found {key} keys")));
    }
    if let Some(values) = field.additional_properties() {
        return value.fits(values).map_err(|mismatch| mismatch.under(".*"));
    }
    // Which keys the map has is not known yet, so one property that could take them is enough.
    if field.allows_unknown_fields()
        || field.properties().any(|(_, property)| value.fits(property).is_ok())
    {
        return Ok(());
    }
    Err(Mismatch::new(format!(
        "expected an object, none of whose fields takes the map's {value} values"
    )))
}

fn object_fits(object: &Schema, field: &Schema) -> Result<(), Mismatch> {
    if field.allows_unknown_fields() {
        return Ok(());
    }
    for (name, property) in object.properties() {
        match field.member(name) {
            Some(target) => {
                Type::from_schema(property)
                    .fits(target)
                    .map_err(|mismatch| mismatch.under(&format!(".{name}")))?;
            }
            // kro does not see typeless properties, so definitions that it accepts may have them.
            None if matches!(property.kind(), SchemaKind::Any | SchemaKind::Quantity) => {}
            None => {
                return Err(Mismatch::new(format!(
                    "the result has a field `{name}` that the target lacks"
                )));
            }
        }
    }
    Ok(())
}
