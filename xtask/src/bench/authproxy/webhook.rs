//! How long the admission of a pod takes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reconcile_testkit::eventually;
use serde_json::json;

use super::{Running, UPSTREAM, pod, proxy, start};
use crate::bench::Bench;
use crate::bench::figures::{OURS, compared, percentile};

pub async fn webhook(bench: &Bench) -> Result<()> {
    let running = start(bench, OURS).await?;
    let ours = admissions(bench, &running, OURS).await?;
    let metrics = running.controller.metrics().await;
    let within = |bound| {
        metrics.sum(
            "fixpoint_webhook_duration_seconds_bucket",
            &[("result", "patched"), ("le", bound)],
        )
    };
    let (quick, all) = within("0.002").zip(within("+Inf")).context("there is no histogram")?;
    bench.at_most(
        "injections over 2 ms in the webhook itself",
        100.0 - 100.0 * quick / all,
        1.0,
        "%",
    );
    drop(running);
    if bench.peer.is_some() {
        let theirs = admissions(bench, &start(bench, UPSTREAM).await?, UPSTREAM).await?;
        bench.at_most("p50 against upstream's", ours[0] / theirs[0], 1.0, "times");
        bench.at_most("p99 against upstream's", ours[1] / theirs[1], 1.0, "times");
    }
    Ok(())
}

/// A Deployment's pod, in a namespace with 100 AuthProxyWorkloads and in one with none. Returns the
/// first one's p50 and p99.
async fn admissions(bench: &Bench, running: &Running, contender: &str) -> Result<[f64; 2]> {
    let Running { cluster, url, .. } = running;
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
    cluster.audit().settle(&running.user).await;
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
        pod["metadata"]["namespace"] = namespace.into();
        let request =
            json!({"uid": "1", "operation": "CREATE", "namespace": namespace, "object": pod});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
            .to_string()
    });
    // In turns, so that both meet the same disturbances.
    for turn in 0..2 * bench.size(10_000) {
        let request = client
            .post(format!("{url}/mutate-pods"))
            .header("content-type", "application/json")
            .body(reviews[turn % 2].clone());
        let started = Instant::now();
        let answer = request.send().await?.text().await?;
        times[turn % 2].push(started.elapsed().as_secs_f64() * 1e3);
        ensure!(answer.contains("JSONPatch") == (turn % 2 == 0), "unexpected answer: {answer}");
    }

    let injected = [50, 99].map(|percent| percentile(&times[0], percent));
    compared(contender, "round trip, p50", injected[0], "ms");
    compared(contender, "round trip, p99", injected[1], "ms");
    compared(contender, "round trip with nothing to inject, p50", percentile(&times[1], 50), "ms");
    Ok(injected)
}
