//! One Kubernetes object from a file.

use std::{ops::Range, rc::Rc};

use graph_compiler::{Gvk, Segment};
use serde_json::Value;

use super::{
    Source,
    tree::{Node, Shape},
    underline,
};
use crate::report::{Finding, Location};

#[derive(Clone)]
pub struct Document {
    pub gvk: Gvk,
    pub value: Rc<Value>,
    source: Rc<Source>,
    root: Rc<Node>,
}

/// A document that is not a Kubernetes object.
pub(super) struct NoObject {
    pub fault: Box<Finding>,
    /// It has neither `apiVersion` nor `kind`, so it was not meant to be one.
    pub is_foreign: bool,
}

impl Document {
    /// The object at `root`, or the items of a `List`.
    pub(super) fn unpack(source: &Rc<Source>, root: Rc<Node>) -> Vec<Result<Self, NoObject>> {
        let text = |key| root.entry(key).and_then(|entry| entry.value.as_str());
        if let Some(items) = root.entry("items").map(|entry| &entry.value)
            && text("kind").is_some_and(|kind| kind.ends_with("List"))
            && (items.is_null() || items.items().is_some())
        {
            let items = items.items().unwrap_or_default().iter();
            return items.flat_map(|item| Self::unpack(source, Rc::clone(item))).collect();
        }
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let message = match (api_version, kind) {
            (Some(api_version), Some(kind)) => match Gvk::parse(api_version, kind) {
                Some(gvk) => {
                    let (value, source) = (Rc::new(root.to_value()), Rc::clone(source));
                    return vec![Ok(Self { gvk, value, source, root })];
                }
                None => format!("apiVersion {api_version:?} or kind {kind:?} is malformed"),
            },
            (Some(_), None) => "the object has no `kind`".to_owned(),
            (None, Some(_)) => "the object has no `apiVersion`".to_owned(),
            (None, None) => "expected a Kubernetes object, with `apiVersion` and `kind`".to_owned(),
        };
        let fault = Finding::error(message).at(source.at(first_key(&root))).into();
        vec![Err(NoObject { fault, is_foreign: api_version.or(kind).is_none() })]
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Where the object's `kind` is written.
    pub fn kind_location(&self) -> Location {
        self.value_at(&[Segment::Key("kind".into())])
    }

    /// The key that `path` ends in. If the file lacks it, the last key on the way.
    pub fn key_at(&self, path: &[Segment]) -> Location {
        self.source.at(self.descend(path).0)
    }

    /// The scalar at `path`. For anything else, its key.
    pub fn value_at(&self, path: &[Segment]) -> Location {
        self.source.at(match self.descend(path) {
            (_, Some(node)) if node.height == 0 && !node.is_null() => node.range.clone(),
            (key, _) => key,
        })
    }

    /// Some bytes of the string at `path`.
    pub fn part_at(&self, path: &[Segment], part: Range<usize>) -> Location {
        let find = |node: &Node| {
            let Shape::Scalar(Value::String(value), style) = &node.shape else { return None };
            let written = self.source.text.get(node.range.clone())?;
            let found = underline::find(written, *style, value, part)?;
            Some(self.source.at(node.range.start + found.start..node.range.start + found.end))
        };
        self.descend(path).1.and_then(find).unwrap_or_else(|| self.value_at(path))
    }

    /// The first mention of `text` in the string at `path`.
    pub fn mention_at(&self, path: &[Segment], text: &str) -> Location {
        match self.descend(path).1.and_then(|node| node.as_str()?.find(text)) {
            Some(start) => self.part_at(path, start..start + text.len()),
            None => self.value_at(path),
        }
    }

    fn descend(&self, path: &[Segment]) -> (Range<usize>, Option<&Node>) {
        let (mut key, mut node) = (first_key(&self.root), &*self.root);
        for segment in path {
            let step = match segment {
                Segment::Key(name) => {
                    node.entry(name).map(|entry| (entry.key.clone(), &entry.value))
                }
                Segment::Index(index) => node
                    .items()
                    .and_then(|items| items.get(*index))
                    .map(|item| (first_key(item), item)),
            };
            let Some(step) = step else { return (key, None) };
            (key, node) = (step.0, step.1);
        }
        (key, Some(node))
    }
}

/// What stands for a map that has no key of its own.
fn first_key(node: &Node) -> Range<usize> {
    let Shape::Map(entries) = &node.shape else { return node.range.clone() };
    // Merged keys are written elsewhere, before the map.
    let own = entries.values().map(|entry| &entry.key).filter(|key| key.start >= node.range.start);
    own.min_by_key(|key| key.start).unwrap_or(&node.range).clone()
}
