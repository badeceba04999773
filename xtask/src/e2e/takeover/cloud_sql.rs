//! The Cloud SQL operator's examples. It refuses those that are not over TCP.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::snapshot::Allowance;
use super::{EDITED, Subject, entries, manifests};

const KIND: &str = "AuthProxyWorkload";

pub const SUBJECT: Subject = Subject {
    folder: "cloud-sql-operator",
    groups,
    edit,
    is_controlled: |object| object["kind"] == "Pod" && object["spec"].to_string().contains("csql-"),
    is_removed: |object| object["kind"] == KIND,
    allowances: &[
        Allowance { kind: KIND, path: "/refreshStrategy" },
        Allowance { kind: "Pod", path: "/initContainers/0/securityContext/capabilities" },
        Allowance { kind: "Pod", path: "/initContainers/0/securityContext/seccompProfile" },
        Allowance { kind: "Pod", path: "/initContainers/0/lifecycle" },
        Allowance { kind: "Pod", path: "/annotations/fixpoint.dev~1proxies" },
    ],
};

/// The examples share their names, so each gets a namespace.
fn groups(examples: &Path) -> Result<Vec<Vec<Value>>> {
    let mut group = Vec::new();
    for file in entries(examples)? {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        if name.ends_with("-tcp") {
            group.push(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
            for mut object in manifests(&file)? {
                object["metadata"]["namespace"] = name.as_ref().into();
                group.push(object);
            }
        }
    }
    // Ours leaves alone a workload that is born with its proxy, so have both roll.
    group.sort_by_key(|object| object["kind"] == KIND);
    Ok(Vec::from_iter((!group.is_empty()).then_some(group)))
}

fn edit(mut object: Value) -> Option<Value> {
    (object["kind"] == KIND).then_some(())?;
    *object.pointer_mut("/spec/instances/0/connectionString")? =
        format!("project:region:{EDITED}").into();
    Some(object)
}
