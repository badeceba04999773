//! Driving a graph for one instance.

use std::{collections::BTreeMap, sync::Arc};

use graph_compiler::{EvalError, Evaluation, Graph, Readiness, Reference};
use serde_json::{Value, json};

use crate::support::{apply, config_map, evaluation, graph, with, yaml};

const CHAIN: &str = r"
schema:
  spec: {enabled: boolean, size: integer}
resources:
  - id: web
    includeWhen: ['${schema.spec.enabled}']
    readyWhen: ['${web.status.readyReplicas == web.spec.replicas}']
    template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: '${schema.metadata.name}'}, spec: {replicas: '${schema.spec.size + 1}'}}
  - id: note
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {ready: '${string(web.status.readyReplicas)} ready'}}
  - id: alert
    includeWhen: ['${web.status.readyReplicas > 5}']
    template: {apiVersion: v1, kind: Namespace, metadata: {name: alert}}
";

/// Renders a definition of one resource, whose instance has the free-form field `x`.
fn render(resource: &Value, x: Value) -> Result<Vec<Value>, EvalError> {
    let graph = graph(json!({ "schema": { "spec": { "x": "object" } }, "resources": [resource] }));
    evaluation(&graph, Value::from_iter([("x", x)])).render(&graph.nodes()[0])
}

fn pod(metadata: &Value) -> Value {
    json!({ "id": "pod", "template": { "apiVersion": "v1", "kind": "Pod", "metadata": metadata } })
}

#[track_caller]
fn assert_fatal<T>(result: Result<T, EvalError>, explanation: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(!error.is_pending() && error.to_string().contains(explanation), "{error}");
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

fn waiting(evaluation: &mut Evaluation, graph: &Graph, id: &str) -> Option<String> {
    match evaluation.readiness(graph.node(id).unwrap()).unwrap() {
        Readiness::Ready => None,
        Readiness::Waiting(waiting) => Some(waiting.to_string()),
    }
}

#[test]
fn a_dependent_waits_until_its_dependency_is_ready() {
    let graph = graph(yaml(CHAIN));
    let [_, note, alert] = graph.nodes() else { unreachable!() };
    let mut pass = evaluation(&graph, json!({ "enabled": true, "size": 1 }));
    assert!(pass.render(note).unwrap_err().is_pending());
    assert_eq!(waiting(&mut pass, &graph, "web").unwrap(), "resource \"web\" does not exist yet");

    for status in [json!({}), json!({ "readyReplicas": 1 })] {
        apply(&mut pass, &graph, "web", &status);
        let reason =
            "resource \"web\" is waiting for ${web.status.readyReplicas == web.spec.replicas}";
        assert_eq!(waiting(&mut pass, &graph, "web").unwrap(), reason);
        let error = pass.render(note).unwrap_err();
        assert!(error.is_pending() && error.message == reason, "{error}");
        assert!(pass.included(alert).unwrap_err().is_pending());
    }

    apply(&mut pass, &graph, "web", &json!({ "readyReplicas": 2 }));
    assert_eq!(pass.included(alert), Ok(false));
    let expected = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "note", "namespace": "demo" }, "data": { "ready": "2 ready" },
    });
    assert_eq!(pass.render(note).unwrap(), [expected]);
}

#[test]
fn exclusion_spreads_to_dependents_but_failure_excludes_nothing() {
    let graph = graph(yaml(CHAIN));
    let mut pass = evaluation(&graph, json!({ "enabled": false }));
    for node in graph.nodes() {
        assert_eq!(
            (pass.included(node), pass.render(node), pass.readiness(node)),
            (Ok(false), Ok(vec![]), Ok(Readiness::Ready))
        );
    }
    let mut pass = evaluation(&graph, json!({}));
    assert_fatal(
        pass.included(&graph.nodes()[0]),
        "resource \"web\": spec.resources[0].includeWhen[0]: no such key, at `schema.spec.enabled` (in ${schema.spec.enabled})",
    );
    assert!(pass.included(&graph.nodes()[1]).unwrap_err().is_pending());
}

