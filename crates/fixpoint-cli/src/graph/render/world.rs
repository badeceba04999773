//! What is known about the objects that exist.

use std::collections::BTreeMap;

use anyhow::Result;
use graph_compiler::{KindInfo, Reference};
use serde::Deserialize;
use serde_json::Value;

use crate::{graph::cluster::Cluster, input::Document};

pub struct World<'a> {
    /// These win over the cluster's.
    pub observed: &'a [Document],
    /// Whether files were given, even empty ones.
    pub is_told: bool,
    pub cluster: Option<&'a Cluster>,
    /// Of the instance, and of observed objects that name none.
    pub namespace: &'a str,
}

impl World<'_> {
    /// Whether finding nothing means that there is nothing.
    pub fn is_known(&self) -> bool {
        self.is_told || self.cluster.is_some()
    }

    pub fn find(&self, kind: &KindInfo, wanted: &Reference) -> Result<Vec<Value>> {
        let of_kind = self.observed.iter().filter(|document| document.gvk == kind.gvk);
        let mut found = BTreeMap::new();
        let mut add = |object: Value| {
            let identity = ["namespace", "name"].map(|key| object["metadata"][key].to_string());
            found.insert(identity, object);
        };
        if let Some(cluster) = self.cluster {
            cluster.find(kind, wanted)?.into_iter().for_each(&mut add);
        }
        for document in of_kind.filter(|document| self.is_wanted(document, wanted)) {
            let mut object = Value::clone(&document.value);
            if let Some(Value::Object(metadata)) = object.get_mut("metadata")
                && kind.namespaced
            {
                metadata.entry("namespace").or_insert_with(|| self.namespace.into());
            }
            add(object);
        }
        Ok(found.into_values().collect())
    }

    fn is_wanted(&self, document: &Document, wanted: &Reference) -> bool {
        let metadata = &document.value["metadata"];
        let (Reference::Named { namespace, .. } | Reference::Selected { namespace, .. }) = wanted;
        let own = metadata["namespace"].as_str().unwrap_or(self.namespace);
        namespace.as_ref().is_none_or(|namespace| namespace == own)
            && match wanted {
                Reference::Named { name, .. } => document.name() == name,
                Reference::Selected { selector, .. } => {
                    selector.matches(&<_>::deserialize(&metadata["labels"]).unwrap_or_default())
                }
            }
    }
}

/// Approximates an apply: what the manifest sets wins, and the live object keeps the rest.
pub fn overlay(live: &mut Value, manifest: &Value) {
    match (live, manifest) {
        (_, Value::Null) => {}
        (Value::Object(live), Value::Object(manifest)) => {
            for (key, value) in manifest {
                overlay(live.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(live), Value::Array(manifest)) if live.len() == manifest.len() => {
            for (live, item) in live.iter_mut().zip(manifest) {
                if live["name"] != item["name"] {
                    *live = Value::Null;
                }
                overlay(live, item);
            }
        }
        (live, _) => live.clone_from(manifest),
    }
}
