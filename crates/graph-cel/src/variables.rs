//! The inputs of an evaluation.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::Schema;
use crate::syntax::Node;
use crate::value::{Opaque, StoredList, Time};

/// A value that a name can be bound to. Cloning copies pointers.
///
/// Its `Debug` form does not show the content, which may be secret.
#[derive(Clone)]
pub struct Variable(pub(crate) Stored);

#[derive(Clone)]
pub(crate) enum Stored {
    Json(Arc<Json>, Option<Schema>),
    List(Arc<StoredList>),
    Map(Arc<[(Variable, Variable)]>),
    Optional(Option<Arc<Variable>>),
    Uint(u64),
    Double(f64),
    Bytes(Arc<[u8]>),
    Timestamp(Time),
    Duration(i64),
    Opaque(Arc<Opaque>),
    Type(&'static str),
}

impl Variable {
    /// A JSON value, viewed in place.
    ///
    /// With a schema, strings become bytes, timestamps or durations as their formats say, numbers
    /// are doubles where it says `number`, and null properties are absent. Without, it is raw JSON.
    pub fn json(value: Arc<Json>, schema: Option<Schema>) -> Self {
        Self(Stored::Json(value, schema))
    }

    /// A list of objects, each with this schema: the value of a collection.
    pub fn collection(items: impl IntoIterator<Item = Arc<Json>>, schema: Option<&Schema>) -> Self {
        let items = items.into_iter().map(|item| Self::json(item, schema.cloned())).collect();
        Self(Stored::List(Arc::new(StoredList { items, order_from_map: false })))
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable").finish_non_exhaustive()
    }
}

/// The names that an evaluation can see. Reading one that is not bound is pending.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    bound: BTreeMap<String, Variable>,
    /// Whether a name has a dot, in which case `a.b` may be a variable rather than a field.
    has_qualified_names: bool,
}

impl Variables {
    /// No variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a name, and returns what it was bound to.
    pub fn insert(&mut self, name: impl Into<String>, value: Variable) -> Option<Variable> {
        let name = name.into();
        self.has_qualified_names |= name.contains('.');
        self.bound.insert(name, value)
    }

    /// Unbinds a name, and returns what it was bound to.
    pub fn remove(&mut self, name: &str) -> Option<Variable> {
        self.bound.remove(name)
    }

    /// What a name is bound to.
    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.bound.get(name)
    }

    /// The variable whose dotted name `node` spells.
    pub(crate) fn qualified(&self, node: &Node) -> Option<&Variable> {
        if self.has_qualified_names { self.get(&node.qualified_name()?) } else { None }
    }
}
