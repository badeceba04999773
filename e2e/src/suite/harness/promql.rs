//! Which metrics a chart's alert rules and dashboard read.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use super::items;

/// The metrics in the expressions of the alert rules, and in those of the dashboard.
pub fn metrics_used(manifests: &[Value]) -> [BTreeSet<String>; 2] {
    let of_kind =
        |kind: &'static str| manifests.iter().filter(move |object| object["kind"] == kind);
    let rules = of_kind("PrometheusRule").map(|rule| rule["spec"].clone());
    let dashboards =
        of_kind("ConfigMap").filter_map(|map| map["data"].as_object()).flat_map(|files| {
            files.values().filter_map(|file| serde_json::from_str::<Value>(file.as_str()?).ok())
        });
    [rules.collect(), dashboards.collect()]
        .map(|found| expressions(&found).into_iter().flat_map(metrics_in).collect())
}

fn expressions(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => value["expr"]
            .as_str()
            .into_iter()
            .chain(fields.values().flat_map(expressions))
            .collect(),
        _ => items(value).iter().flat_map(expressions).collect(),
    }
}

/// Every word that is not a function, label, duration or operator.
fn metrics_in(expression: &str) -> Vec<String> {
    let token = Regex::new(concat!(
        r#""[^"]*"|\{[^}]*\}|\[[^\]]*\]"#,
        r"|\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)",
        r"|\b(?:and|or|unless|bool|offset|sum|min|max|avg|count)\b|\w+\s*\(|\d[\w.]*",
        r"|(?<metric>[a-zA-Z_:][\w:]*)",
    ));
    let token = token.expect("a valid pattern");
    token
        .captures_iter(expression)
        .filter_map(|found| Some(found.name("metric")?.as_str().to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_metrics_with_and_without_matchers() {
        let expression = r#"histogram_quantile(0.9, sum by (a, le) (rate(one_bucket{a="b"}[$__rate_interval])))
            / on (pod) max_two unless three offset 5m > 1e3"#;
        assert_eq!(metrics_in(expression), ["one_bucket", "max_two", "three"]);
    }
}
