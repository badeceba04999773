//! Upgrading all four controllers, with objects in use, from each release in `e2e/releases`.

mod census;
mod samples;
mod tenant;

use std::time::Duration;

use futures::future::join_all;
use reconcile_testkit::{Metrics, Request};
use serde_json::{Value, json};

use crate::harness::{Bed, GROUP, Previous, Release, Scenario, eventually, scenario};
use tenant::Tenant;

pub const SCENARIOS: &[Scenario] =
    &[scenario!(an_earlier_release_is_replaced_unnoticed, needs_node)];

/// Each controller, and its Lease.
const CONTROLLERS: [(&str, &str); 4] = [
    ("graph-instance", "controller.kro.run"),
    ("authproxy", "76941ffa.cloud.google.com"),
    ("stack", "operator.pulumi.com"),
    ("doresource", "e2b1711b.pulumi.com"),
];
const RUNNER: &str = "doresource-test-runner";
const QUIET: Duration = Duration::from_secs(5);

async fn an_earlier_release_is_replaced_unnoticed(bed: &Bed) {
    for previous in bed.previous_releases() {
        upgrade_from(bed, &previous).await;
        bed.start_over().await;
    }
}

async fn upgrade_from(bed: &Bed, previous: &Previous) {
    let old_runner = bed.image(&previous.image(RUNNER));
    let install = |(name, _)| bed.install_previous(previous, name, values(name, &old_runner));
    let mut releases = join_all(CONTROLLERS.map(install)).await;
    let users = join_all(releases.iter().map(Release::user)).await;
    let tenant = Tenant::new(bed, releases[3].ns.clone()).await;
    // CHANGELOG.md's one step that applies. Later releases need the grants from the start.
    if previous.name != "a252b33" {
        tenant.grant_secrets().await;
    }
    tenant.populate().await;
    come_to_rest(bed, &tenant, &releases, &users).await;
    samples::record(bed, previous, &tenant, &releases[2].ns).await;
    let before = census::take(bed, &tenant).await;

    tenant.grant_secrets().await;
    let runner = bed.image(RUNNER);
    let upgrades = releases.iter_mut().zip(CONTROLLERS);
    join_all(
        upgrades.map(|(release, (name, _))| release.upgrade_to_current(values(name, &runner))),
    )
    .await;
    tenant.wait_for_agents(&bed.image("stack")).await;
    come_to_rest(bed, &tenant, &releases, &users).await;
    let (audit, mark) = (bed.node().audit(), bed.node().audit().mark());
    tokio::time::sleep(QUIET).await;
    for user in &users {
        audit.assert_quiet(mark, user).await;
    }
    census::assert_same(&before, &census::take(bed, &tenant).await);
    assert_eq!(provider_calls(&releases[3]).await, [None; 3]);

    tenant.change().await;
    assert_eq!(provider_calls(&releases[3]).await, [None, Some(1.0), None]);
    tenant.delete().await;
    assert_eq!(provider_calls(&releases[3]).await, [None, Some(1.0), Some(3.0)]);
}

/// Metrics are open, as the API server's proxy passes on no token.
fn values(controller: &str, runner: &str) -> Value {
    match controller {
        "authproxy" => json!({"webhook": {"timeoutSeconds": 10}}),
        "stack" => {
            json!({"controller": {"metricsSecure": false}, "resources": {"requests": {"cpu": "10m"}}})
        }
        "doresource" => json!({
            "runner": {"idleTimeout": "5s"},
            "runnerImage": {"fullName": runner},
            "compositeApiGroups": [GROUP],
            "manager": {"args": ["--leader-elect", "--metrics-bind-address=:8080", "--metrics-secure=false"]},
        }),
        _ => json!({}),
    }
}

/// Waits until each leader has been through its objects, they have converged, and writes have ended.
async fn come_to_rest(bed: &Bed, tenant: &Tenant<'_>, releases: &[Release<'_>], users: &[String]) {
    tenant.wait_until_converged().await;
    for (release, (name, lease)) in releases.iter().zip(CONTROLLERS) {
        eventually(&format!("{name} to have done its work"), || async {
            let metrics = scrape_leader(release, lease).await;
            let [done, active] = ["reconcile_total", "active_workers"]
                .map(|name| metrics.sum(&format!("controller_runtime_{name}"), &[]).unwrap_or(0.0));
            let left = active + metrics.sum("workqueue_depth", &[]).unwrap_or(0.0);
            (done > 0.0 && left == 0.0).then_some(()).ok_or(format!("{done} done, {left} left"))
        })
        .await;
    }
    tenant.wait_for_no_runner().await;
    let is_ours = |request: &Request| users.contains(&request.user) && request.resource != "leases";
    bed.node().audit().settle_matching(Duration::from_secs(2), is_ours).await;
    tenant.wait_until_converged().await;
}

async fn scrape_leader(release: &Release<'_>, lease: &str) -> Metrics {
    release.scrape(&release.leader(lease).await).await
}

/// The creates, updates and deletes that doresource's present pod has sent.
async fn provider_calls(doresource: &Release<'_>) -> [Option<f64>; 3] {
    let metrics = scrape_leader(doresource, CONTROLLERS[3].1).await;
    ["create", "patch", "delete"]
        .map(|verb| metrics.sum("doresource_operation_seconds_count", &[("verb", verb)]))
}
