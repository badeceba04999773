//! Finds, parses and type-checks the expressions in one string.

use std::ops::Range;

use graph_cel::{CompileError, CompileErrorKind, Declarations, Expression, Type};
use serde_json::Value;

use super::Options;
use crate::{
    Cause, Path,
    diagnostic::Report,
    limits,
    scan::{self, ScanError},
    template::{Part, Site, Template},
};

/// What expressions may use where they stand.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub declarations: &'a Declarations,
    pub allows: Allows,
    /// Shown with an unknown name that resembles no known one.
    pub visible: &'a str,
}

/// Which of the restricted functions a place has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Allows {
    Neither,
    Omit,
    Runtime,
}

/// After a fault, each method goes on with `dyn` or `null`, so that one mistake gives one diagnostic.
pub(super) struct Checker<'a> {
    pub report: &'a mut Report,
    pub options: &'a Options,
    expressions: usize,
    /// Expressions that did not parse, whose variables are therefore unknown.
    pub unparsed: usize,
}

impl<'a> Checker<'a> {
    pub(super) fn new(report: &'a mut Report, options: &'a Options) -> Self {
        Self { report, options, expressions: 0, unparsed: 0 }
    }

    /// Compiles a string value, and gives the type of what it renders.
    pub(super) fn string(&mut self, text: &str, path: &Path, place: Place) -> (Template, Type) {
        let faulty = || (Template::Literal(Value::Null), Type::Dyn);
        let Some(sources) = self.scan(text, path) else { return faulty() };
        if sources.is_empty() {
            return (Template::Literal(text.into()), Type::String);
        }
        if sources.iter().map(|source| source.len() + "${}".len()).sum::<usize>() < text.len() {
            return (self.interpolation(text, &sources, path, place), Type::String);
        }
        let compiled = if let [source] = &sources[..] {
            self.site(&text[source.clone()], source.start, text, path, place)
        } else {
            self.site(&sum(text, &sources), 0, text, path, place)
        };
        compiled.map_or_else(faulty, |(site, result)| (Template::Whole(site), result))
    }

    /// Compiles a string that must be one expression and nothing else.
    pub(super) fn single(&mut self, text: &str, path: &Path, place: Place) -> Option<(Site, Type)> {
        let sources = self.scan(text, path)?;
        if let [source] = &sources[..]
            && source.len() + "${}".len() == text.trim().len()
        {
            return self.site(&text[source.clone()], source.start, text.trim(), path, place);
        }
        self.report
            .add(Cause::Expression, path, "expected exactly one expression and no other text")
            .span(0..text.len())
            .suggest("put all of it inside one ${...}");
        None
    }

    fn scan(&mut self, text: &str, path: &Path) -> Option<Vec<Range<usize>>> {
        match scan::expressions(text) {
            Ok(sources) => return Some(sources),
            Err(ScanError::Nested(offset)) => {
                self.report
                    .add(Cause::Expression, path, "an expression cannot contain another ${")
                    .span(offset..offset + 2)
                    .suggest("for a literal ${NAME}, write ${\"${NAME}\"}");
            }
            Err(ScanError::TooManyUnclosed) => {
                let message = format!(
                    "unclosed ${{ occurs more often than the limit of {}",
                    limits::UNCLOSED_EXPRESSIONS
                );
                self.report.add(Cause::Limit, path, message);
            }
        }
        self.unparsed += 1;
        None
    }

    fn interpolation(
        &mut self,
        text: &str,
        sources: &[Range<usize>],
        path: &Path,
        place: Place,
    ) -> Template {
        let mut parts = Vec::new();
        let mut position = 0;
        for source in sources {
            let written = source.start - 2..source.end + 1;
            parts.push(Part::Text(text[position..written.start].to_owned()));
            position = written.end;
            let compiled =
                self.site(&text[source.clone()], source.start, &text[written], path, place);
            let Some((site, result)) = compiled else { continue };
            if !matches!(result, Type::String | Type::Dyn) {
                let suggestion = match result {
                    _ if sources.len() == 1 && text.trim() == site.written => {
                        "remove the whitespace around the expression; in YAML, write |- or >- rather than | or >"
                    }
                    Type::Optional(_) => "give it a fallback with .orValue(...)",
                    Type::List(_) | Type::Map(..) | Type::Object(_) => {
                        "convert it with json.marshal(...)"
                    }
                    _ => "convert it with string(...)",
                };
                let message = format!("an expression inside text must be a string, found {result}");
                self.report
                    .add(Cause::TypeMismatch, path, message)
                    .span(site.span())
                    .suggest(suggestion);
            }
            parts.push(Part::Expression(site));
        }
        parts.push(Part::Text(text[position..].to_owned()));
        Template::Text(parts)
    }

    fn site(
        &mut self,
        source: &str,
        offset: usize,
        written: &str,
        path: &Path,
        place: Place,
    ) -> Option<(Site, Type)> {
        self.expressions += 1;
        if self.expressions == limits::EXPRESSIONS + 1 {
            self.report.add(
                Cause::Limit,
                path,
                format!("there are more expressions than the limit of {}", limits::EXPRESSIONS),
            );
        }
        let parsed = (self.expressions <= limits::EXPRESSIONS && !self.report.is_full())
            .then(|| Expression::parse_among(source, place.declarations));
        let Some(expression) = parsed.and_then(|parsed| {
            parsed.map_err(|error| self.refuse(error, offset, path, place)).ok()
        }) else {
            self.unparsed += 1;
            return None;
        };
        let site = Site {
            serial: self.expressions,
            path: path.clone(),
            written: written.to_owned(),
            offset,
            expression: expression.with_cost_limit(self.options.cost_limit.unwrap_or(usize::MAX)),
            field: None,
        };
        self.check_functions(&site, place.allows);
        let result = site.expression.check(place.declarations).unwrap_or_else(|error| {
            self.refuse(error, offset, path, place);
            Type::Dyn
        });
        Some((site, result))
    }

    fn check_functions(&mut self, site: &Site, allows: Allows) {
        let features = site.expression.features();
        let mut refuse = |span, message| {
            self.report.add(Cause::Expression, &site.path, message).span(site.locate(span));
        };
        match &features.omit {
            Some(span) if allows != Allows::Omit => {
                refuse(span, "omit() is available only in templates");
            }
            Some(span) if !self.options.allow_omit => {
                refuse(span, "omit() needs the CELOmitFunction feature gate");
            }
            _ => {}
        }
        if let Some(span) = features.runtime.as_ref().filter(|_| allows != Allows::Runtime) {
            refuse(span, "runtime is available only in status.conditions");
        }
    }

    fn refuse(&mut self, error: CompileError, offset: usize, path: &Path, place: Place) {
        let cause = match error.kind {
            CompileErrorKind::Limit(_) => Cause::Limit,
            CompileErrorKind::Type => Cause::TypeMismatch,
            _ => Cause::Expression,
        };
        let mut added = self.report.add(cause, path, error.message);
        added.span(offset + error.span.start..offset + error.span.end);
        if let Some(name) = error.suggestion {
            added.did_you_mean(&name);
        } else if error.kind == CompileErrorKind::UnknownIdentifier {
            added.suggest(place.visible);
        }
    }
}

/// Expressions with no text between them are added, as in kro, so `${a}${b}` also joins two lists.
///
/// The result, ` (a)+(b)`, is as long as the original, which keeps spans valid.
fn sum(text: &str, sources: &[Range<usize>]) -> String {
    let opening = |source: &Range<usize>| if source.start == 2 { " (" } else { "+(" };
    sources.iter().flat_map(|source| [opening(source), &text[source.clone()], ")"]).collect()
}
