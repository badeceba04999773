//! CPU and memory: what a pod takes, and what its namespace allows. Pure.

mod estimate;
mod fit;
pub(crate) mod quota;

use k8s_openapi::api::core::v1::{LimitRangeItem, ResourceQuota};

use crate::view::{Container, PodSpec, Resources};

/// The limit ranges and quotas of one namespace.
#[derive(Debug, Default)]
pub(crate) struct Limits {
    pub ranges: Vec<LimitRangeItem>,
    pub quotas: Vec<ResourceQuota>,
}

/// A Kubernetes quantity in thousandths. Users may write it in any form.
fn thousandths(quantity: &str) -> Option<i128> {
    const SUFFIXES: [(&str, f64); 15] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("Ti", 1_099_511_627_776.0),
        ("Pi", 1_125_899_906_842_624.0),
        ("Ei", 1_152_921_504_606_846_976.0),
        ("n", 1e-9),
        ("u", 1e-6),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("P", 1e15),
        ("E", 1e18),
    ];
    /// Far above any real amount, and far enough below the type's end to add and multiply.
    const LARGEST: f64 = 1e24;
    let suffixed = |(suffix, unit): &(&str, f64)| Some((quantity.strip_suffix(suffix)?, *unit));
    let (number, unit) = SUFFIXES.iter().find_map(suffixed).unwrap_or((quantity, 1.0));
    let amount = number.parse::<f64>().ok()? * unit * 1e3;
    #[expect(clippy::cast_possible_truncation, reason = "it is whole and in range")]
    (amount >= 0.0).then(|| amount.min(LARGEST).round() as i128)
}

fn amount(resources: &Resources<'_>, list: &str, resource: &str) -> Option<i128> {
    thousandths(
        if list == "limits" { &resources.limits } else { &resources.requests }.get(resource)?,
    )
}

/// A pod's `requests` or `limits` of one resource, as the scheduler and quotas count them.
fn total(pod: &PodSpec<'_>, list: &str, resource: &str) -> i128 {
    let own = amount(&pod.resources, list, resource);
    own.unwrap_or_else(|| of_containers(pod, list, resource, |_| true))
}

/// The most that the containers with `counted` names take at one time. A sidecar runs beside all that starts after it.
fn of_containers(
    pod: &PodSpec<'_>,
    list: &str,
    resource: &str,
    counted: impl Fn(&str) -> bool,
) -> i128 {
    let of = |it: &Container<'_>| {
        amount(&it.resources, list, resource).filter(|_| counted(it.name)).unwrap_or(0)
    };
    let (mut sidecars, mut peak) = (0, 0);
    for container in &pod.init_containers {
        peak = peak.max(sidecars + of(container));
        if container.restart_policy == "Always" {
            sidecars += of(container);
        }
    }
    peak.max(sidecars + pod.containers.iter().map(of).sum::<i128>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view;

    #[test]
    fn quantities_in_every_form() {
        for (text, expected) in [
            ("1", Some(1000)),
            ("0.1", Some(100)),
            ("250m", Some(250)),
            ("1.5Ki", Some(1_536_000)),
            ("2k", Some(2_000_000)),
            ("2e3", Some(2_000_000)),
            ("", None),
            ("-1", None),
            ("NaN", None),
        ] {
            assert_eq!(thousandths(text), expected, "{text}");
        }
    }

    #[test]
    fn an_init_container_counts_only_with_the_sidecars_before_it() {
        let taking = |cpu: &str, policy: Option<&str>| json!({"restartPolicy": policy, "resources": {"requests": {"cpu": cpu}}});
        let mut spec = json!({
            "initContainers": [taking("1", Some("Always")), taking("5", None), taking("2", Some("Always"))],
            "containers": [taking("1", None)],
        });
        assert_eq!(total(&view::read(&spec), "requests", "cpu"), 6000);
        spec["containers"] = json!([taking("4", None)]);
        assert_eq!(total(&view::read(&spec), "requests", "cpu"), 7000);
        spec["resources"] = json!({"requests": {"cpu": "9"}});
        assert_eq!(total(&view::read(&spec), "requests", "cpu"), 9000);
    }
}
