//! What an instance must remember, since no child shows it: its finished Jobs, and its patches.
//!
//! Both are kept twice. `kubectl replace` wipes the annotations, and a restore drops the status.

use std::collections::{BTreeMap, BTreeSet};

use reconcile_core::object::Object;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{patch::manager_prefix, run_once::Run};
use crate::{api::Contribution, names::annotation};

const VERSION: &str = "v1:";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// By the digest of what ran.
    pub finished: BTreeMap<String, Run>,
    pub patches: BTreeSet<Contribution>,
}

/// A contribution without its field names, as annotations have little room.
type Row = [String; 6];

impl Ledger {
    pub fn of(instance: &Object) -> Self {
        #[derive(Default, Deserialize)]
        struct Jobs {
            #[serde(rename = "fixpoint.dev/finished-jobs")]
            text: String,
        }
        #[derive(Default, Deserialize)]
        struct Patches {
            contributions: BTreeSet<Contribution>,
        }
        let annotation = |key| instance.annotation(key).unwrap_or_default();
        let mut finished: BTreeMap<String, Run> = decode(annotation(annotation::FINISHED_JOBS));
        finished.append(&mut decode(&instance.status::<Jobs>().unwrap_or_default().text));
        let mut patches = BTreeSet::new();
        // An instance's status is its author's, and may hold anything.
        if crate::api::is_graph(&instance.group_kind()) {
            patches = instance.status::<Patches>().unwrap_or_default().contributions;
            // A copy brings along the annotation of its original.
            let (rows, ours) =
                (decode::<Vec<Row>>(annotation(annotation::PATCHES)), manager_prefix(instance));
            patches.extend(
                rows.into_iter().map(from_row).filter(|it| it.field_manager.starts_with(&ours)),
            );
        }
        Self { finished, patches }
    }

    /// The value for the annotation, and the status field, [`annotation::FINISHED_JOBS`].
    pub fn finished_text(&self) -> Option<String> {
        encode(&self.finished).filter(|_| !self.finished.is_empty())
    }

    pub fn patches_text(&self) -> Option<String> {
        let rows: Vec<Row> = self.patches.iter().cloned().map(into_row).collect();
        encode(&rows).filter(|_| !rows.is_empty())
    }
}

fn into_row(it: Contribution) -> Row {
    [it.api_version, it.kind, it.namespace, it.name, it.subresource, it.field_manager]
}

fn from_row([api_version, kind, namespace, name, subresource, field_manager]: Row) -> Contribution {
    Contribution { api_version, kind, namespace, name, subresource, field_manager }
}

fn encode(value: &impl Serialize) -> Option<String> {
    Some(format!("{VERSION}{}", serde_json::to_string(value).ok()?))
}

fn decode<T: DeserializeOwned + Default>(text: &str) -> T {
    text.strip_prefix(VERSION).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn version_1_reads_back_from_the_annotations_or_the_status_alone() {
        let jobs = r#"v1:{"d":{"job":"ns/a","uid":"u","status":{"succeeded":1}}}"#;
        let manager = manager_prefix(&Object::new(json!({})));
        let patches = &*format!(r#"v1:[["v1","ConfigMap","ns","b","","{manager}node"]]"#);
        let graph = |metadata, status| {
            let graph = json!({"apiVersion": "kro.run/v1alpha1", "kind": "Graph", "metadata": metadata, "status": status});
            Ledger::of(&Object::new(graph))
        };
        let annotations = json!({annotation::FINISHED_JOBS: jobs, annotation::PATCHES: patches});
        let ledger = graph(json!({"annotations": annotations}), json!({}));
        assert_eq!(
            [ledger.finished_text().unwrap(), ledger.patches_text().unwrap()],
            [jobs, patches]
        );
        let status = json!({annotation::FINISHED_JOBS: jobs, "contributions": ledger.patches});
        assert_eq!(graph(json!({}), status), ledger);
    }
}
