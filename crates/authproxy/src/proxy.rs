//! An AuthProxyWorkload, parsed once for the many pods that it is checked against.

use jiff::Timestamp;
use reconcile_core::object::{Decode, DecodeError, Object};
use serde::Deserialize;

use crate::{
    api::AuthProxyWorkloadSpec,
    inject::{digest, names},
    select::Selection,
    stamp::Stamp,
    validate,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proxy {
    pub namespace: String,
    pub name: String,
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

/// The one field of the status that pods depend on. The rest may be huge.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recorded {
    default_image: Option<String>,
}

impl Decode for Proxy {
    fn decode(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self::read(object))
    }
}

impl Proxy {
    /// Never fails, so that one unreadable object stops nothing else and can itself still be deleted.
    pub fn read(object: &Object) -> Self {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name());
        let spec = object.spec::<AuthProxyWorkloadSpec>();
        let fatal_fault =
            spec.as_ref().map_or_else(|it| Some(it.to_string()), validate::fatal_fault);
        let spec = spec.unwrap_or_default();
        Self {
            namespace: namespace.into(),
            name: name.into(),
            container_name: names::container(namespace, name),
            generation: object.generation().unwrap_or(1),
            created: object.created().map_or(0, Timestamp::as_second),
            digest: digest::of_spec(&spec),
            deleted: object.deleted().map(|time| time.to_string()),
            selection: Selection::parse(&spec.workload_selector),
            recorded_image: object.status::<Recorded>().unwrap_or_default().default_image,
            spec,
            fatal_fault,
        }
    }

    pub fn selects_custom_kind(&self) -> bool {
        self.selection.as_ref().is_some_and(|selection| selection.kind.is_custom())
    }

    /// What it selects, unless it is being deleted.
    pub fn live_selection(&self) -> Option<&Selection> {
        self.selection.as_ref().filter(|_| self.deleted.is_none())
    }

    /// Whether `other` is another live AuthProxyWorkload that could select a pod that this one does.
    pub fn may_share_pods_with(&self, other: &Self) -> bool {
        let selections = self.selection.as_ref().zip(other.live_selection());
        self.name != other.name && selections.is_some_and(|(a, b)| a.may_overlap(b))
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
    pub fn example(name: &str, changes: &serde_json::Value) -> Self {
        let mut spec = serde_json::json!({
            "workloadSelector": {"kind": "Deployment", "name": "app"},
            "instances": [{"connectionString": "p:r:i", "portEnvName": format!("{}_PORT", name.to_uppercase())}],
        });
        json_patch::merge(&mut spec, changes);
        let metadata = serde_json::json!({"namespace": "ns", "name": name, "generation": 1, "creationTimestamp": "2025-01-01T00:00:00Z"});
        Self::read(&Object::new(serde_json::json!({"metadata": metadata, "spec": spec})))
    }
}
