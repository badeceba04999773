//! The inputs of an evaluation.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::Schema;

/// A value that a name can be bound to. Cloning copies pointers.
///
/// Its `Debug` form does not show the content, which may be secret.
#[derive(Clone)]
pub struct Variable(pub(crate) Stored);

#[derive(Clone)]
pub(crate) enum Stored {
    Json(Arc<Json>, Option<Schema>),
    List(Arc<[Variable]>),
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
        Self(Stored::List(items.into_iter().map(|item| Self::json(item, schema.cloned())).collect()))
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable").finish_non_exhaustive()
    }
}

/// The names that an evaluation can see. Reading one that is not bound is pending.
#[derive(Clone, Debug, Default)]
pub struct Variables(BTreeMap<String, Variable>);

impl Variables {
    /// No variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a name, and returns what it was bound to.
    pub fn insert(&mut self, name: impl Into<String>, value: Variable) -> Option<Variable> {
        self.0.insert(name.into(), value)
    }

    /// Unbinds a name, and returns what it was bound to.
    pub fn remove(&mut self, name: &str) -> Option<Variable> {
        self.0.remove(name)
    }

    /// What a name is bound to.
    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.0.get(name)
    }
}
