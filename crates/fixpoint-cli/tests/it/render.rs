//! Rendering offline.

use serde_json::json;

use crate::support::{SITE, definition, graph, graph_with};

#[test]
fn children_have_defaults_and_the_marks_of_the_controller() {
    let outcome = graph("render -o json -n demo", SITE).exits(0);
    outcome.says("has no uid").says("\"domain\" of Site \"shop\" is left out");
    let children = outcome.objects();
    let names: Vec<_> = children.iter().map(|child| &child["metadata"]["name"]).collect();
    assert_eq!(names, ["shop", "shop", "shop-eu", "shop-us"]);
    assert_eq!(children[0]["data"], json!({ "user": "YWRtaW4=" }));
    assert_eq!(children[3]["data"], json!({ "image": "nginx", "replicas": "2" }));
    let metadata = &children[3]["metadata"];
    assert_eq!(metadata["namespace"], "demo");
    assert_eq!(metadata["labels"]["kro.run/collection-index"], "1");
    assert!(metadata["labels"]["applyset.kubernetes.io/part-of"].is_string());
}

#[test]
fn what_is_unknown_is_named_and_observed_objects_supply_it() {
    let published = format!("{SITE}  published: true\n");
    let files = [
        (
            "domain.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: domain}, data: {suffix: example.com}}",
        ),
        (
            "service.yaml",
            "{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {clusterIP: 10.0.0.7}}",
        ),
    ];
    let render = |flags| graph_with(&files, &format!("render --short -o json {flags}"), &published);
    let blind = render("").exits(3);
    blind.says("ConfigMap default/domain, which cannot be known offline").says("depends on domain");
    assert_eq!(blind.objects().len(), 4);
    render("--observed domain.yaml")
        .exits(3)
        .says(":59:20: unknown")
        .says("service with --observed");
    let record = render("--observed .").exits(0).objects().remove(4);
    assert_eq!(
        record["data"],
        json!({ "host": "example.com", "address": "10.0.0.7", "secret": "shop" })
    );
}

#[test]
fn a_selector_is_unknown_until_objects_are_given_and_readiness_blocks_nothing() {
    let resources = "[{id: peers, externalRef: {apiVersion: v1, kind: Pod, metadata: {selector: {matchLabels: {a: b}}}}},
      {id: pod, readyWhen: ['${pod.status.phase == \"Running\"}'], template: {apiVersion: v1, kind: Pod, metadata: {name: 'p${string(size(peers))}'}}},
      {id: last, template: {apiVersion: v1, kind: Pod, metadata: {name: '${pod.metadata.name}-next'}}}]";
    let files = definition("Mesh", "{}", resources)
        + "---\n{apiVersion: kro.run/v1, kind: Mesh, metadata: {name: m}}";
    graph("render", &files).exits(3).says("a=b");
    let pod = |value| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {value}, labels: {{a: {value}}}}}}}"
        )
    };
    let seen = graph_with(
        &[("b", &pod("b")), ("c", &pod("c"))],
        "render -o json --observed b --observed c",
        &files,
    );
    assert_eq!(seen.exits(0).objects()[1]["metadata"]["name"], "p1-next");
}

#[test]
fn a_fault_prints_no_children() {
    let failing =
        SITE.replace("string(schema.spec.replicas)", "string(1 / (schema.spec.replicas - 2))");
    for (files, cause) in [(failing, "by zero"), (format!("{SITE}  replica: 1\n"), "`replicas`")] {
        assert_eq!(graph("render", files).exits(1).says(cause).out, "");
    }
}
