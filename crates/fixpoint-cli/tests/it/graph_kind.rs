//! The offline commands, on a Graph.

use crate::support::graph;

const NOTES: &str = r"
apiVersion: kro.run/v1alpha1
kind: Graph
metadata: {name: notes, namespace: shop}
spec:
  nodes:
  - id: input
    def: {topics: [tea, cake]}
  - id: inner
    graph:
      nodes:
      - id: notes
        forEach: [{topic: '${input.topics}'}]
        template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${topic}'}}
  - id: mark
    patch: {apiVersion: v1, kind: Service, metadata: {name: web, labels: {notes: '${string(size(inner.notes))}'}}}
";

#[test]
fn a_graph_is_validated_rendered_and_drawn() {
    assert_eq!(graph("validate", NOTES).exits(0).out, "Graph notes is valid\n");
    let rendered = graph("render -o json", NOTES).exits(0);
    rendered.says(r#""labels":{"notes":"2"}"#);
    let names: Vec<_> =
        rendered.objects().iter().map(|it| it["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["tea", "cake"]);
    let drawing = graph("diagram", NOTES).exits(0).out;
    assert!(
        drawing.contains("patch of Service") && drawing.matches("-->").count() == 3,
        "{drawing}"
    );
    assert!(graph("diagram -o html", NOTES).exits(0).out.contains("<h1>notes</h1>"));
    graph("crd", NOTES).exits(1).says("a Graph has no CRD");
}

#[test]
fn a_fault_in_a_nested_node_is_shown_where_it_is_written() {
    graph("validate --short", NOTES.replace("${topic}", "${topik}"))
        .exits(1)
        .says(":14:")
        .says("`topic`");
    graph("validate", NOTES.replace("kind: Graph", "kind: Grahp")).exits(1).says("kind `Graph`");
}
