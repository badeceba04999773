//! Checks a template against its kind's schema.

use graph_cel::{Schema, SchemaKind};
use serde_json::{Map, Value};

use super::expressions::{Checker, Place};
use crate::{Cause, Path, json, limits, template::Template};

impl Checker<'_> {
    /// Compiles `value`, which must have the shape of `schema`. With no schema, it may have any.
    pub(super) fn template(
        &mut self,
        value: &Value,
        schema: Option<&Schema>,
        path: &Path,
        place: Place,
    ) -> Template {
        if path.segments().len() > limits::TEMPLATE_DEPTH {
            let message =
                format!("values nest past the limit of {} levels", limits::TEMPLATE_DEPTH);
            self.report.add(Cause::Limit, path, message);
            return Template::Literal(Value::Null);
        }
        if let Value::String(text) = value {
            let (template, result) = self.string(text, path, place);
            match (&template, schema) {
                (Template::Whole(site), Some(schema)) => {
                    if let Err(mismatch) = result.fits(schema) {
                        self.report
                            .add(Cause::TypeMismatch, path, mismatch.to_string())
                            .span(site.span());
                    }
                }
                (Template::Literal(Value::Null), _) => {}
                _ => drop(self.shape(value, schema, path)),
            }
            return template;
        }
        let schema = self.shape(value, schema, path);
        match value {
            Value::Object(entries) => self.map(entries, schema, path, place),
            Value::Array(items) => {
                let schema = schema.and_then(Schema::items);
                let item = |(index, item)| self.template(item, schema, &path.index(index), place);
                Template::List(items.iter().enumerate().map(item).collect())
            }
            scalar => Template::Literal(scalar.clone()),
        }
    }

    fn map(
        &mut self,
        entries: &Map<String, Value>,
        schema: Option<&Schema>,
        path: &Path,
        place: Place,
    ) -> Template {
        // kro checks no literal under an object that keeps unknown fields, not even in the declared ones.
        let schema = schema.filter(|schema| !schema.allows_unknown_fields());
        let entry = |(key, value): (&String, &Value)| {
            let path = path.key(key);
            let field = schema
                .and_then(|schema| schema.property(key).or_else(|| schema.additional_properties()));
            if let (Some(schema), None) = (schema, field) {
                let message = format!("unknown field {key:?}");
                self.report
                    .add(Cause::UnknownField, &path, message)
                    .closest(key, schema.property_names());
            }
            (key.clone(), self.template(value, field, &path, place))
        };
        Template::Map(entries.iter().map(entry).collect())
    }

    /// Checks the literal's own type, and gives the schema for what is inside it.
    fn shape<'s>(
        &mut self,
        value: &Value,
        schema: Option<&'s Schema>,
        path: &Path,
    ) -> Option<&'s Schema> {
        let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let (fits, expected) = match schema?.kind() {
            SchemaKind::Boolean => (value.is_boolean(), "a boolean"),
            SchemaKind::Integer => (is_integer, "an integer"),
            SchemaKind::Number => (value.is_number(), "a number"),
            SchemaKind::IntOrString => (is_integer || value.is_string(), "an integer or a string"),
            SchemaKind::Quantity => (value.is_number() || value.is_string(), "a quantity"),
            SchemaKind::Array => (value.is_array(), "a list"),
            SchemaKind::Map | SchemaKind::Object => (value.is_object(), "a map"),
            SchemaKind::String
            | SchemaKind::Bytes
            | SchemaKind::Date
            | SchemaKind::DateTime
            | SchemaKind::Duration => (value.is_string(), "a string"),
            _ => return None,
        };
        if fits || value.is_null() {
            return schema;
        }
        let message = format!("expected {expected}, found {}", json::describe(value));
        let mut added = self.report.add(Cause::TypeMismatch, path, message);
        match value {
            Value::Bool(_) | Value::Number(_) if expected == "a string" => {
                added.suggest("put it in quotes");
            }
            Value::String(text) if text.contains("${") => {
                added.suggest("a value keeps its expression's type only with no text or whitespace around ${...}");
            }
            _ => {}
        }
        None
    }
}
