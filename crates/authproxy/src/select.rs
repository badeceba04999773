//! Which objects a workload selector matches.

use std::{collections::BTreeSet, sync::Arc};

use kube::core::{Expression, Selector};
use serde::{Deserialize, Serialize};

use crate::{api::WorkloadSelector, kind::Kind};

/// An object's labels in one allocation, because those of every pod in the cluster are cached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Labels(Arc<str>);

impl Labels {
    /// The API server allows neither `=` nor `,` in a label.
    pub fn new<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let text = labels.into_iter().flat_map(|(key, value)| [key, "=", value, ","]);
        Self(text.collect::<String>().into())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }
}

/// A workload selector, parsed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selection {
    pub kind: Kind,
    pub name: Option<String>,
    requirements: Vec<Expression>,
}

impl Selection {
    /// `None` if the selector is invalid, in which case it selects nothing.
    pub fn parse(selector: &WorkloadSelector) -> Option<Self> {
        let name = Some(selector.name.clone()).filter(|name| !name.is_empty());
        let requirements = match &selector.selector {
            Some(labels) => Selector::try_from(labels.clone()).ok()?.into_iter().collect(),
            None if name.is_some() => Vec::new(),
            None => return None,
        };
        Some(Self { kind: Kind::parse(&selector.kind)?, name, requirements })
    }

    pub fn matches(&self, kind: &Kind, name: &str, labels: &Labels) -> bool {
        self.kind == *kind
            && self.name.as_ref().is_none_or(|wanted| wanted == name)
            && self.requirements.iter().all(|it| allows(it, labels.get(key(it))))
    }

    /// Whether some pod could be selected by both, judging by the selectors alone.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.kind != other.kind {
            let above = |a: &Kind, b: &Kind| {
                a.is_custom() || *b == Kind::Pod || a.intermediate().as_ref() == Some(b)
            };
            return above(&self.kind, &other.kind) || above(&other.kind, &self.kind);
        }
        if let (Some(mine), Some(theirs)) = (&self.name, &other.name) {
            return mine == theirs;
        }
        let all: Vec<_> = self.requirements.iter().chain(&other.requirements).collect();
        all.iter().all(|requirement| {
            let same_key: Vec<_> =
                all.iter().filter(|other| key(other) == key(requirement)).collect();
            let named: BTreeSet<&str> =
                same_key.iter().flat_map(|requirement| values(requirement)).collect();
            // A value that no requirement can name stands for all the others.
            let mut choices = named.into_iter().map(Some).chain([None, Some("\0")]);
            choices.any(|value| same_key.iter().all(|requirement| allows(requirement, value)))
        })
    }
}

fn key(requirement: &Expression) -> &str {
    match requirement {
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    }
}

fn values(requirement: &Expression) -> Vec<&str> {
    match requirement {
        Expression::In(_, values) => values.iter().map(String::as_str).collect(),
        Expression::Equal(_, value) => vec![value],
        _ => Vec::new(),
    }
}

fn allows(requirement: &Expression, value: Option<&str>) -> bool {
    match requirement {
        Expression::In(_, values) => value.is_some_and(|value| values.contains(value)),
        Expression::NotIn(_, values) => value.is_none_or(|value| !values.contains(value)),
        Expression::Equal(_, wanted) => value == Some(wanted),
        Expression::NotEqual(_, unwanted) => value != Some(unwanted),
        Expression::Exists(_) => value.is_some(),
        Expression::DoesNotExist(_) => value.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(selector: Value) -> Option<Selection> {
        Selection::parse(&serde_json::from_value(selector).unwrap())
    }

    fn expression(operator: &str, values: &[&str]) -> Selection {
        let requirement = json!({"key": "app", "operator": operator, "values": values});
        parse(json!({"kind": "Pod", "selector": {"matchExpressions": [requirement]}})).unwrap()
    }

    fn named(kind: &str, name: &str) -> Selection {
        parse(json!({"kind": kind, "name": name})).unwrap()
    }

    #[test]
    fn matches_on_kind_and_on_name_or_labels() {
        let labels = Labels::new([("application", "x"), ("app", "web"), ("empty", "")]);
        let selects = |selection: Selection| selection.matches(&Kind::Pod, "a", &labels);
        assert_eq!(labels.get("empty"), Some(""));
        assert!(selects(named("Pod", "a")));
        assert!(!selects(named("Pod", "b")));
        assert!(!selects(named("Job", "a")));
        assert!(selects(parse(json!({"kind": "Pod", "selector": {}})).unwrap()));
        assert!(selects(expression("In", &["db", "web"])));
        assert!(!selects(expression("NotIn", &["web"])));
        assert!(selects(expression("Exists", &[])));
        assert!(!selects(expression("DoesNotExist", &[])));
    }

    #[test]
    fn an_invalid_selector_selects_nothing() {
        assert_eq!(parse(json!({"kind": "Pod"})), None);
        let unknown = json!({"matchExpressions": [{"key": "a", "operator": "Like"}]});
        assert_eq!(parse(json!({"kind": "Pod", "selector": unknown})), None);
    }

    #[test]
    fn overlap_is_ruled_out_only_when_no_pod_can_match_both() {
        for (a, b, overlap) in [
            (named("Deployment", "a"), named("Deployment", "a"), true),
            (named("Deployment", "a"), named("Deployment", "b"), false),
            (named("Deployment", "a"), named("StatefulSet", "a"), false),
            (named("Deployment", "a"), named("ReplicaSet", "b"), true),
            (named("Job", "a"), expression("Exists", &[]), true),
            (expression("In", &["a", "b"]), expression("In", &["b"]), true),
            (expression("In", &["a"]), expression("In", &["b"]), false),
            (expression("In", &["a"]), expression("NotIn", &["a"]), false),
            (expression("Exists", &[]), expression("NotIn", &["a"]), true),
            (expression("Exists", &[]), expression("DoesNotExist", &[]), false),
        ] {
            assert_eq!([a.may_overlap(&b), b.may_overlap(&a)], [overlap; 2], "{a:?} and {b:?}");
        }
    }
}
