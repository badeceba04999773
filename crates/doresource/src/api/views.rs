//! Reading our kinds from caches. A view names only a few fields, so it is cheap, and no other field
//! can keep it from being read.

use reconcile_core::object::{Decode, DecodeError, Object};
use serde::{Deserialize, de::DeserializeOwned};

use super::{NameRef, ProviderRef, ValueFrom};

/// Any object with this spec.
#[derive(Deserialize)]
pub struct Specified<T> {
    pub spec: T,
}

/// An object's whole spec.
pub fn spec_of<T: DeserializeOwned>(object: &Object) -> Result<T, DecodeError> {
    Specified::decode(object).map(|it| it.spec)
}

/// A view of a spec. One that cannot be read counts as empty.
pub fn view<'a, T: Deserialize<'a> + Default>(object: &'a Object) -> T {
    object.spec().unwrap_or_default()
}

/// A status, likewise.
pub fn status_of<'a, T: Deserialize<'a> + Default>(object: &'a Object) -> T {
    object.status().unwrap_or_default()
}

/// A count as a status field.
pub fn count(items: usize) -> i32 {
    i32::try_from(items).unwrap_or(i32::MAX)
}

/// A resource's spec, without its inputs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceView<'a> {
    #[serde(rename = "type")]
    pub token: &'a str,
    pub protect: Option<bool>,
    pub provider_ref: Option<ProviderRef>,
    references: Option<Vec<ReferenceView>>,
    pub values_from: Vec<ValueFrom>,
    pub write_connection_secret_to_ref: Option<NameRef>,
}

#[derive(Deserialize)]
struct ReferenceView {
    from: NameRef,
}

impl ResourceView<'_> {
    /// The names of the resources that it refers to.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.references.iter().flatten().map(|it| it.from.name.as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CompositeView<'a> {
    pub definition: &'a str,
    pub revision_ref: Option<NameRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RevisionView<'a> {
    pub definition_name: &'a str,
    pub revision: i64,
}

/// The plain fields of a resource's or a composite's status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatusView<'a> {
    pub id: Option<&'a str>,
    pub state_version: Option<i64>,
    pub last_handled_reconcile_at: Option<&'a str>,
    pub revision: Option<&'a str>,
    pub connection_secret: Option<&'a str>,
}

impl<'a> StatusView<'a> {
    pub fn of(object: &'a Object) -> Self {
        status_of(object)
    }
}
