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

/// From the first create until all are ready. Both modes start with the image pulled, and no runner.
pub async fn pool_against_job(bed: &Bed) {
    let (count, release) = (bed.size(), install(bed, &json!({"mode": "job"})).await);
    create_all(&bed.namespace("pull").await, "first", 1).await;
    let mut seconds = Vec::new();
    for mode in ["pool", "job"] {
        wait_for_no_runner(&release.ns).await;
        release.upgrade(values(bed, &json!({"mode": mode}))).await;
        release.leader(LEASE).await;
        let ns = bed.namespace(mode).await;
        // The last manager ends, and this one looks at what exists.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let ready = create_all(&ns, "r", count).await;
        time(&format!("the first ready in {mode} mode"), ready[0]);
        time(&format!("{count} resources ready in {mode} mode"), ready[count - 1]);
        seconds.push(ready[count - 1]);
        if mode == "pool" {
            let ready = create_all(&ns, "more", count).await;
            time(&format!("{count} more, with the pod running"), ready[count - 1]);
        }
    }
    let ratio = seconds[1] / seconds[0];
    report(
        &json!({"name": "job against pool", "value": ratio, "unit": "times", "target": {"atLeast": 20}}),
    );
}

async fn create_all(ns: &Scope, prefix: &str, count: usize) -> Vec<f64> {
    let spec = json!({"type": "fixture:index:Item", "deletionPolicy": "Orphan"});
    let create = |at| ns.create(resource(&format!("{prefix}{at}"), spec.clone()));
    let creates = stream::iter(0..count).map(create).buffer_unordered(16);
    tokio::join!(times_to_ready(ns, prefix, count), creates.count()).0
}

/// The seconds from now until each of `count` resources is ready. Polling would add its own delay.
async fn times_to_ready(ns: &Scope, prefix: &str, count: usize) -> Vec<f64> {
    let (started, mut ready, mut times) = (Instant::now(), HashSet::new(), Vec::new());
    let changes = watcher(ns.api(API, RESOURCE).await, watcher::Config::default());
    let mut changes = pin!(changes.default_backoff().applied_objects());
    while times.len() < count {
        let change = tokio::time::timeout(PATIENCE, changes.next()).await;
        if let Some(Ok(object)) = change.expect("another resource to be ready")
            && object.name_any().starts_with(prefix)
            && condition(&object.data, "Ready")["status"] == "True"
            && ready.insert(object.name_any())
        {
            times.push(started.elapsed().as_secs_f64());
        }
    }
    times
}

fn time(name: &str, seconds: f64) {
    report(&json!({"name": name, "value": seconds, "unit": "s"}));
}

/// As `cargo xtask bench` reads a figure: on a line of its own.
fn report(figure: &Value) {
    println!("\n{figure}");
}
