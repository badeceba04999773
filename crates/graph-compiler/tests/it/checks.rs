//! What compiling refuses, and how it says so.

use graph_compiler::{Cause, Gvk, Options, Segment, compile};
use serde_json::{Value, json};

use crate::support::{
    BUILTIN, apply, config_map, definition, evaluation, fault, graph, try_compile, with, yaml,
};

/// A definition with these resources and a few instance fields.
fn app(resources: Value) -> Value {
    let spec = json!({ "name": "string", "size": "integer", "names": "[]string", "any": "object" });
    with(json!({ "schema": { "spec": spec } }), "resources", resources)
}

fn value(text: &str) -> Value {
    app(json!([config_map("a", json!({ "k": text }))]))
}

#[track_caller]
fn assert_fault(spec: Value, path: &str, explanation: &str) {
    let fault = fault(spec);
    assert_eq!(fault.path.to_string(), path, "{fault}");
    assert!(fault.to_string().contains(explanation), "{fault}");
}

#[test]
fn a_faulty_expression_is_underlined_within_its_string() {
    for (text, underlined, explanation) in [
        ("é-${schema.spec.nmae}", "nmae", "did you mean `name`?"),
        ("${schema.spec.name}${shema.spec.name}", "shema", "did you mean `schema`?"),
        ("echo ${HOME}", "HOME", "write ${\"${NAME}\"}"),
        ("${schema.spec.size}", "schema.spec.size", "expected string, found int"),
        ("n=${schema.spec.size}", "schema.spec.size", "convert it with string(...)"),
        ("${schema.spec.names}\n", "schema.spec.names", "write |- or >-"),
        ("${a${b}}", "${", "cannot contain another"),
        ("${a.metadata.name}", "a", "cannot refer to itself"),
    ] {
        let fault = fault(value(text));
        assert_eq!(
            (fault.resource.as_deref(), &text[fault.span.clone().unwrap()]),
            (Some("a"), underlined),
            "{fault}"
        );
        assert!(fault.to_string().contains(explanation), "{fault}");
    }
    assert_eq!(fault(value("${1 +}")).cause, Cause::Expression);
    assert!(fault(value("${schema.status.x}")).message.contains("status"));
    assert!(
        fault(value("${runtime.condition(schema, 'Ready').status}"))
            .message
            .contains("only in status.conditions")
    );
}

#[test]
fn every_fault_is_reported_with_its_position() {
    let faults = try_compile(yaml(
        r"
schema:
  spec: {size: integr}
  status: {ready: true}
resources:
  - id: web
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, labels: {app.kubernetes.io/version: 1, kro.run/owned: x}}
      spec: {replica: '${schema.spec.size}', paused: maybe}
  - id: bucket
    template: {apiVersion: s3.example.com/v1, kind: Bucket, metadata: {name: '${wbe.metadata.name}'}}
",
    ))
    .map(drop)
    .unwrap_err();
    let lines: Vec<_> =
        faults.iter().map(|fault| format!("{}: {:?}", fault.path, fault.suggestion)).collect();
    assert_eq!(
        lines,
        [
            r#"spec.resources[0].template.metadata.labels["app.kubernetes.io/version"]: Some("put it in quotes")"#,
            r#"spec.resources[0].template.metadata.labels["kro.run/owned"]: None"#,
            r"spec.resources[0].template.spec.paused: None",
            r#"spec.resources[0].template.spec.replica: Some("did you mean `replicas`?")"#,
            r"spec.resources[1].template.kind: None",
            r#"spec.resources[1].template.metadata.name: Some("did you mean `web`?")"#,
            r#"spec.schema.spec.size: Some("did you mean `integer`?")"#,
            r#"spec.schema.status.ready: Some("its type is inferred, as in ${deployment.status.readyReplicas}")"#,
        ]
    );
    assert_eq!(
        faults[3].path.segments()[2..4],
        [Segment::Index(0), Segment::Key("template".into())]
    );
    assert!(
        faults[3].to_string().starts_with(
            "resource \"web\": spec.resources[0].template.spec.replica: unknown field"
        )
    );
    assert_eq!(faults.missing_kinds(), [&Gvk::new("s3.example.com", "v1", "Bucket")]);
}

