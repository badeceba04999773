//! Whether a child has caught up with its last update.
//!
//! Just after an update, a child's status still describes the version before, and a `readyWhen`
//! still holds. Taken at its word, a bad revision would run through a whole fleet in seconds.

use reconcile_core::object::Object;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i64>,
    paused: bool,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pods {
    replicas: i64,
    updated_replicas: i64,
    available_replicas: i64,
    desired_number_scheduled: i64,
    updated_number_scheduled: i64,
    number_available: i64,
}

/// What `child` has yet to do, if anything.
pub fn unsettled(child: &Object) -> Option<String> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Observed {
        observed_generation: Option<i64>,
    }
    let observed = child.status::<Observed>().unwrap_or_default().observed_generation;
    let observed = observed.or_else(|| child.find_condition("Ready")?.observed_generation);
    if observed.is_some() && observed < child.generation() {
        return Some(format!("waiting for the controller of {child} to see its update"));
    }
    (!has_rolled_out(child))
        .then(|| format!("waiting for the pods of {child} to be updated and available"))
}

fn has_rolled_out(child: &Object) -> bool {
    let (spec, pods): (Spec, Pods) =
        (child.spec().unwrap_or_default(), child.status().unwrap_or_default());
    let wanted = spec.replicas.unwrap_or(1);
    match child.group_kind().to_string().as_str() {
        // Its pods wait for a person.
        _ if spec.paused || spec.update_strategy.r#type == "OnDelete" => true,
        "Deployment.apps" => {
            pods.updated_replicas >= wanted.max(pods.replicas) && pods.available_replicas >= wanted
        }
        "StatefulSet.apps" => {
            pods.updated_replicas >= wanted - spec.update_strategy.rolling_update.partition
                && pods.available_replicas >= wanted
        }
        "DaemonSet.apps" => {
            pods.updated_number_scheduled.min(pods.number_available)
                >= pods.desired_number_scheduled
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_whose_old_pods_still_serve_is_not_done() {
        let is_done = |[observed, all, updated, available]: [i64; 4]| {
            unsettled(&Object::new(json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 2},
                "status": {"observedGeneration": observed, "replicas": all, "updatedReplicas": updated, "availableReplicas": available},
            })))
            .is_none()
        };
        assert_eq!(
            [[1, 2, 2, 2], [2, 3, 1, 2], [2, 3, 2, 2], [2, 2, 2, 1]].map(is_done),
            [false; 4]
        );
        assert!(is_done([2, 2, 2, 2]));
        assert_eq!(unsettled(&Object::new(json!({"kind": "ConfigMap"}))), None);
    }
}
