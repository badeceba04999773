//! authproxy's admission time, memory, and status under churn.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use kube::api::{WatchEvent, WatchParams};
use reconcile_testkit::{Cluster, Controller, Port, Scope, User, eventually};
use serde_json::{Value, json};

use super::{Bench, figure, float, peak_megabytes};

const API: &str = "cloudsql.cloud.google.com/v1";
const KIND: &str = "AuthProxyWorkload";
const IN_FLIGHT: usize = 16;

struct Running {
    controller: Controller,
    user: User,
    port: Port,
    cluster: Cluster,
}

/// Admission of a Deployment's pod, in a namespace with 100 AuthProxyWorkloads and in one with none.
pub async fn webhook(bench: &Bench) -> Result<()> {
    const REQUESTS: usize = 10_000;
    let Running { controller, port, cluster, .. } = start(bench).await?;
    let ns = cluster.namespace("webhook").await;
    for index in 0..100 {
        let selector = json!({"kind": "Deployment", "selector": {"matchLabels": {"app": format!("app-{index}")}}});
        ns.create(proxy(&format!("db-{index}"), &selector)).await;
    }
    let labels = json!({"app": "app-50"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod("")["spec"]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    ns.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app", "labels": labels}, "spec": spec})).await;
    let real =
        eventually("a pod", || async { ns.list("v1", "Pod").await.pop().ok_or("none") }).await;
    ns.wait_for(API, KIND, "db-50", |db| db["status"]["currentPods"] == 1).await;
    let mut pod = pod("new");
    pod["metadata"]["ownerReferences"] = real["metadata"]["ownerReferences"].clone();

    let secret = cluster.within("default").get("v1", "Secret", "webhook-server-cert").await;
    let bundle = BASE64_STANDARD
        .decode(secret["data"]["ca.crt"].as_str().context("there is no authority")?)?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&bundle)?)
        .build()?;
    let mut times = [Vec::new(), Vec::new()];
    let reviews = [ns.name(), "empty"].map(|namespace| {
        let request =
            json!({"uid": "1", "operation": "CREATE", "namespace": namespace, "object": pod});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
    });
    // In turns, so that both meet the same disturbances.
    for turn in 0..2 * REQUESTS {
        let request = client
            .post(format!("https://{}/mutate-pods", port.address()))
            .body(reviews[turn % 2].clone());
        let started = Instant::now();
        let answer = request.send().await?.text().await?;
        times[turn % 2].push(started.elapsed());
        ensure!(answer.contains("JSONPatch") == (turn % 2 == 0), "unexpected answer: {answer}");
    }

    let [injected, passed] = times.map(|mut times| {
        times.sort();
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e3)
    });
    figure("round trip with injection, median", injected[0], "ms");
    figure("round trip with injection, 99th percentile", injected[1], "ms");
    figure("median against a namespace with nothing to inject", injected[0] / passed[0], "times");
    let metrics = controller.metrics().await;
    let within = |bound| {
        metrics.sum(
            "fixpoint_webhook_duration_seconds_bucket",
            &[("result", "patched"), ("le", bound)],
        )
    };
    let share = |bound| Some(100.0 - 100.0 * within(bound)? / within("+Inf")?);
    figure(
        "injections over 0.5 ms in the webhook itself",
        share("0.0005").context("no histogram")?,
        "%",
    );
    bench.at_most(
        "injections over 2 ms in the webhook itself",
        share("0.002").context("no histogram")?,
        1.0,
        "%",
    );
    Ok(())
}

/// 10,000 pods, all in one namespace and selected by one AuthProxyWorkload, which is the worst case.
pub async fn memory(bench: &Bench) -> Result<()> {
    const PODS: usize = 10_000;
    let Running { mut controller, cluster, .. } = start(bench).await?;
    figure("peak memory with no pods", peak_megabytes(&controller)?, "MB");
    let ns = selecting_every_pod(&cluster).await;
    let sizes = stream::iter(0..PODS)
        .map(|index| ns.create(pod(&format!("pod-{index}"))))
        .buffer_unordered(IN_FLIGHT);
    let bytes = sizes.fold(0, |bytes, pod| async move { bytes + pod.to_string().len() }).await;
    wait_for_pods(&ns, PODS).await;
    let watching = peak_megabytes(&controller)?;
    bench.at_most("peak memory while 10,000 pods are created", watching, 50.0, "MB");

    controller.restart();
    controller.wait_until_ready().await;
    ns.create(pod("one-more")).await;
    wait_for_pods(&ns, PODS + 1).await;
    bench.at_most(
        "peak memory after a restart among them",
        peak_megabytes(&controller)?,
        50.0,
        "MB",
    );
    figure("the pods themselves, as JSON", float(bytes) / 1e6, "MB");
    Ok(())
}

