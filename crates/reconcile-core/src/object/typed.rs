//! Between JSON objects and kube's typed resources.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt, runtime::reflector::ObjectRef};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, value::MapDeserializer},
};
use serde_json::Value;

use super::{Key, MAX_DEPTH, Object};

/// Why an object cannot be read as its Rust type. It names the field and never its value, which
/// may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// A field is missing, or has the wrong type.
    #[error("{object} does not fit this release's schema at {path}")]
    #[non_exhaustive]
    Shape {
        /// The object.
        object: String,
        /// The field, such as `spec.pages.home`.
        path: String,
    },
    /// Parts of the object were too deep to read.
    #[error("{0} is nested too deeply to be read: more than {MAX_DEPTH} levels")]
    TooDeep(String),
}

/// What an object is turned into for a pass: a typed resource, any other view of the whole object
/// that serde can read, or the [`Object`] itself.
pub trait Decode: Sized {
    /// Reads `object`. A serde type is not given its `status`, which a pass has apart.
    ///
    /// # Errors
    /// If the object does not fit. Parts that are too deep count only until it is being deleted.
    fn decode(object: &Object) -> Result<Self, DecodeError>;
}

impl Decode for Object {
    fn decode(object: &Object) -> Result<Self, DecodeError> {
        Ok(object.clone())
    }
}

impl<K: DeserializeOwned> Decode for K {
    fn decode(object: &Object) -> Result<Self, DecodeError> {
        if object.is_truncated() && !object.is_terminating() {
            return Err(DecodeError::TooDeep(object.to_string()));
        }
        let fields = object.as_object().into_iter().flatten().filter(|(name, _)| *name != "status");
        object.read("", MapDeserializer::new(fields.map(|(name, value)| (name.as_str(), value))))
    }
}

impl Object {
    /// A typed resource as an object.
    ///
    /// # Errors
    /// If it cannot be written as JSON, as a map whose keys are not text cannot.
    pub fn from_typed(resource: &impl Serialize) -> Result<Self, serde_json::Error> {
        serde_json::to_value(resource).map(Self::new)
    }

    /// The whole object as a typed resource. Unlike [`to_typed`](Self::to_typed), its error quotes
    /// no value.
    ///
    /// # Errors
    /// If it does not have the type's shape.
    pub fn parse<'a, K: Deserialize<'a>>(&'a self) -> Result<K, DecodeError> {
        self.read("", &**self)
    }

    /// Its `spec`, as a type that may borrow from it and may name only some fields.
    ///
    /// # Errors
    /// If it is missing, or does not have the type's shape.
    pub fn spec<'a, T: Deserialize<'a>>(&'a self) -> Result<T, DecodeError> {
        self.read("spec", &self["spec"])
    }

    /// Its `status`, likewise. A missing one reads as the default.
    ///
    /// # Errors
    /// If it does not have the type's shape.
    pub fn status<'a, T: Deserialize<'a> + Default>(&'a self) -> Result<T, DecodeError> {
        self.read::<Option<T>>("status", &self["status"]).map(Option::unwrap_or_default)
    }

    /// `metadata.creationTimestamp`.
    pub fn created(&self) -> Option<Timestamp> {
        self.metadata("creationTimestamp").as_str()?.parse().ok()
    }

    /// `metadata.deletionTimestamp`.
    pub fn deleted(&self) -> Option<Timestamp> {
        self.metadata("deletionTimestamp").as_str()?.parse().ok()
    }

    /// All its labels.
    pub fn labels(&self) -> BTreeMap<&str, &str> {
        texts(self.metadata("labels"))
    }

    /// All its annotations.
    pub fn annotations(&self) -> BTreeMap<&str, &str> {
        texts(self.metadata("annotations"))
    }

    /// `metadata.ownerReferences`, typed.
    pub fn owner_references(&self) -> impl Iterator<Item = OwnerReference> {
        self.owners().filter_map(|owner| OwnerReference::deserialize(owner).ok())
    }

    /// The owner reference marked as the controller, typed.
    pub fn controller_owner(&self) -> Option<OwnerReference> {
        OwnerReference::deserialize(self.controller()?).ok()
    }

    fn read<'a, T: Deserialize<'a>>(
        &self,
        root: &str,
        part: impl Deserializer<'a, Error = serde_json::Error>,
    ) -> Result<T, DecodeError> {
        serde_path_to_error::deserialize(part).map_err(|error| {
            let (inside, cause) = (error.path().to_string(), error.inner().to_string());
            let missing = cause.strip_prefix("missing field `").unwrap_or_default();
            let steps = [root, inside.trim_matches('.'), missing.trim_end_matches('`')];
            let steps: Vec<&str> = steps.into_iter().filter(|step| !step.is_empty()).collect();
            let path = if steps.is_empty() { "its top".to_owned() } else { steps.join(".") };
            DecodeError::Shape { object: self.to_string(), path }
        })
    }
}

fn texts(map: &Value) -> BTreeMap<&str, &str> {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
}

impl Key {
    /// The key of a typed resource.
    pub fn of_resource(resource: &impl Resource) -> Self {
        Self::new(resource.namespace().as_deref(), &resource.name_any())
    }

    /// kube's reference to the object of kind `K` that has this key.
    pub fn to_ref<K: Resource<DynamicType = ()>>(&self) -> ObjectRef<K> {
        self.namespace().into_iter().fold(ObjectRef::new(self.name()), ObjectRef::within)
    }

    /// Whether an object could have this key. Names from users' text must not steer a request
    /// to another path.
    pub fn is_addressable(&self) -> bool {
        let is_segment = |text: &str| {
            let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"/%?#\\\"<>`".contains(&byte);
            !["", ".", ".."].contains(&text) && text.len() <= 253 && text.bytes().all(is_plain)
        };
        is_segment(self.name()) && self.namespace().is_none_or(is_segment)
    }
}

impl<K: Resource> From<ObjectRef<K>> for Key {
    fn from(reference: ObjectRef<K>) -> Self {
        Self::new(reference.namespace.as_deref(), &reference.name)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Pod};
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Spec {
        #[expect(dead_code, reason = "only its absence is tested")]
        replicas: u8,
    }

    fn site(spec: &Value) -> Object {
        Object::new(json!({"kind": "Site", "metadata": {"name": "shop"}, "spec": spec}))
    }

    #[test]
    fn an_error_names_the_field_and_never_its_value() {
        for spec in [json!({"replicas": "hunter2"}), json!({})] {
            let error = site(&spec).spec::<Spec>().unwrap_err().to_string();
            assert_eq!(error, "Site shop does not fit this release's schema at spec.replicas");
        }
    }

    #[test]
    fn a_damaged_status_does_not_keep_a_resource_from_being_decoded() {
        let pod = Object::new(json!({"metadata": {"name": "web"}, "status": {"phase": 7}}));
        assert!(pod.parse::<Pod>().is_err());
        assert_eq!(Pod::decode(&pod).unwrap().name_any(), "web");
    }

    #[test]
    fn keys_and_references_convert_both_ways() {
        for key in [Key::new(Some("shop"), "menu"), Key::new(None, "menu")] {
            assert_eq!(Key::from(key.to_ref::<ConfigMap>()), key);
        }
    }

    #[test]
    fn a_name_that_would_change_the_path_is_not_addressable() {
        assert!(Key::new(None, "system:node").is_addressable());
        for name in ["", "..", "a/b", "a?watch=1", "a%2Fb", "a b", "a#"] {
            assert!(!Key::new(Some("shop"), name).is_addressable(), "{name}");
        }
    }
}