#[test]
fn values_keep_their_type_only_when_they_stand_alone() {
    let mut resource = pod(
        &json!({ "name": "p", "labels": "${schema.spec.x.labels}", "generateName": "${omit()}" }),
    );
    resource["template"]["spec"] = json!({
        "hostname": "${schema.spec.x.?absent}",
        "containers": [{
            "args": ["${omit()}", "${\"${HOME}\"}/${schema.metadata.name}\n", "${unclosed"],
            "command": "${schema.spec.x.list}${['c']}",
        }],
    });
    let object =
        render(&resource, json!({ "labels": { "a": "b" }, "list": ["a"] })).unwrap().remove(0);
    assert_eq!(
        object["metadata"],
        json!({ "name": "p", "namespace": "demo", "labels": { "a": "b" } })
    );
    let containers = json!([{ "args": ["${HOME}/app\n", "${unclosed"], "command": ["a", "c"] }]);
    assert_eq!(object["spec"], json!({ "hostname": null, "containers": containers }));

    let text = config_map("a", json!({ "k": "n=${schema.spec.x.n}" }));
    assert_fatal(
        render(&text, json!({ "n": ["hunter2"] })),
        "template.data.k: an expression inside text must be a string, found a list (in ${schema.spec.x.n})",
    );
    assert!(render(&text, json!({})).unwrap_err().is_pending());
}

#[test]
fn a_bad_identity_is_refused_without_being_quoted() {
    for (key, value, explanation) in [
        ("name", json!("../hunter2"), "cannot contain /"),
        ("name", json!("a?hunter2"), "cannot contain /"),
        ("name", json!(""), "is empty"),
        ("name", json!(7), "not a string"),
        ("namespace", json!("hunter2/x"), "at most 63"),
        ("labels", json!("hunter2"), "expected a map"),
        ("annotations", json!({ "fixpoint.dev/deletion-policy": "hunter2" }), "Orphan or Delete"),
    ] {
        let resource = pod(&with(json!({ "name": "p" }), key, json!("${schema.spec.x.v}")));
        assert_fatal(render(&resource, json!({ "v": value })), explanation);
    }
}

#[test]
fn two_resources_cannot_be_one_object() {
    let graph = graph(
        json!({ "resources": [config_map("a", json!({})), with(config_map("a", json!({})), "id", json!("b"))] }),
    );
    let mut pass = evaluation(&graph, json!({}));
    assert_eq!(pass.render(&graph.nodes()[0]).unwrap(), pass.render(&graph.nodes()[0]).unwrap());
    assert_fatal(
        pass.render(&graph.nodes()[1]),
        "this resource and \"a\" are both ConfigMap demo/a",
    );
}

const GRID: &str = r"
schema:
  spec: {rows: '[]string', columns: '[]integer'}
resources:
  - id: cells
    forEach: [{row: '${schema.spec.rows}'}, {column: '${schema.spec.columns}'}]
    readyWhen: ['${each.status.phase == ''Running''}']
    template: {apiVersion: v1, kind: Pod, metadata: {name: '${row}${string(column)}'}}
  - id: index
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: index}, data: {all: '${cells.map(c, c.metadata.name).join('' '')}'}}
";

#[test]
fn a_collection_is_every_combination_and_ready_when_each_item_is() {
    let graph = graph(yaml(GRID));
    let [cells, index] = graph.nodes() else { unreachable!() };
    let mut pass = evaluation(&graph, json!({ "rows": ["b", "a"], "columns": [1, 2] }));
    let mut live = apply(&mut pass, &graph, "cells", &json!({ "phase": "Pending" }));
    assert!(
        waiting(&mut pass, &graph, "cells")
            .unwrap()
            .starts_with("resource \"cells\", item \"b1\", is waiting for ${each")
    );

    live.reverse();
    let live: Vec<_> = live
        .into_iter()
        .map(|pod| Arc::new(with(pod, "status", json!({ "phase": "Running" }))))
        .collect();
    pass.observe(cells, live[1..].to_vec());
    assert_eq!(
        waiting(&mut pass, &graph, "cells").unwrap(),
        "resource \"cells\", item \"a2\", does not exist yet"
    );
    pass.observe(cells, live);
    assert_eq!(pass.render(index).unwrap()[0]["data"]["all"], "b1 b2 a1 a2");

    let mut pass = evaluation(&graph, json!({ "rows": [] }));
    assert_eq!(pass.render(cells), Ok(vec![]));
    assert_eq!(pass.render(index).unwrap()[0]["data"]["all"], "");
}

