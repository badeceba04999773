//! What is wrong with a definition, and where.

use std::{collections::BTreeSet, fmt, ops::Range};

use crate::{Gvk, Path, compile::entry::Entry, limits};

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
    /// No fault, but a form that only some releases of kro accept. It occurs only in
    /// [`Graph::warnings`](crate::Graph::warnings).
    Discouraged,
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

/// The faults of a definition, or its warnings: at least one and at most 200, sorted by path.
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
        missing.collect::<BTreeSet<_>>().into_iter().collect()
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

/// Collects faults, so that compiling can go on and find the rest.
#[derive(Debug, Default)]
pub(crate) struct Report {
    faults: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

/// The fault just added, unless the report is full.
pub(crate) struct Added<'a>(Option<&'a mut Diagnostic>);

impl Report {
    pub(crate) fn add(
        &mut self,
        cause: Cause,
        path: &Path,
        message: impl Into<String>,
    ) -> Added<'_> {
        push(&mut self.faults, cause, path, message.into())
    }

    pub(crate) fn warn(&mut self, path: &Path, message: &str) -> Added<'_> {
        push(&mut self.warnings, Cause::Discouraged, path, message.to_owned())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.faults.len() == limits::FAULTS
    }

    /// The warnings, unless there is a fault.
    pub(crate) fn finish(self, entries: &[Entry]) -> Result<Option<Diagnostics>, Diagnostics> {
        arrange(self.faults, entries).map_or_else(|| Ok(arrange(self.warnings, entries)), Err)
    }
}

fn push<'a>(
    list: &'a mut Vec<Diagnostic>,
    cause: Cause,
    path: &Path,
    message: String,
) -> Added<'a> {
    if list.len() == limits::FAULTS {
        return Added(None);
    }
    let path = path.clone();
    list.push(Diagnostic { resource: None, path, cause, message, span: None, suggestion: None });
    Added(list.last_mut())
}

fn arrange(mut list: Vec<Diagnostic>, entries: &[Entry]) -> Option<Diagnostics> {
    for diagnostic in &mut list {
        // A nested node comes before the graph that holds it.
        let holds = |entry: &&Entry| diagnostic.path.segments().starts_with(entry.path.segments());
        diagnostic.resource = entries.iter().find(holds).map(Entry::id);
    }
    list.sort_by(|a, b| a.path.cmp(&b.path));
    (!list.is_empty()).then_some(Diagnostics(list))
}

impl Added<'_> {
    pub(crate) fn span(&mut self, span: Range<usize>) -> &mut Self {
        if let Some(diagnostic) = &mut self.0 {
            diagnostic.span = Some(span);
        }
        self
    }

    pub(crate) fn suggest(&mut self, suggestion: impl Into<String>) -> &mut Self {
        if let Some(diagnostic) = &mut self.0 {
            diagnostic.suggestion = Some(suggestion.into());
        }
        self
    }

    pub(crate) fn did_you_mean(&mut self, name: &str) -> &mut Self {
        self.suggest(format!("did you mean `{name}`?"))
    }

    /// Suggests the candidate that `word` most likely misspells, if any is close.
    pub(crate) fn closest<'c>(
        &mut self,
        word: &str,
        candidates: impl IntoIterator<Item = &'c str>,
    ) -> &mut Self {
        match self.0.as_ref().and_then(|_| graph_cel::suggest(word, candidates)) {
            Some(candidate) => self.did_you_mean(candidate),
            None => self,
        }
    }
}
