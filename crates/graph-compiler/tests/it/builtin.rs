//! The built-in kinds, against a real API server.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use graph_compiler::{Gvk, KindError, KindInfo};
use reconcile_testkit::{Cluster, eventually};
use serde_json::{Map, Value, json};

use crate::support::BUILTIN;

const DATA_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/kubernetes.json.gz");
const UPDATE: &str = "FIXPOINT_UPDATE_BUILTIN_KINDS";

async fn get(cluster: &Cluster, path: &str) -> Value {
    let client = cluster.client();
    let request = || client.request(http::Request::get(path).body(Vec::new()).unwrap());
    eventually(path, request).await
}

/// The paths of the group versions that no CRD added.
async fn builtin_group_versions(cluster: &Cluster) -> Vec<(String, String)> {
    let mut found = vec![("v1".to_owned(), "/api/v1".to_owned())];
    for group in get(cluster, "/apis").await["groups"].as_array().unwrap() {
        let name = group["name"].as_str().unwrap();
        if !name.contains('.') || name.ends_with(".k8s.io") {
            let versions = group["versions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|v| v["groupVersion"].as_str().unwrap());
            found.extend(versions.map(|version| (version.to_owned(), format!("/apis/{version}"))));
        }
    }
    found.sort();
    found
}

/// Keeps the keywords that give a schema its shape.
fn shape(schema: &Value) -> Value {
    let keep = |(keyword, value): (&String, &Value)| {
        let kept = match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.iter().map(|(name, field)| (name.clone(), shape(field))).collect()
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => parts.iter().map(shape).collect(),
            ("items" | "additionalProperties", _) => shape(value),
            ("$ref" | "type" | "format", _) => value.clone(),
            (name, _)
                if name.starts_with("x-kubernetes-")
                    && !name.contains("patch")
                    && !name.ends_with("-kind") =>
            {
                value.clone()
            }
            _ => return None,
        };
        Some((keyword.clone(), kept))
    };
    schema
        .as_object()
        .map_or_else(|| schema.clone(), |keywords| keywords.iter().filter_map(keep).collect())
}

#[tokio::test]
async fn the_data_file_matches_the_api_server() {
    let cluster = Cluster::shared().await;
    let (mut kinds, mut schemas, mut served) = (Vec::new(), Map::new(), Vec::new());
    for (api_version, path) in builtin_group_versions(&cluster).await {
        let document = get(&cluster, &format!("/openapi/v3{path}")).await;
        let components = document["components"]["schemas"].as_object().unwrap();
        schemas.extend(components.iter().map(|(name, schema)| (name.clone(), shape(schema))));
        for resource in get(&cluster, &path).await["resources"].as_array().unwrap() {
            let (plural, namespaced) =
                (resource["name"].as_str().unwrap(), resource["namespaced"] == true);
            if plural.contains('/') {
                continue;
            }
            let gvk = Gvk::parse(&api_version, resource["kind"].as_str().unwrap()).unwrap();
            let tags = json!([{ "group": gvk.group, "version": gvk.version, "kind": gvk.kind }]);
            let (schema, _) = components
                .iter()
                .find(|(_, s)| s["x-kubernetes-group-version-kind"] == tags)
                .unwrap();
            kinds.push(json!({
                "group": gvk.group, "version": gvk.version, "name": gvk.kind,
                "plural": plural, "namespaced": namespaced, "schema": schema,
            }));
            served.push(KindInfo::from_openapi(&document, gvk, plural, namespaced).unwrap());
        }
    }
    kinds.sort_by_key(ToString::to_string);
    let fresh = json!({ "kinds": kinds, "schemas": schemas }).to_string();

    let mut stored = String::new();
    GzDecoder::new(&std::fs::read(DATA_FILE).unwrap()[..]).read_to_string(&mut stored).unwrap();
    if stored != fresh && std::env::var_os(UPDATE).is_some() {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(fresh.as_bytes()).unwrap();
        std::fs::write(DATA_FILE, encoder.finish().unwrap()).unwrap();
    }
    let is_fresh = stored == fresh;
    assert!(
        is_fresh,
        "{DATA_FILE} was stale; run this test with {UPDATE}=1 to rewrite it, then run it again"
    );

    assert_eq!(BUILTIN.kinds().count(), served.len());
    for kind in served {
        let is_same = BUILTIN.get(&kind.gvk) == Some(&kind);
        assert!(is_same, "{} reads differently from the data file and from the server", kind.gvk);
    }
}

#[test]
fn a_custom_resource_has_the_metadata_of_a_built_in_one() {
    let custom =
        KindInfo::from_crd(&reconcile_testkit::crd("example.com", "Widget"), "v1").unwrap();
    let pod = BUILTIN.get(&Gvk::new("", "v1", "Pod")).unwrap();
    let types = |kind: &KindInfo| {
        graph_cel::Type::from_schema(kind.schema.property("metadata").unwrap()).status_schema()
    };
    assert_eq!(types(&custom), types(pod));
}

#[test]
fn an_unreadable_kind_says_what_is_missing() {
    let gvk = Gvk::new("example.com", "v2", "Widget");
    let crd = reconcile_testkit::crd("example.com", "Widget");
    assert_eq!(KindInfo::from_crd(&crd, "v2"), Err(KindError::NotServed(gvk.clone())));
    assert_eq!(KindInfo::from_crd(&json!(7), "v1"), Err(KindError::MalformedCrd("spec.group")));
    assert_eq!(
        KindInfo::from_openapi(&json!({}), gvk.clone(), "widgets", true),
        Err(KindError::NotDescribed(gvk))
    );
}
