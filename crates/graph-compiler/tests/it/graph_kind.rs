//! The Graph kind: its rules, and how names resolve in nested graphs.

use std::sync::Arc;

use graph_compiler::{Catalog, Diagnostics, Evaluation, Graph, Options, compile_graph};
use serde_json::{Value, json};

use crate::support::{config_map, with};

fn compile(nodes: Value) -> Result<Graph, Diagnostics> {
    let spec = serde_json::from_value(with(json!({}), "nodes", nodes)).unwrap();
    compile_graph(&spec, &Catalog::builtin(), &Options::default())
}

fn nested(id: &str, nodes: Value) -> Value {
    json!({ "id": id, "graph": with(json!({}), "nodes", nodes) })
}

#[test]
fn a_name_means_the_node_in_the_innermost_scope_that_has_it() {
    let def = |id: &str, value: &str| json!({ "id": id, "def": { "value": value } });
    let deepest = nested("deep", json!([def("sum", "${a.value + b.value}")]));
    let middle = nested("middle", json!([def("a", "inner-"), deepest]));
    let reader = config_map("schema", json!({ "text": "${middle.deep.sum.value}/${a.value}" }));
    let graph = Arc::new(compile(json!([reader, middle, def("a", "a"), def("b", "b")])).unwrap());
    let mut evaluation =
        Evaluation::new(Arc::clone(&graph), Arc::new(json!({ "metadata": { "namespace": "ns" } })));
    let (last, values) = graph.nodes().split_last().unwrap();
    for node in values {
        assert_eq!(evaluation.included(node), Ok(true));
        evaluation.compute(node).unwrap();
    }
    assert_eq!(evaluation.render(last).unwrap()[0]["data"]["text"], "inner-b/a");
}

#[test]
fn what_a_node_cannot_do_is_refused_by_name() {
    let map = || config_map("map", json!({}));
    let patch = |fields: Value| {
        let mut patch = with(with(fields, "apiVersion", json!("v1")), "kind", json!("Service"));
        patch["metadata"] = json!({ "name": "web" });
        json!({ "id": "edit", "patch": patch })
    };
    let sound_patch = || patch(json!({ "spec": {} }));
    let too_deep = (0..11).fold(map(), |inner, _| nested("g", json!([inner])));
    for (nodes, words) in [
        (
            json!([with(map(), "def", json!({}))]),
            "exactly one of template, ref, def, patch and graph",
        ),
        (
            json!([with(nested("g", json!([map()])), "includeWhen", json!(["${true}"]))]),
            "graph node cannot have includeWhen",
        ),
        (
            json!([with(sound_patch(), "readyWhen", json!(["${true}"]))]),
            "patch node cannot have readyWhen",
        ),
        (json!([patch(json!({}))]), "must set at least one field"),
        (json!([patch(json!({ "spec": {}, "status": {} }))]), "either status or other fields"),
        (
            json!([sound_patch(), config_map("b", json!({ "a": "${edit.kind}" }))]),
            "other than patches",
        ),
        (json!([config_map("b", json!({ "a": "${schema.kind}" }))]), "schema"),
        (json!([nested("g", json!([map(), map()]))]), r#"resource "g.map""#),
        (json!([nested("g", json!([{ "id": "a", "templte": {} }]))]), "unknown field `templte`"),
        (
            json!([nested("g", json!([map()])), config_map("b", json!({ "a": "${g.mapp.kind}" }))]),
            "did you mean `map`",
        ),
        (json!([nested("g", json!([config_map("a", json!({ "a": "${g.a.kind}" }))]))]), "cycle"),
        (json!([too_deep]), "limit of 10 levels"),
    ] {
        let faults = compile(nodes).map(drop).unwrap_err().to_string();
        assert!(faults.contains(words), "no {words:?} in: {faults}");
    }
}
