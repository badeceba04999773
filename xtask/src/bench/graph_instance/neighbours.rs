//! A healthy instance, beside others of its kind that hang on a webhook.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::net::TcpListener;

use super::shape::Shape;
use super::stage::{Stage, name};
use crate::bench::Bench;
use crate::bench::figures::{OURS, figure, median};

const ROUNDS: usize = 25;
/// The rounds span a whole timeout of the webhook, and so every phase of the others' retries.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);

pub async fn neighbours(bench: &Bench) -> Result<()> {
    let stage = Stage::start(bench, OURS, Shape::five("1")).await?;
    let alone = time_to_ready(&stage, 0..ROUNDS).await?;

    // It takes connections, and never answers.
    let (silent, stuck) =
        (TcpListener::bind("127.0.0.1:0").await?, stage.cluster.namespace("stuck").await);
    let hook = json!({
        "name": "silent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{}/", silent.local_addr()?)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stuck.name()}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "silent"}, "webhooks": [hook],
    });
    stage.cluster.create(configuration).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    for index in 0..bench.size(200) {
        stuck.create(Shape::instance(&name(index), "first")).await;
    }

    let beside = time_to_ready(&stage, ROUNDS..2 * ROUNDS).await?;
    ensure!(stuck.list("v1", "Secret").await.is_empty(), "the webhook has let a Secret through");
    stage.shape.verify(&stage.ns, 2 * ROUNDS).await?;
    figure("time to Ready alone", alone, "ms");
    figure("time to Ready beside them", beside, "ms");
    bench.at_most("that against its time alone", beside / alone, 2.0, "times");
    Ok(())
}

/// The median, in milliseconds.
async fn time_to_ready(stage: &Stage, rounds: Range<usize>) -> Result<f64> {
    let mut times = Vec::new();
    for round in rounds {
        times.push(stage.converge(OURS, round..round + 1).await? * 1e3);
        tokio::time::sleep(BETWEEN_ROUNDS).await;
    }
    Ok(median(&times))
}
