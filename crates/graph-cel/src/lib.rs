//! The expression language of resource graphs: CEL with the libraries that kro enables.
//!
//! An [`Expression`] is parsed once, checked against [`Declarations`] whose types come from
//! OpenAPI [`Schema`]s, and evaluated any number of times against [`Variables`].
//!
//! ```
//! use std::sync::Arc;
//! use graph_cel::{Budget, Declarations, Expression, Schema, Type, Variable, Variables};
//! use serde_json::json;
//!
//! let schema = Schema::from_openapi(&json!({
//!     "type": "object",
//!     "properties": {"replicas": {"type": "integer"}},
//! }));
//! let expression = Expression::parse("app.replicas + 1")?;
//!
//! let mut declarations = Declarations::new();
//! declarations.insert("app", Type::from_schema(&schema));
//! assert_eq!(expression.check(&declarations)?, Type::Int);
//!
//! let mut variables = Variables::new();
//! variables.insert("app", Variable::json(Arc::new(json!({"replicas": 2})), Some(schema)));
//! assert_eq!(expression.evaluate(&variables, &Budget::default())?.value, Some(json!(3)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Guarantees
//!
//! - Evaluation is deterministic: maps iterate in key order, and nothing reads a clock.
//! - Variables are viewed in place; only what a result contains is copied.
//! - An [`EvalError`] quotes the expression, never a run-time value.
//! - Work, memory and nesting are bounded by the [`Limit`]s, and an ordinary 2 MiB stack is enough.

mod check;
mod error;
mod eval;
mod expression;
pub mod go_json;
mod library;
mod limits;
mod map_order;
mod meter;
mod schema;
mod suggest;
mod syntax;
mod types;
mod value;
mod variables;

pub use error::{CompileError, CompileErrorKind, EvalError, EvalErrorKind, Span};
pub use expression::{Condition, Evaluation, Expression, Features, Name};
pub use limits::{Budget, Limit};
pub use map_order::MapOrder;
pub use schema::{ListType, Schema, SchemaKind};
pub use suggest::suggest;
pub use types::{Declarations, Mismatch, Type};
pub use variables::{Variable, Variables};
