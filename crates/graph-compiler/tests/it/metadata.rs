//! Labels and annotations that mean something to the controller.

use serde_json::{Value, json};

use crate::support::{config_map, evaluation, fault, graph};

fn marked(section: &str, key: &str, value: &str) -> Value {
    let mut resource = config_map("a", json!({}));
    resource["template"]["metadata"][section] = json!({ key: value });
    json!({ "schema": { "spec": { "keep": "boolean" } }, "resources": [resource] })
}

#[test]
fn policies_and_adoption_reach_the_object_without_a_warning() {
    for (key, written, rendered) in [
        ("kro.run/deletion-policy", "Orphaned", "Orphaned"),
        ("kro.run/deletion-policy", "Delete", "Delete"),
        ("kro.run/deletion-policy", "${schema.spec.keep ? 'Orphaned' : 'Delete'}", "Orphaned"),
        ("fixpoint.dev/adopt", "true", "true"),
        ("fixpoint.dev/adopt", "${string(!schema.spec.keep)}", "false"),
    ] {
        let graph = graph(marked("annotations", key, written));
        assert_eq!(graph.warnings(), None);
        let objects = evaluation(&graph, json!({ "keep": true })).render(&graph.nodes()[0]);
        assert_eq!(objects.unwrap()[0]["metadata"]["annotations"][key], rendered);
    }
}

#[test]
fn a_misspelt_or_misplaced_instruction_is_a_fault() {
    for (section, key, value, explanation) in [
        ("annotations", "kro.run/deletion-policy", "Orphan", "must be Orphaned or Delete"),
        ("annotations", "kro.run/deletion-policy", "orphaned", "did you mean `Orphaned`?"),
        ("annotations", "kro.run/deletion-policy", "", "must be Orphaned or Delete"),
        ("annotations", "fixpoint.dev/deletion-policy", "Orphaned", "must be Orphan or Delete"),
        ("annotations", "fixpoint.dev/adopt", "yes", "must be true or false"),
        ("annotations", "kro.run/deletionPolicy", "Orphaned", "`kro.run/deletion-policy`?"),
        ("annotations", "fixpoint.dev/deletion-polcy", "Orphan", "`fixpoint.dev/deletion-policy`?"),
        ("annotations", "internal.kro.run/apply-order", "1", "reserved"),
        ("labels", "fixpoint.dev/deletion-policy", "Orphan", "move it to annotations"),
        ("labels", "kro.run/after", "x", "reserved"),
    ] {
        let fault = fault(marked(section, key, value)).to_string();
        assert!(fault.contains(key) && fault.contains(explanation), "{fault}");
    }
}

#[test]
fn an_annotation_of_the_author_under_kro_run_orders_resources_and_gives_a_warning() {
    let mut spec = marked("annotations", "kro.run/after", "${b.metadata.name}");
    spec["resources"].as_array_mut().unwrap().push(config_map("b", json!({})));
    let graph = graph(spec);
    assert_eq!(graph.node("a").unwrap().dependencies(), ["b"]);
    let warnings = graph.warnings().unwrap().to_string();
    let place = r#"resource "a": spec.resources[0].template.metadata.annotations["kro.run/after"]"#;
    assert!(warnings.starts_with(place), "{warnings}");
}
