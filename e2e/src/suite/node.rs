//! The cluster and the images, with no controller. If these fail, so will everything else.

use serde_json::json;

use crate::harness::{Bed, Scenario, scenario};

pub const SCENARIOS: &[Scenario] = &[scenario!(a_static_program_reaches_a_service_by_name)];

async fn a_static_program_reaches_a_service_by_name(bed: &Bed) {
    let ns = bed.restricted_namespace("node").await;
    ns.apply(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "labels": {"app": "web"}},
        "spec": {"containers": [bed.fixture("web", &["serve", "hello"])]},
    }))
    .await;
    ns.apply(json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
        "spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]},
    }))
    .await;
    bed.assert_answers(&ns, "http://web", "hello").await;
}
