//! The generated CRD, and changes to it.

use graph_compiler::compare_crds;
use reconcile_testkit::Cluster;
use serde_json::{Value, json};

use crate::support::{graph, section, yaml};

fn crd(schema: Value) -> Value {
    graph(Value::from_iter([("schema", schema)])).crd(None)
}

fn breaking(live: &Value, desired: &Value) -> String {
    let comparison = compare_crds(live, desired);
    assert!(comparison.changed);
    comparison.breaking.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

const RICH: &str = r#"
schema:
  kind: Proxy
  group: compiler.example.com
  shortNames: [px]
  categories: [all]
  metadata: {labels: {team: a}, annotations: {note: b}}
  additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size, priority: 0, description: ""}]
  types:
    Port: {name: string | required=true, number: integer | minimum=1.0}
  spec:
    size: float | default=1.0 maximum=1e3
    ports: "[]Port | listType=map listMapKey=name"
    extra: 'object | default={"a": 1.0}'
    name: string | immutable=true description=""
    empty: {}
  status:
    whole: ${web}
    created: ${web.metadata.creationTimestamp}
    maybe: ${web.status.?replicas}
    mixed: ["${web.metadata.name}", "${web.spec.replicas}"]
    nested: [{name: "${web.metadata.name}"}, {count: "${web.spec.replicas}"}]
    labels: ${web.metadata.labels}
    url: https://${web.metadata.name}
resources:
  - {id: web, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}}
"#;