#[test]
fn a_malformed_resource_names_the_rule() {
    let plain = || config_map("a", json!({}));
    let template = |template| json!({ "id": "a", "template": template });
    let of_kind = |api_version, kind, metadata: Value| {
        template(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata }))
    };
    let external = |metadata: Value| json!({ "id": "a", "externalRef": { "apiVersion": "v1", "kind": "Pod", "metadata": metadata } });
    let looped = |dimensions| {
        with(of_kind("v1", "Pod", json!({ "name": "${string(n)}" })), "forEach", dimensions)
    };
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": { "name": "${schema.spec.name}" }, "spec": { "group": "${schema.spec.name}" },
    });
    for (resource, path, explanation) in [
        (with(plain(), "id", json!("my-map")), ".id", "lower camel case"),
        (with(plain(), "id", json!("namespace")), ".id", "reserved word"),
        (json!({ "id": "a" }), "", "exactly one of template and externalRef"),
        (
            template(json!({ "apiVersion": "v1", "kind": "Pod" })),
            ".template",
            "metadata is missing",
        ),
        (of_kind("v1", "${schema.spec.name}", json!({})), ".template.kind", "must be literal"),
        (
            of_kind("v1", "Deployment", json!({})),
            ".template.kind",
            "did you mean apiVersion `apps/v1`?",
        ),
        (of_kind("v1", "Configmap", json!({})), ".template.kind", "did you mean `ConfigMap`?"),
        (
            of_kind("v1", "Namespace", json!({ "namespace": "x" })),
            ".template.metadata.namespace",
            "cluster-scoped",
        ),
        (
            of_kind("v1", "Pod", json!({ "name": "${omit()}" })),
            ".template.metadata.name",
            "omit() cannot drop",
        ),
        (
            of_kind(
                "v1",
                "Pod",
                json!({ "annotations": { "fixpoint.dev/deletion-policy": "orphan" } }),
            ),
            ".template.metadata.annotations[\"fixpoint.dev/deletion-policy\"]",
            "did you mean `Orphan`?",
        ),
        (template(crd), ".template.spec.group", "only under metadata"),
        (external(json!({})), ".externalRef.metadata", "exactly one of name and selector"),
        (
            with(external(json!({ "name": "p" })), "forEach", json!([{ "n": "${[1]}" }])),
            ".forEach",
            "cannot be combined",
        ),
        (
            with(plain(), "includeWhen", json!(["${schema.spec.size}"])),
            ".includeWhen[0]",
            "needs a bool, found int",
        ),
        (
            with(plain(), "includeWhen", json!(["${true} && ${true}"])),
            ".includeWhen[0]",
            "exactly one expression",
        ),
        (
            with(plain(), "includeWhen", json!(["${omit()}"])),
            ".includeWhen[0]",
            "only in templates",
        ),
        (
            with(plain(), "readyWhen", json!(["${schema.spec.size > 0}"])),
            ".readyWhen[0]",
            "readyWhen sees only a",
        ),
        (
            with(plain(), "forEach", json!([{ "n": "${[1]}" }])),
            ".forEach[0].n",
            "must appear in metadata.name",
        ),
        (looped(json!([{ "n": "${schema.spec.size}" }])), ".forEach[0].n", "needs a list"),
        (looped(json!([{ "n": "${[n]}" }])), ".forEach[0].n", "only schema and resource ids"),
        (looped(json!([{ "n": "${[1]}" }, { "n": "${[2]}" }])), ".forEach[1].n", "declared twice"),
    ] {
        assert_fault(app(json!([resource])), &format!("spec.resources[0]{path}"), explanation);
    }
    assert_fault(app(json!([plain(), plain()])), "spec.resources[1].id", "already the id");
}

#[test]
fn a_malformed_schema_names_the_rule() {
    let condition =
        |name: &str| format!("${{runtime.newCondition({{type: '{name}', status: 'True'}})}}");
    for (schema, path, explanation) in [
        (json!({ "kind": "webApp" }), "kind", "starting with a capital"),
        (json!({ "apiVersion": "example.com/v1" }), "apiVersion", "a version alone"),
        (json!({ "group": "example" }), "group", "at least one dot"),
        (
            json!({ "status": { "a": { "b": "${1}" } } }),
            "status.a.b",
            "mentions a resource or schema",
        ),
        (
            json!({ "status": { "conditions": condition("A") } }),
            "status.conditions",
            "expected a list",
        ),
        (
            json!({ "status": { "conditions": ["${schema.kind}"] } }),
            "status.conditions[0]",
            "found string",
        ),
        (
            json!({ "status": { "conditions": [condition("A"), condition("A")] } }),
            "status.conditions[1]",
            "already declared",
        ),
        (
            json!({ "status": { "conditions": ["${runtime.condition(schema, 'Redy')}"] } }),
            "status.conditions[0]",
            "`Ready`?",
        ),
    ] {
        assert_fault(json!({ "schema": schema }), &format!("spec.schema.{path}"), explanation);
    }
}

#[test]
fn a_cluster_scoped_instance_has_no_namespace_to_give() {
    let cluster_wide =
        |resource: Value| json!({ "schema": { "scope": "Cluster" }, "resources": [resource] });
    assert_fault(
        cluster_wide(config_map("a", json!({}))),
        "spec.resources[0].template.metadata",
        "needs a namespace",
    );
    let mut resource = config_map("a", json!({}));
    resource["template"]["metadata"]["namespace"] = json!("${schema.metadata.namespace}");
    assert_fault(
        cluster_wide(resource),
        "spec.resources[0].template.metadata.namespace",
        "namespace",
    );
    graph(cluster_wide(
        json!({ "id": "a", "externalRef": { "apiVersion": "v1", "kind": "Pod", "metadata": { "selector": {} } } }),
    ));
}

