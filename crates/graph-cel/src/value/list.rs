//! Lists: views of JSON arrays and collections, or built by an expression.

use std::ops::Range;
use std::rc::Rc;

use serde_json::Value as Json;

use super::Value;
use crate::meter::{Fault, Meter, Outcome};
use crate::{ListType, Schema, Variable};

#[derive(Clone)]
pub(crate) enum List<'a> {
    /// An array, and the schema of the array.
    Json(&'a Vec<Json>, Option<&'a Schema>),
    Bound(&'a StoredList),
    Built(Rc<Built<'a>>),
}

/// A list that outlives an evaluation.
pub(crate) struct StoredList {
    pub items: Vec<Variable>,
    pub order_from_map: bool,
}

#[derive(Clone)]
pub(crate) struct Built<'a> {
    items: Vec<Value<'a>>,
    depth: usize,
    from_map: Range<usize>,
    list_type: &'a ListType,
}

static ATOMIC: ListType = ListType::Atomic;

impl Value<'_> {
    pub(crate) fn list(meter: &Meter, items: Vec<Self>) -> Outcome<Self> {
        List::build(meter, items, &ATOMIC).map(Self::List)
    }

    /// Marks all of a new list as having taken its order from a map, unless it knows which part did.
    pub(crate) fn ordered_by_map(self, marked: bool) -> Self {
        self.partly_ordered_by_map(if marked { 0..usize::MAX } else { 0..0 })
    }

    pub(crate) fn partly_ordered_by_map(mut self, items: Range<usize>) -> Self {
        if let Self::List(List::Built(built)) = &mut self
            && let Some(built) = Rc::get_mut(built)
            && built.from_map.is_empty()
        {
            built.from_map = items.start..items.end.min(built.items.len());
        }
        self
    }

    pub(crate) fn is_ordered_by_map(&self) -> bool {
        matches!(self, Self::List(list) if !list.map_ordered().is_empty())
    }
}

impl<'a> List<'a> {
    pub(crate) fn build(
        meter: &Meter,
        items: Vec<Value<'a>>,
        list_type: &'a ListType,
    ) -> Outcome<Self> {
        meter.allocate_elements(items.len())?;
        let depth = 1 + items.iter().map(Value::depth).max().unwrap_or(0);
        Ok(Self::Built(Rc::new(Built { items, depth, from_map: 0..0, list_type })))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Json(items, _) => items.len(),
            Self::Bound(stored) => stored.items.len(),
            Self::Built(built) => built.items.len(),
        }
    }

    pub(crate) fn get(&self, meter: &Meter, index: usize) -> Outcome<Value<'a>> {
        meter.charge(1)?;
        let item = match self {
            Self::Json(items, schema) => items
                .get(index)
                .map(|item| Value::view(meter, item, schema.and_then(Schema::items))),
            Self::Bound(stored) => {
                stored.items.get(index).map(|item| Value::of_variable(meter, item))
            }
            Self::Built(built) => built.items.get(index).cloned().map(Ok),
        };
        item.unwrap_or(Err(Fault::Pending("index out of bounds")))
    }

    pub(crate) fn iter(
        &self,
        meter: &Meter,
    ) -> impl DoubleEndedIterator<Item = Outcome<Value<'a>>> + ExactSizeIterator {
        (0..self.len()).map(move |index| self.get(meter, index))
    }

    pub(crate) fn to_vec(&self, meter: &Meter) -> Outcome<Vec<Value<'a>>> {
        self.iter(meter).collect()
    }

    /// The items whose order came from a map.
    pub(crate) fn map_ordered(&self) -> Range<usize> {
        match self {
            Self::Built(built) => built.from_map.clone(),
            Self::Bound(stored) if stored.order_from_map => 0..stored.items.len(),
            _ => 0..0,
        }
    }

    pub(crate) fn list_type(&self) -> &'a ListType {
        match self {
            Self::Json(_, Some(schema)) => schema.list_type(),
            Self::Built(built) => built.list_type,
            _ => &ATOMIC,
        }
    }

    pub(super) fn depth(&self) -> usize {
        if let Self::Built(built) = self { built.depth } else { 0 }
    }
}
