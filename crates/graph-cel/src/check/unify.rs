//! How two types combine into one.

use crate::Type;

/// Types with more parts than this become `dyn`: a chain of bindings can double a type each time.
const LARGEST_TYPE: usize = 64;

/// The type that covers both, or `None` if they cannot stand in for each other.
///
/// Where cel-go refuses to mix `null` with a scalar, or objects with maps or with each other, the
/// answer here is `dyn`.
pub(super) fn join(a: &Type, b: &Type) -> Option<Type> {
    Some(match (a, b) {
        (Type::Unconstrained, other) | (other, Type::Unconstrained) => other.clone(),
        (Type::List(a), Type::List(b)) => Type::list(join(a, b)?),
        (Type::Optional(a), Type::Optional(b)) => Type::optional(join(a, b)?),
        (Type::Map(a_key, a), Type::Map(b_key, b)) => Type::map(join(a_key, b_key)?, join(a, b)?),
        _ if a == b => a.clone(),
        (Type::Null, other) | (other, Type::Null) if is_nullable(other) => other.clone(),
        (Type::Dyn | Type::Null, _)
        | (_, Type::Dyn | Type::Null)
        | (Type::Object(_) | Type::Map(..), Type::Object(_) | Type::Map(..)) => Type::Dyn,
        _ => return None,
    })
}

fn is_nullable(of: &Type) -> bool {
    matches!(
        of,
        Type::Object(_)
            | Type::Optional(_)
            | Type::Timestamp
            | Type::Duration
            | Type::Condition
            | Type::Opaque(_)
    )
}

/// The element type of a literal with these elements.
pub(super) fn common(elements: Vec<Type>) -> Type {
    // kro tells objects apart by where they come from, not by shape, and infers `dyn` for a mix.
    let joined = |a: Type, b: Type| {
        join(&a, &b).filter(|_| !(has_object(&a) && has_object(&b))).unwrap_or(Type::Dyn)
    };
    elements.into_iter().reduce(joined).unwrap_or(Type::Unconstrained)
}

fn has_object(of: &Type) -> bool {
    match of {
        Type::List(inner) | Type::Optional(inner) | Type::Map(_, inner) => has_object(inner),
        other => matches!(other, Type::Object(_)),
    }
}

pub(super) fn is_ordered(of: &Type) -> bool {
    use Type::{Bool, Bytes, Double, Duration, Dyn, Int, String, Timestamp, Uint, Unconstrained};
    matches!(
        of,
        Dyn | Unconstrained | Bool | Int | Uint | Double | String | Bytes | Timestamp | Duration
    )
}

pub(super) fn bounded(of: Type) -> Type {
    if parts(&of) > LARGEST_TYPE { Type::Dyn } else { of }
}

fn parts(of: &Type) -> usize {
    1 + match of {
        Type::List(inner) | Type::Optional(inner) => parts(inner),
        Type::Map(key, value) => parts(key) + parts(value),
        _ => 0,
    }
}

/// Replaces what is still unconstrained with `dyn`.
pub(super) fn settle(of: &Type) -> Type {
    match of {
        Type::Unconstrained => Type::Dyn,
        Type::List(element) => Type::list(settle(element)),
        Type::Optional(content) => Type::optional(settle(content)),
        Type::Map(key, value) => Type::map(settle(key), settle(value)),
        other => other.clone(),
    }
}
