//! Crashes, shards and outages, judged by the audit log.

use std::time::Duration;

use reconcile_testkit::Requests;
use serde_json::{Value, json};

use super::{API, CONTROLLER, LEASE, Site, define_sites};
use crate::harness::{Bed, name_of};

const FINGERPRINT_KEY: &str = "graph-instance-fingerprint-key";

pub async fn a_standby_finishes_a_crashed_leaders_rollout(bed: &Bed) {
    let node = bed.node();
    let (audit, start) = (node.audit(), node.audit().mark());
    let release = bed.install(CONTROLLER, json!({"deployment": {"replicaCount": 2}})).await;
    let site = Site::running(bed).await;
    let (before, leader) = (site.identities().await, release.leader(LEASE).await);

    // The soak holds the rollout open: the Deployment has changed, and the receipt not yet.
    site.edit(json!({"message": "two", "soakSeconds": 15})).await;
    site.ns
        .wait_for("apps/v1", "Deployment", site.name, |d| d["spec"]["minReadySeconds"] == 15)
        .await;
    node.crash(&leader);
    // Otherwise the container would restart under the same name in the audit log.
    release.ns.delete("v1", "Pod", name_of(&leader)).await;
    assert_eq!(site.ns.get("v1", "ConfigMap", site.name).await["data"]["message"], "one");

    site.wait_until_serving("two").await;
    site.assert_answers(bed, "two").await;
    assert_eq!(site.identities().await, before);

    let successor = release.leader(LEASE).await;
    // Any replica may make the shared key as it starts, and they often race to.
    let requests = audit.since(start).await.by(release.user().await);
    let requests = requests.matching(|request| request.name != FINGERPRINT_KEY);
    assert_eq!(
        actors(&requests.mutating()),
        [name_of(&leader), name_of(&successor)],
        "{}",
        requests.mutating()
    );
    // Nor did either write before it had taken the Lease, or after the other had.
    let writes_and_claims = requests.matching(|request| {
        let is_claim =
            request.resource == "leases" && matches!(&*request.verb, "create" | "update" | "patch");
        request.is_mutating() || (is_claim && request.code.is_some_and(|code| code < 300))
    });
    let turns: Vec<_> =
        writes_and_claims.chunk_by(|a, b| a.pod == b.pod).map(|turn| &*turn[0].resource).collect();
    assert_eq!(turns, ["leases", "leases"], "{writes_and_claims}");
}

pub async fn two_shards_split_the_work(bed: &Bed) {
    let (audit, start) = (bed.node().audit(), bed.node().audit().mark());
    let (east, west) =
        (bed.restricted_namespace("east").await, bed.restricted_namespace("west").await);
    let shards = json!([
        {"name": "blue", "namespaces": [east.name()]},
        {"name": "green", "namespaces": [west.name()], "labelSelector": "shard=green"},
    ]);
    let release = bed.install(CONTROLLER, json!({"shards": shards})).await;
    define_sites(bed).await;
    let stray = Site::create(bed, &west, "stray").await;
    let sites = [Site::create(bed, &east, "blue").await, Site::create(bed, &west, "green").await];
    west.patch(API, "Site", "green", json!({"metadata": {"labels": {"shard": "green"}}})).await;
    for site in &sites {
        site.wait_until_serving("one").await;
    }

    let user = release.user().await;
    audit.settle(&user).await;
    let writes = audit.since(start).await.by(&user).mutating();
    for site in &sites {
        let pods = release
            .ns
            .list_labelled("v1", "Pod", &format!("fixpoint.dev/shard={}", site.name))
            .await;
        assert_eq!(actors(&writes.in_namespace(site.ns.name())), [name_of(&pods[0])], "{writes}");
    }
    assert_eq!(
        actors(&writes.in_namespace("")).len(),
        1,
        "one shard does the cluster-wide work: {writes}"
    );
    writes.named(stray.name).assert_quiet();
}

pub async fn outlasts_a_minute_without_the_api_server(bed: &Bed) {
    let node = bed.node();
    let release = bed.install(CONTROLLER, json!({})).await;
    let site = Site::running(bed).await;
    let (before, mark) = (site.identities().await, node.audit().mark());
    let container =
        async || -> Value { release.pods().await[0]["status"]["containerStatuses"][0].take() };
    let first = container().await;

    let outage = node.stop_api_server().await;
    tokio::time::sleep(Duration::from_mins(1)).await;
    outage.end().await;

    site.roll_out("recovered").await;
    assert_eq!(site.identities().await, before);
    // The rollout needed the kubelet, so the pod's status is current again.
    let last = container().await;
    assert_eq!((&last["containerID"], &last["restartCount"]), (&first["containerID"], &json!(0)));
    let requests = node.audit().since(mark).await.by(release.user().await);
    assert!(!requests.mutating().is_empty());
    requests.matching(|request| request.verb.starts_with("delete")).assert_at_most(0);
}

/// The pods that sent `requests`, once for each unbroken turn.
fn actors(requests: &Requests) -> Vec<String> {
    requests.chunk_by(|a, b| a.pod == b.pod).map(|turn| turn[0].pod.clone()).collect()
}
