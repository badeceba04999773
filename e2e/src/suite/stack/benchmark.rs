//! Stacks in pods, beside the Pulumi operator if there is one. `cargo xtask bench` runs this.

use std::time::{Duration, Instant};

use kube::runtime::wait::await_condition;
use reconcile_testkit::Scope;
use serde_json::{Value, json};

use super::{
    CONTROLLER, LEASE, V1, pinned_program, prepare_with_installed_plugin, spec_on_node, stack,
    synced,
};
use crate::harness::{Bed, PATIENCE, Release, Scenario, report, scenario};

pub const SCENARIOS: &[Scenario] = &[scenario!(an_edit_rest_and_memory, needs_node)];

const EDITS: usize = 5;
/// Longer than the operator's shortest resync.
const REST: Duration = Duration::from_secs(70);

async fn an_edit_rest_and_memory(bed: &Bed) {
    // The operator's chart would otherwise hold it to a fifth of a core.
    let values = json!({"resources": null});
    measure(bed, "Fixpoint", &bed.install(CONTROLLER, values.clone()).await).await;
    if bed.has_peer() {
        bed.start_over().await;
        measure(bed, "Pulumi operator", &bed.install_peer(CONTROLLER, values).await).await;
    }
}

#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
async fn measure(bed: &Bed, contender: &str, release: &Release<'_>) {
    let figure = |name: &str, value: f64, unit: &str| {
        report(&json!({"name": name, "contender": contender, "value": value, "unit": unit}));
    };
    let (node, ns) = (bed.node(), bed.namespace("stacks").await);
    let (audit, user, leader) = (node.audit(), release.user().await, release.leader(LEASE).await);
    prepare_with_installed_plugin(bed, &ns).await;
    ns.apply(pinned_program(&json!({"value": "${greeting}"}))).await;
    for index in 0..bed.size() {
        deploy(bed, &ns, &format!("s{index}"), "first").await;
    }

    let (mut times, mut requests, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for edit in 0..EDITS {
        let (mark, started) = (audit.settle(&user).await, Instant::now());
        deploy(bed, &ns, "s0", &format!("edit-{edit}")).await;
        times.push(started.elapsed().as_secs_f64());
        audit.settle(&user).await;
        let sent = audit.since(mark).await.by(&user).matching(|it| it.resource != "leases");
        requests.push(sent.len() as f64);
        writes.push(sent.mutating().len() as f64);
    }
    figure("config edit to Ready", median(times), "s");
    figure("requests for one edit", median(requests), "");
    figure("writes for one edit", median(writes), "");

    let mark = audit.mark();
    tokio::time::sleep(REST).await;
    let sent = audit.since(mark).await.by(&user);
    let sent = sent.matching(|it| it.resource != "leases" && it.verb != "watch");
    figure("requests in 70 s at rest", sent.len() as f64, "");
    figure("the controller's peak memory", node.peak_megabytes(&leader), "MB");
    let workspace = ns.get("v1", "Pod", "s0-workspace-0").await;
    figure("an agent's peak memory", node.peak_megabytes(&workspace), "MB");
}

/// Applies a Stack, and waits until it is synced. Polling would add its own delay.
async fn deploy(bed: &Bed, ns: &Scope, name: &str, greeting: &str) {
    let mut spec = spec_on_node(bed, ns);
    spec["stack"] = name.into();
    spec["programRef"] = json!({"name": "app"});
    spec["config"] = json!({"greeting": greeting});
    ns.apply(stack(name, &spec)).await;
    let shows = |it: Value| synced(&it) && it["status"]["outputs"]["value"] == greeting;
    let done = await_condition(ns.api(V1, "Stack").await, name, |it: Option<&_>| shows(json!(it)));
    let done = tokio::time::timeout(PATIENCE, done).await.expect("the Stack to be synced");
    done.expect("a watch of the Stack");
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
