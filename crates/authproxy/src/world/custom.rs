//! Owners of kinds that are not built in. They are watched only while some AuthProxyWorkload selects such a kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Weak,
};

use parking_lot::Mutex;
use reconcile_core::{
    object::{ApiError, GroupKind, Kind as ApiKind},
    watch::Cache,
};

use super::{World, members};
use crate::{kind::Kind, member::Member};

/// Why the objects of a kind cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the cluster has no namespaced kind {0}")]
    NotServed(Kind),
    #[error(transparent)]
    Request(#[from] ApiError),
}

#[derive(Default)]
pub(super) struct CustomKinds {
    discovered: Mutex<BTreeMap<Kind, ApiKind>>,
    watched: Mutex<BTreeMap<Kind, Cache>>,
}

impl CustomKinds {
    pub fn cache(&self, kind: &Kind) -> Option<Cache> {
        self.watched.lock().get(kind).cloned()
    }

    pub fn caches(&self) -> Vec<Cache> {
        self.watched.lock().values().cloned().collect()
    }

    pub fn clear(&self) {
        self.discovered.lock().clear();
        self.watched.lock().clear();
    }
}

impl World {
    /// How to address the objects of `kind`.
    pub async fn api_kind(&self, kind: &Kind) -> Result<ApiKind, Unavailable> {
        let known = self.cache(kind).map(|cache| cache.kind().clone());
        if let Some(known) = known.or_else(|| self.custom.discovered.lock().get(kind).cloned()) {
            return Ok(known);
        }
        let found =
            ApiKind::discover(&self.client, &GroupKind::new(kind.group(), kind.name()), None)
                .await?;
        let found = found
            .filter(ApiKind::is_namespaced)
            .ok_or_else(|| Unavailable::NotServed(kind.clone()))?;
        self.custom.discovered.lock().insert(kind.clone(), found.clone());
        Ok(found)
    }

    /// Watches `selected`, and every other custom kind that owns something in `namespace` and can be read, since any
    /// of them may stand between it and its pods.
    pub async fn watch_custom_kinds(
        &self,
        namespace: &str,
        selected: &Kind,
    ) -> Result<(), Unavailable> {
        self.watch_custom_kind(selected).await?;
        let term = members::owned_by_custom_kind(namespace);
        let mut tried = BTreeSet::from([selected.clone()]);
        loop {
            let owned = self.caches(true).into_iter().flat_map(|cache| cache.indexed(&term));
            let owners = owned
                .filter_map(|object| Member::from_trimmed(&object))
                .flat_map(|member| member.owners);
            let new: Vec<_> = owners
                .map(|owner| owner.kind)
                .filter(|kind| kind.is_custom() && tried.insert(kind.clone()))
                .collect();
            if new.is_empty() {
                return Ok(());
            }
            for kind in new {
                match self.watch_custom_kind(&kind).await {
                    Err(Unavailable::Request(error))
                        if !matches!(error.code(), Some(403 | 404)) =>
                    {
                        return Err(error.into());
                    }
                    Err(error) => tracing::debug!(%error, "not following an owner"),
                    Ok(()) => {}
                }
            }
        }
    }

    async fn watch_custom_kind(&self, kind: &Kind) -> Result<(), Unavailable> {
        let api = self.api_kind(kind).await?;
        let start = || {
            members::watch(
                self.client.clone(),
                &self.namespaces,
                kind.clone(),
                api,
                Weak::clone(&self.this),
            )
        };
        let cache = self.custom.watched.lock().entry(kind.clone()).or_insert_with(start).clone();
        Ok(cache.synced().await?)
    }
}
