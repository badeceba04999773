//! JSON with expressions in it, checked and ready to render.

use std::ops::Range;

use graph_cel::{Expression, Schema};
use serde_json::Value;

use crate::Path;

#[derive(Debug)]
pub(crate) enum Template {
    /// A scalar with no expression in it.
    Literal(Value),
    /// A string that is exactly one expression, and so has that expression's type.
    Whole(Site),
    /// Text and string expressions, joined.
    Text(Vec<Part>),
    Map(Vec<(String, Template)>),
    List(Vec<Template>),
}

#[derive(Debug)]
pub(crate) enum Part {
    Text(String),
    Expression(Site),
}

/// An expression and where the definition has it.
#[derive(Debug)]
pub(crate) struct Site {
    /// Unique within a graph.
    pub serial: usize,
    pub path: Path,
    /// As the author wrote it, with `${` and `}`.
    pub written: String,
    /// Where the expression's source starts in the string at `path`.
    pub offset: usize,
    pub expression: Expression,
    /// The schema of the field that takes the whole result, if it is known.
    pub field: Option<Schema>,
}

impl Site {
    /// Turns a span of the expression's source into one of the string at `path`.
    pub(crate) fn locate(&self, span: &Range<usize>) -> Range<usize> {
        self.offset + span.start..self.offset + span.end
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.locate(&(0..self.expression.source().len()))
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.expression.free_variables().iter().map(|variable| variable.name.as_str())
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.variables().any(|variable| variable == name)
    }
}

impl Template {
    /// Every expression, in order.
    pub(crate) fn sites(&self) -> Vec<&Site> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Whole(site) => vec![site],
            Self::Text(parts) => parts.iter().filter_map(Part::site).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(_, value)| value.sites()).collect(),
            Self::List(items) => items.iter().flat_map(Self::sites).collect(),
        }
    }

    /// Tells each expression which part of `schema` its result is written to.
    pub(crate) fn write_to(&mut self, schema: Option<&Schema>) {
        let Some(schema) = schema else { return };
        match self {
            Self::Literal(_) | Self::Text(_) => {}
            Self::Whole(site) => site.field = Some(schema.clone()),
            Self::Map(entries) => {
                for (key, value) in entries {
                    value.write_to(schema.member(key));
                }
            }
            Self::List(items) => items.iter_mut().for_each(|item| item.write_to(schema.items())),
        }
    }

    /// The template of `metadata.KEY`.
    pub(crate) fn metadata(&self, key: &str) -> Option<&Self> {
        self.entry("metadata")?.entry(key)
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}

impl Part {
    fn site(&self) -> Option<&Site> {
        match self {
            Self::Text(_) => None,
            Self::Expression(site) => Some(site),
        }
    }
}
