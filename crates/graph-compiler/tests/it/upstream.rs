//! kro's own CRD and examples.

use std::path::{Path, PathBuf};

use graph_compiler::{Catalog, Cause, DefinitionSpec, Options, compare_crds, compile};
use reconcile_testkit::{Cluster, parse_yaml};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::support::BUILTIN;

/// Examples that kro refuses too, with the fault: a bool as a node selector's value, and a misindented reference.
const FAULTY: [(&str, &str); 2] = [
    (
        "ollama-deployment.kro.run",
        "spec.resources[5].template.spec.template.spec.nodeSelector[\"nvidia.com/gpu\"]",
    ),
    ("gemmaontpuserver.kro.run", "spec.resources[0].externalRef.metadata"),
];

fn kro() -> PathBuf {
    let folder = std::env::var_os("FIXPOINT_UPSTREAM_DIR");
    assert!(
        folder.is_some(),
        "set FIXPOINT_UPSTREAM_DIR to the folder that holds upstream's files"
    );
    Path::new(&folder.unwrap()).join("kro")
}

fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    files.sort();
    files
}

/// The name and `spec` of every definition among the examples.
fn examples() -> Vec<(String, Value)> {
    let files = files(&kro().join("examples"));
    let documents =
        files.iter().flat_map(|file| parse_yaml(&std::fs::read_to_string(file).unwrap()));
    let definitions = documents.filter(|document| document["kind"] == "ResourceGraphDefinition");
    let examples: Vec<_> = definitions
        .map(|mut definition| {
            (definition["metadata"]["name"].as_str().unwrap().to_owned(), definition["spec"].take())
        })
        .collect();
    assert!(examples.len() > 20, "only {} definitions found", examples.len());
    examples
}

fn sound_examples() -> Vec<(String, Value)> {
    examples()
        .into_iter()
        .filter(|(name, _)| FAULTY.iter().all(|(faulty, _)| faulty != name))
        .collect()
}

fn read(spec: &Value) -> DefinitionSpec {
    serde_json::from_value(spec.clone()).unwrap()
}

/// The built-in kinds, those that the examples define, and schemaless stand-ins for the kinds of cloud providers.
fn catalog_for(examples: &[(String, Value)]) -> Catalog {
    let mut catalog = BUILTIN.clone();
    for gvk in examples
        .iter()
        .flat_map(|(_, spec)| read(spec).required_kinds())
        .filter(|gvk| BUILTIN.get(gvk).is_none())
    {
        let mut crd = reconcile_testkit::crd(&gvk.group, &gvk.kind);
        crd["spec"]["versions"] = json!([{ "name": gvk.version }]);
        catalog.insert_crd(&crd).unwrap();
    }
    for (_, spec) in examples {
        if let Ok(graph) = compile(&read(spec), &catalog, &Options::default()) {
            catalog.insert_crd(&graph.crd(None)).unwrap();
        }
    }
    catalog
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn a_sound_example_compiles_or_names_the_kinds_it_lacks() {
    let mut faults = Vec::new();
    for (name, spec) in examples() {
        let spec = read(&spec);
        let lacking: Vec<_> =
            spec.required_kinds().into_iter().filter(|gvk| BUILTIN.get(gvk).is_none()).collect();
        let Err(diagnostics) = compile(&spec, &BUILTIN, &Options::default()) else {
            assert_eq!(lacking, [], "{name}");
            continue;
        };
        assert_eq!(diagnostics.missing_kinds(), Vec::from_iter(&lacking), "{name}");
        let others =
            diagnostics.iter().filter(|fault| !matches!(fault.cause, Cause::MissingKind(_)));
        faults.extend(others.map(|fault| format!("{name}: {}", fault.path)));
    }
    assert_eq!(faults, FAULTY.map(|(name, path)| format!("{name}: {path}")));
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn given_its_kinds_an_example_yields_a_crd_that_the_api_server_stores_unchanged() {
    let cluster = Cluster::shared().await;
    let examples = sound_examples();
    let catalog = catalog_for(&examples);
    for (number, (name, spec)) in examples.iter().enumerate() {
        let mut spec = read(spec);
        // Several examples define the same kind.
        spec.schema.group = format!("example{number}.example.com");
        let graph = compile(&spec, &catalog, &Options::default())
            .map_err(|faults| format!("{name}: {faults}"));
        let desired = graph.unwrap().crd(None);
        assert!(!compare_crds(&cluster.apply(desired.clone()).await, &desired).changed, "{name}");
    }
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn an_example_survives_a_round_trip() {
    for (name, mut spec) in sound_examples() {
        let written = json!(read(&spec));
        spec.as_object_mut().unwrap().retain(|_, value| *value != json!([]));
        let schema = spec["schema"].as_object_mut().unwrap();
        schema.retain(|_, value| !value.is_null());
        schema.entry("group").or_insert(json!("kro.run"));
        schema.entry("scope").or_insert(json!("Namespaced"));
        assert_eq!(written, spec, "{name}");
    }
}

/// What a schema demands, as comparable lines. Rules are compared by their messages.
fn demands(path: &str, schema: &Value, lines: &mut Vec<String>) {
    for (keyword, value) in schema.as_object().unwrap() {
        match (keyword.as_str(), value) {
            ("description" | "title" | "nullable" | "$schema", _) => {}
            ("properties", Value::Object(fields)) => {
                for (name, field) in fields {
                    demands(&format!("{path}.{name}"), field, lines);
                }
            }
            ("items" | "additionalProperties", _) => demands(&format!("{path}[]"), value, lines),
            ("required", Value::Array(names)) => {
                lines.extend(names.iter().map(|name| format!("{path} requires {name}")));
            }
            ("x-kubernetes-validations", Value::Array(rules)) => {
                lines.extend(rules.iter().map(|rule| format!("{path} checks {}", rule["message"])));
            }
            _ => lines.push(format!("{path} {keyword} {value}")),
        }
    }
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn our_schema_of_a_definition_demands_what_that_of_kro_does() {
    let crd = parse_yaml(
        &std::fs::read_to_string(kro().join("crds/kro.run_resourcegraphdefinitions.yaml")).unwrap(),
    )
    .remove(0);
    let generator = SchemaSettings::openapi3()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let ours = generator.into_root_schema_for::<DefinitionSpec>().to_value();
    let [mut theirs, mut ours] =
        [&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], &ours]
            .map(|schema| {
                let mut lines = Vec::new();
                demands("spec", schema, &mut lines);
                lines.sort();
                lines
            });
    // It has a default, so it is never missing.
    theirs.retain(|line| line != "spec.schema requires \"scope\"");
    // These are newer than that CRD, or our own.
    let added = ["spec.rollout", "spec.serviceAccount", "spec.schema.previousVersions"];
    ours.retain(|line| !added.iter().any(|field| line.starts_with(field)));
    // The version can move forward, so its rule needs `previousVersions`, and a bound for its cost.
    theirs.retain(|line| line != "spec.schema.apiVersion checks \"apiVersion is immutable\"");
    theirs.push("spec.schema.apiVersion maxLength 63".to_owned());
    theirs.push(
        "spec.schema checks \"apiVersion is immutable, unless previousVersions lists the old one\""
            .to_owned(),
    );
    theirs.sort();
    assert_eq!(ours, theirs);
}
