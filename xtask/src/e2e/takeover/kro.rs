//! kro's examples that need nothing but Kubernetes.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::snapshot::{Allowance, CRD};
use super::{EDITED, Subject, entries, manifests};

const DEFINITION: &str = "ResourceGraphDefinition";

pub const SUBJECT: Subject = Subject {
    folder: "kro",
    groups,
    edit,
    is_controlled: |object| {
        object["metadata"]["labels"]["applyset.kubernetes.io/part-of"].is_string()
    },
    is_removed: |object| object["kind"] != DEFINITION,
    allowances: &[
        Allowance { kind: "", path: "/metadata/labels/kro.run~1kro-version" },
        Allowance { kind: "", path: "/metadata/annotations/applyset.kubernetes.io~1tooling" },
        Allowance { kind: "", path: "/status/fixpoint.dev~1receipts" },
        Allowance { kind: "", path: "/status/graphRevision" },
        Allowance { kind: "", path: "/status/targetGraphRevision" },
        Allowance { kind: "", path: "/metadata/annotations/fixpoint.dev~1dependencies" },
        Allowance { kind: "Deployment", path: "/annotations/deployment.kubernetes.io~1revision" },
        Allowance { kind: CRD, path: "/description" },
        Allowance { kind: CRD, path: "/x-kubernetes-preserve-unknown-fields" },
    ],
};

fn groups(examples: &Path) -> Result<Vec<Vec<Value>>> {
    let mut groups: Vec<Vec<Value>> = Vec::new();
    for folder in entries(&examples.join("kubernetes"))?.iter().filter(|it| it.is_dir()) {
        // A string that is seeded with a UID would differ between clusters.
        let example =
            json!(manifests(folder)?).to_string().replace("metadata.uid", "metadata.name");
        let example: Vec<Value> = serde_json::from_str(&example)?;
        let clashes = |taken: &Value| {
            example.iter().any(|it| it["metadata"]["name"] == taken["metadata"]["name"])
        };
        match groups.iter_mut().find(|group| !group.iter().any(clashes)) {
            Some(group) => group.extend(example),
            None => groups.push(example),
        }
    }
    for group in &mut groups {
        group.sort_by_key(|object| object["kind"] != DEFINITION);
    }
    Ok(groups)
}

/// Marks each template of a definition.
fn edit(mut object: Value) -> Option<Value> {
    (object["kind"] == DEFINITION).then_some(())?;
    for resource in object["spec"].get_mut("resources")?.as_array_mut()? {
        let metadata = &mut resource.get_mut("template")?["metadata"];
        // One that is an expression cannot take a key.
        let field = if metadata["labels"].is_string() { "annotations" } else { "labels" };
        if metadata[field].is_string() {
            metadata[field] = Value::Null;
        }
        metadata[field][EDITED] = "true".into();
    }
    Some(object)
}
