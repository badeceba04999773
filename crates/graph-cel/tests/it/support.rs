//! A typed fixture, and assertions on tables of expressions.

use std::sync::Arc;

use graph_cel::{
    Budget, CompileError, Declarations, EvalError, EvalErrorKind, Expression, Schema, Type,
    Variable, Variables,
};
use serde_json::{Value, json};

pub fn app_schema() -> Schema {
    let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let port = json!({"type": "object", "properties": {"name": string, "port": integer}});
    Schema::from_openapi(&json!({"type": "object", "properties": {
        "name": string,
        "namespace": string,
        "max-size": integer,
        "replicas": integer,
        "absent": string,
        "unset": string,
        "ratio": {"type": "number"},
        "created": {"type": "string", "format": "date-time"},
        "day": {"type": "string", "format": "date"},
        "timeout": {"type": "string", "format": "duration"},
        "target": {"x-kubernetes-int-or-string": true},
        "labels": {"type": "object", "additionalProperties": string},
        "data": {"type": "object", "additionalProperties": {"type": "string", "format": "byte"}},
        "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "zones": {"type": "array", "items": string, "x-kubernetes-list-type": "set"},
        "ports": {"type": "array", "items": port, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        "status": {"type": "object", "properties": {"conditions": {"type": "array", "items": {
            "type": "object", "properties": {"type": string, "status": string, "reason": string},
        }}}},
    }}))
}

pub fn app() -> Arc<Value> {
    Arc::new(json!({
        "name": "web",
        "namespace": "prod",
        "max-size": 7,
        "replicas": 3,
        "unset": null,
        "ratio": 2,
        "created": "2024-03-10T12:30:45.5+02:00",
        "day": "2024-03-10",
        "timeout": "1d 90m",
        "target": "http",
        "labels": {"tier": "front", "app": "web"},
        "data": {"password": "aHVudGVyMg=="},
        "extra": {"count": 1, "nothing": null},
        "zones": ["b", "a"],
        "ports": [{"name": "http", "port": 80}, {"name": "https", "port": 443}],
        "status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Up"}]},
    }))
}

/// `app` with its schema, `raw` as the same JSON without, and `apps` as a collection of two.
pub fn variables() -> Variables {
    let mut variables = Variables::new();
    variables.insert("app", Variable::json(app(), Some(app_schema())));
    variables.insert("raw", Variable::json(app(), None));
    variables.insert("apps", Variable::collection([app(), app()], Some(&app_schema())));
    variables
}

pub fn declarations() -> Declarations {
    let mut declarations = Declarations::new();
    declarations.insert("app", Type::from_schema(&app_schema()));
    declarations.insert("raw", Type::Dyn);
    declarations.insert("apps", Type::list(Type::from_schema(&app_schema())));
    declarations
}

pub fn parse(source: &str) -> Expression {
    Expression::parse(source).unwrap_or_else(|error| panic!("{source}: {error}"))
}

pub fn check(source: &str) -> Result<Type, CompileError> {
    Expression::parse(source)?.check(&declarations())
}

pub fn evaluate(source: &str) -> Result<Option<Value>, EvalError> {
    parse(source).evaluate(&variables(), &Budget::default()).map(|result| result.value)
}

/// Each line is `expression => JSON`. The expression must type-check, fit the status schema
/// inferred for it, and give exactly that JSON.
pub fn assert_results(table: &str) {
    assert_rows(table, |source, expected| {
        let found = check(source).map_err(|error| error.to_string())?;
        found
            .fits(&Schema::from_openapi(&found.status_schema()))
            .map_err(|error| error.to_string())?;
        let result = evaluate(source).map_err(|error| error.to_string())?;
        let expected = serde_json::from_str(expected).expect(expected);
        if result == Some(expected) { Ok(()) } else { Err(format!("got {}", json!(result))) }
    });
}

/// Each line is `expression => part of the message`, for an error of this kind.
pub fn assert_errors(kind: EvalErrorKind, table: &str) {
    assert_rows(table, |source, expected| match evaluate(source) {
        Err(error)
            if error.kind == kind
                && error.message.split_once(", at `").unwrap().0.contains(expected) =>
        {
            Ok(())
        }
        other => Err(format!("got {other:?}")),
    });
}

/// Runs every `left => right` line, and reports all that fail together.
pub fn assert_rows(table: &str, run: impl Fn(&str, &str) -> Result<(), String>) {
    let rows: Vec<_> = table.lines().map(str::trim).filter(|row| !row.is_empty()).collect();
    assert!(!rows.is_empty());
    let failure = |row: &&str| {
        let (source, expected) = row.split_once(" => ").expect(row);
        run(source, expected).err().map(|problem| format!("{row}\n    {problem}"))
    };
    let failures: Vec<_> = rows.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