#[test]
fn names_and_default_columns_follow_the_kind() {
    let graph = graph(
        json!({ "schema": { "kind": "NetworkPolicy", "apiVersion": "v1beta2", "scope": "Cluster" } }),
    );
    let crd = graph.crd(None);
    assert_eq!(crd["metadata"], json!({ "name": "networkpolicies.kro.run" }));
    assert_eq!(
        crd["spec"]["names"],
        json!({ "kind": "NetworkPolicy", "listKind": "NetworkPolicyList", "plural": "networkpolicies", "singular": "networkpolicy" })
    );
    let version = &crd["spec"]["versions"][0];
    assert_eq!((&crd["spec"]["scope"], &version["name"]), (&json!("Cluster"), &json!("v1beta2")));
    let columns: Vec<_> = version["additionalPrinterColumns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|c| &c["name"])
        .collect();
    assert_eq!(columns, ["State", "Ready", "Age"]);
    let kept = graph.crd(Some("networkpolicys"));
    assert_eq!(
        (&kept["metadata"]["name"], &kept["spec"]["names"]["plural"]),
        (&json!("networkpolicys.kro.run"), &json!("networkpolicys"))
    );
}

#[test]
fn status_types_are_inferred() {
    let status = section(&graph(yaml(RICH)), "status")["properties"].take();
    let [text, integer] = ["string", "integer"].map(|name| json!({ "type": name }));
    let any = json!({ "x-kubernetes-preserve-unknown-fields": true });
    assert_eq!((&status["url"], &status["state"], &status["maybe"]), (&text, &text, &any));
    assert_eq!(status["created"], json!({ "type": "string", "format": "date-time" }));
    assert_eq!(status["labels"], json!({ "type": "object", "additionalProperties": text }));
    assert_eq!(status["mixed"], json!({ "type": "array", "items": any }));
    assert_eq!(
        status["nested"]["items"],
        json!({ "type": "object", "properties": { "name": text, "count": integer } })
    );
    assert_eq!(status["whole"]["properties"]["spec"]["properties"]["replicas"], integer);
    assert_eq!(status["conditions"]["items"]["properties"]["observedGeneration"], integer);
}

#[tokio::test]
async fn a_crd_that_the_api_server_stored_compares_as_unchanged() {
    let cluster = Cluster::shared().await;
    for desired in [graph(yaml(RICH)).crd(None), crd(json!({ "group": "compiler.example.com" }))] {
        let mut live = cluster.install_crd(desired.clone()).await;
        live["metadata"]["labels"]["added-by"] = json!("someone-else");
        let comparison = compare_crds(&live, &desired);
        assert_eq!((comparison.changed, comparison.breaking), (false, vec![]));
    }
}

#[test]
fn field_changes_are_classified() {
    for (old, new, expected) in [
        ("string", "integer", "spec.f: the type changes from string to integer"),
        (
            "map[string]string",
            "map[string]boolean",
            "spec.f[*]: the type changes from string to boolean",
        ),
        ("[]string", "[]float", "spec.f[*]: the type changes from string to number"),
        ("string", "string | required=true default=a", "spec.f: the field becomes required"),
        (
            "string | required=true default=a",
            "string | required=true",
            "spec.f: the required field loses its default",
        ),
        ("string | enum=a,b", "string | enum=a,c", "spec.f: enum value \"b\" is removed"),
        ("string", "string | enum=a", "spec.f: enum is added or tightened"),
        ("string | pattern=a", "string | pattern=b", "spec.f: pattern is added or tightened"),
        ("integer | minimum=1", "integer | minimum=2", "spec.f: minimum is added or tightened"),
        ("string", "string | maxLength=9", "spec.f: maxLength is added or tightened"),
        (
            "[]string",
            "[]string | uniqueItems=true",
            "spec.f: x-kubernetes-list-type is added or tightened",
        ),
        ("object", "map[string]string", "spec.f: undeclared fields are no longer kept"),
        ("map[string]string", "object", ""),
        ("string | required=true", "string", ""),
        ("string | enum=a", "string | enum=a,b", ""),
        ("string | enum=a pattern=a maxLength=1", "string | maxLength=2", ""),
        ("[]string | uniqueItems=true", "[]string", ""),
        ("string | default=a", "string | default=b description=c", ""),
        ("string", "string | immutable=true validation=\"self != ''\"", ""),
    ] {
        let [live, desired] = [old, new].map(|field| crd(json!({ "spec": { "f": field } })));
        assert_eq!(breaking(&live, &desired), expected, "{old} to {new}");
    }
}

#[test]
fn changes_anywhere_in_the_crd_are_noticed() {
    let status = json!({ "name": "${schema.metadata.name}" });
    for (old, new, expected) in [
        (
            json!({}),
            json!({ "additionalPrinterColumns": [{ "name": "A", "type": "string", "jsonPath": ".a" }] }),
            "",
        ),
        (json!({ "shortNames": ["a"] }), json!({}), ""),
        (json!({}), json!({ "metadata": { "labels": { "a": "b" } } }), ""),
        (json!({}), json!({ "metadata": { "annotations": { "a": "b" } } }), ""),
        (json!({}), json!({ "spec": { "f": "string | required=true default=a" } }), ""),
        (
            json!({}),
            json!({ "spec": { "f": "string | required=true" } }),
            "spec.f: the field becomes required",
        ),
        (json!({ "spec": { "f": "string" } }), json!({}), "spec.f: the field is removed"),
        (json!({ "status": status }), json!({}), "status.name: the field is removed"),
        (json!({}), json!({ "scope": "Cluster" }), "the scope changes"),
        (json!({}), json!({ "apiVersion": "v2" }), "version v1 is removed"),
    ] {
        assert_eq!(breaking(&crd(old), &crd(new.clone())), expected, "{new}");
    }
}

#[test]
fn the_status_schema_that_kro_inferred_is_not_broken_by_ours() {
    let desired = graph(yaml(RICH)).crd(None);
    let mut live = desired.clone();
    let status = &mut live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
        ["properties"];
    status["url"] = json!({ "x-kubernetes-preserve-unknown-fields": true });
    status["maybe"] = json!({ "type": "integer" });
    status["whole"] = json!({ "type": "object", "properties": {
        "metadata": { "type": "object", "properties": { "__namespace__": { "type": "string" } } },
        "status": { "type": "object", "properties": { "fieldOfALaterKubernetes": { "type": "string" } } },
    } });
    assert_eq!(breaking(&live, &desired), "");
}
