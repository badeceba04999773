//! Kinds, and finding them through discovery.

use std::{fmt, sync::Arc};

use kube::{
    Client, Resource,
    core::{ApiResource, ClusterResourceScope, DynamicObject, NamespaceResourceScope},
};
use serde_json::Value;

use super::ApiError;

/// A kind without its version, written `Kind.group`, or `Kind` in the core group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind(Box<str>);

impl GroupKind {
    /// Joins a group, which may be empty, and a kind.
    pub fn new(group: &str, kind: &str) -> Self {
        Self(if group.is_empty() { kind.into() } else { format!("{kind}.{group}").into() })
    }

    /// The kind that a manifest or a reference gives as `apiVersion` and `kind`.
    pub fn of_api_version(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        self.0.split_once('.').map_or("", |(_, group)| group)
    }

    /// The kind's name.
    pub fn kind(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(kind, _)| kind)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The scope of a typed resource, for [`Kind::of`].
pub trait Scope {
    /// Whether its objects live in namespaces.
    const NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

/// One version of a kind, with what it takes to address its objects. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    resource: Arc<ApiResource>,
    namespaced: bool,
}

impl Kind {
    /// A kind known only at run time.
    pub fn new(group: &str, version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        let gvk = kube::core::GroupVersionKind::gvk(group, version, name);
        Self { resource: Arc::new(ApiResource::from_gvk_with_plural(&gvk, plural)), namespaced }
    }

    /// The kind of a typed resource.
    pub fn of<K: Resource<DynamicType = (), Scope: Scope>>() -> Self {
        Self { resource: Arc::new(ApiResource::erase::<K>(&())), namespaced: K::Scope::NAMESPACED }
    }

    /// The kind that a CRD stores, whether or not it is served yet.
    pub fn stored_by(crd: &Value) -> Option<Self> {
        let spec = &crd["spec"];
        let version = items(&spec["versions"]).find(|version| version["storage"] == true)?;
        Some(Self::new(
            spec["group"].as_str()?,
            version["name"].as_str()?,
            spec["names"]["kind"].as_str()?,
            spec["names"]["plural"].as_str()?,
            spec["scope"] == "Namespaced",
        ))
    }

    /// Asks the server for a kind, at `version` or else at the best version that serves it.
    ///
    /// `None` means that the server has confirmed that it serves no such kind.
    ///
    /// # Errors
    /// If discovery fails, as it does for an aggregated API that is down. That is not absence.
    pub async fn discover(
        client: &Client,
        wanted: &GroupKind,
        version: Option<&str>,
    ) -> Result<Option<Self>, ApiError> {
        let group = wanted.group();
        if !is_path_safe(group) || !is_path_safe(version.unwrap_or_default()) {
            return Ok(None);
        }
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        let versions: Vec<String> = match version {
            Some(version) => vec![version.to_owned()],
            None if group.is_empty() => vec!["v1".to_owned()],
            None => items(&document(client, &root, wanted).await?["versions"])
                .filter_map(|entry| entry["version"].as_str().map(str::to_owned))
                .collect(),
        };
        for version in versions {
            let listing = document(client, &format!("{root}/{version}"), wanted).await?;
            let found = items(&listing["resources"]).find_map(|resource| {
                let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
                let namespaced = resource["namespaced"] == true;
                (resource["kind"] == wanted.kind())
                    .then(|| Self::new(group, &version, wanted.kind(), plural, namespaced))
            });
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        &self.resource.group
    }

    /// The version within the group.
    pub fn version(&self) -> &str {
        &self.resource.version
    }

    /// The `apiVersion` of its objects.
    pub fn api_version(&self) -> &str {
        &self.resource.api_version
    }

    /// The `kind` of its objects.
    pub fn name(&self) -> &str {
        &self.resource.kind
    }

    /// The resource name used in URLs and RBAC.
    pub fn plural(&self) -> &str {
        &self.resource.plural
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }

    /// The kind without its version.
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(self.group(), self.name())
    }

    pub(crate) fn requests(&self, namespace: Option<&str>) -> kube::core::Request {
        let namespace = namespace.filter(|_| self.namespaced);
        kube::core::Request::new(DynamicObject::url_path(&self.resource, namespace))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.group_kind().fmt(f)
    }
}

/// Groups and versions come from users' text, which must not steer a request elsewhere.
fn is_path_safe(segment: &str) -> bool {
    !segment.starts_with('.')
        && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A discovery document, or `null` if the server has none at that path.
async fn document(client: &Client, path: &str, wanted: &GroupKind) -> Result<Value, ApiError> {
    let action = || format!("discover {wanted}");
    let request =
        http::Request::get(path).body(Vec::new()).map_err(|e| ApiError::other(action(), &e))?;
    match client.request(request).await.map_err(|error| ApiError::from_kube(action(), error)) {
        Err(error) if error.is_not_found() => Ok(Value::Null),
        answer => answer,
    }
}