#[test]
fn a_collection_has_distinct_items_and_bounded_size() {
    let graph = graph(yaml(GRID));
    let grid = |rows: Value, columns: u32| {
        evaluation(&graph, json!({ "rows": rows, "columns": (0..columns).collect::<Vec<_>>() }))
            .render(&graph.nodes()[0])
    };
    assert_fatal(grid(json!(["a", "a"]), 1), "items 0 and 1 are both Pod demo/a0");
    assert_eq!(grid(json!(["a", "b"]), 500).unwrap().len(), 1000);
    assert_fatal(grid(json!(["a", "b"]), 501), "collection size limit of 1000");

    let large = json!({ "text": "a".repeat(1 << 20) });
    assert_fatal(
        render(&config_map("a", json!({ "k": "${schema.spec.x.text} ".repeat(5) })), large.clone()),
        "4 MiB for one object",
    );
    let many = pod(&json!({ "name": "${string(n)}", "annotations": "${schema.spec.x}" }));
    assert_fatal(
        render(&with(many, "forEach", json!([{ "n": "${lists.range(100)}" }])), large),
        "64 MiB for all objects",
    );
}

const REFERENCES: &str = r"
schema:
  spec: {team: string}
resources:
  - id: secret
    externalRef: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.spec.team}-key'}}
  - id: pods
    readyWhen: ['${size(pods) > 1}', '${has(each.metadata)}']
    externalRef:
      apiVersion: v1
      kind: Pod
      metadata:
        selector:
          matchLabels: {team: '${schema.spec.team}'}
          matchExpressions: [{key: tier, operator: NotIn, values: [a, b]}, {key: old, operator: DoesNotExist}]
  - id: copy
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: copy, namespace: 'team-${schema.spec.team}'}
      data: {key: '${string(secret.data.key)}', first: '${pods[0].metadata.name}'}
  - id: late
    template: {apiVersion: v1, kind: Pod, metadata: {name: '${string(int(string(secret.data.key)))}', namespace: '${copy.data.first}'}}
";

#[test]
fn references_say_what_to_read_and_feed_templates() {
    let graph = graph(yaml(REFERENCES));
    let [secret, pods, copy, late] = graph.nodes() else { unreachable!() };
    let mut pass = evaluation(&graph, json!({ "team": "red" }));
    let predicted: Vec<_> =
        graph.nodes().iter().map(|node| pass.predicted_namespace(node)).collect();
    assert_eq!(predicted, [Some("demo".to_owned()), None, Some("team-red".to_owned()), None]);

    assert_eq!(
        pass.reference(secret),
        Ok(Reference::Named { namespace: Some("demo".into()), name: "red-key".into() })
    );
    let Ok(Reference::Selected { namespace: None, selector }) = pass.reference(pods) else {
        unreachable!()
    };
    assert_eq!(selector.to_string(), "team=red,tier notin (a,b),!old");
    let selects = |key: &str, value: &str| {
        selector.matches(&BTreeMap::from([
            ("team".to_owned(), "red".to_owned()),
            (key.to_owned(), value.to_owned()),
        ]))
    };
    assert_eq!(
        [selects("tier", "c"), selects("tier", "a"), selects("old", ""), selects("team", "x")],
        [true, false, false, false]
    );

    pass.observe(secret, vec![Arc::new(json!({ "data": { "key": "aHVudGVyMg==" } }))]);
    pass.observe(pods, vec![]);
    assert!(waiting(&mut pass, &graph, "pods").unwrap().ends_with("${size(pods) > 1}"));
    pass.observe(
        pods,
        ["z", "m"].map(|name| Arc::new(json!({ "metadata": { "name": name } }))).into(),
    );
    assert_eq!(
        apply(&mut pass, &graph, copy.id(), &json!({}))[0]["data"],
        json!({ "key": "hunter2", "first": "m" })
    );
    assert_fatal(
        pass.render(late),
        "resource \"late\": spec.resources[3].template.metadata.name: ",
    );

    assert_fatal(
        evaluation(&graph, json!({ "team": "hunter2,x!=y" })).reference(pods),
        "not a valid label value",
    );
}

