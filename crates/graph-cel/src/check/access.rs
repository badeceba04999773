//! The types of `a.b` and `a[b]`.

use super::unify::join;
use super::{Checked, mistyped};
use crate::library::CONDITION_FIELDS;
use crate::schema::escape::unescape;
use crate::syntax::Access;
use crate::{CompileError, CompileErrorKind, Name, Span, Type, suggest};

pub(super) fn select(operand: &Type, field: &Name, access: Access) -> Checked {
    let name = field.name.as_str();
    let found = match operand.required() {
        Type::Dyn | Type::Unconstrained => Type::Dyn,
        Type::Map(_, value) => Type::clone(value),
        Type::Object(schema) => {
            match schema.field(name).or_else(|| schema.property(&unescape(name))) {
                Some(property) => Type::from_schema(property),
                None if schema.allows_unknown_fields() => Type::Dyn,
                None => return Err(unknown_field(field, schema.property_names())),
            }
        }
        Type::Condition if CONDITION_FIELDS.contains(&name) => Type::String,
        Type::Condition => return Err(unknown_field(field, CONDITION_FIELDS)),
        other => {
            return Err(mistyped(
                &field.span,
                format!("cannot select `{name}`: {other} has no fields"),
            ));
        }
    };
    Ok(accessed(operand, found, access))
}

pub(super) fn index(operand: &Type, index: &Type, access: Access, span: &Span) -> Checked {
    let (key, value) = match operand.required() {
        Type::Dyn | Type::Unconstrained => (&Type::Dyn, &Type::Dyn),
        Type::List(element) => (&Type::Int, &**element),
        Type::Map(key, value) => (&**key, &**value),
        Type::Object(_) => (&Type::String, &Type::Dyn),
        other => return Err(mistyped(span, format!("{other} cannot be indexed"))),
    };
    if join(key, index).is_none() {
        return Err(mistyped(
            span,
            format!("{} is indexed by {key}, not {index}", operand.required()),
        ));
    }
    Ok(accessed(operand, value.clone(), access))
}

/// Once a chain of accesses is optional, it stays so.
fn accessed(operand: &Type, found: Type, access: Access) -> Type {
    match (access, operand) {
        (Access::Test, _) => Type::Bool,
        (Access::Optional, _) | (_, Type::Optional(_)) => Type::optional(found),
        _ => found,
    }
}

fn unknown_field<'a>(field: &Name, known: impl IntoIterator<Item = &'a str>) -> CompileError {
    CompileError {
        suggestion: suggest(&field.name, known).map(str::to_owned),
        ..CompileError::new(
            CompileErrorKind::UnknownField,
            field.span.clone(),
            format!("unknown field `{}`", field.name),
        )
    }
}
