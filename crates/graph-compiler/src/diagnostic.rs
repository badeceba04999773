//! What is wrong with a definition, and where.

use std::{fmt, ops::Range};

use crate::{Gvk, Path};

/// The class of a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The catalog lacks this kind. The definition may compile once the kind is installed.
    MissingKind(Gvk),
    /// A rule on ids, names, scope or combinations of fields is broken.
    Structure,
    /// A SimpleSchema type or marker is invalid.
    SimpleSchema,
    /// The path ends in a key that the kind's schema does not have.
    UnknownField,
    /// A literal or an expression has the wrong type for its place.
    TypeMismatch,
    /// An expression does not parse, or names something that does not exist.
    Expression,
    /// Resources depend on each other.
    Cycle,
    /// A size or nesting limit is passed.
    Limit,
}

/// One fault. It displays on one line, with resource, path, message and suggestion.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The id of the resource at fault, unless the fault is under `spec.schema`.
    pub resource: Option<String>,
    /// The value at fault. For a missing field, the map that lacks it.
    pub path: Path,
    /// The class of the fault.
    pub cause: Cause,
    /// The fault in words, without its position.
    pub message: String,
    /// The bytes at fault within the string value at `path`.
    pub span: Option<Range<usize>>,
    /// What to try, as a phrase such as ``did you mean `replicas`?``.
    pub suggestion: Option<String>,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(f, "resource {resource:?}: ")?;
        }
        write!(f, "{}: {}", self.path, self.message)?;
        self.suggestion.as_ref().map_or(Ok(()), |suggestion| write!(f, " ({suggestion})"))
    }
}

/// The faults of a definition: at least one, sorted by path.
///
/// It displays the first ten on one line, and counts the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// The kinds that the catalog lacked, sorted, each once.
    pub fn missing_kinds(&self) -> Vec<&Gvk> {
        let missing = self.0.iter().filter_map(|diagnostic| match &diagnostic.cause {
            Cause::MissingKind(gvk) => Some(gvk),
            _ => None,
        });
        missing.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

impl std::ops::Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        for (position, diagnostic) in self.0.iter().take(SHOWN).enumerate() {
            write!(f, "{}{diagnostic}", if position == 0 { "" } else { "; " })?;
        }
        if self.0.len() > SHOWN {
            write!(f, "; and {} more", self.0.len() - SHOWN)?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostics {}
