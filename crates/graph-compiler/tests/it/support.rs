//! Short ways to write a definition and run it.

use std::sync::{Arc, LazyLock};

use graph_compiler::{
    Catalog, DefinitionSpec, Diagnostic, Diagnostics, Evaluation, Graph, Options, compile,
};
use serde_json::{Value, json};

pub static BUILTIN: LazyLock<Catalog> = LazyLock::new(Catalog::builtin);

pub fn yaml(text: &str) -> Value {
    reconcile_testkit::parse_yaml(text).remove(0)
}

/// A definition of kind `App`, unless it names its own.
pub fn definition(mut spec: Value) -> DefinitionSpec {
    for (key, default) in [("apiVersion", "v1"), ("kind", "App")] {
        if spec["schema"][key].is_null() {
            spec["schema"][key] = json!(default);
        }
    }
    serde_json::from_value(spec).unwrap()
}

/// A resource whose template is a ConfigMap named after its id.
pub fn config_map(id: &str, data: Value) -> Value {
    let mut template =
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": id } });
    template["data"] = data;
    json!({ "id": id, "template": template })
}

pub fn with(mut value: Value, key: &str, entry: Value) -> Value {
    value[key] = entry;
    value
}

pub fn try_compile(spec: Value) -> Result<Arc<Graph>, Diagnostics> {
    let mut options = Options::default();
    options.allow_omit = true;
    compile(&definition(spec), &BUILTIN, &options).map(Arc::new)
}

#[track_caller]
pub fn graph(spec: Value) -> Arc<Graph> {
    try_compile(spec).map_err(|faults| faults.to_string()).unwrap()
}

/// The fault of a definition that has exactly one.
#[track_caller]
pub fn fault(spec: Value) -> Diagnostic {
    let faults = try_compile(spec).map(drop).unwrap_err();
    assert_eq!(faults.len(), 1, "{faults}");
    faults[0].clone()
}

/// A pass over the instance `demo/app`.
pub fn evaluation(graph: &Arc<Graph>, spec: Value) -> Evaluation {
    let instance = with(
        json!({ "metadata": { "name": "app", "namespace": "demo" }, "status": {} }),
        "spec",
        spec,
    );
    Evaluation::new(Arc::clone(graph), Arc::new(instance))
}

/// Renders a node and observes the result as live, with `status` on each object.
#[track_caller]
pub fn apply(evaluation: &mut Evaluation, graph: &Graph, id: &str, status: &Value) -> Vec<Value> {
    let node = graph.node(id).unwrap();
    let objects = evaluation.render(node).unwrap();
    evaluation.observe(
        node,
        objects
            .iter()
            .map(|object| Arc::new(with(object.clone(), "status", status.clone())))
            .collect(),
    );
    objects
}

/// The schema of an instance's `spec` or `status` in the generated CRD.
pub fn section(graph: &Graph, name: &str) -> Value {
    graph.crd(None)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][name].take()
}
