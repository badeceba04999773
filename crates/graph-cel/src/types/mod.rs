//! Static types, and how they relate to schemas.

mod fit;
mod status;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use fit::Mismatch;

use crate::{Schema, SchemaKind};

/// The static type of an expression or variable. It displays in CEL's notation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// Known only at run time.
    Dyn,
    /// The type of `null`.
    Null,
    /// `bool`.
    Bool,
    /// `int`.
    Int,
    /// `uint`.
    Uint,
    /// `double`.
    Double,
    /// `string`.
    String,
    /// `bytes`.
    Bytes,
    /// A point in time.
    Timestamp,
    /// A length of time.
    Duration,
    /// A list with this element type.
    List(Arc<Type>),
    /// A map with these key and value types.
    Map(Arc<Type>, Arc<Type>),
    /// An object with the properties of this schema.
    Object(Schema),
    /// A value of this type, or none.
    Optional(Arc<Type>),
    /// The result of `runtime.newCondition` and `runtime.condition`.
    Condition,
    /// A library type with no JSON form, by name: `URL`, `Quantity`, `IP`, `CIDR`, `Semver`, `type`.
    Opaque(&'static str),
    /// The element type of `[]`, which agrees with any other. [`Expression::check`](crate::Expression::check)
    /// reports it as [`Type::Dyn`].
    Unconstrained,
}

impl Type {
    /// The type that values of `schema` have in expressions.
    pub fn from_schema(schema: &Schema) -> Self {
        let element = |element: Option<&Schema>| element.map_or(Self::Dyn, Self::from_schema);
        match schema.kind() {
            SchemaKind::Any | SchemaKind::IntOrString | SchemaKind::Quantity => Self::Dyn,
            SchemaKind::Boolean => Self::Bool,
            SchemaKind::Integer => Self::Int,
            SchemaKind::Number => Self::Double,
            SchemaKind::String => Self::String,
            SchemaKind::Bytes => Self::Bytes,
            SchemaKind::Date | SchemaKind::DateTime => Self::Timestamp,
            SchemaKind::Duration => Self::Duration,
            SchemaKind::Array => Self::list(element(schema.items())),
            SchemaKind::Map => Self::map(Self::String, element(schema.additional_properties())),
            SchemaKind::Object => Self::Object(schema.clone()),
        }
    }

    /// `list(element)`.
    pub fn list(element: Self) -> Self {
        Self::List(Arc::new(element))
    }

    /// `map(key, value)`.
    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    /// `optional(value)`.
    pub fn optional(value: Self) -> Self {
        Self::Optional(Arc::new(value))
    }

    /// Whether the type can be that of `readyWhen` or `includeWhen`: `bool`, `dyn`, or an optional
    /// of either.
    pub fn can_be_bool(&self) -> bool {
        matches!(self.required(), Self::Bool | Self::Dyn)
    }

    /// Whether the type can be that of an author's condition: one, a list of them, or `dyn`.
    pub fn can_be_conditions(&self) -> bool {
        matches!(self.element().as_ref().unwrap_or(self.required()), Self::Condition | Self::Dyn)
    }

    /// The type of a `forEach` iterator over this type; `None` unless it is a list, `dyn`, or an
    /// optional of either.
    pub fn element(&self) -> Option<Self> {
        match self.required() {
            Self::List(element) => Some(Self::clone(element)),
            Self::Dyn => Some(Self::Dyn),
            _ => None,
        }
    }

    /// The type without any `optional` around it.
    pub(crate) fn required(&self) -> &Self {
        match self {
            Self::Optional(inner) => inner.required(),
            other => other,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::List(element) => return write!(f, "list({element})"),
            Self::Map(key, value) => return write!(f, "map({key}, {value})"),
            Self::Optional(value) => return write!(f, "optional({value})"),
            Self::Dyn | Self::Unconstrained => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Duration => "duration",
            Self::Object(_) => "object",
            Self::Condition => "Condition",
            Self::Opaque(name) => name,
        })
    }
}

/// The variables that an expression may mention, with their types.
///
/// `runtime` is not a variable: see [`Features::runtime`](crate::Features::runtime).
#[derive(Clone, Debug, Default)]
pub struct Declarations(BTreeMap<String, Type>);

impl Declarations {
    /// No variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a variable, replacing any of the same name.
    pub fn insert(&mut self, name: impl Into<String>, declared: Type) {
        self.0.insert(name.into(), declared);
    }

    /// The type of a variable.
    pub fn get(&self, name: &str) -> Option<&Type> {
        self.0.get(name)
    }

    /// The declared names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
