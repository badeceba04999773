//! Overload resolution.

use super::unify::{is_ordered, join};
use super::{Checked, mistyped};
use crate::library::{self, Pattern, Style};
use crate::syntax::{Call, GLOBAL_MACROS, METHOD_MACROS};
use crate::{CompileError, CompileErrorKind, Span, Type, suggest};

pub(super) fn require_known(call: &Call) -> Checked<()> {
    if !call.candidates.is_empty() {
        return Ok(());
    }
    let name = call.name.name.as_str();
    let (macros, other_style, usage) = match call.style {
        Style::Method => (&METHOD_MACROS[..], Style::Global, format!("{name}(…)")),
        _ => (&GLOBAL_MACROS[..], Style::Method, format!("value.{name}(…)")),
    };
    let (message, suggestion) = if library::find(name, other_style).is_empty() {
        let known = library::names(call.style).chain(macros.iter().copied());
        (format!("unknown function `{name}`"), suggest(name, known).map(str::to_owned))
    } else {
        (format!("`{name}` is called as `{usage}`"), None)
    };
    Err(CompileError {
        suggestion,
        ..CompileError::new(CompileErrorKind::UnknownFunction, call.name.span.clone(), message)
    })
}

/// The result of the overloads that accept `arguments`; `dyn` if they disagree.
pub(super) fn result(call: &Call, arguments: &[Type], span: &Span) -> Checked {
    let signatures = call.candidates.iter().flat_map(|function| function.signatures);
    let results = signatures
        .filter(|(parameters, _)| parameters.len() == arguments.len())
        .filter_map(|(parameters, result)| {
            let mut bindings = Bindings::default();
            let accepted = parameters
                .iter()
                .zip(arguments)
                .all(|(parameter, argument)| bindings.accept(*parameter, argument));
            accepted.then(|| bindings.substitute(*result))
        });
    results.reduce(|a, b| if a == b { a } else { Type::Dyn }).ok_or_else(|| {
        let found = arguments.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        mistyped(
            span,
            format!("`{}` does not accept ({found}){}", call.name.name, advice(call, arguments)),
        )
    })
}

fn advice(call: &Call, arguments: &[Type]) -> &'static str {
    if arguments.iter().any(|argument| matches!(argument, Type::Optional(_))) {
        "; give the optional a default with `.orValue(…)`"
    } else if call.name.name == "+" && arguments.contains(&Type::String) {
        "; convert with `string(…)`"
    } else {
        ""
    }
}

/// What the type parameters `A` and `B` of one signature stand for.
#[derive(Default)]
struct Bindings([Option<Type>; 2]);

impl Bindings {
    fn accept(&mut self, pattern: Pattern, found: &Type) -> bool {
        match (pattern, found) {
            (Pattern::A, _) => self.bind(0, found),
            (Pattern::Ordered, _) => is_ordered(found) && self.bind(0, found),
            (Pattern::B, _) => self.bind(1, found),
            (Pattern::Dyn, _) | (_, Type::Dyn | Type::Unconstrained) => true,
            (Pattern::List(inner), Type::List(content))
            | (Pattern::Optional(inner), Type::Optional(content)) => self.accept(*inner, content),
            (Pattern::Map(keys, values), Type::Map(key, value)) => {
                self.accept(*keys, key) && self.accept(*values, value)
            }
            (Pattern::Map(keys, values), Type::Object(_)) => {
                self.accept(*keys, &Type::String) && self.accept(*values, &Type::Dyn)
            }
            _ => self.substitute(pattern) == *found,
        }
    }

    fn bind(&mut self, parameter: usize, found: &Type) -> bool {
        let bound = &mut self.0[parameter];
        *bound = join(bound.as_ref().unwrap_or(&Type::Unconstrained), found);
        bound.is_some()
    }

    fn substitute(&self, pattern: Pattern) -> Type {
        match pattern {
            Pattern::A | Pattern::Ordered => self.0[0].clone().unwrap_or(Type::Dyn),
            Pattern::B => self.0[1].clone().unwrap_or(Type::Dyn),
            Pattern::Dyn => Type::Dyn,
            Pattern::Unconstrained => Type::Unconstrained,
            Pattern::Bool => Type::Bool,
            Pattern::Int => Type::Int,
            Pattern::Uint => Type::Uint,
            Pattern::Double => Type::Double,
            Pattern::Str => Type::String,
            Pattern::Bytes => Type::Bytes,
            Pattern::Timestamp => Type::Timestamp,
            Pattern::Duration => Type::Duration,
            Pattern::Condition => Type::Condition,
            Pattern::Named(name) => Type::Opaque(name),
            Pattern::List(element) => Type::list(self.substitute(*element)),
            Pattern::Map(key, value) => Type::map(self.substitute(*key), self.substitute(*value)),
            Pattern::Optional(content) => Type::optional(self.substitute(*content)),
        }
    }
}
