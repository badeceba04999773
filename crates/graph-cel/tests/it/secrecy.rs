//! No error quotes a run-time value.

use std::sync::Arc;

use graph_cel::{Budget, Variable, Variables};
use serde_json::json;

use crate::support::{app_schema, parse};

#[test]
fn errors_over_secret_data_quote_only_the_expression() {
    let secret = json!({"name": "hunter2(", "replicas": 424_242, "data": {"bad": "hunter2("}, "created": "hunter2("});
    let mut variables = Variables::new();
    variables.insert("s", Variable::json(Arc::new(secret), Some(app_schema())));
    for source in [
        "{'a': 1}[s.name]",
        "s[s.name]",
        "[1][s.replicas]",
        "[1][s.name]",
        "s.data.bad",
        "s.created",
        "s.name + 1",
        "int(s.name)",
        "double(s.name)",
        "bool(s.name)",
        "timestamp(s.name)",
        "duration(s.name)",
        "timestamp(0).getHours(s.name)",
        "'a'.matches(s.name)",
        "'a'.substring(s.replicas)",
        "('%' + s.name).format([1])",
        "'%d'.format([s.name])",
        "json.unmarshal(s.name)",
        "base64.decode(s.name)",
        "url(s.name)",
        "quantity(s.name)",
        "ip(s.name)",
        "cidr(s.name)",
        "semver(s.name)",
        "{s.name: bytes(s.name)}",
        "{s.replicas: 1}",
        "[1, 2].transformMapEntry(i, v, {s.name: v})",
        "lists.removeAtIndex([], s.replicas)",
        "lists.range(s.replicas * 1000)",
        "runtime.newCondition({type: 'A', status: s.name})",
    ] {
        let error = parse(source).evaluate(&variables, &Budget::default()).expect_err(source);
        let shown = format!("{error} {error:?} {variables:?}");
        assert!(!shown.contains("hunter2") && !shown.contains("424242"), "{shown}");
        assert!(
            error.message.ends_with(&format!(", at `{}`", &source[error.span.clone()])),
            "{shown}"
        );
    }
}
