//! Everything in a namespace, whatever its kind.

use futures::future::join_all;
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, Request};
use kube::discovery::{self, ApiGroup, Discovery, verbs};
use serde_json::Value;

use super::{Scope, found, items};
use crate::OrFail;

impl Scope {
    /// Every object of every namespaced kind that can be listed, Events included.
    pub async fn everything(&self) -> Vec<Value> {
        // `events.k8s.io` serves the core group's Events a second time.
        let discovery = Discovery::new(self.client()).exclude(&["events.k8s.io"]);
        let discovery = discovery.run_aggregated().await.or_fail("discover the kinds");
        let lists = discovery
            .groups_alphabetical()
            .into_iter()
            .flat_map(ApiGroup::resources_by_stability)
            .filter(|(_, can)| can.scope == discovery::Scope::Namespaced)
            .filter(|(_, can)| can.supports_operation(verbs::LIST))
            .map(|(resource, _)| self.all_of(resource));
        join_all(lists).await.concat()
    }

    async fn all_of(&self, resource: ApiResource) -> Vec<Value> {
        let url = <DynamicObject as kube::Resource>::url_path(&resource, self.namespace.as_deref());
        // Another test may have deleted the CRD since discovery.
        let list = found(self.send(Request::new(url).list(&ListParams::default())).await);
        let list = list.or_fail(format_args!("list {}", resource.kind)).unwrap_or_default();
        items(list, &resource.api_version, &resource.kind)
    }
}
