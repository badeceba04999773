//! The limit ranges and quotas that proxies must fit.

use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use operator_shell::Shell;
use reconcile_core::{object::Kind, watch::Cache};
use serde_json::{Value, json};

use crate::{member::identity, resources::Limits};

pub(crate) struct LimitCaches {
    ranges: Cache,
    quotas: Cache,
}

impl LimitCaches {
    pub fn new(shell: &Shell) -> Self {
        let trim = |object: &mut Value| {
            let status = json!({"used": object["status"]["used"]});
            *object =
                json!({"metadata": identity(object), "spec": object["spec"], "status": status});
        };
        let watch = |kind| shell.watch(kind).trim(trim).build();
        Self { ranges: watch(Kind::of::<LimitRange>()), quotas: watch(Kind::of::<ResourceQuota>()) }
    }

    pub fn both(&self) -> [&Cache; 2] {
        [&self.ranges, &self.quotas]
    }

    pub fn get(&self, namespace: &str) -> Limits {
        let [ranges, quotas] = self.both().map(|cache| cache.list(Some(namespace)));
        let ranges = ranges.filter_map(|range| range.to_typed::<LimitRange>().ok()?.spec);
        Limits {
            ranges: ranges.flat_map(|spec| spec.limits).collect(),
            quotas: quotas.filter_map(|quota| quota.to_typed().ok()).collect(),
        }
    }
}
