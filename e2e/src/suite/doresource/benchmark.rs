//! Warm runner pods against a Job for each operation.

use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};

use super::{API, LEASE, RESOURCE, install, resource, values, wait_for_no_runner};
use crate::harness::Bed;

/// How long one more resource may take.
const PATIENCE: Duration = Duration::from_mins(10);

/// From the first create until all are ready, starting with no runner.
pub async fn pool_against_job(bed: &Bed) {
    let count = bed.size();
    let (mut seconds, release) = (Vec::new(), install(bed, &json!({})).await);
    for mode in ["pool", "job"] {
        release.upgrade(values(bed, &json!({"mode": mode}))).await;
        release.leader(LEASE).await;
        let ns = bed.namespace(mode).await;
        // The server holds up each create of a kind that is under five seconds old.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let spec = json!({"type": "fixture:index:Item", "deletionPolicy": "Orphan"});
        let creates =
            stream::iter(0..count).map(|at| ns.create(resource(&format!("r{at}"), spec.clone())));
        let (ready, _) =
            tokio::join!(times_to_ready(&ns, count), creates.buffer_unordered(16).count());
        let (first, all) = (ready[0], ready[count - 1]);
        report(
            &json!({"name": format!("the first ready in {mode} mode"), "value": first, "unit": "s"}),
        );
        report(
            &json!({"name": format!("{count} resources ready in {mode} mode"), "value": all, "unit": "s"}),
        );
        seconds.push(all);
        wait_for_no_runner(&release.ns).await;
    }
    let ratio = seconds[1] / seconds[0];
    report(
        &json!({"name": "job against pool", "value": ratio, "unit": "times", "target": {"atLeast": 20}}),
    );
}

/// The seconds from now until each of `count` resources is ready. Polling would add its own delay.
async fn times_to_ready(ns: &Scope, count: usize) -> Vec<f64> {
    let (started, mut ready, mut times) = (Instant::now(), HashSet::new(), Vec::new());
    let changes = watcher(ns.api(API, RESOURCE).await, watcher::Config::default());
    let mut changes = pin!(changes.default_backoff().applied_objects());
    while times.len() < count {
        let change = tokio::time::timeout(PATIENCE, changes.next()).await;
        if let Some(Ok(object)) = change.expect("another resource to be ready")
            && condition(&object.data, "Ready")["status"] == "True"
            && ready.insert(object.name_any())
        {
            times.push(started.elapsed().as_secs_f64());
        }
    }
    times
}

/// As `cargo xtask bench` reads a figure: on a line of its own.
fn report(figure: &Value) {
    println!("\n{figure}");
}
