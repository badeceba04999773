//! Fills in a template.

use std::collections::HashMap;

use graph_cel::{Budget, Variables};
use serde_json::{Map, Value};

use super::{EvalError, live_order::Unordered};
use crate::{
    Path, json, limits,
    template::{Part, Site, Template},
};

/// Renders one template, once or for each item of a collection.
pub(super) struct Renderer<'a> {
    budget: &'a Budget,
    /// Of the template.
    path: &'a Path,
    iterators: Vec<&'a str>,
    /// In a collection, the results that are the same for every item, by site.
    shared: HashMap<usize, graph_cel::Evaluation<Option<Value>>>,
    /// The JSON pointer of the value being rendered.
    pointer: String,
    object_bytes: usize,
    pub pass_bytes: usize,
    /// Of the last object.
    pub unordered: Unordered,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(
        budget: &'a Budget,
        path: &'a Path,
        iterators: Vec<&'a str>,
        pass_bytes: usize,
    ) -> Self {
        let (shared, pointer, unordered) = Default::default();
        Self { budget, path, iterators, shared, pointer, object_bytes: 0, pass_bytes, unordered }
    }

    pub(super) fn object(
        &mut self,
        template: &Template,
        variables: &Variables,
    ) -> Result<Value, EvalError> {
        self.object_bytes = 0;
        self.unordered.clear();
        Ok(self.value(template, variables)?.unwrap_or_default())
    }

    /// `None` if the value is `omit()`.
    pub(super) fn value(
        &mut self,
        template: &Template,
        variables: &Variables,
    ) -> Result<Option<Value>, EvalError> {
        Ok(Some(match template {
            Template::Literal(value) => {
                self.charge(json::Size::of(value).bytes)?;
                value.clone()
            }
            Template::Whole(site) => return self.expression(site, variables),
            Template::Text(parts) => self.text(parts, variables)?.into(),
            Template::Map(entries) => {
                let mut map = Map::new();
                for (key, entry) in entries {
                    let value =
                        self.child(&key.replace('~', "~0").replace('/', "~1"), entry, variables)?;
                    map.extend(value.map(|value| (key.clone(), value)));
                }
                map.into()
            }
            Template::List(items) => {
                let mut list = Vec::new();
                for item in items {
                    list.extend(self.child(&list.len().to_string(), item, variables)?);
                }
                list.into()
            }
        }))
    }

    fn child(
        &mut self,
        step: &str,
        template: &Template,
        variables: &Variables,
    ) -> Result<Option<Value>, EvalError> {
        self.charge(step.len() + 4)?;
        let length = self.pointer.len();
        self.pointer.extend(["/", step]);
        let value = self.value(template, variables);
        self.pointer.truncate(length);
        value
    }

    fn text(&mut self, parts: &[Part], variables: &Variables) -> Result<String, EvalError> {
        let mut text = String::new();
        for part in parts {
            match part {
                Part::Text(literal) => {
                    self.charge(literal.len())?;
                    text.push_str(literal);
                }
                Part::Expression(site) => match self.expression(site, variables)? {
                    Some(Value::String(result)) => text.push_str(&result),
                    other => {
                        let found = other.as_ref().map_or("omit()", json::describe);
                        return Err(EvalError::at(
                            site,
                            format!("an expression inside text must be a string, found {found}"),
                        ));
                    }
                },
            }
        }
        Ok(text)
    }

    fn expression(
        &mut self,
        site: &Site,
        variables: &Variables,
    ) -> Result<Option<Value>, EvalError> {
        let result = if let Some(known) = self.shared.get(&site.serial) {
            known.clone()
        } else {
            let result = site
                .expression
                .evaluate_for(site.field.as_ref(), variables, self.budget)
                .map_err(|error| EvalError::from_cel(site, error))?;
            if !self.iterators.is_empty()
                && !self.iterators.iter().any(|iterator| site.mentions(iterator))
            {
                self.shared.insert(site.serial, result.clone());
            }
            result
        };
        if result.order_from_map {
            self.unordered.push((self.pointer.clone(), result.map_order));
        }
        if let Some(size) = result.value.as_ref().map(json::Size::of) {
            self.charge(size.bytes)?;
            if site.path.segments().len() + size.depth > limits::TEMPLATE_DEPTH {
                return Err(EvalError::at(
                    site,
                    format!("values nest past the limit of {} levels", limits::TEMPLATE_DEPTH),
                ));
            }
        }
        Ok(result.value)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), EvalError> {
        self.object_bytes += bytes;
        self.pass_bytes += bytes;
        let (what, limit) = match (
            self.object_bytes > limits::OBJECT_BYTES,
            self.pass_bytes > limits::PASS_BYTES,
        ) {
            (true, _) => ("one object", limits::OBJECT_BYTES),
            (_, true) => ("all objects of an instance", limits::PASS_BYTES),
            _ => return Ok(()),
        };
        Err(EvalError::fatal(
            self.path,
            format!("the result passes the size limit of {} MiB for {what}", limit >> 20),
        ))
    }
}
