//! Label selectors: checking, matching and the query syntax.

use std::{collections::BTreeMap, fmt};

use crate::{LabelRequirement, LabelSelector};

impl LabelSelector {
    /// Whether an object with these labels is selected. An unknown operator selects nothing.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |requirement: &LabelRequirement| {
            let value = labels.get(&requirement.key);
            let is_listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }

    /// Refuses whatever would change the meaning of the query string. Values may be secret, so none is quoted.
    pub(crate) fn validate(&self) -> Result<(), String> {
        for (key, value) in &self.match_labels {
            validate_label(key, std::slice::from_ref(value))?;
        }
        for LabelRequirement { key, operator, values } in &self.match_expressions {
            validate_label(key, values)?;
            match (operator.as_str(), values.is_empty()) {
                ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
                ("In" | "NotIn", true) => {
                    return Err(format!("operator {operator} needs at least one value"));
                }
                ("Exists" | "DoesNotExist", false) => {
                    return Err(format!("operator {operator} takes no values"));
                }
                _ => {
                    return Err(
                        "an operator is not one of In, NotIn, Exists and DoesNotExist".to_owned()
                    );
                }
            }
        }
        Ok(())
    }
}

/// The `labelSelector` query parameter, before URL encoding. Empty when everything is selected.
impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let requirements =
            self.match_expressions.iter().map(|LabelRequirement { key, operator, values }| {
                match operator.as_str() {
                    "Exists" => key.clone(),
                    "DoesNotExist" => format!("!{key}"),
                    _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
                }
            });
        f.write_str(&labels.chain(requirements).collect::<Vec<_>>().join(","))
    }
}

pub(crate) fn validate_label(key: &str, values: &[String]) -> Result<(), String> {
    let is_key = match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(key, 63),
    };
    if !is_key {
        return Err("a key of the selector is not a valid label key".to_owned());
    }
    if !values.iter().all(|value| value.is_empty() || is_word(value, 63)) {
        return Err("a value of the selector is not a valid label value".to_owned());
    }
    Ok(())
}

fn is_word(text: &str, max_length: usize) -> bool {
    let is_edge = |character: char| character.is_ascii_alphanumeric();
    text.len() <= max_length
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|character| is_edge(character) || "-_.".contains(character))
}
