//! A parsed expression and what can be done with it.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::{Budget, CompileError, Declarations, EvalError, Span, Type, Variable, Variables};

/// A parsed CEL expression: the text between `${` and `}`. Cloning copies a pointer.
#[derive(Clone, Debug)]
pub struct Expression(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    source: String,
    free_variables: Vec<Name>,
    features: Features,
}

/// A name, or the content of a string literal, and where the source has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Name {
    /// The name.
    pub name: String,
    /// Where it is written.
    pub span: Span,
}

/// Uses of the functions that are allowed only in some places.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// The first call of `omit()`.
    pub omit: Option<Span>,
    /// The first call of `runtime.newCondition` or `runtime.condition`.
    pub runtime: Option<Span>,
    /// The `type` of each `runtime.newCondition` that gives it as a literal.
    pub new_condition_types: Vec<Name>,
    /// The literal types that `runtime.condition(schema, …)` reads from the instance itself.
    pub schema_condition_types: Vec<Name>,
}

/// The result of an evaluation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evaluation<T> {
    /// The result.
    pub value: T,
    /// Whether the result is or contains a list whose order came from iterating over a map. Ours is
    /// key order; kro's was random, so a live object may hold any permutation of it.
    pub order_from_map: bool,
}

/// A condition that an author's expression produced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// The condition's type. Empty only if `runtime.condition` found none, as are the other fields.
    pub type_: String,
    /// `True`, `False` or `Unknown`, unless it was copied from an object that says otherwise.
    pub status: String,
    /// The reason, possibly empty.
    pub reason: String,
    /// The message, possibly empty.
    pub message: String,
}

impl Expression {
    /// Parses `source`. Names and types are not checked yet.
    ///
    /// # Errors
    ///
    /// Bad syntax, a malformed macro, or a source past the length or nesting limit.
    pub fn parse(source: &str) -> Result<Self, CompileError> {
        Err(CompileError::new(crate::CompileErrorKind::Syntax, 0..source.len(), "the parser is not connected"))
    }

    /// The text that was parsed, which all spans index.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Every mention of a variable that the expression does not bind itself, in source order,
    /// whichever branch it is in. Library prefixes (`json`, `lists`, `runtime`) are not variables.
    pub fn free_variables(&self) -> &[Name] {
        &self.0.free_variables
    }

    /// Which restricted functions the expression calls.
    pub fn features(&self) -> &Features {
        &self.0.features
    }

    /// Checks names and types, and returns the type of the result.
    ///
    /// # Errors
    ///
    /// The first unknown identifier, field or function, or the first operand of the wrong type.
    pub fn check(&self, _declarations: &Declarations) -> Result<Type, CompileError> {
        Ok(Type::Dyn)
    }

    /// Evaluates to JSON, or to `None` if the result is `omit()`. Deeper inside the result, `omit()`
    /// drops its key or element.
    ///
    /// An empty optional is `null`, a timestamp is RFC 3339 in UTC to the second, a duration is in
    /// Go's style, and a whole double is written as an integer, as the API server returns it.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result with no JSON form:
    /// bytes, a key that is not a string, an oversized `uint`, or a library value such as a quantity.
    pub fn evaluate(&self, _variables: &Variables, _budget: &Budget) -> Result<Evaluation<Option<Json>>, EvalError> {
        Err(unconnected())
    }

    /// Evaluates a `readyWhen` or `includeWhen`. An empty optional is false.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result of another type.
    pub fn evaluate_bool(&self, _variables: &Variables, _budget: &Budget) -> Result<bool, EvalError> {
        Err(unconnected())
    }

    /// Evaluates a `forEach` dimension to its items, which keep their CEL types and schemas when
    /// bound to an iterator. An empty optional has no items.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result that is not a list.
    pub fn evaluate_items(&self, _variables: &Variables, _budget: &Budget) -> Result<Evaluation<Vec<Variable>>, EvalError> {
        Err(unconnected())
    }

    /// Evaluates an entry of `status.conditions`: one condition or a list of them.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result of another type.
    pub fn evaluate_conditions(&self, _variables: &Variables, _budget: &Budget) -> Result<Vec<Condition>, EvalError> {
        Err(unconnected())
    }
}

fn unconnected() -> EvalError {
    EvalError { kind: crate::EvalErrorKind::Fatal, message: "the evaluator is not connected".into(), span: 0..0 }
}
