//! Label selectors in the API's text syntax, which kube can print but not read.

use std::{collections::BTreeSet, fmt, str::FromStr};

use reconcile_core::object::names::{is_label_key, is_label_value};

use crate::flags::InvalidValue;

/// A checked selector with one canonical spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LabelSelector {
    requirements: BTreeSet<Requirement>,
    canonical: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    key: String,
    negated: bool,
    /// `None` asks only that the label exist.
    values: Option<BTreeSet<String>>,
}

impl LabelSelector {
    pub fn as_str(&self) -> &str {
        &self.canonical
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|Requirement { key, negated, values }| {
            label(key)
                .is_some_and(|value| values.as_ref().is_none_or(|values| values.contains(value)))
                != *negated
        })
    }
}

impl FromStr for LabelSelector {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let mut in_set = false;
        let between_requirements = |c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        };
        let mut requirements = BTreeSet::new();
        if !text.trim().is_empty() {
            for part in text.split(between_requirements).map(str::trim) {
                requirements.insert(Requirement::parse(part).ok_or_else(|| {
                    InvalidValue(format!("{part:?} is none of key, !key, key=a, key!=a, key in (a,b), key notin (a,b)"))
                })?);
            }
        }
        let canonical = requirements.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        Ok(Self { requirements, canonical })
    }
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let (key, negated, values) = if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim().split_once(char::is_whitespace)?;
            let negated = match operator.trim() {
                "in" => false,
                "notin" => true,
                _ => return None,
            };
            (key, negated, Some(set.strip_suffix(')')?.split(',').collect()))
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, true, Some(vec![value]))
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, false, Some(vec![value]))
        } else {
            text.strip_prefix('!').map_or((text, false, None), |key| (key, true, None))
        };
        let key = key.trim();
        let values: Option<BTreeSet<_>> =
            values.map(|values| values.iter().map(|v| v.trim().to_owned()).collect());
        let are_values = values.iter().flatten().all(|value| is_label_value(value));
        (is_label_key(key) && are_values).then(|| Self { key: key.to_owned(), negated, values })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, negated, values } = self;
        let (bang, not) = if *negated { ("!", "not") } else { ("", "") };
        let Some(values) = values else { return write!(f, "{bang}{key}") };
        match values.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            [value] => write!(f, "{key}{bang}={value}"),
            values => write!(f, "{key} {not}in ({})", values.join(",")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_has_one_spelling_and_the_api_meaning() {
        let label = |key: &str| (key == "a.io/k").then_some("x");
        for (text, canonical, with_label, without) in [
            (" a.io/k ", "a.io/k", true, false),
            ("! a.io/k", "!a.io/k", false, true),
            ("a.io/k == x", "a.io/k=x", true, false),
            ("a.io/k in (x)", "a.io/k=x", true, false),
            ("a.io/k!=x", "a.io/k!=x", false, true),
            ("a.io/k=", "a.io/k=", false, false),
            ("a.io/k notin(z, y),!b", "a.io/k notin (y,z),!b", true, true),
        ] {
            let selector: LabelSelector = text.parse().unwrap();
            assert_eq!(selector.as_str(), canonical);
            assert_eq!(
                (selector.matches(label), selector.matches(|_| None)),
                (with_label, without),
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in [
            "a,", "=x", "a in (x", "a in x", "a of (x)", "a=x y", "a=x&b=y", "A.io/k", "a>1", "é=1",
        ] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
