//! Whether quotas leave room to replace pods.
//!
//! A dry run asks for one pod more. A rollout frees each old pod's share, so it may fit a full quota, and it replaces
//! every pod, so it may not fit one that has room for a single pod.

use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaSpec};

use super::{Limits, thousandths, total};
use crate::view::PodSpec;

/// The replacement of `count` pods with the spec `old` by as many with the spec `new`.
pub(crate) struct Exchange<'a> {
    pub old: PodSpec<'a>,
    pub new: PodSpec<'a>,
    pub count: usize,
    /// Every old pod ends before the first new one is made.
    pub at_once: bool,
}

impl Limits {
    /// The name of a quota that has too little room, and of what.
    pub fn shortfall(&self, exchange: &Exchange<'_>) -> Option<(&str, &str)> {
        self.quotas.iter().find_map(|quota| shortfall(quota, exchange))
    }

    pub fn has_quota(&self, name: &str) -> bool {
        self.quotas.iter().any(|quota| quota.metadata.name.as_deref() == Some(name))
    }
}

/// The full quota that a refusal names. Quotas are checked last, so the pod is otherwise fine.
/// The server gives this refusal no reason or cause of its own, so only its text tells.
pub(crate) fn exceeded(refusal: &str) -> Option<&str> {
    let (_, rest) = refusal.split_once("is forbidden: exceeded quota: ")?;
    Some(rest.split_once(", requested: ")?.0)
}

fn shortfall<'a>(quota: &'a ResourceQuota, exchange: &Exchange<'_>) -> Option<(&'a str, &'a str)> {
    let (spec, used) = (quota.spec.as_ref()?, quota.status.as_ref()?.used.as_ref()?);
    let is_short = |resource: &str, hard: &str| {
        let taken = |pod| if covers(spec, pod) { charge(pod, resource) } else { 0 };
        let new = Some(taken(&exchange.new)).filter(|new| *new > 0)?;
        let growth = new - taken(&exchange.old);
        let all = growth * exchange.count as i128;
        // One at a time, the first new pod meets all the other old ones.
        let peak = if exchange.at_once { all } else { all.max(growth) };
        Some(thousandths(&used.get(resource)?.0)? + peak > thousandths(hard)?)
    };
    let mut lines = spec.hard.iter().flatten();
    let (resource, _) = lines.find(|(resource, hard)| is_short(resource, &hard.0) == Some(true))?;
    Some((quota.metadata.name.as_deref()?, resource))
}

/// Whether a pod is within all of a quota's scopes.
fn covers(quota: &ResourceQuotaSpec, pod: &PodSpec<'_>) -> bool {
    let has_resources = ["requests", "limits"]
        .iter()
        .any(|list| total(pod, list, "cpu") + total(pod, list, "memory") > 0);
    let class = pod.priority_class_name;
    let within = |scope: &str, operator: &str, values: &[String]| match (scope, operator) {
        ("Terminating", _) => pod.active_deadline_seconds.is_some(),
        ("NotTerminating", _) => pod.active_deadline_seconds.is_none(),
        ("BestEffort", _) => !has_resources,
        ("NotBestEffort", _) => has_resources,
        ("PriorityClass", "Exists") => !class.is_empty(),
        ("PriorityClass", "DoesNotExist") => class.is_empty(),
        ("PriorityClass", _) => values.iter().any(|value| value == class) == (operator == "In"),
        _ => false,
    };
    let mut selectors =
        quota.scope_selector.iter().flat_map(|it| it.match_expressions.iter().flatten());
    quota.scopes.iter().flatten().all(|scope| within(scope, "Exists", &[]))
        && selectors
            .all(|it| within(&it.scope_name, &it.operator, it.values.as_deref().unwrap_or(&[])))
}

fn charge(pod: &PodSpec<'_>, resource: &str) -> i128 {
    match resource.split_once('.') {
        _ if matches!(resource, "pods" | "count/pods") => 1000,
        Some((list @ ("requests" | "limits"), resource)) => total(pod, list, resource),
        _ => total(pod, "requests", resource),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fits(spec: &Value, used: &Value, cpu: [&str; 2], count: usize, at_once: bool) -> bool {
        let quota = json!({"metadata": {"name": "q"}, "spec": spec, "status": {"used": used}});
        let limits =
            Limits { quotas: vec![serde_json::from_value(quota).unwrap()], ranges: vec![] };
        let specs =
            cpu.map(|cpu| json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]}));
        let [old, new] = specs.each_ref().map(crate::view::read);
        limits.shortfall(&Exchange { old, new, count, at_once }).is_none()
    }

    #[test]
    fn a_full_quota_admits_a_pod_that_takes_no_more_than_the_one_it_replaces() {
        let full = json!({"pods": "2", "requests.cpu": "2200m"});
        assert!(fits(&json!({"hard": full}), &full, ["1100m", "1100m"], 2, false));
        assert!(!fits(&json!({"hard": full}), &full, ["1", "1100m"], 2, false));
    }

    #[test]
    fn room_for_one_pod_is_not_room_for_all() {
        let (spec, used) = (json!({"hard": {"cpu": "3"}}), json!({"cpu": "300m"}));
        assert!(fits(&spec, &used, ["100m", "1100m"], 2, false));
        assert!(!fits(&spec, &used, ["100m", "1100m"], 3, false));
    }

    #[test]
    fn smaller_pods_fit_an_overdrawn_quota_only_if_all_go_first() {
        let (spec, used) = (json!({"hard": {"cpu": "1"}}), json!({"cpu": "3300m"}));
        assert!(fits(&spec, &used, ["1100m", "100m"], 3, true));
        assert!(!fits(&spec, &used, ["1100m", "100m"], 3, false));
    }

    #[test]
    fn a_scoped_quota_counts_only_the_pods_in_its_scope() {
        let class = |operator| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]});
        for (scopes, old, expected) in [
            (json!(["NotBestEffort"]), "0", false),
            (json!(["NotBestEffort"]), "1", true),
            (json!(["BestEffort"]), "0", true),
            (json!(["NotBestEffort", "Terminating"]), "0", true),
        ] {
            let spec = json!({"hard": {"pods": "0"}, "scopes": scopes});
            assert_eq!(
                fits(&spec, &json!({"pods": "0"}), [old, "1"], 1, false),
                expected,
                "{spec}"
            );
        }
        for (operator, expected) in [("In", true), ("NotIn", false)] {
            let spec = json!({"hard": {"cpu": "1"}, "scopeSelector": class(operator)});
            assert_eq!(fits(&spec, &json!({"cpu": "1"}), ["1", "2"], 1, false), expected);
        }
    }

    #[test]
    fn only_a_full_quota_is_read_from_a_refusal() {
        let full = "pods \"a\" is forbidden: exceeded quota: q, requested: pods=1, used: pods=2";
        assert_eq!(exceeded(full), Some("q"));
        assert_eq!(exceeded("pods \"a\" is forbidden: failed quota: q: must specify cpu"), None);
    }
}
