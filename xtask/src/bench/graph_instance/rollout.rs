//! A progressive rollout, beside an immediate one.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::shape::{API, KIND, Shape};
use super::stage::Stage;
use crate::bench::Bench;
use crate::bench::figures::{OURS, figure, float};
use crate::bench::observer::Observer;

pub async fn rollout(bench: &Bench) -> Result<()> {
    let progressive = json!({"strategy": "Progressive", "maxUnavailable": "10%"});
    let immediate = writes_for_each(bench, "immediate", Value::Null).await?;
    let progressive = writes_for_each(bench, "progressive", progressive).await?;
    bench.at_most("further writes for each instance", progressive - immediate, 1.0, "");
    Ok(())
}

/// For an edit of the definition that changes one child of five.
async fn writes_for_each(bench: &Bench, name: &str, rollout: Value) -> Result<f64> {
    let (count, shape) = (bench.size(1000), |edition| Shape::five(edition).rolled_out(&rollout));
    let mut stage = Stage::start(bench, OURS, shape("1")).await?;
    let created = stage.mark();
    stage.converge(OURS, 0..count).await?;
    _ = stage.requests_until_quiet(created).await;

    let mut observer = Observer::start(&stage.ns, API, KIND).await?;
    stage.shape = shape("2");
    let (mark, started) = (stage.mark(), Instant::now());
    stage.redefine().await;
    observer.until(count, |instance| instance["status"]["graphRevision"] == 2).await?;
    figure(&format!("{name}: time"), started.elapsed().as_secs_f64(), "s");
    let writes = stage.requests_until_quiet(mark).await.mutating();
    stage.shape.verify(&stage.ns, count).await?;
    let namespaced = writes.matching(|request| request.namespace == stage.ns.name()).len();
    let each = float(namespaced) / float(count);
    figure(&format!("{name}: writes for each instance"), each, "");
    figure(
        &format!("{name}: writes to the definition and its revisions"),
        float(writes.len() - namespaced),
        "",
    );
    Ok(each)
}
