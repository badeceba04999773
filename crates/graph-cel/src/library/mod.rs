//! Every function and operator: its signatures for the checker, beside its implementation.

mod conditions;
mod conversions;
mod encoders;
mod format;
mod lists;
mod maps;
mod network;
mod operators;
mod optionals;
mod quantity;
mod re2;
mod regex;
mod seeded;
mod strings;
mod time;
mod url;
mod versions;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use conditions::{CONDITION_FIELDS, CONDITION_STATUSES};
pub(crate) use lists::sort_by_keys;
pub(crate) use network::Cidr;
pub(crate) use quantity::Quantity;
pub(crate) use url::Url;

use crate::meter::{Fault, Meter, Outcome};
use crate::syntax::METHOD_MACROS;
use crate::value::Value;

/// How a function is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Style {
    /// `a + b`
    Operator,
    /// `f(a, b)` or `library.f(a, b)`
    Global,
    /// `a.f(b)`
    Method,
}

/// A type in a signature.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pattern {
    /// Any type, the same wherever it appears in the signature.
    A,
    /// A second such parameter.
    B,
    /// [`Pattern::A`], for types that `<` accepts.
    Ordered,
    Dyn,
    Unconstrained,
    Bool,
    Int,
    Uint,
    Double,
    Str,
    Bytes,
    Timestamp,
    Duration,
    Condition,
    Named(&'static str),
    List(&'static Pattern),
    Map(&'static Pattern, &'static Pattern),
    Optional(&'static Pattern),
}

/// Parameters, with any receiver first, and the result.
type Signature = (&'static [Pattern], Pattern);

/// The result of a function. [`Fault::NoOverload`] passes the call to the next of the same name.
type Answer<'a> = Outcome<Value<'a>>;

/// The caller has paid for one step and for reading each string argument once.
type Run = for<'a> fn(&Meter, &[Value<'a>]) -> Answer<'a>;

#[derive(Debug)]
pub(crate) struct Function {
    pub name: &'static str,
    style: Style,
    pub signatures: &'static [Signature],
    pub run: Run,
}

const fn operator(name: &'static str, signatures: &'static [Signature], run: Run) -> Function {
    Function { name, style: Style::Operator, signatures, run }
}

const fn global(name: &'static str, signatures: &'static [Signature], run: Run) -> Function {
    Function { name, style: Style::Global, signatures, run }
}

const fn method(name: &'static str, signatures: &'static [Signature], run: Run) -> Function {
    Function { name, style: Style::Method, signatures, run }
}

type Registry = BTreeMap<Style, BTreeMap<&'static str, Vec<&'static Function>>>;

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let libraries = [
        conditions::FUNCTIONS,
        conversions::FUNCTIONS,
        encoders::FUNCTIONS,
        format::FUNCTIONS,
        lists::FUNCTIONS,
        maps::FUNCTIONS,
        network::FUNCTIONS,
        operators::FUNCTIONS,
        optionals::FUNCTIONS,
        quantity::FUNCTIONS,
        regex::FUNCTIONS,
        seeded::FUNCTIONS,
        strings::FUNCTIONS,
        time::FUNCTIONS,
        url::FUNCTIONS,
        versions::FUNCTIONS,
    ];
    let mut registry = Registry::new();
    for function in libraries.into_iter().flatten() {
        registry
            .entry(function.style)
            .or_default()
            .entry(function.name)
            .or_default()
            .push(function);
    }
    registry
});

pub(crate) fn find(name: &str, style: Style) -> &'static [&'static Function] {
    REGISTRY.get(&style).and_then(|functions| functions.get(name)).map_or(&[], Vec::as_slice)
}

pub(crate) fn names(style: Style) -> impl Iterator<Item = &'static str> {
    REGISTRY.get(&style).into_iter().flat_map(|functions| functions.keys().copied())
}

/// Whether `prefix.name(…)` calls into a library, rather than a method of a variable.
///
/// An unknown name under a library's prefix counts, so that it is reported as a misspelt function.
pub(crate) fn is_qualified(prefix: &str, name: &str) -> bool {
    let is_library = prefix == "cel"
        || names(Style::Global)
            .any(|known| known.split_once('.').is_some_and(|(library, _)| library == prefix));
    let is_method = METHOD_MACROS.contains(&name) || !find(name, Style::Method).is_empty();
    is_library && (!is_method || !find(&format!("{prefix}.{name}"), Style::Global).is_empty())
}

/// The argument of a function that takes one string.
fn text<'v>(arguments: &'v [Value<'_>]) -> Outcome<&'v str> {
    match arguments {
        [Value::String(text)] => Ok(text),
        _ => Err(Fault::NoOverload),
    }
}

/// The arguments of a function that takes two strings.
fn texts<'v>(arguments: &'v [Value<'_>]) -> Outcome<(&'v str, &'v str)> {
    match arguments {
        [Value::String(first), Value::String(second)] => Ok((first, second)),
        _ => Err(Fault::NoOverload),
    }
}

/// The argument of a function that takes one of any type.
fn only<'v, 'a>(arguments: &'v [Value<'a>]) -> Outcome<&'v Value<'a>> {
    match arguments {
        [argument] => Ok(argument),
        _ => Err(Fault::NoOverload),
    }
}

/// A limit on a count, where a negative one means none.
fn at_most(limit: i64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}
