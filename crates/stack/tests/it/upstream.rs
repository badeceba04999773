//! The CRDs and examples of the Pulumi Kubernetes Operator.

use std::path::{Path, PathBuf};

use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, parse_yaml};
use serde_json::{Value, json};

use crate::rig::{Rig, cluster, count, is_ready};

fn documents(folder: &str) -> Vec<Value> {
    fn files(path: &Path) -> Vec<PathBuf> {
        let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
        entries.flat_map(|entry| files(&entry.unwrap().path())).collect()
    }
    let root = std::env::var_os("FIXPOINT_UPSTREAM_DIR").expect("set FIXPOINT_UPSTREAM_DIR");
    let files = files(&Path::new(&root).join("pulumi-operator").join(folder));
    let texts: Vec<_> = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    // Some examples' Secrets hold placeholders that are not YAML.
    let documents = texts.iter().flat_map(|text| {
        text.split(
            "
---
",
        )
    });
    documents.filter(|text| !text.contains("<REDACTED")).flat_map(parse_yaml).collect()
}

fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, field)| contains(&whole[name], field)),
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| contains(&whole[index], item))
        }
        _ => whole == part,
    }
}

/// The places where `ours` would prune or refuse something that `theirs` takes.
fn narrower(ours: &Value, theirs: &Value, path: &str, found: &mut Vec<String>) {
    let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
    if ours.is_null()
        || (!ours["type"].is_null() && ours["type"] != theirs["type"])
        || !required(ours).iter().all(|name| required(theirs).contains(name))
        || (!ours["enum"].is_null() && ours["enum"] != theirs["enum"])
    {
        return found.push(path.to_owned());
    }
    if ours["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    for (name, field) in theirs["properties"].as_object().into_iter().flatten() {
        narrower(&ours["properties"][name], field, &format!("{path}.{name}"), found);
    }
    for inner in
        ["items", "additionalProperties"].into_iter().filter(|inner| theirs[inner].is_object())
    {
        narrower(&ours[inner], &theirs[inner], &format!("{path}[]"), found);
    }
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn our_crds_are_supersets() {
    let (ours, theirs, mut found) = (json!(stack::crds()), documents("crds"), Vec::new());
    assert_eq!(theirs.len(), 4);
    for theirs in theirs {
        let ours = ours
            .as_array()
            .unwrap()
            .iter()
            .find(|crd| crd["metadata"]["name"] == theirs["metadata"]["name"])
            .unwrap();
        assert_eq!(ours["spec"]["names"], theirs["spec"]["names"]);
        for (index, version) in theirs["spec"]["versions"].as_array().unwrap().iter().enumerate() {
            let own = &ours["spec"]["versions"][index];
            for field in ["name", "served", "storage", "subresources", "additionalPrinterColumns"] {
                assert_eq!(own[field], version[field]);
            }
            let schemas = [own, version].map(|version| &version["schema"]["openAPIV3Schema"]);
            narrower(
                schemas[0],
                schemas[1],
                &format!("{} {}", theirs["metadata"]["name"], version["name"]),
                &mut found,
            );
        }
    }
    assert_eq!(found, [""; 0]);
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn examples_are_accepted_with_no_field_pruned() {
    // No controller watches this namespace, so nothing that the examples name is contacted.
    let ns = cluster().await.namespace("examples").await;
    let ours = |object: &Value| {
        object["apiVersion"].as_str().is_some_and(|version| version.contains("pulumi.com/"))
    };
    let examples: Vec<_> = documents("examples").into_iter().filter(ours).collect();
    assert!(examples.len() >= 15, "{}", examples.len());
    for mut example in examples {
        example["metadata"]["namespace"] = ns.name().into();
        let stored = ns.apply(example.clone()).await;
        assert!(contains(&stored, &example), "{stored:#}\nlacks some of\n{example:#}");
    }
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn the_controller_waits_for_its_crds_and_then_takes_over_what_was_stored_under_upstreams() {
    let cluster = Cluster::start().await;
    for crd in documents("crds") {
        cluster.install_crd(crd).await;
    }
    let mut rig = Rig::spawn(cluster, Pulumi::install(), &[]).await;
    crate::take_over::synced_by_upstream(&rig).await;
    rig.controller.wait_for_log("it lacks fields of this release").await;
    assert_ne!(rig.controller.probe("/readyz").await, Some(200));
    for crd in stack::crds() {
        rig.cluster.install_crd(json!(crd)).await;
    }
    rig.controller.wait_until_ready().await;
    let stack = rig.until(|stack| stack["status"]["lastUpdate"]["fingerprint"].is_string()).await;
    assert!(is_ready(&stack) && rig.updates().await.is_empty());
    rig.request("again").await;
    assert_eq!((count(&rig.ready_after(1).await), rig.read("thing")), (1, "one".into()));
}
