//! Warm runner pods against a Job for each operation. `cargo xtask bench` runs these.

use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};

use super::{API, LEASE, PACKAGE, RESOURCE, secret, values, wait_for_no_runner};
use crate::harness::{Bed, Scenario, report, scenario};

/// How long one more resource may take.
const PATIENCE: Duration = Duration::from_mins(10);

pub const WITH_KUBERNETES: &[Scenario] = &[scenario!(pool_against_job_with_a_real_provider)];
pub const WITH_FIXTURE: &[Scenario] = &[scenario!(pool_against_job_with_the_fixture)];

/// Pulumi's Kubernetes provider makes ConfigMaps.
async fn pool_against_job_with_a_real_provider(bed: &Bed) {
    let made = bed.namespace("made").await;
    let properties = json!({"metadata": {"namespace": made.name()}, "data": {"key": "value"}});
    let spec = json!({"type": "kubernetes:core/v1:ConfigMap", "package": "kubernetes@4.24.0", "properties": properties});
    // One provider would otherwise limit the whole pool to 50 requests a second, and each Job alone.
    let credentials = json!({"KUBECONFIG_CONTENT": bed.kubeconfig_text(), "PULUMI_K8S_CLIENT_QPS": "1000", "PULUMI_K8S_CLIENT_BURST": "2000"});
    let ratio = job_against_pool(bed, "doresource-kubernetes-runner", &credentials, spec).await;
    let maps = made.list("v1", "ConfigMap").await;
    assert_eq!(maps.iter().filter(|it| it["data"]["key"] == "value").count(), 3 * bed.size() + 1);
    report(
        &json!({"name": "job against pool", "value": ratio, "unit": "times", "target": {"atLeast": 20}}),
    );
}

/// The fixture starts at once and does nothing, which is the least that a pool can gain.
async fn pool_against_job_with_the_fixture(bed: &Bed) {
    let spec = json!({"type": "fixture:index:Item", "package": PACKAGE});
    let ratio = job_against_pool(bed, "doresource-test-runner", &json!({}), spec).await;
    report(&json!({"name": "job against pool", "value": ratio, "unit": "times"}));
}

/// From the first create until all are ready. Both modes start with the image pulled, and no runner.
async fn job_against_pool(bed: &Bed, image: &str, credentials: &Value, mut spec: Value) -> f64 {
    let in_mode = |mode: &str| {
        let mut values = values(bed, &json!({"mode": mode}));
        values["runnerImage"]["fullName"] = bed.image(image).into();
        values
    };
    spec["deletionPolicy"] = "Orphan".into();
    let (count, release) = (bed.size(), bed.install("doresource", in_mode("job")).await);
    release.ns.create(secret("provider-credentials", credentials)).await;
    create_all(&bed.namespace("pull").await, "first", 1, &spec).await;
    let mut seconds = Vec::new();
    for mode in ["pool", "job"] {
        wait_for_no_runner(&release.ns).await;
        release.upgrade(in_mode(mode)).await;
        release.leader(LEASE).await;
        let ns = bed.namespace(mode).await;
        // The last manager ends, and this one looks at what exists.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let ready = create_all(&ns, "r", count, &spec).await;
        time(&format!("the first ready in {mode} mode"), ready[0]);
        time(&format!("{count} resources ready in {mode} mode"), ready[count - 1]);
        seconds.push(ready[count - 1]);
        if mode == "pool" {
            let ready = create_all(&ns, "more", count, &spec).await;
            time(&format!("{count} more, with the pod running"), ready[count - 1]);
        }
    }
    seconds[1] / seconds[0]
}

async fn create_all(ns: &Scope, prefix: &str, count: usize, spec: &Value) -> Vec<f64> {
    let create = |at| {
        let metadata = json!({"name": format!("{prefix}{at}")});
        ns.create(json!({"apiVersion": API, "kind": RESOURCE, "metadata": metadata, "spec": spec}))
    };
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