/// 5,000 pods come and go, and then 3,000 stay.
pub async fn churn(bench: &Bench) -> Result<()> {
    let Running { cluster, user, controller: _controller, .. } = start(bench).await?;
    let ns = selecting_every_pod(&cluster).await;
    let (audit, api, largest) = (cluster.audit(), ns.api(API, KIND).await, Cell::new(0));
    let mark = audit.settle(&user).await;
    let measure_every_version = async {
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
    };
    let come_and_go = async |index: usize| {
        let name = format!("passing-{index}");
        ns.create(pod(&name)).await;
        ns.delete("v1", "Pod", &name).await;
    };
    let scenario = async {
        stream::iter(0..5_000).for_each_concurrent(IN_FLIGHT, &come_and_go).await;
        audit.settle(&user).await;
        let db = wait_for_pods(&ns, 0).await;
        bench.at_most(
            "entries left for 5,000 deleted pods",
            float(db["status"]["WorkloadStatus"].as_array().map_or(0, Vec::len)),
            0.0,
            "",
        );
        stream::iter(0..3_000)
            .for_each_concurrent(IN_FLIGHT, async |index: usize| {
                drop(ns.create(pod(&format!("staying-{index}"))).await);
            })
            .await;
        ensure!(
            wait_for_pods(&ns, 3_000).await["status"]["workloads"] == 3_000,
            "the totals are wrong"
        );

        ensure!(largest.get() > 0, "no version of the object was measured");

        let settled = audit.settle(&user).await;
        tokio::time::sleep(Duration::from_secs(10)).await;
        bench.at_most(
            "writes in 10 s at rest",
            float(audit.since(settled).await.by(&user).mutating().len()),
            0.0,
            "",
        );
        let writes = audit.since(mark).await.by(&user).resource("authproxyworkloads/status");
        let gaps = writes
            .windows(2)
            .map(|pair| pair[1].received.duration_since(pair[0].received).as_secs_f64());
        figure("status writes for 13,000 pod creations and deletions", float(writes.len()), "");
        bench.at_most(
            "highest rate of status writes",
            1.0 / gaps.fold(f64::INFINITY, f64::min),
            1.0,
            "per second",
        );
        bench.at_most("largest version of the object", float(largest.get()) / 1024.0, 64.0, "KiB");
        Ok(())
    };
    tokio::select! {
        ended = scenario => ended,
        failed = measure_every_version => failed,
    }
}

async fn start(bench: &Bench) -> Result<Running> {
    let (cluster, program) = bench.cluster_for("authproxy").await?;
    let (user, port) = (cluster.admin_user("authproxy").await, Port::reserve());
    let controller =
        Controller::start(program, &user, &[&format!("--webhook-url=https://{}", port.address())])
            .await;
    Ok(Running { controller, user, port, cluster })
}

async fn selecting_every_pod(cluster: &Cluster) -> Scope {
    let ns = cluster.namespace("pods").await;
    ns.create(proxy("db", &json!({"kind": "Pod", "selector": {}}))).await;
    wait_for_pods(&ns, 0).await;
    ns
}

async fn wait_for_pods(ns: &Scope, count: usize) -> Value {
    ns.wait_for(API, KIND, "db", |db| {
        db["status"]["pods"] == count && db["status"]["currentPods"] == count
    })
    .await
}

fn proxy(name: &str, selector: &Value) -> Value {
    let instance = json!({"connectionString": "my-project:us-central1:orders", "hostEnvName": "DB_HOST", "portEnvName": "DB_PORT"});
    json!({"apiVersion": API, "kind": KIND, "metadata": {"name": name}, "spec": {"workloadSelector": selector, "instances": [instance]}})
}

/// A pod of ordinary size.
fn pod(name: &str) -> Value {
    let env: Vec<_> = (0..15)
        .map(|index| json!({"name": format!("SETTING_{index}"), "value": "some-ordinary-value"}))
        .collect();
    let labels = json!({
        "app.kubernetes.io/name": "orders", "app.kubernetes.io/instance": "orders-production",
        "app.kubernetes.io/version": "1.42.0", "pod-template-hash": "6d4cf56db6",
    });
    let container = json!({
        "name": "app", "image": "registry.example.com/shop/orders:1.42.0", "env": env, "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}, "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": {"containers": [container]}})
}
