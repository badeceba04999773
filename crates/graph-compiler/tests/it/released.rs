//! What released kro accepts, and the settings that its 0.10 added.

use std::sync::Arc;

use graph_compiler::{Options, compare_crds, compare_crds_conservatively, compile};
use serde_json::{Value, json};

use crate::support::{BUILTIN, apply, config_map, definition, evaluation, graph, section, yaml};

fn with_conditions(conditions: &Value) -> Value {
    let template =
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web" } });
    json!({ "schema": { "status": { "conditions": conditions } }, "resources": [{ "id": "web", "template": template }] })
}

#[test]
fn conditions_as_one_expression_are_ignored_with_a_warning() {
    let (copied, plain) = (
        graph(with_conditions(&json!("${web.status.conditions}"))),
        graph(with_conditions(&Value::Null)),
    );
    assert!(!copied.has_author_conditions());
    let warnings = copied.warnings().unwrap().to_string();
    assert!(warnings.starts_with("spec.schema.status.conditions: "), "{warnings}");
    let mut pass = evaluation(&copied, json!({}));
    apply(&mut pass, &copied, "web", &json!({ "conditions": [{ "type": "Available" }] }));
    assert!(pass.status().fields.is_empty());

    // The CRD keeps the fields that kro inferred, and has room for the built-in conditions.
    let items = &section(&copied, "status")["properties"]["conditions"]["items"];
    assert!(items["properties"]["lastUpdateTime"].is_object(), "{items}");
    assert_eq!(items["x-kubernetes-preserve-unknown-fields"], true);
    assert_eq!(compare_crds(&copied.crd(None), &plain.crd(None)).breaking, []);
    for unfit in ["${web.metadata.name}", "${web.metadata.finalizers}", "${[web.metadata.labels]}"]
    {
        assert_eq!(graph(with_conditions(&json!(unfit))).crd(None), plain.crd(None), "{unfit}");
    }
}

#[test]
fn bytes_are_encoded_for_a_base64_field_and_for_no_other() {
    let graph = graph(yaml(
        r#"
schema:
  status: {sum: "${bytes(whole.metadata.name)}"}
resources:
- id: single
  template: {apiVersion: v1, kind: Secret, metadata: {name: a}, data: {word: "${b'plum'}", text: "${'cGVhcg=='}"}}
- id: whole
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, binaryData: "${single.data.transformMap(k, v, v)}"}
- id: plain
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {word: "${dyn(single.data.word)}"}}
"#,
    ));
    let mut pass = evaluation(&graph, json!({}));
    let encoded = json!({ "word": "cGx1bQ==", "text": "cGVhcg==" });
    assert_eq!(apply(&mut pass, &graph, "single", &Value::Null)[0]["data"], encoded);
    assert_eq!(apply(&mut pass, &graph, "whole", &Value::Null)[0]["binaryData"], encoded);
    assert_eq!(pass.status().fields["sum"], "Yg==");
    let error = pass.render(graph.node("plain").unwrap()).unwrap_err().to_string();
    let lead =
        r#"resource "plain": spec.resources[2].template.data.word: bytes can be written only"#;
    assert!(error.starts_with(lead), "{error}");
}

#[test]
fn a_cost_limit_stops_an_expression_that_passes_it() {
    let data = json!({ "n": "${string(lists.range(500).map(i, i + 1).size())}" });
    let spec = definition(json!({ "resources": [config_map("a", data)] }));
    let render = |cost_limit| {
        let mut options = Options::default();
        options.cost_limit = cost_limit;
        let graph = Arc::new(compile(&spec, &BUILTIN, &options).unwrap());
        evaluation(&graph, json!({})).render(&graph.nodes()[0])
    };
    assert_eq!(render(Some(100_000)).unwrap()[0]["data"]["n"], "500");
    let error = render(Some(100)).unwrap_err().to_string();
    assert!(error.contains("cost limit of 100 units"), "{error}");
}

#[test]
fn a_conservative_comparison_also_refuses_what_is_not_analysed() {
    let crd = |field: &str| graph(json!({ "schema": { "spec": { "a": field } } })).crd(None);
    let ruled = r#"string | validation="self != 'x'""#;
    for (old, new, breaks) in [
        ("string", ruled, true),
        (ruled, "string | immutable=true", true),
        ("[]string | uniqueItems=true", "[]string", true),
        (ruled, "string", false),
        (ruled, &format!("{ruled} default=a"), false),
    ] {
        assert_eq!(compare_crds(&crd(old), &crd(new)).breaking, [], "{old} to {new}");
        let found = compare_crds_conservatively(&crd(old), &crd(new)).breaking;
        assert_eq!(!found.is_empty(), breaks, "{old} to {new}");
    }
}
