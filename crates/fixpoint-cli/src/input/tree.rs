//! Values with their positions.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use granit_parser::ScalarStyle;
use serde_json::Value;

/// What a value costs beside its text, when the expansion of aliases is measured.
const NODE_BYTES: usize = 32;

/// A value as written. Aliases share their anchor's node.
pub struct Node {
    pub shape: Shape,
    pub range: Range<usize>,
    /// The size with all aliases expanded.
    pub bytes: usize,
    /// Levels of lists and maps, this one included.
    pub height: usize,
}

pub enum Shape {
    Scalar(Value, ScalarStyle),
    List(Vec<Rc<Node>>),
    Map(BTreeMap<String, Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: Range<usize>,
    pub value: Rc<Node>,
}

impl Node {
    pub fn new(shape: Shape, range: Range<usize>) -> Rc<Self> {
        let add = |(bytes, height): (usize, usize), (key, child): (usize, &Rc<Self>)| {
            (bytes + key + child.bytes, height.max(child.height + 1))
        };
        let (bytes, height) = match &shape {
            Shape::Scalar(value, _) => (value.as_str().map_or(0, str::len), 0),
            Shape::List(items) => items.iter().map(|item| (0, item)).fold((0, 1), add),
            Shape::Map(entries) => {
                entries.iter().map(|(key, entry)| (key.len(), &entry.value)).fold((0, 1), add)
            }
        };
        Rc::new(Self { shape, range, bytes: bytes + NODE_BYTES, height })
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        if let Shape::Map(entries) = &self.shape { entries.get(key) } else { None }
    }

    pub fn items(&self) -> Option<&[Rc<Self>]> {
        if let Shape::List(items) = &self.shape { Some(items) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Shape::Scalar(value, _) = &self.shape { value.as_str() } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null, _))
    }

    pub fn to_value(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value, _) => value.clone(),
            Shape::List(items) => items.iter().map(|item| item.to_value()).collect(),
            Shape::Map(entries) => {
                entries.iter().map(|(key, entry)| (key.clone(), entry.value.to_value())).collect()
            }
        }
    }
}
