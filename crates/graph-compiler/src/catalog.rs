//! The kinds that a definition may use, with their schemas.

use std::{collections::BTreeMap, sync::LazyLock};

use graph_cel::Schema;
use serde_json::{Value, json};

use crate::{Gvk, json::items};

/// The `metadata` of any object. A CRD leaves it out of its schema.
static OBJECT_META: LazyLock<Schema> = LazyLock::new(|| {
    let [text, integer, flag] =
        ["string", "integer", "boolean"].map(|name| json!({ "type": name }));
    let time = json!({ "type": "string", "format": "date-time" });
    let texts = json!({ "type": "object", "additionalProperties": text });
    let list_of = |properties| json!({ "type": "array", "items": { "type": "object", "properties": properties } });
    let owners = list_of(json!({
        "apiVersion": text, "kind": text, "name": text, "uid": text, "controller": flag, "blockOwnerDeletion": flag,
    }));
    let managers = list_of(json!({
        "apiVersion": text, "fieldsType": text, "fieldsV1": { "type": "object" }, "manager": text, "operation": text,
        "subresource": text, "time": time,
    }));
    Schema::from_openapi(&json!({
        "type": "object",
        "properties": {
            "name": text, "generateName": text, "namespace": text, "uid": text, "resourceVersion": text,
            "selfLink": text, "generation": integer, "creationTimestamp": time, "deletionTimestamp": time,
            "deletionGracePeriodSeconds": integer, "labels": texts, "annotations": texts,
            "finalizers": { "type": "array", "items": text, "x-kubernetes-list-type": "set" },
            "ownerReferences": owners, "managedFields": managers,
        },
    }))
});

/// A kind and its schema. Clones share the schema, and `==` compares it too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KindInfo {
    /// The kind.
    pub gvk: Gvk,
    /// The resource's name in URLs, such as `deployments`.
    pub plural: String,
    /// Whether objects live in a namespace.
    pub namespaced: bool,
    /// The shape of a whole object.
    pub schema: Schema,
}

/// Why a kind could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KindError {
    /// A CRD lacks this field.
    #[error("the CRD has no {0}")]
    MalformedCrd(&'static str),
    /// A CRD does not serve this version.
    #[error("the CRD does not serve {0}")]
    NotServed(Gvk),
    /// An OpenAPI document has no schema for the kind. The API server publishes a new CRD's schema after a delay.
    #[error("the OpenAPI document does not describe {0}")]
    NotDescribed(Gvk),
}

impl KindInfo {
    /// Reads one version of an `apiextensions.k8s.io/v1` CRD.
    ///
    /// # Errors
    ///
    /// The CRD lacks its group or names, or does not serve the version.
    pub fn from_crd(crd: &Value, version: &str) -> Result<Self, KindError> {
        let spec = &crd["spec"];
        let group = spec["group"].as_str().ok_or(KindError::MalformedCrd("spec.group"))?;
        let kind =
            spec["names"]["kind"].as_str().ok_or(KindError::MalformedCrd("spec.names.kind"))?;
        let plural =
            spec["names"]["plural"].as_str().ok_or(KindError::MalformedCrd("spec.names.plural"))?;
        let gvk = Gvk::new(group, version, kind);
        let Some(served) = served_versions(crd).find(|served| served["name"] == version) else {
            return Err(KindError::NotServed(gvk));
        };
        let root = &served["schema"]["openAPIV3Schema"];
        let open = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        let schema = object_schema(if root["type"] == "object" { root } else { &open });
        Ok(Self { gvk, plural: plural.to_owned(), namespaced: spec["scope"] != "Cluster", schema })
    }

    /// Reads a kind from the document at `/openapi/v3/apis/GROUP/VERSION`, or `/openapi/v3/api/v1`. Discovery gives
    /// `plural` and `namespaced`. Nothing of the document is retained.
    ///
    /// # Errors
    ///
    /// The document does not describe the kind.
    pub fn from_openapi(
        document: &Value,
        gvk: Gvk,
        plural: &str,
        namespaced: bool,
    ) -> Result<Self, KindError> {
        let is_wanted = |tag: &Value| {
            tag["group"] == *gvk.group && tag["version"] == *gvk.version && tag["kind"] == *gvk.kind
        };
        let schema = document["components"]["schemas"].as_object().and_then(|components| {
            let mut schemas = components.values();
            let root = schemas.find(|schema| {
                items(&schema["x-kubernetes-group-version-kind"]).iter().any(is_wanted)
            })?;
            Some(Schema::from_openapi_with(root, components))
        });
        match schema {
            Some(schema) => Ok(Self { gvk, plural: plural.to_owned(), namespaced, schema }),
            None => Err(KindError::NotDescribed(gvk)),
        }
    }
}

/// The schema of a custom resource, with the three fields that every object has.
pub(crate) fn object_schema(root: &Value) -> Schema {
    let text = Schema::from_openapi(&json!({ "type": "string" }));
    Schema::from_openapi(root)
        .with_property("apiVersion", text.clone())
        .with_property("kind", text)
        .with_property("metadata", OBJECT_META.clone())
}

fn served_versions(crd: &Value) -> impl Iterator<Item = &Value> {
    items(&crd["spec"]["versions"]).iter().filter(|version| version["served"] != false)
}

/// The kinds that a definition may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog(BTreeMap<Gvk, KindInfo>);

impl Catalog {
    /// Adds a kind, or replaces it.
    pub fn insert(&mut self, kind: KindInfo) {
        self.0.insert(kind.gvk.clone(), kind);
    }

    /// Adds every version that a CRD serves.
    ///
    /// # Errors
    ///
    /// The CRD lacks its group, names or versions. The catalog is then unchanged.
    pub fn insert_crd(&mut self, crd: &Value) -> Result<(), KindError> {
        if items(&crd["spec"]["versions"]).is_empty() {
            return Err(KindError::MalformedCrd("spec.versions"));
        }
        let read = |version: &Value| {
            KindInfo::from_crd(
                crd,
                version["name"].as_str().ok_or(KindError::MalformedCrd("spec.versions[].name"))?,
            )
        };
        self.extend(served_versions(crd).map(read).collect::<Result<Vec<_>, _>>()?);
        Ok(())
    }

    /// Looks a kind up.
    pub fn get(&self, gvk: &Gvk) -> Option<&KindInfo> {
        self.0.get(gvk)
    }

    /// Every kind, sorted by group, version and name.
    pub fn kinds(&self) -> impl Iterator<Item = &KindInfo> {
        self.0.values()
    }
}

impl Extend<KindInfo> for Catalog {
    fn extend<I: IntoIterator<Item = KindInfo>>(&mut self, kinds: I) {
        kinds.into_iter().for_each(|kind| self.insert(kind));
    }
}

impl FromIterator<KindInfo> for Catalog {
    fn from_iter<I: IntoIterator<Item = KindInfo>>(kinds: I) -> Self {
        let mut catalog = Self::default();
        catalog.extend(kinds);
        catalog
    }
}
