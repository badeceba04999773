//! The author's part of an instance's status.

use std::{collections::HashMap, sync::Arc};

use graph_cel::{Schema, Variable};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{EvalError, Evaluation, render::Renderer};
use crate::{Path, template::Template};

/// The author's status fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProjectedStatus {
    /// The fields that have a value; never `state` or `conditions`. Pending, failed and null ones are left out, and so
    /// are maps and lists of the definition that this leaves empty.
    pub fields: Map<String, Value>,
    /// The fatal errors.
    pub errors: Vec<EvalError>,
}

/// A condition, without its timestamp and generation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// The type, such as `Ready`.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// Possibly empty.
    pub reason: String,
    /// Possibly empty.
    pub message: String,
}

/// The author's conditions, which replace the built-in ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuthorConditions {
    /// The whole list to write, one of each type.
    pub conditions: Vec<Condition>,
    /// The types in `conditions` that were copied from the previous list. They keep their `observedGeneration`.
    pub carried_over: Vec<String>,
    /// Fatal errors and duplicate types. Any of them makes the instance's state `ERROR`.
    pub errors: Vec<EvalError>,
}

impl Evaluation {
    /// The author's status fields, from whatever has been observed, ready or not.
    pub fn status(&mut self) -> ProjectedStatus {
        self.status_after(&Value::Null)
    }

    /// Like [`status`](Self::status), but a field that reads an [unknown](Self::unknown) node keeps its value in
    /// `previous`.
    pub fn status_after(&mut self, previous: &Value) -> ProjectedStatus {
        let path = Path::of(&["spec", "schema", "status"]);
        let mut renderer = Renderer::new(&self.budget, &path, Vec::new(), 0);
        let mut errors: Vec<EvalError> = Vec::new();
        let reads_unknown = |leaf: &Template| {
            self.unknown.iter().any(|id| leaf.sites().iter().any(|site| site.mentions(id)))
        };
        let projected = project(&self.graph.status, previous, &mut |leaf, previous| {
            if !previous.is_null() && reads_unknown(leaf) {
                return Some(previous.clone());
            }
            renderer.value(leaf, self.known()).unwrap_or_else(|error| {
                if !error.is_pending() && errors.last() != Some(&error) {
                    errors.push(error);
                }
                None
            })
        });
        let fields = if let Some(Value::Object(fields)) = projected { fields } else { Map::new() };
        ProjectedStatus { fields, errors }
    }

    /// The author's conditions. `builtin` is what `runtime.condition(schema, …)` reads, and `previous` is what the
    /// instance has now.
    ///
    /// An expression that is pending or fails cannot say which types it would give, so while there is one, every
    /// previous condition that was not produced again is kept. A type produced twice counts as not produced.
    pub fn conditions(
        &mut self,
        builtin: &[Condition],
        previous: &[Condition],
    ) -> AuthorConditions {
        let mut result = AuthorConditions::default();
        let Some(schema) =
            self.graph.instance.as_ref().filter(|_| self.graph.has_author_conditions())
        else {
            return result;
        };
        let mut instance = Value::clone(&self.instance);
        instance["status"] = json!({ "conditions": builtin });
        let schema = schema.with_property("status", Schema::any());
        let mut variables = self.variables.clone();
        variables.insert("schema", Variable::json(Arc::new(instance), Some(schema)));

        let mut is_complete = true;
        let mut counts = HashMap::<String, usize>::new();
        for site in &self.graph.conditions {
            let conditions = site
                .expression
                .evaluate_conditions(&variables, &self.budget)
                .unwrap_or_else(|error| {
                    is_complete = false;
                    result.errors.extend(
                        Some(EvalError::from_cel(site, error)).filter(|error| !error.is_pending()),
                    );
                    Vec::new()
                });
            // `runtime.condition` gives an empty type when it finds nothing.
            for condition in conditions.into_iter().filter(|condition| !condition.type_.is_empty())
            {
                let graph_cel::Condition { type_, status, reason, message, .. } = condition;
                let count = counts.entry(type_.clone()).or_default();
                *count += 1;
                if *count == 2 {
                    result.errors.push(EvalError::at(
                        site,
                        format!("condition type {type_:?} is produced twice"),
                    ));
                }
                result.conditions.push(Condition { r#type: type_, status, reason, message });
            }
        }
        counts.retain(|_, count| *count == 1);
        result.conditions.retain(|condition| counts.contains_key(&condition.r#type));
        if !is_complete || !result.errors.is_empty() {
            for condition in previous
                .iter()
                .filter(|condition| counts.insert(condition.r#type.clone(), 1).is_none())
            {
                result.carried_over.push(condition.r#type.clone());
                result.conditions.push(condition.clone());
            }
        }
        result
    }
}

fn project(
    template: &Template,
    previous: &Value,
    render: &mut dyn FnMut(&Template, &Value) -> Option<Value>,
) -> Option<Value> {
    match template {
        Template::Map(entries) => {
            let map: Map<_, _> = entries
                .iter()
                .filter_map(|(key, entry)| {
                    Some((key.clone(), project(entry, &previous[key], render)?))
                })
                .collect();
            (!map.is_empty()).then(|| map.into())
        }
        Template::List(items) => {
            // Missing items are left out, so positions match only in a list that was whole.
            let is_whole = previous.as_array().is_some_and(|old| old.len() == items.len());
            let previous = if is_whole { previous } else { &Value::Null };
            let item = |(index, item): (usize, &Template)| project(item, &previous[index], render);
            let list: Vec<_> = items.iter().enumerate().filter_map(item).collect();
            (!list.is_empty()).then(|| list.into())
        }
        leaf => render(leaf, previous).and_then(without_nulls),
    }
}

/// The API server drops or refuses nulls, so a status with one would never equal the stored status.
fn without_nulls(value: Value) -> Option<Value> {
    Some(match value {
        Value::Null => return None,
        Value::Object(entries) => entries
            .into_iter()
            .filter_map(|(key, value)| Some((key, without_nulls(value)?)))
            .collect(),
        Value::Array(items) => items.into_iter().filter_map(without_nulls).collect(),
        scalar => scalar,
    })
}
