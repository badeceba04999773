//! A fault together with the node where it happened.

use std::rc::Rc;

use crate::meter::{Fault, Outcome};
use crate::syntax::{Kind, Node};
use crate::{EvalError, EvalErrorKind};

/// Messages end up in conditions, so they quote at most this many bytes of source.
const LONGEST_QUOTE: usize = 200;

/// Messages name the types of at most this many arguments.
const MOST_OPERANDS: usize = 8;

#[derive(Clone)]
pub(crate) struct Failure<'a> {
    fault: Fault,
    node: &'a Node,
    operand_types: Option<Rc<[&'static str]>>,
}

pub(super) trait Located<T> {
    fn at(self, node: &Node) -> Result<T, Failure<'_>>;
}

impl<T> Located<T> for Outcome<T> {
    fn at(self, node: &Node) -> Result<T, Failure<'_>> {
        self.map_err(|fault| Failure::new(fault, node))
    }
}

impl<'a> Failure<'a> {
    pub(crate) fn new(fault: Fault, node: &'a Node) -> Self {
        Self { fault, node, operand_types: None }
    }

    pub(super) fn no_overload(node: &'a Node, operand_types: Rc<[&'static str]>) -> Self {
        Self { fault: Fault::NoOverload, node, operand_types: Some(operand_types) }
    }

    pub(super) fn is_limit(&self) -> bool {
        matches!(self.fault, Fault::Limit(_))
    }

    pub(crate) fn into_error(self, source: &str) -> EvalError {
        let (kind, problem) = match self.fault {
            Fault::Pending(what) => (EvalErrorKind::Pending, what.to_owned()),
            Fault::Limit(limit) => {
                (EvalErrorKind::Limit(limit), format!("the {limit} is exceeded"))
            }
            Fault::Invalid(why) => (EvalErrorKind::Fatal, why.to_owned()),
            Fault::Type { expected, found } => {
                (EvalErrorKind::Fatal, format!("expected {expected}, found {found}"))
            }
            Fault::NoOverload => (EvalErrorKind::Fatal, self.describe_overload()),
        };
        let span = self.node.span.clone();
        let text = source.get(span.clone()).unwrap_or(source);
        let shown = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
        let ellipsis = if shown.len() < text.len() { "…" } else { "" };
        let one_line = shown.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        EvalError { kind, message: format!("{problem}, at `{one_line}{ellipsis}`"), span }
    }

    fn describe_overload(&self) -> String {
        match (&self.node.kind, &self.operand_types) {
            (Kind::Call(call), _) if call.candidates.is_empty() => "unknown function".to_owned(),
            (Kind::Call(call), Some(types)) => {
                format!(
                    "`{}` does not accept ({})",
                    call.name.name,
                    types[..types.len().min(MOST_OPERANDS)].join(", ")
                )
            }
            _ => "the values have types that do not go together".to_owned(),
        }
    }
}
