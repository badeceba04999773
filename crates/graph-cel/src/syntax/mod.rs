//! The tree that the checker and the evaluator walk.
//!
//! The `cel` crate parses; macros are left unexpanded there and become nodes of their own here,
//! which keeps source positions exact and lets loops run without an accumulator.

mod lower;
mod macros;
mod parse;
mod positions;

use std::sync::OnceLock;

pub(crate) use parse::parse;

use crate::library::{Function, Style};
use crate::{Features, Name, Span, Type};

#[derive(Debug)]
pub(crate) struct Tree {
    pub root: Node,
    pub free_variables: Vec<Name>,
    pub features: Features,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Literal(Literal),
    Variable(String),
    /// A loop or bound variable, by its position on the stack of those in scope.
    Local(usize),
    Select {
        operand: Box<Node>,
        field: Name,
        access: Access,
    },
    Index {
        operand: Box<Node>,
        index: Box<Node>,
        access: Access,
    },
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    /// `||` if `decisive` is true, `&&` otherwise.
    Logic {
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    Conditional(Box<[Node; 3]>),
    Call(Box<Call>),
    /// `orValue` if `unwrap`, `or` otherwise. The second operand is evaluated only if needed.
    Fallback {
        unwrap: bool,
        operands: Box<[Node; 2]>,
    },
    /// The second operand sees the first as a new local.
    Bind {
        binder: Binder,
        operands: Box<[Node; 2]>,
    },
    Loop(Box<Loop>),
}

#[derive(Debug)]
pub(crate) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Type(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Required,
    /// `a.?b` and `a[?b]`.
    Optional,
    /// `has(a.b)`.
    Test,
}

/// A list element or map value; an optional one (`?x`) is left out when empty.
#[derive(Debug)]
pub(crate) struct Element {
    pub node: Node,
    pub optional: bool,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub name: Name,
    pub style: Style,
    /// Empty if the function is unknown, which the checker reports.
    pub candidates: &'static [&'static Function],
    /// The receiver, if any, comes first.
    pub arguments: Vec<Node>,
    /// The checked type of a call of `sum`, which an empty list cannot tell at run time.
    pub sum_type: OnceLock<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binder {
    Bind,
    OptMap,
    OptFlatMap,
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    /// Whether the locals are an index or key and a value, rather than one element or key.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    SortBy,
    TransformMap,
    TransformMapEntry,
}

/// The names of the macros that are called on a receiver.
pub(crate) const METHOD_MACROS: [&str; 14] = [
    "all",
    "exists",
    "existsOne",
    "exists_one",
    "filter",
    "map",
    "optFlatMap",
    "optMap",
    "or",
    "orValue",
    "sortBy",
    "transformList",
    "transformMap",
    "transformMapEntry",
];

/// The names of the other macros.
pub(crate) const GLOBAL_MACROS: [&str; 2] = ["cel.bind", "has"];

impl Node {
    /// The dotted name that this node spells, if it only selects fields from a variable.
    pub(crate) fn qualified_name(&self) -> Option<String> {
        let mut parts = Vec::new();
        let mut node = self;
        while let Kind::Select { operand, field, access: Access::Required } = &node.kind {
            parts.push(field.name.as_str());
            node = operand;
        }
        let Kind::Variable(root) = &node.kind else { return None };
        parts.push(root);
        parts.reverse();
        Some(parts.join("."))
    }
}