#[test]
fn only_a_list_from_a_map_takes_the_live_order() {
    let graph = graph(yaml(
        r"
schema:
  spec: {env: 'map[string]string', args: '[]string'}
resources:
  - id: pod
    template:
      apiVersion: v1
      kind: Pod
      metadata: {name: p}
      spec:
        containers:
          - ${omit()}
          - args: ${schema.spec.args}
            env: '${schema.spec.env.map(key, {''name'': key, ''value'': schema.spec.env[key]})}'
",
    ));
    let node = &graph.nodes()[0];
    let mut pass = evaluation(&graph, json!({ "env": { "A": "1", "B": "" }, "args": ["x", "y"] }));
    let rendered = pass.render(node).unwrap().remove(0);
    let against = |env: Value| {
        let mut object = rendered.clone();
        pass.keep_live_order(
            node,
            &mut object,
            &live_pod("v0.9.3", &json!([{ "args": ["y", "x"], "env": env }])),
        );
        object["spec"]["containers"][0].take()
    };
    let (a, b) = (json!({ "name": "A", "value": "1" }), json!({ "name": "B", "value": "" }));
    assert_eq!(
        against(json!([{ "name": "B", "defaulted": true }, a])),
        json!({ "args": ["x", "y"], "env": [b, a] })
    );
    assert_eq!(against(json!([b, { "name": "A", "value": "2" }]))["env"], json!([a, b]));
    assert_eq!(against(json!([b]))["env"], json!([a, b]));
}

fn live_pod(version: &str, containers: &Value) -> Value {
    let metadata = json!({ "labels": { "kro.run/kro-version": version } });
    json!({ "metadata": metadata, "spec": { "containers": containers } })
}

#[test]
fn an_edit_to_an_order_is_applied_even_beside_a_list_from_a_map() {
    let graph = graph(yaml(
        r#"
schema:
  spec: {flags: 'map[string]string', words: '[]string'}
resources:
  - id: pod
    template:
      apiVersion: v1
      kind: Pod
      metadata: {name: p}
      spec:
        containers: |-
          ${[{
            "command": schema.spec.words,
            "args": (schema.spec.words + [omit()] + schema.spec.flags.map(k, k) + ["z"]).map(a, a),
          }]}
"#,
    ));
    let node = &graph.nodes()[0];
    let mut pass =
        evaluation(&graph, json!({ "flags": { "a": "", "b": "" }, "words": ["x", "y"] }));
    let rendered = pass.render(node).unwrap().remove(0);
    // Each list is written as a word, one letter for each item.
    let against = |version: &str, command: &str, args: &str| {
        let letters = |word: &str| word.chars().map(String::from).collect::<Value>();
        let container = json!({ "command": letters(command), "args": letters(args) });
        let mut object = rendered.clone();
        pass.keep_live_order(node, &mut object, &live_pod(version, &json!([container])));
        ["command", "args"].map(|field| {
            let items = object["spec"]["containers"][0][field].as_array().unwrap();
            items.iter().map(|item| item.as_str().unwrap()).collect::<String>()
        })
    };
    assert_eq!(against("v0.9.3", "yx", "xybaz"), ["xy", "xybaz"]);
    assert_eq!(against("v0.9.3", "xy", "yxbaz"), ["xy", "xyabz"]);
    assert_eq!(against("v0.9.3", "xy", "xyazb"), ["xy", "xyabz"]);
    assert_eq!(against("v0.1.0-fixpoint", "xy", "xybaz"), ["xy", "xyabz"]);
}

#[test]
fn a_pass_can_move_between_threads() {
    let graph = graph(yaml(CHAIN));
    let mut pass = evaluation(&graph, json!({ "enabled": true }));
    assert_eq!(
        std::thread::spawn(move || pass.included(&graph.nodes()[0])).join().unwrap(),
        Ok(true)
    );
}
