//! Whether quotas leave room to replace pods.
//!
//! A dry run asks for one pod more. A rollout frees each old pod's share, so it may fit a full quota, and it replaces
//! every pod, so it may not fit one that has room for a single pod.

use serde_json::Value;

use super::{Limits, thousandths, total};

/// What a new pod takes of one line of a quota, in thousandths.
#[derive(Debug, PartialEq)]
pub(crate) struct Demand {
    quota: String,
    resource: String,
    new: i128,
    used: i128,
    hard: i128,
}

impl Limits {
    /// What a pod that was admitted takes. Quotas with scopes are left to the server.
    pub fn demands(&self, pod_spec: &Value) -> Vec<Demand> {
        let mut demands = Vec::new();
        for quota in &self.quotas {
            let (Some(spec), Some(status)) = (&quota.spec, &quota.status) else { continue };
            if spec.scopes.is_some() || spec.scope_selector.is_some() {
                continue;
            }
            demands.extend(spec.hard.iter().flatten().filter_map(|(resource, hard)| {
                Some(Demand {
                    quota: quota.metadata.name.clone()?,
                    resource: resource.clone(),
                    new: Some(charge(pod_spec, resource)).filter(|new| *new > 0)?,
                    used: thousandths(&status.used.as_ref()?.get(resource)?.0)?,
                    hard: thousandths(&hard.0)?,
                })
            }));
        }
        demands
    }
}

/// The demands that the server's refusal names, if it is for a full quota. Quotas are checked last, so the pod is
/// otherwise fine.
pub(crate) fn exceeded(refusal: &str) -> Option<Vec<Demand>> {
    let (_, rest) = refusal.split_once("is forbidden: exceeded quota: ")?;
    let (quota, rest) = rest.split_once(", requested: ")?;
    let (requested, rest) = rest.split_once(", used: ")?;
    let (used, hard) = rest.split_once(", limited: ")?;
    let demand = |entry: &str| {
        let (resource, new) = entry.split_once('=')?;
        let find = |list: &str| {
            let mut entries = list.split(',');
            entries.find_map(|it| thousandths(it.strip_prefix(resource)?.strip_prefix('=')?))
        };
        Some(Demand {
            quota: quota.into(),
            resource: resource.into(),
            new: thousandths(new)?,
            used: find(used)?,
            hard: find(hard)?,
        })
    };
    requested.split(',').map(demand).collect()
}

/// Why `count` pods like `old` cannot all be replaced.
pub(crate) fn shortfall(demands: &[Demand], old: &Value, count: usize) -> Option<String> {
    let Demand { quota, resource, .. } = demands.iter().find(|demand| {
        let growth = demand.new - charge(old, &demand.resource);
        demand.used + growth.max(growth * count as i128) > demand.hard
    })?;
    Some(format!("ResourceQuota {quota} has too little {resource} left to replace {count} pods"))
}

fn charge(pod_spec: &Value, resource: &str) -> i128 {
    match resource.split_once('.') {
        _ if matches!(resource, "pods" | "count/pods") => 1000,
        Some((list @ ("requests" | "limits"), resource)) => total(pod_spec, list, resource),
        _ => total(pod_spec, "requests", resource),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn requesting(cpu: &str) -> Value {
        json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]})
    }

    #[test]
    fn a_full_quota_admits_a_pod_that_takes_no_more_than_the_one_it_replaces() {
        let demands = exceeded(
            "pods \"a\" is forbidden: exceeded quota: q, requested: pods=1,requests.cpu=1100m, \
             used: pods=2,requests.cpu=2200m, limited: pods=2,requests.cpu=2200m",
        )
        .unwrap();
        assert_eq!(shortfall(&demands, &requesting("1100m"), 2), None);
        assert!(
            shortfall(&demands, &requesting("1"), 2)
                .unwrap()
                .contains("q has too little requests.cpu")
        );
        assert_eq!(exceeded("pods \"a\" is forbidden: failed quota: q: must specify cpu"), None);
    }

    #[test]
    fn room_for_one_pod_is_not_room_for_all() {
        let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": {"cpu": "3"}}, "status": {"used": {"cpu": "300m"}}});
        let limits =
            Limits { quotas: vec![serde_json::from_value(quota).unwrap()], ranges: vec![] };
        let demands = limits.demands(&requesting("1100m"));
        assert_eq!(shortfall(&demands, &requesting("100m"), 2), None);
        assert!(shortfall(&demands, &requesting("100m"), 3).is_some());
    }
}
