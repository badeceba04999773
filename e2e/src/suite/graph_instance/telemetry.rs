//! Traces and metrics, as their consumers see them.

use serde_json::{Value, json};

use super::{CONTROLLER, LEASE, Site};
use crate::harness::{Bed, eventually, log_of};

pub async fn a_collector_gets_a_reconcile_with_its_requests(bed: &Bed) {
    let pod = json!({
        "extraSidecars": [bed.fixture("collector", &["collect"])],
        "extraEnv": [
            // A name, so that the static binary has to resolve one.
            {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://localhost:4318"},
            {"name": "OTEL_EXPORTER_OTLP_PROTOCOL", "value": "http/protobuf"},
            {"name": "OTEL_SERVICE_NAME", "value": "traced"},
            {"name": "OTEL_BSP_SCHEDULE_DELAY", "value": "500"},
        ],
    });
    let release = bed.install(CONTROLLER, json!({"deployment": pod})).await;
    let site = Site::running(bed).await;
    let leader = release.leader(LEASE).await;
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/{}", site.ns.name(), site.name);

    let root = eventually("the Deployment's apply, and the root of its trace", || async {
        let log =
            log_of(&release.ns, &leader, "collector").await.map_err(|error| error.to_string())?;
        let spans: Vec<Value> =
            log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let apply = spans
            .iter()
            .find(|span| span["name"] == "PATCH" && span["attributes"]["url.path"] == path);
        let ancestors = std::iter::successors(apply, |span| {
            spans.iter().find(|other| other["id"] == span["parent"])
        });
        ancestors.last().filter(|span| span["parent"] == "").cloned().ok_or(log)
    })
    .await;
    assert_eq!(
        (&root["name"], &root["service"]),
        (&json!("reconcile"), &json!("traced")),
        "{root}"
    );
    assert!(
        root["attributes"]["object"].as_str().is_some_and(|object| object.contains(site.name)),
        "{root}"
    );
}

pub async fn alerts_and_dashboard_read_real_metrics(bed: &Bed) {
    let release = bed.install(CONTROLLER, json!({})).await;
    let site = Site::running(bed).await;
    let (wanted, leader) = (release.metrics_in_use().await, release.leader(LEASE).await);

    // Some series appear only with their first event, so cause a prune and a fight.
    site.edit(json!({"banner": true})).await;
    site.ns.wait_until_exists("v1", "ConfigMap", "shop-banner").await;
    site.edit(json!({"banner": false})).await;
    site.ns.wait_until_gone("v1", "ConfigMap", "shop-banner").await;
    let rival = site.ns.as_manager("rival");
    eventually("every metric to be in a scrape", || async {
        rival.patch("v1", "ConfigMap", site.name, json!({"data": {"message": "mine"}})).await;
        let scrape = release.scrape(&leader).await;
        let missing: Vec<_> =
            wanted.iter().filter(|name| scrape.sum(name, &[]).is_none()).collect();
        if missing.is_empty() { Ok(()) } else { Err(format!("a scrape without {missing:?}")) }
    })
    .await;
}
