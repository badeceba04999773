//! Replacing a running kro with the command in the docs, and rolling back.

use std::time::Duration;

use serde_json::{Value, json};

use super::{API, CONTROLLER, LEASE, Site};
use crate::harness::{Bed, Scenario, scenario};

pub const SCENARIOS: &[Scenario] = &[scenario!(kro_is_replaced_and_brought_back, needs_node)];

const UPGRADE: &[&str] =
    &["--take-ownership", "--server-side=true", "--force-conflicts", "--reset-then-reuse-values"];

async fn kro_is_replaced_and_brought_back(bed: &Bed) {
    let mut release = bed.install_peer(CONTROLLER, json!({})).await;
    let site = Site::running(bed).await;
    let (audit, user) = (bed.node().audit(), release.user().await);
    let pods = async || -> Vec<Value> {
        let pods = site.ns.list("v1", "Pod").await;
        pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    };
    let before = (site.identities().await, pods().await);

    let start = audit.settle(&user).await;
    release.upgrade_to_current_with(json!({"nameOverride": "kro"}), UPGRADE).await;
    let is_taken_over = |site: &Value| !site["status"]["graphRevision"].is_null();
    site.ns.wait_for(API, "Site", site.name, is_taken_over).await;
    audit.settle(&user).await;
    release.assert_took_over(LEASE, start).await;
    audit.assert_stays_quiet(&user, Duration::from_secs(10)).await;
    assert_eq!((site.identities().await, pods().await), before);
    site.roll_out("by ours").await;
    site.assert_answers(bed, "by ours").await;

    let start = audit.settle(&user).await;
    release.roll_back().await;
    site.roll_out("by kro").await;
    release.assert_took_over(LEASE, start).await;
    assert_eq!(site.identities().await, before.0);
    site.ns.delete(API, "Site", site.name).await;
    for (api_version, kind) in super::PARTS {
        site.ns.wait_until_gone(api_version, kind, site.name).await;
    }
}
