//! An AuthProxyWorkload, parsed once for the many pods that it is checked against.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::AuthProxyWorkloadSpec,
    inject::{digest, names},
    select::Selection,
    stamp::Stamp,
    validate,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proxy {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// In seconds since 1970.
    pub created: i64,
    /// Its `deletionTimestamp`.
    pub deleted: Option<String>,
    pub spec: AuthProxyWorkloadSpec,
    /// Of the proxy that the spec describes.
    pub digest: String,
    /// `None` if its selector is invalid.
    pub selection: Option<Selection>,
    pub container_name: String,
    /// Its `status.defaultImage`.
    pub recorded_image: Option<String>,
    /// Why it can be put in no pod.
    pub fatal_fault: Option<String>,
}

impl Proxy {
    /// Never fails, so that one unreadable object stops nothing else and can itself still be deleted.
    pub fn read(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &object["metadata"];
        let name = text(&metadata["name"]).unwrap_or_default();
        let (spec, fatal_fault) = match AuthProxyWorkloadSpec::deserialize(&object["spec"]) {
            Ok(spec) => {
                let fault = validate::fatal_fault(&spec);
                (spec, fault)
            }
            Err(error) => (AuthProxyWorkloadSpec::default(), Some(format!("spec: {error}"))),
        };
        Self {
            container_name: names::container(
                metadata["namespace"].as_str().unwrap_or_default(),
                &name,
            ),
            uid: text(&metadata["uid"]).unwrap_or_default(),
            generation: metadata["generation"].as_i64().unwrap_or(1),
            created: crate::json::created(object),
            digest: digest::of_spec(&spec),
            deleted: text(&metadata["deletionTimestamp"]),
            selection: Selection::parse(&spec.workload_selector),
            recorded_image: text(&object["status"]["defaultImage"]),
            name,
            spec,
            fatal_fault,
        }
    }

    /// What it selects, unless it is being deleted.
    pub fn live_selection(&self) -> Option<&Selection> {
        self.selection.as_ref().filter(|_| self.deleted.is_none())
    }

    /// Whether `other` is another live AuthProxyWorkload that could select a pod that this one does.
    pub fn may_share_pods_with(&self, other: &Self) -> bool {
        self.name != other.name
            && self
                .selection
                .as_ref()
                .zip(other.live_selection())
                .is_some_and(|(a, b)| a.may_overlap(b))
    }

    /// Whether its spec holds a whole container, in place of the generated one.
    pub fn supplies_container(&self) -> bool {
        self.spec.settings().container.is_some()
    }

    /// Whether its stamp names the default image.
    pub fn uses_default_image(&self) -> bool {
        self.spec.settings().image.is_empty()
    }

    /// What a template gets besides the stamp, where that alone would not roll it.
    pub fn mark(&self) -> String {
        crate::stamp::mark(self.created, &self.digest)
    }

    pub fn stamp<'a>(&'a self, default_image: &'a str) -> Stamp<'a> {
        let default_image = if self.uses_default_image() { default_image } else { "" };
        Stamp { generation: self.generation, deleted: self.deleted.as_deref(), default_image }
    }
}

#[cfg(test)]
impl Proxy {
    /// One in namespace `ns` that selects Deployment `app`, with `changes` merged into its spec.
    pub fn example(name: &str, changes: &Value) -> Self {
        let mut spec = serde_json::json!({
            "workloadSelector": {"kind": "Deployment", "name": "app"},
            "instances": [{"connectionString": "p:r:i", "portEnvName": format!("{}_PORT", name.to_uppercase())}],
        });
        json_patch::merge(&mut spec, changes);
        Self::read(
            &serde_json::json!({"metadata": {"namespace": "ns", "name": name, "generation": 1, "creationTimestamp": "2025-01-01T00:00:00Z"}, "spec": spec}),
        )
    }
}
