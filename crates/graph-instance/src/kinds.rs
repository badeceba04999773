//! Looking up kinds and their schemas in a cluster, one at a time and only when asked.

use std::collections::HashMap;

use graph_compiler::{Catalog, Gvk, KindError, KindInfo};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::object::{ApiError, GroupKind, Key, Kind, Objects};

use crate::openapi::Documents;

/// Why a kind could not be looked up. A kind that is not installed is no error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The server serves the kind, but gave no usable schema for it.
    #[error(transparent)]
    Schema(#[from] KindError),
}

/// Finds kinds and their schemas in a cluster.
///
/// A custom kind's schema comes from its own CRD, so unrelated CRDs cost nothing and a new one
/// needs no wait for the server to publish it. Other kinds' schemas come from OpenAPI, and are kept.
pub struct KindResolver {
    client: Client,
    built_in: Mutex<HashMap<Gvk, KindInfo>>,
}

impl KindResolver {
    /// A resolver that asks through `client`.
    pub fn new(client: Client) -> Self {
        Self { client, built_in: Mutex::default() }
    }

    /// Those of `kinds` that the cluster serves.
    ///
    /// # Errors
    /// If a lookup fails, so that it is unknown whether the kind is served.
    pub async fn catalog(&self, kinds: &[Gvk]) -> Result<Catalog, ResolveError> {
        Ok(self.resolve_all(kinds).await?.into_iter().collect())
    }

    pub(crate) async fn resolve_all(&self, kinds: &[Gvk]) -> Result<Vec<KindInfo>, ResolveError> {
        let (mut found, mut documents) = (Vec::new(), Documents::default());
        for gvk in kinds {
            found.extend(self.resolve(gvk, &mut documents).await?);
        }
        Ok(found)
    }

    pub(crate) fn forget(&self) {
        self.built_in.lock().clear();
    }

    async fn resolve(
        &self,
        gvk: &Gvk,
        documents: &mut Documents,
    ) -> Result<Option<KindInfo>, ResolveError> {
        if let Some(known) = self.built_in.lock().get(gvk) {
            return Ok(Some(known.clone()));
        }
        let wanted = GroupKind::new(&gvk.group, &gvk.kind);
        let Some(kind) = Kind::discover(&self.client, &wanted, Some(&gvk.version)).await? else {
            return Ok(None);
        };
        // The group of a CRD always has a dot.
        if gvk.group.contains('.') {
            let crds = Objects::new(self.client.clone(), Kind::of::<CustomResourceDefinition>());
            let name = format!("{}.{}", kind.plural(), gvk.group);
            match crds.get_live(&Key::new(None, &name)).await {
                Ok(Some(crd)) => return Ok(Some(KindInfo::from_crd(&crd, &gvk.version)?)),
                // Anyone may read OpenAPI, but not everyone may read CRDs.
                Err(error) if error.code() != Some(403) => return Err(error.into()),
                Ok(None) | Err(_) => {}
            }
        }
        let document = documents.excerpt(&self.client, &kind).await?;
        let info =
            KindInfo::from_openapi(&document, gvk.clone(), kind.plural(), kind.is_namespaced())?;
        self.built_in.lock().insert(gvk.clone(), info.clone());
        Ok(Some(info))
    }
}

impl std::fmt::Debug for KindResolver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KindResolver").finish_non_exhaustive()
    }
}

pub(crate) fn kind_of(info: &KindInfo) -> Kind {
    Kind::new(&info.gvk.group, &info.gvk.version, &info.gvk.kind, &info.plural, info.namespaced)
}
