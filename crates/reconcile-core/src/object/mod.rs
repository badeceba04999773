//! What the other modules work on: an [`Object`] of any [`Kind`], reached through [`Objects`].
//!
//! Objects are JSON, so fields that a Rust type does not know survive every round trip. Typed
//! resources convert at the edges.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use reconcile_core::object::{Key, Kind, Object};
//! use serde_json::json;
//!
//! let object = Object::new(json!({"metadata": {"namespace": "shop", "name": "menu"}}));
//! assert_eq!(object.key(), Key::new(Some("shop"), "menu"));
//! assert_eq!(object.to_typed::<ConfigMap>()?.metadata.name.as_deref(), Some("menu"));
//! assert_eq!(Kind::of::<ConfigMap>().plural(), "configmaps");
//! # Ok::<(), serde_json::Error>(())
//! ```

mod error;
mod kind;
pub mod names;
mod objects;
mod owners;
pub(crate) mod parse;
mod refusal;
mod typed;

use std::{fmt, ops::Deref, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use error::ApiError;
pub use kind::{GroupKind, Kind, Scope};
pub use objects::Objects;
pub(crate) use objects::{Deletion, Patch};
pub use parse::MAX_DEPTH;
pub use typed::{Decode, DecodeError};

/// The namespace and name of an object. Keys sort by namespace, then name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    namespace: Arc<str>,
    name: Arc<str>,
}

impl Key {
    /// Names an object. An empty namespace is the same as none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.unwrap_or_default().into(), name: name.into() }
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        Some(&*self.namespace).filter(|namespace| !namespace.is_empty())
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key in a manifest's metadata.
    pub fn of(manifest: &Value) -> Self {
        let metadata = &manifest["metadata"];
        Self::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// A Kubernetes object as JSON. Cheap to clone; dereferences to its [`Value`].
///
/// Accessors never fail: a missing field reads as empty. `Debug` shows identity only, because the
/// object may be a Secret.
#[derive(Clone, PartialEq)]
pub struct Object {
    value: Arc<Value>,
    truncated: bool,
}

impl Object {
    /// Wraps a JSON object.
    pub fn new(value: Value) -> Self {
        Self { value: Arc::new(value), truncated: false }
    }

    /// Converts to a typed resource.
    ///
    /// # Errors
    /// If the object does not have the type's shape.
    pub fn to_typed<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(&*self.value)
    }

    /// The JSON, shared rather than copied.
    pub fn shared(&self) -> Arc<Value> {
        Arc::clone(&self.value)
    }

    /// The JSON, copied only if it is shared.
    pub fn into_value(self) -> Value {
        Arc::unwrap_or_clone(self.value)
    }

    /// A copy with only its kind and metadata.
    #[must_use]
    pub fn metadata_only(&self) -> Self {
        let fields = ["apiVersion", "kind", "metadata"];
        Self::new(fields.into_iter().map(|field| (field, self.value[field].clone())).collect())
    }

    /// Whether parts nested deeper than [`MAX_DEPTH`] were replaced by `null` when it was read.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    pub(crate) fn truncated_if(self, truncated: bool) -> Self {
        Self { truncated: self.truncated || truncated, ..self }
    }

    /// Its kind, without the version.
    pub fn group_kind(&self) -> GroupKind {
        let api_version = self.value["apiVersion"].as_str().unwrap_or_default();
        GroupKind::of_api_version(api_version, self.kind_name())
    }

    /// Its `kind`.
    pub fn kind_name(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// Whether it is a Namespace.
    pub fn is_namespace(&self) -> bool {
        self.value["apiVersion"] == "v1" && self.kind_name() == "Namespace"
    }

    /// Its namespace and name.
    pub fn key(&self) -> Key {
        Key::of(&self.value)
    }

    /// The key of another object in its namespace.
    pub fn sibling(&self, name: &str) -> Key {
        Key::new(self.namespace(), name)
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.metadata("name").as_str().unwrap_or_default()
    }

    /// `metadata.namespace`, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata("namespace").as_str().filter(|namespace| !namespace.is_empty())
    }

    /// `metadata.uid`.
    pub fn uid(&self) -> &str {
        self.metadata("uid").as_str().unwrap_or_default()
    }

    /// `metadata.resourceVersion`.
    pub fn resource_version(&self) -> &str {
        self.metadata("resourceVersion").as_str().unwrap_or_default()
    }

    /// `metadata.generation`, which some kinds lack.
    pub fn generation(&self) -> Option<i64> {
        self.metadata("generation").as_i64()
    }

    /// One label's value.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata("labels")[key].as_str()
    }

    /// One annotation's value.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata("annotations")[key].as_str()
    }

    /// `metadata.finalizers`.
    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.metadata_list("finalizers").iter().filter_map(Value::as_str)
    }

    /// Whether it carries this finalizer.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers().any(|name| name == finalizer)
    }

    /// Whether deletion has been requested.
    pub fn is_terminating(&self) -> bool {
        !self.metadata("deletionTimestamp").is_null()
    }

    /// The entry of `status.conditions` with this type, or `null`.
    pub fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self.value["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// One entry of a Secret's data, decoded.
    pub fn secret_entry(&self, key: &str) -> Option<Vec<u8>> {
        STANDARD.decode(self.value["data"][key].as_str()?).ok()
    }

    pub(crate) fn metadata_list(&self, field: &str) -> &[Value] {
        self.metadata(field).as_array().map_or(&[], Vec::as_slice)
    }

    fn metadata(&self, field: &str) -> &Value {
        &self.value["metadata"][field]
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.value["kind"].as_str().unwrap_or("object"), self.key())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} at version {:?}", self.resource_version())
    }
}
