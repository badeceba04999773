//! The limit ranges and quotas that proxies must fit.

use std::sync::Weak;

use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use kube::Client;
use reconcile_core::{
    object::{Key, Kind as ApiKind},
    pace::Priority,
    watch::{Cache, Change, Origin, Watch},
};
use serde_json::json;

use super::World;
use crate::resources::Limits;

pub(super) struct LimitCaches {
    ranges: Cache,
    quotas: Cache,
}

impl LimitCaches {
    pub fn start(client: &Client, namespaces: &[String], world: &Weak<World>) -> Self {
        let watch = |kind| {
            let world = Weak::clone(world);
            Watch::new(client.clone(), kind)
                .namespaces(namespaces)
                .trim(|object| {
                    *object = json!({
                        "metadata": crate::json::identity(object),
                        "spec": object["spec"],
                        "status": {"used": object["status"]["used"]},
                    });
                })
                .on_change(move |change| {
                    if let Some(world) = world.upgrade() {
                        world.limit_changed(change);
                    }
                })
                .start()
        };
        Self {
            ranges: watch(ApiKind::of::<LimitRange>()),
            quotas: watch(ApiKind::of::<ResourceQuota>()),
        }
    }

    /// Waits for a first attempt only. Without these lists defaults are not fitted, which beats injecting nothing.
    pub async fn tried(&self) {
        let _ = tokio::join!(self.ranges.synced(), self.quotas.synced());
    }
}

impl World {
    pub fn limits(&self, namespace: &str) -> Limits {
        let LimitCaches { ranges, quotas } = &self.limits;
        let ranges = ranges.list(Some(namespace));
        let ranges = ranges.filter_map(|range| range.to_typed::<LimitRange>().ok()?.spec);
        Limits {
            ranges: ranges.flat_map(|spec| spec.limits).collect(),
            quotas: quotas.list(Some(namespace)).filter_map(|it| it.to_typed().ok()).collect(),
        }
    }

    /// A rollout that was held may now go ahead. Usage changes with every pod, and is left to the next retry.
    fn limit_changed(&self, change: &Change<'_>) {
        let before = change.before();
        let same = before.zip(change.after()).is_some_and(|(old, new)| old["spec"] == new["spec"]);
        if same || change.origin() == Origin::InitialList {
            return;
        }
        let namespace = change.object().namespace();
        for proxy in self.proxies(namespace.unwrap_or_default()).iter() {
            self.queue.add(Key::new(namespace, &proxy.name), Priority::Fresh);
        }
    }
}
