//! Many pods, all in one namespace and selected by one AuthProxyWorkload, which is the worst case.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{WatchEvent, WatchParams};
use reconcile_testkit::{Cluster, Scope};
use serde_json::{Value, json};

use super::{API, KIND, Running, UPSTREAM, pod, proxy, start};
use crate::bench::Bench;
use crate::bench::figures::{OURS, compared, figure, float};
use crate::bench::meter::{cpu_seconds, peak_megabytes};

const IN_FLIGHT: usize = 16;

/// 10,000 pods are created, and stay.
pub async fn memory(bench: &Bench) -> Result<()> {
    let count = bench.size(10_000);
    let fill = async |running: &Running, contender: &str| {
        compared(contender, "peak memory with no pods", peak_megabytes(&running.controller)?, "MB");
        let (ns, started) = (selecting_every_pod(&running.cluster).await, Instant::now());
        create_pods(&ns, "pod", count, false).await?;
        compared(contender, "time to create the pods", started.elapsed().as_secs_f64(), "s");
        anyhow::Ok(ns)
    };
    let mut running = start(bench, OURS).await?;
    let ns = fill(&running, OURS).await?;
    wait_for_pods(&ns, count).await;
    let ours = cost(&running, OURS).await?;
    bench.at_most("peak memory while they are created", ours, 50.0, "MB");

    running.controller.restart();
    running.controller.wait_until_ready().await;
    create_pods(&ns, "one-more", 1, false).await?;
    let db = wait_for_pods(&ns, count + 1).await;
    let restarted = peak_megabytes(&running.controller)?;
    bench.at_most("peak memory after a restart among them", restarted, 50.0, "MB");
    bench.at_most("size of the object", float(db.to_string().len()) / 1024.0, 64.0, "KiB");
    drop(running);

    if bench.peer.is_some() {
        let running = start(bench, UPSTREAM).await?;
        fill(&running, UPSTREAM).await?;
        let theirs = cost(&running, UPSTREAM).await?;
        bench.at_least("upstream's peak memory against ours", theirs / ours, 4.0, "times");
    }
    Ok(())
}

/// 5,000 pods come and go, and then 3,000 stay.
pub async fn churn(bench: &Bench) -> Result<()> {
    let (passing, staying) = (bench.size(5_000), bench.size(3_000));
    let running = start(bench, OURS).await?;
    let (ns, largest) = (selecting_every_pod(&running.cluster).await, Cell::new(0));
    let (audit, user) = (running.cluster.audit(), &running.user);
    let mark = audit.settle(user).await;
    let scenario = async {
        create_pods(&ns, "passing", passing, true).await?;
        audit.settle(user).await;
        let db = wait_for_pods(&ns, 0).await;
        let entries = db["status"]["WorkloadStatus"].as_array().map_or(0, Vec::len);
        bench.at_most("entries left for the deleted pods", float(entries), 0.0, "");
        create_pods(&ns, "staying", staying, false).await?;
        let db = wait_for_pods(&ns, staying).await;
        ensure!(db["status"]["workloads"] == staying, "the totals are wrong");
        Ok(audit.settle(user).await)
    };
    let settled = tokio::select! {
        ended = scenario => ended?,
        Err(error) = measure_every_version(&ns, &largest) => return Err(error),
    };
    ensure!(largest.get() > 0, "no version of the object was measured");
    bench.at_most("largest version of the object", float(largest.get()) / 1024.0, 64.0, "KiB");

    tokio::time::sleep(Duration::from_secs(10)).await;
    let at_rest = audit.since(settled).await.by(user).mutating().len();
    bench.at_most("writes in 10 s at rest", float(at_rest), 0.0, "");
    let writes = audit.since(mark).await.by(user).resource("authproxyworkloads/status");
    let gaps =
        writes.windows(2).map(|it| it[1].received.duration_since(it[0].received).as_secs_f64());
    figure("status writes", float(writes.len()), "");
    let rate = 1.0 / gaps.fold(f64::INFINITY, f64::min);
    bench.at_most("highest rate of status writes", rate, 1.0, "a second");
    let ours = cost(&running, OURS).await?;
    drop(running);

    if bench.peer.is_some() {
        let running = start(bench, UPSTREAM).await?;
        let ns = selecting_every_pod(&running.cluster).await;
        create_pods(&ns, "passing", passing, true).await?;
        create_pods(&ns, "staying", staying, false).await?;
        let theirs = cost(&running, UPSTREAM).await?;
        bench.at_least("upstream's peak memory against ours", theirs / ours, 4.0, "times");
    }
    Ok(())
}

/// Reports what it has used so far, and returns its peak memory.
async fn cost(Running { controller, cluster, user, .. }: &Running, contender: &str) -> Result<f64> {
    cluster.audit().settle(user).await;
    let peak = peak_megabytes(controller)?;
    compared(contender, "peak memory", peak, "MB");
    compared(contender, "CPU", cpu_seconds(controller.id())?, "s");
    Ok(peak)
}

/// Fails if a pod is admitted without the proxy.
async fn create_pods(ns: &Scope, prefix: &str, count: usize, then_delete: bool) -> Result<()> {
    let create = async |index: usize| {
        let name = format!("{prefix}-{index}");
        let admitted = ns.create(pod(&name)).await;
        ensure!(admitted["spec"].to_string().contains("csql-"), "{name} has no proxy");
        if then_delete {
            ns.delete("v1", "Pod", &name).await;
        }
        Ok(())
    };
    stream::iter(0..count).map(create).buffer_unordered(IN_FLIGHT).try_collect().await
}

async fn measure_every_version(ns: &Scope, largest: &Cell<usize>) -> Result<Infallible> {
    let api = ns.api(API, KIND).await;
    let first = api.get("db").await?;
    let mut version = first.metadata.resource_version.unwrap_or_default();
    loop {
        let mut events = api.watch(&WatchParams::default(), &version).await?.boxed();
        while let Some(event) = events.next().await {
            let event = event?;
            ensure!(!matches!(event, WatchEvent::Error(_)), "the watch failed: {event:?}");
            if let WatchEvent::Modified(db) = event {
                largest.set(largest.get().max(json!(db).to_string().len()));
                version = db.metadata.resource_version.unwrap_or_default();
            }
        }
    }
}

async fn selecting_every_pod(cluster: &Cluster) -> Scope {
    let ns = cluster.namespace("pods").await;
    ns.create(proxy("db", &json!({"kind": "Pod", "selector": {}}))).await;
    ns.wait_for_condition(API, KIND, "db", "UpToDate", "True").await;
    ns
}

async fn wait_for_pods(ns: &Scope, count: usize) -> Value {
    ns.wait_for(API, KIND, "db", |db| {
        db["status"]["pods"] == count && db["status"]["currentPods"] == count
    })
    .await
}
