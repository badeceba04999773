//! What a definition may say about rollouts, versions, its account and its children's upkeep.

use serde_json::{Value, json};

use crate::support::{config_map, definition, evaluation, fault, graph, with};

fn annotated(key: &str, value: &str) -> Value {
    let mut map = config_map("map", json!({ "a.b": "1", "c": "2" }));
    map["template"]["metadata"]["annotations"] = json!({ format!("fixpoint.dev/{key}"): value });
    json!({ "schema": { "spec": { "paths": "string" } }, "resources": [map] })
}

#[test]
fn a_setting_that_would_protect_nothing_is_refused() {
    let rollout =
        |fields: Value| json!({ "rollout": with(fields, "strategy", json!("Progressive")) });
    let previous = |version: &str| json!({ "schema": { "apiVersion": "v1beta1", "previousVersions": [{ "apiVersion": version }] } });
    for (spec, words) in [
        (json!({ "rollout": { "maxUnavailable": 1 } }), "needs strategy: Progressive"),
        (rollout(json!({ "maxUnavailable": 0 })), "a number from 1"),
        (rollout(json!({ "maxUnavailable": "ten%" })), "a number from 1"),
        (rollout(json!({ "waves": ["a"] })), "need waveLabel"),
        (rollout(json!({ "waveLabel": "tier", "waves": ["a", "a"] })), "listed twice"),
        (
            json!({ "rollout": {}, "schema": { "status": { "graphRevision": "${schema.kind}" } } }),
            "needs this field",
        ),
        (
            json!({ "serviceAccountName": "a", "schema": { "scope": "Cluster" } }),
            "needs serviceAccountNamespace",
        ),
        (previous("v1"), "only moves forward"),
        (previous("v2alpha1"), "only moves forward"),
        (
            annotated("initial-fields", "data.c, data.d"),
            r#"names data.d, but the template has no field "d""#,
        ),
        (annotated("initial-fields", "metadata.labels"), "identifies the object"),
        (annotated("initial-fields", "data[0].a"), "no list"),
        (annotated("initial-fields", "data..c"), "malformed"),
        (annotated("initial-field", "data.c"), "did you mean `fixpoint.dev/initial-fields`"),
        (annotated("on-immutable", "recreate"), "did you mean `Recreate`"),
        (annotated("run-once", "true"), "only for Jobs"),
    ] {
        let found = fault(spec).to_string();
        assert!(found.contains(words), "no {words:?} in: {found}");
    }
}

#[test]
fn paths_may_be_quoted_and_may_come_from_an_expression() {
    let graph = graph(annotated("initial-fields", "${schema.spec.paths}"));
    let (node, render) = (&graph.nodes()[0], |paths: &str| {
        evaluation(&graph, json!({ "paths": paths })).render(&graph.nodes()[0])
    });
    let paths = node.instructions(&render(" .data.c,\n data['a.b'],").unwrap()[0]).initial_fields;
    assert_eq!(
        paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["data.c", r#"data["a.b"]"#]
    );
    assert!(!render("dat.c").unwrap_err().is_pending());
}

#[test]
fn the_account_makes_a_new_revision_and_the_rollout_does_not() {
    let hash = |settings| definition(settings).hash();
    assert_eq!(hash(json!({ "rollout": { "strategy": "Manual" } })), hash(json!({})));
    assert_ne!(hash(json!({ "serviceAccountName": "maker" })), hash(json!({})));
}
