//! Why evaluation gave no value.

use std::fmt;

use crate::{Path, template::Site};

/// Why an expression or a resource gave no value.
///
/// It displays on one line, with resource, path, cause and expression. It quotes no value that an expression read or
/// produced, except an object's name or a condition's type, so it is safe to publish in a status.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EvalError {
    /// Whether waiting can help.
    pub kind: EvalErrorKind,
    /// The resource's id, unless the expression is in the status.
    pub resource: Option<String>,
    /// Where in the definition.
    pub path: Path,
    /// The expression as written, if one is at fault.
    pub expression: Option<String>,
    /// The cause.
    pub message: String,
}

/// The class of an [`EvalError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EvalErrorKind {
    /// A dependency is not ready, or a field that is read does not exist yet.
    Pending,
    /// The definition cannot work for this instance, or a limit was reached.
    Fatal,
}

impl EvalError {
    /// Whether data is merely not there yet. Otherwise the error is fatal.
    pub fn is_pending(&self) -> bool {
        self.kind == EvalErrorKind::Pending
    }

    pub(super) fn fatal(path: &Path, message: impl Into<String>) -> Self {
        Self {
            kind: EvalErrorKind::Fatal,
            resource: None,
            path: path.clone(),
            expression: None,
            message: message.into(),
        }
    }

    pub(super) fn pending(path: &Path, message: impl Into<String>) -> Self {
        Self { kind: EvalErrorKind::Pending, ..Self::fatal(path, message) }
    }

    pub(super) fn at(site: &Site, message: impl Into<String>) -> Self {
        Self { expression: Some(site.written.clone()), ..Self::fatal(&site.path, message) }
    }

    pub(super) fn from_cel(site: &Site, error: graph_cel::EvalError) -> Self {
        let kind = if error.is_pending() { EvalErrorKind::Pending } else { EvalErrorKind::Fatal };
        Self { kind, ..Self::at(site, error.message) }
    }

    pub(super) fn of_resource(self, id: &str) -> Self {
        Self { resource: Some(id.to_owned()), ..self }
    }
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(f, "resource {resource:?}: ")?;
        }
        write!(f, "{}: {}", self.path, self.message)?;
        self.expression.as_ref().map_or(Ok(()), |text| write!(f, " (in {})", one_line(text)))
    }
}

impl std::error::Error for EvalError {}

/// An expression short enough for a condition's message.
pub(super) fn one_line(expression: &str) -> String {
    const LONGEST: usize = 200;
    let mut line = expression.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() > LONGEST {
        line.truncate(line.floor_char_boundary(LONGEST));
        line.push_str("...");
    }
    line
}
