//! The resources of a proxy whose AuthProxyWorkload names none.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::LimitRangeItem, apimachinery::pkg::api::resource::Quantity};
use serde_json::{Value, json};

use super::{Limits, amount, of_containers, thousandths};
use crate::view::PodSpec;

/// In thousandths: 1 CPU and 2Gi, as the Cloud SQL Auth Proxy Operator requests, and then the least that they are
/// fitted down to. A refused pod holds the rollout, where a starved proxy would take the workload down.
const REQUESTS: [(&str, i128, i128); 2] =
    [("cpu", 1000, 10), ("memory", (2 << 30) * 1000, (32 << 20) * 1000)];

type Bounds = fn(&LimitRangeItem) -> &Option<BTreeMap<String, Quantity>>;

impl Limits {
    /// The default requests, moved as little as it takes to make the pod valid. Its `proxies` containers, which
    /// `is_proxy` knows, share what the others leave.
    pub fn fit(&self, pod: &PodSpec<'_>, proxies: usize, is_proxy: impl Fn(&str) -> bool) -> Value {
        let mut resources = json!({});
        for (resource, default, least) in REQUESTS {
            // The proxy lives on a budget that the pod as a whole has.
            let budget = |list| amount(&pod.resources, list, resource).is_some();
            if budget("requests") || budget("limits") {
                continue;
            }
            let bounds = |of, bounds| self.bounds(of, bounds, resource);
            let taken = |list| of_containers(pod, list, resource, |it| !is_proxy(it));
            let share = bounds("Pod", |range| &range.max).min().map(|most| {
                (most - taken("limits").max(taken("requests"))) / proxies.max(1) as i128
            });
            let default_limit = bounds("Container", |range| &range.default).min();
            let ceilings = bounds("Container", |range| &range.max).chain(default_limit);
            let ceiling = ceilings.chain(share.filter(|share| *share > 0)).min();
            let floor = bounds("Container", |range| &range.min).fold(least, i128::max);
            let request = quantity(resource, ceiling.unwrap_or(default).min(default).max(floor));

            let has_ratio = |of| bounds(of, |range| &range.max_limit_request_ratio).count() > 0;
            let needs_limit = share.is_some()
                || ceiling.is_some_and(|ceiling| ceiling < default)
                || has_ratio("Container")
                || has_ratio("Pod")
                || (default_limit.is_none() && self.counts(&format!("limits.{resource}")));
            if needs_limit {
                resources["limits"][resource] = request.as_str().into();
            }
            resources["requests"][resource] = request.into();
        }
        resources
    }

    fn bounds(&self, of: &str, bounds: Bounds, resource: &str) -> impl Iterator<Item = i128> {
        let ranges = self.ranges.iter().filter(move |range| range.type_ == of);
        ranges.filter_map(move |range| thousandths(&bounds(range).as_ref()?.get(resource)?.0))
    }

    /// A quota refuses a container that does not state what the quota counts.
    fn counts(&self, resource: &str) -> bool {
        let mut hard = self.quotas.iter().filter_map(|quota| quota.spec.as_ref()?.hard.as_ref());
        hard.any(|hard| hard.contains_key(resource))
    }
}

fn quantity(resource: &str, thousandths: i128) -> String {
    let whole = thousandths / 1000;
    match resource {
        "cpu" if thousandths % 1000 != 0 => format!("{thousandths}m"),
        "memory" if whole % (1 << 30) == 0 => format!("{}Gi", whole >> 30),
        "memory" if whole % (1 << 20) == 0 => format!("{}Mi", whole >> 20),
        _ => whole.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(ranges: &Value, hard: &Value, pod_spec: &Value) -> Value {
        let limits = Limits {
            ranges: serde_json::from_value(ranges.clone()).unwrap(),
            quotas: vec![serde_json::from_value(json!({"spec": {"hard": hard}})).unwrap()],
        };
        limits.fit(&crate::view::read(pod_spec), 2, |name| name == "proxy")
    }

    #[test]
    fn the_default_moves_only_as_far_as_a_range_demands() {
        let taking = |name, cpu| json!({"name": name, "resources": {"limits": {"cpu": cpu}}});
        let pod = json!({"containers": [taking("app", "1500m"), taking("proxy", "9")]});
        for (range, request, limit) in [
            (json!({"type": "Container", "default": {"cpu": "4"}}), "1", None),
            (json!({"type": "Container", "default": {"cpu": "500m"}}), "500m", Some("500m")),
            (json!({"type": "Container", "max": {"cpu": "0.2"}}), "200m", Some("200m")),
            (json!({"type": "Container", "min": {"cpu": "2"}}), "2", None),
            (json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}), "1", Some("1")),
            (json!({"type": "Pod", "max": {"cpu": "2"}}), "250m", Some("250m")),
            (json!({"type": "Pod", "max": {"cpu": "1504m"}}), "10m", Some("10m")),
            (json!({"type": "PersistentVolumeClaim", "max": {"storage": "1"}}), "1", None),
        ] {
            let resources = fitted(&json!([range]), &json!({}), &pod);
            assert_eq!(resources["requests"], json!({"cpu": request, "memory": "2Gi"}), "{range}");
            assert_eq!(resources["limits"]["cpu"].as_str(), limit, "{range}");
        }
    }

    #[test]
    fn a_quota_on_limits_gets_them_unless_a_range_supplies_them() {
        let hard = json!({"limits.cpu": "9", "limits.memory": "9Gi"});
        let range = json!([{"type": "Container", "default": {"cpu": "2"}}]);
        assert_eq!(fitted(&range, &hard, &json!({}))["limits"], json!({"memory": "2Gi"}));
    }

    #[test]
    fn nothing_is_requested_of_what_the_pod_budgets_as_a_whole() {
        let pod = json!({"resources": {"limits": {"memory": "1Gi"}}});
        assert_eq!(fitted(&json!([]), &json!({}), &pod), json!({"requests": {"cpu": "1"}}));
    }
}
