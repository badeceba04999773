//! A parsed expression and what can be done with it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::eval::{self, Failure};
use crate::meter::{Meter, Outcome};
use crate::syntax::{self, Tree};
use crate::value::export::{Dialect, Exporter};
use crate::value::{Opaque, Store, Value};
use crate::{
    Budget, CompileError, Declarations, EvalError, Limit, MapOrder, Schema, Span, Type, Variable,
    Variables, check,
};

/// A parsed CEL expression: the text between `${` and `}`. Cloning copies a pointer.
#[derive(Clone)]
pub struct Expression {
    parsed: Arc<Parsed>,
    cost_limit: Limit,
}

struct Parsed {
    source: String,
    tree: Tree,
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
    /// Which lists those are, in a result that is JSON.
    pub map_order: MapOrder,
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
    /// It blocks while the parser runs on a thread with a large stack, and is far slower than an
    /// evaluation: parse once, and away from an async executor's own threads.
    ///
    /// # Errors
    ///
    /// Bad syntax, a malformed macro, or a source past a [`Limit`](crate::Limit).
    pub fn parse(source: &str) -> Result<Self, CompileError> {
        Self::parse_among(source, &Declarations::new())
    }

    /// Like [`parse`](Self::parse), but a declared variable hides a type of the same name, such as
    /// `map`.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    pub fn parse_among(source: &str, declarations: &Declarations) -> Result<Self, CompileError> {
        let tree = syntax::parse(source, declarations)?;
        let parsed = Arc::new(Parsed { tree, source: source.to_owned() });
        Ok(Self { parsed, cost_limit: Limit::Cost })
    }

    /// Stops each evaluation at `units`, if that is less than [`Limit::Cost`].
    #[must_use]
    pub fn with_cost_limit(self, units: usize) -> Self {
        let is_lower = units < Limit::Cost.maximum();
        Self { cost_limit: if is_lower { Limit::LoweredCost(units) } else { Limit::Cost }, ..self }
    }

    /// The text that was parsed, which all spans index.
    pub fn source(&self) -> &str {
        &self.parsed.source
    }

    /// Every mention of a variable that the expression does not bind itself, in source order,
    /// whichever branch it is in. Library prefixes (`json`, `lists`, `runtime`) are not variables.
    pub fn free_variables(&self) -> &[Name] {
        &self.parsed.tree.free_variables
    }

    /// Which restricted functions the expression calls.
    pub fn features(&self) -> &Features {
        &self.parsed.tree.features
    }

    /// Checks names and types, and returns the type of the result.
    ///
    /// The first check also settles which zero the `sum` of an empty list gives. Without one, it is
    /// an `int`.
    ///
    /// # Errors
    ///
    /// The first unknown identifier, field or function, or the first operand of the wrong type.
    pub fn check(&self, declarations: &Declarations) -> Result<Type, CompileError> {
        check::check(&self.parsed.tree.root, declarations)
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
    pub fn evaluate(
        &self,
        variables: &Variables,
        budget: &Budget,
    ) -> Result<Evaluation<Option<Json>>, EvalError> {
        self.evaluate_for(None, variables, budget)
    }

    /// Like [`evaluate`](Self::evaluate), for a field with this schema. Bytes are encoded wherever
    /// the schema asks for base64.
    ///
    /// # Errors
    ///
    /// As for [`evaluate`](Self::evaluate).
    pub fn evaluate_for(
        &self,
        field: Option<&Schema>,
        variables: &Variables,
        budget: &Budget,
    ) -> Result<Evaluation<Option<Json>>, EvalError> {
        self.run(variables, budget, |meter, value| {
            let mut exporter = Exporter::new(meter, Dialect::Field);
            exporter.field = field;
            Ok(Evaluation {
                value: exporter.unless_omitted(value)?,
                order_from_map: !exporter.map_order.is_empty(),
                map_order: exporter.map_order,
            })
        })
    }

    /// Evaluates a `readyWhen` or `includeWhen`. An empty optional is false.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result of another type.
    pub fn evaluate_bool(&self, variables: &Variables, budget: &Budget) -> Result<bool, EvalError> {
        self.run(variables, budget, |_, value| value.present().map_or(Ok(false), Value::as_bool))
    }

    /// Evaluates a `forEach` dimension to its items, which keep their CEL types and schemas when
    /// bound to an iterator. An empty optional has no items.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result that is not a list.
    pub fn evaluate_items(
        &self,
        variables: &Variables,
        budget: &Budget,
    ) -> Result<Evaluation<Vec<Variable>>, EvalError> {
        self.run(variables, budget, |meter, value| match value.present() {
            None => Ok(Evaluation {
                value: Vec::new(),
                order_from_map: false,
                map_order: MapOrder::default(),
            }),
            Some(present @ Value::List(list)) => {
                let names: BTreeSet<_> =
                    self.free_variables().iter().map(|variable| &variable.name).collect();
                let store =
                    Store::new(meter, names.into_iter().filter_map(|name| variables.get(name)))?;
                Ok(Evaluation {
                    value: store.items(list)?,
                    order_from_map: present.is_ordered_by_map(),
                    map_order: MapOrder::default(),
                })
            }
            Some(other) => Err(other.is_not("a list")),
        })
    }

    /// Evaluates an entry of `status.conditions`: one condition or a list of them.
    ///
    /// # Errors
    ///
    /// Missing data (pending), a limit, or a fatal error, which includes a result of another type.
    pub fn evaluate_conditions(
        &self,
        variables: &Variables,
        budget: &Budget,
    ) -> Result<Vec<Condition>, EvalError> {
        self.run(variables, budget, |meter, value| match value.present() {
            None => Ok(Vec::new()),
            Some(Value::List(list)) => {
                list.iter(meter).map(|item| condition(meter, &item?)).collect()
            }
            Some(one) => Ok(vec![condition(meter, one)?]),
        })
    }

    /// Evaluates, converts the value with `finish`, and pays the budget.
    fn run<T>(
        &self,
        variables: &Variables,
        budget: &Budget,
        finish: impl FnOnce(&Meter, &Value<'_>) -> Outcome<T>,
    ) -> Result<T, EvalError> {
        let root = &self.parsed.tree.root;
        let meter = Meter::new(budget, self.cost_limit);
        let result = eval::evaluate(root, variables, &meter)
            .and_then(|value| finish(&meter, &value).map_err(|fault| Failure::new(fault, root)));
        budget.spend(meter.cost());
        result.map_err(|failure| failure.into_error(self.source()))
    }
}

fn condition(meter: &Meter, value: &Value<'_>) -> Outcome<Condition> {
    let Some(Opaque::Condition(condition)) = value.as_opaque() else {
        return Err(value.is_not("a condition"));
    };
    meter.allocate(size_of::<Condition>() + value.text_length())?;
    Ok(condition.clone())
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.source()).finish()
    }
}
