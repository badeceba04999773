//! doplane's own CRDs and examples.

use std::{env, fs, path::PathBuf};

use reconcile_testkit::{Cluster, parse_yaml};
use serde_json::{Value, json};

use crate::world::install_crds;

fn documents(folder: &str) -> Vec<Value> {
    let root =
        env::var_os("FIXPOINT_UPSTREAM_DIR").unwrap_or_else(|| panic!("set FIXPOINT_UPSTREAM_DIR"));
    let mut files: Vec<_> = fs::read_dir(PathBuf::from(root).join("doplane").join(folder))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    files.sort();
    files.iter().flat_map(|file| parse_yaml(&fs::read_to_string(file).unwrap())).collect()
}

/// Fails unless everything in `theirs` is in `ours`, apart from the keys in `ignored`.
fn assert_within(theirs: &Value, ours: &Value, ignored: &[&str], at: &str) {
    match theirs {
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(key, _)| !ignored.contains(&key.as_str())) {
                assert_within(field, &ours[key], ignored, &format!("{at}.{key}"));
            }
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                assert_within(item, &ours[index], ignored, &format!("{at}[{index}]"));
            }
        }
        Value::Number(number) => assert_eq!(number.as_f64(), ours.as_f64(), "{at}"),
        _ => assert_eq!(theirs, ours, "{at}"),
    }
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn our_crds_have_every_field_column_default_and_rule_of_theirs() {
    let (theirs, ours) = (documents("crds"), doresource::api::crds());
    let is_shared =
        |name: &Option<String>| theirs.iter().any(|it| it["metadata"]["name"] == json!(name));
    let added = ours.iter().filter(|crd| !is_shared(&crd.metadata.name));
    assert_eq!(added.map(|crd| &crd.spec.names.kind).collect::<Vec<_>>(), ["DoPreview"]);
    for crd in theirs {
        let name = crd["metadata"]["name"].as_str().unwrap();
        let mut ours = json!(ours.iter().find(|ours| ours.metadata.name.as_deref() == Some(name)));
        // Every object has these, whatever its schema says.
        for (field, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")]
        {
            ours["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][field] =
                json!({"type": kind});
        }
        // We put the rule that revisions are immutable on the spec.
        let root = &mut ours["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        if root["properties"]["spec"]["x-kubernetes-validations"][0]["rule"] == "self == oldSelf" {
            root["x-kubernetes-validations"] = json!([{"rule": "self.spec == oldSelf.spec", "message": "revisions are immutable"}]);
        }
        assert_within(
            &crd["spec"],
            &ours["spec"],
            &["description", "conditions", "listKind"],
            name,
        );
    }
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn their_examples_are_accepted_with_no_field_pruned() {
    let cluster = Cluster::start().await;
    // Theirs first, as in an upgrade.
    for crd in documents("crds") {
        cluster.install_crd(crd).await;
    }
    install_crds(&cluster).await;
    let ns = cluster.namespace("examples").await;
    let examples: Vec<_> = documents("examples")
        .into_iter()
        .filter(|example| example["apiVersion"] == "do.pulumi.com/v1alpha1")
        .collect();
    assert!(examples.len() > 20);
    for example in examples {
        let stored = ns.apply(example.clone()).await;
        assert_within(&example, &stored, &[], &example["metadata"].to_string());
    }
}