#[test]
fn some_of_what_kro_refuses_is_accepted() {
    graph(app(yaml(
        r"
- id: secret
  includeWhen: ['${schema.spec.any.enabled}', ' ${true} ']
  forEach: [{entry: '${schema.spec.any.list}'}]
  template:
    apiVersion: v1
    kind: Secret
    metadata: {name: '${entry}'}
    data: {password: '${base64.encode(bytes(schema.spec.name))}'}
",
    )));
}

#[test]
fn omit_needs_its_gate() {
    let faults = compile(&definition(value("${omit()}")), &BUILTIN, &Options::default())
        .map(drop)
        .unwrap_err();
    assert!(faults.to_string().contains("CELOmitFunction"), "{faults}");
}

fn reading(id: &str, others: &[&str]) -> Value {
    config_map(
        id,
        others
            .iter()
            .map(|other| (*other, format!("${{true ? '' : {other}.metadata.name}}")))
            .collect(),
    )
}

#[test]
fn order_prefers_the_earliest_declared_and_teardown_starts_at_every_leaf() {
    let gated = with(reading("gated", &[]), "includeWhen", json!(["${has(db.data)}"]));
    let graph = graph(app(json!([
        reading("web", &["db", "net"]),
        reading("lone", &[]),
        reading("db", &["net"]),
        gated,
        reading("net", &[])
    ])));
    let nodes: Vec<_> = graph
        .nodes()
        .iter()
        .map(|node| (node.id(), node.apply_order(), node.dependencies().join(" ")))
        .collect();
    let expected = [
        ("lone", 3, ""),
        ("net", 1, ""),
        ("db", 2, "net"),
        ("web", 3, "net db"),
        ("gated", 3, "db"),
    ];
    assert_eq!(
        nodes,
        expected.map(|(id, order, dependencies)| (id, order, dependencies.to_owned()))
    );
}

#[test]
fn a_cycle_is_named_once_without_its_dependents() {
    let resources = json!([
        reading("outside", &["a"]),
        reading("a", &["b"]),
        reading("b", &["c"]),
        reading("c", &["a"])
    ]);
    assert_fault(app(resources), "spec.resources[1].template.data.b", "a -> b -> c -> a");
}

#[test]
fn each_limit_is_named() {
    let assert_limit = |spec, expected: &str| {
        let faults = try_compile(spec).map(drop).unwrap_err();
        assert!(
            faults
                .iter()
                .any(|fault| fault.cause == Cause::Limit && fault.message.contains(expected)),
            "{faults}"
        );
    };
    assert_limit(
        value(&format!("${{{}1{}}}", "(".repeat(5000), ")".repeat(5000))),
        "nesting limit",
    );
    assert_limit(value(&format!("${{'{}'}}", "a".repeat(200_000))), "length limit");
    assert_limit(value(&"${\"".repeat(1000)), "limit of 100");
    assert_limit(value(&"${''} ".repeat(20_001)), "limit of 20000");
    assert_limit(app((0..2001).map(|n| reading(&format!("r{n}"), &[])).collect()), "limit of 2000");
    assert_limit(
        app(json!([config_map("a", (0..110).fold(json!(1), |inner, _| json!([inner])))])),
        "limit of 100 levels",
    );
    let dimensions = (0..11).map(|n| json!({ format!("n{n}"): "${[1]}" })).collect();
    assert_limit(app(json!([with(reading("a", &[]), "forEach", dimensions)])), "limit of 10");

    let faults =
        try_compile(app(json!([config_map("a", (0..999).map(|n| (n.to_string(), n)).collect())])))
            .map(drop)
            .unwrap_err();
    assert!(faults.to_string().ends_with("; and 190 more"), "{faults}");
}

#[test]
fn an_id_or_iterator_hides_the_type_of_the_same_name() {
    let graph = graph(yaml(
        r"
schema:
  status: {seen: '${map.data.key}'}
resources:
  - id: list
    forEach: [{type: '${[map.data.key]}'}]
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: '${type}'}
      data: {typed: '${string(type(type) == string)}'}
  - id: map
    readyWhen: ['${has(map.data)}']
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {key: value}}
",
    ));
    assert_eq!(graph.node("list").unwrap().dependencies(), ["map"]);
    let mut pass = evaluation(&graph, json!({}));
    let early = pass.status();
    assert!(early.fields.is_empty() && early.errors.is_empty(), "{early:?}");
    apply(&mut pass, &graph, "map", &json!({}));
    let item = apply(&mut pass, &graph, "list", &json!({})).remove(0);
    assert_eq!(item["metadata"]["name"], "value");
    assert_eq!(item["data"]["typed"], "true");
    assert_eq!(pass.status().fields["seen"], "value");
}
