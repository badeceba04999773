//! What can go wrong before and during evaluation.

use std::ops::Range;

use crate::Limit;

/// A range of bytes in an expression's source, always on character boundaries.
pub type Span = Range<usize>;

/// An expression does not parse or does not type-check.
///
/// It displays as the message followed by the suggestion, if there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}{}", suggestion.as_ref().map(|name| format!("; did you mean `{name}`?")).unwrap_or_default())]
#[non_exhaustive]
pub struct CompileError {
    /// The class of fault.
    pub kind: CompileErrorKind,
    /// What is wrong, without the suggestion.
    pub message: String,
    /// The part of the source to underline.
    pub span: Span,
    /// A known name close to the misspelt one at `span`.
    pub suggestion: Option<String>,
}

/// The class of a [`CompileError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompileErrorKind {
    /// The text is not CEL, or a macro is malformed.
    Syntax,
    /// A variable is not declared.
    UnknownIdentifier,
    /// An object has no such field.
    UnknownField,
    /// No function has this name.
    UnknownFunction,
    /// An operator or function does not accept these operands.
    Type,
    /// The expression is too large.
    Limit(Limit),
}

impl CompileError {
    pub(crate) fn new(kind: CompileErrorKind, span: Span, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), span, suggestion: None }
    }
}

/// An evaluation gave no result.
///
/// The message quotes the expression's source and names types, but never contains a run-time
/// value, so it is safe to publish even if the expression read a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct EvalError {
    /// Whether waiting can help.
    pub kind: EvalErrorKind,
    /// What went wrong and in which part of the expression.
    pub message: String,
    /// The part of the source that failed.
    pub span: Span,
}

/// The class of an [`EvalError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EvalErrorKind {
    /// A variable, field, key or list element does not exist yet.
    Pending,
    /// The expression is wrong for these inputs.
    Fatal,
    /// Evaluation was stopped at a limit.
    Limit(Limit),
}

impl EvalError {
    /// Whether the expression only waits for data.
    pub fn is_pending(&self) -> bool {
        self.kind == EvalErrorKind::Pending
    }
}
