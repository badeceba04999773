//! What an upgrade must leave as it is.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::tenant::{DEFINITIONS, Tenant};
use crate::harness::{Bed, GROUP, name_of};

/// By kind and name, what would differ if an object were recreated, rolled or run again.
pub type Census = BTreeMap<String, Value>;

pub async fn take(bed: &Bed, tenant: &Tenant<'_>) -> Census {
    let mut objects = [tenant.ns.everything().await, tenant.states().await].concat();
    for (api_version, kind, _) in DEFINITIONS {
        objects.extend(bed.list(api_version, kind).await);
    }
    objects.extend(bed.list("internal.kro.run/v1alpha1", "GraphRevision").await);
    objects.extend(bed.list("do.pulumi.com/v1alpha1", "DoCompositeDefinitionRevision").await);
    let crds = bed.list("apiextensions.k8s.io/v1", "CustomResourceDefinition").await;
    objects.extend(crds.into_iter().filter(|crd| crd["spec"]["group"] == GROUP));
    let entry = |object: &Value| (format!("{} {}", object["kind"], name_of(object)), marks(object));
    objects.iter().filter(|object| counts(object)).map(entry).collect()
}

/// A workspace's pod is part of the release, as it runs the agent.
fn counts(object: &Value) -> bool {
    match object["kind"].as_str() {
        Some("Event" | "ControllerRevision") => false,
        Some("Pod") => !name_of(object).ends_with("-workspace-0"),
        _ => true,
    }
}

fn marks(object: &Value) -> Value {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let own = match object["kind"].as_str() {
        Some("Deployment" | "Service") => object["spec"].clone(),
        Some("Pod") => json!([status["containerStatuses"], status["initContainerStatuses"]]),
        Some("Stack") => {
            json!([status["lastUpdate"]["name"], status["plan"]["id"], status["outputs"]])
        }
        Some("DoResource") => json!([status["id"], status["outputs"]]),
        // doresource may store its state again in a later form.
        Some("Secret") if metadata["labels"]["fixpoint.dev/state"].is_string() => Value::Null,
        _ => object["data"].clone(),
    };
    json!([metadata["uid"], metadata["deletionTimestamp"], own])
}

pub fn assert_same(before: &Census, after: &Census) {
    assert!(before.len() > 30, "the census found only {:?}", before.keys());
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changed = names.into_iter().filter(|&name| before.get(name) != after.get(name));
    let describe = |name| {
        format!("{name}\n  was {}\n  is  {}\n", json!(before.get(name)), json!(after.get(name)))
    };
    let report: String = changed.map(describe).collect();
    assert!(report.is_empty(), "the upgrade changed:\n{report}");
}
