//! The examples in `docs/definitions.md`.

use serde_json::json;

use crate::support::{apply, evaluation, graph, yaml};

#[test]
fn every_example_in_the_manual_works() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/definitions.md"))
            .unwrap();
    let blocks: Vec<_> = manual
        .split("```yaml\n")
        .skip(1)
        .map(|rest| yaml(rest.split("```").next().unwrap()))
        .collect();
    let (site, fragments) = blocks.split_first().unwrap();

    let site = graph(site["spec"].clone());
    let mut pass = evaluation(&site, json!({ "image": "nginx", "replicas": 2, "exposed": true }));
    apply(&mut pass, &site, "web", &json!({ "availableReplicas": 2 }));
    assert_eq!(
        apply(&mut pass, &site, "service", &json!({}))[0]["spec"]["selector"],
        json!({ "site": "app" })
    );

    let fields =
        json!({ "spec": { "regions": "[]string", "shards": "integer", "team": "string" } });
    for fragment in fragments {
        graph(if fragment.is_array() {
            json!({ "schema": fields, "resources": fragment })
        } else if fragment["schema"].is_object() {
            fragment.clone()
        } else if fragment["spec"]["serviceAccountName"].is_string() {
            let mut spec = fragment["spec"].clone();
            spec["schema"] = fields.clone();
            spec
        } else {
            json!({ "schema": fragment })
        });
    }
}
