//! Many instances of five children: created, edited, redefined and restarted.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reconcile_testkit::{Controller, eventually_within};

use super::shape::{API, KIND, Shape};
use super::stage::{FLOOR, Stage, TUNED, contenders, name, shows};
use crate::bench::Bench;
use crate::bench::figures::{OURS, compared, figure, float, percentile};
use crate::bench::meter::{CONTROLLER, CpuWatch, peak_megabytes, report_requests};
use crate::bench::observer::Observer;

#[derive(Default)]
struct Cost {
    seconds: f64,
    requests: f64,
    cpu: f64,
    server_cpu: f64,
    memory: f64,
    redefinition: f64,
}

pub async fn fleet(bench: &Bench) -> Result<()> {
    let (count, mut costs) = (bench.size(1000), HashMap::new());
    for &contender in contenders(bench) {
        let mut stage = Stage::start(bench, contender, Shape::five("1")).await?;
        let mut cost = converge(bench, &stage, contender, count).await?;
        if contender != FLOOR {
            edit_one_by_one(bench, &stage, contender, count).await?;
            cost.redefinition = redefine(bench, &mut stage, contender, count).await?;
            restart(bench, &mut stage, contender, count).await?;
        }
        costs.insert(contender, cost);
    }
    let ours = &costs[OURS];
    bench.at_most("time against the floor", ours.seconds / costs[FLOOR].seconds, 1.5, "times");
    if let Some(kro) = costs.get(TUNED) {
        for (what, of_kro, of_ours, target) in [
            ("time", kro.seconds, ours.seconds, 6.0),
            ("CPU in the API server", kro.server_cpu, ours.server_cpu, 6.0),
            ("requests", kro.requests, ours.requests, 3.0),
            ("CPU", kro.cpu, ours.cpu, 5.0),
            ("peak memory", kro.memory, ours.memory, 4.0),
            ("time for the definition edit", kro.redefinition, ours.redefinition, 3.0),
        ] {
            bench.at_least(
                &format!("tuned kro's {what} against ours"),
                of_kro / of_ours,
                target,
                "times",
            );
        }
    }
    Ok(())
}

/// Ten times the instances, against the stated number.
pub async fn growth(bench: &Bench) -> Result<()> {
    let mut costs = Vec::new();
    for count in [bench.size(1000), 10 * bench.size(1000)] {
        let stage = Stage::start(bench, OURS, Shape::five("1")).await?;
        let cpu = CpuWatch::start(&stage.cluster, Some(&stage.controller))?;
        let seconds = stage.converge(OURS, 0..count).await?;
        for (name, spent) in cpu.spent()? {
            figure(&format!("CPU for {count} / {name}"), spent, "s");
        }
        let memory = peak_megabytes(&stage.controller)?;
        stage.shape.verify(&stage.ns, count).await?;
        figure(&format!("time to Ready for {count}"), seconds, "s");
        figure(&format!("peak memory for {count}"), memory, "MB");
        costs.push((seconds, memory));
    }
    bench.at_most("growth in time", costs[1].0 / costs[0].0, 11.0, "times");
    bench.at_most("growth in memory", costs[1].1 / costs[0].1, 11.0, "times");
    Ok(())
}

async fn converge(bench: &Bench, stage: &Stage, contender: &str, count: usize) -> Result<Cost> {
    let controller = (contender != FLOOR).then_some(&*stage.controller);
    let (mark, cpu) = (stage.mark(), CpuWatch::start(&stage.cluster, controller)?);
    let seconds = stage.converge(contender, 0..count).await?;
    let requests = stage.requests_until_quiet(mark).await;
    let mut cost = Cost { seconds, requests: float(requests.len()), ..Cost::default() };
    compared(contender, "time to Ready", seconds, "s");
    report_requests(contender, "requests", &requests);
    for (name, spent) in cpu.spent()? {
        if name == CONTROLLER {
            (cost.cpu, cost.memory) = (spent, peak_megabytes(&stage.controller)?);
            compared(contender, "CPU", cost.cpu, "s");
            compared(contender, "peak memory", cost.memory, "MB");
        } else {
            if name == "kube-apiserver" {
                cost.server_cpu = spent;
            }
            compared(contender, &format!("CPU beside it / {name}"), spent, "s");
        }
    }
    stage.shape.verify(&stage.ns, count).await?;
    if contender == OURS {
        let writes = float(requests.mutating().len());
        bench.at_most("writes for each instance", writes / float(count), 7.0, "");
        bench.at_most("reads in all", cost.requests - writes, 20.0, "");
    }
    Ok(cost)
}

/// From an edit that changes one child to Ready, with nothing else going on.
async fn edit_one_by_one(
    bench: &Bench,
    stage: &Stage,
    contender: &str,
    count: usize,
) -> Result<()> {
    let (mut observer, mut times) = (Observer::start(&stage.ns, API, KIND).await?, Vec::new());
    let (edits, mark) = (count.div_ceil(5), stage.mark());
    for index in 0..edits {
        let (note, started) = (format!("edit-{index}"), Instant::now());
        stage.edit(index, &note).await;
        observer.until(1, shows(&note)).await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    let requests = stage.requests_until_quiet(mark).await;
    stage.shape.verify(&stage.ns, count).await?;
    compared(contender, "one edit to Ready, p50", percentile(&times, 50), "ms");
    compared(contender, "one edit to Ready, p99", percentile(&times, 99), "ms");
    compared(contender, "requests for one edit", float(requests.len()) / float(edits), "");
    if contender == OURS {
        let writes = float(requests.mutating().len());
        bench.at_most("writes for one edit", writes / float(edits), 2.0, "");
    }
    Ok(())
}

/// A definition edit that changes one child of five. Returns the seconds until all have changed.
async fn redefine(bench: &Bench, stage: &mut Stage, contender: &str, count: usize) -> Result<f64> {
    let mut observer = Observer::start(&stage.ns, "v1", "ConfigMap").await?;
    stage.shape = Shape::five("2");
    let (mark, started) = (stage.mark(), Instant::now());
    stage.redefine().await;
    observer.until(count, |settings| settings["data"]["edition"] == "2").await?;
    let seconds = started.elapsed().as_secs_f64();
    let requests = stage.requests_until_quiet(mark).await;
    stage.shape.verify(&stage.ns, count).await?;
    compared(contender, "definition edit, time", seconds, "s");
    report_requests(contender, "definition edit, requests", &requests);
    if contender == OURS {
        let children = requests.mutating().matching(|request| !request.group.ends_with("kro.run"));
        bench.at_most("definition edit, child writes", float(children.len()), float(count), "");
    }
    Ok(seconds)
}

/// A crash, and an edit to the instance that is listed last while the controller starts again.
async fn restart(bench: &Bench, stage: &mut Stage, contender: &str, count: usize) -> Result<()> {
    let mut observer = Observer::start(&stage.ns, API, KIND).await?;
    stage.controller.kill();
    let (mark, started) = (stage.mark(), Instant::now());
    stage.controller.restart();
    stage.edit(count - 1, "restarted").await;
    observer.until(1, shows("restarted")).await?;
    let (seconds, done) = (started.elapsed().as_secs_f64(), passes(&stage.controller).await?);
    eventually_within(Duration::from_mins(30), "a pass over every instance", || async {
        let done = passes(&stage.controller).await.unwrap_or_default();
        if done >= float(count) { Ok(()) } else { Err(done) }
    })
    .await;
    let requests = stage.requests_until_quiet(mark).await;
    let needless = requests.mutating().matching(|request| request.name != name(count - 1));
    stage.shape.verify(&stage.ns, count).await?;
    compared(contender, "restart, time to an edit's Ready", seconds, "s");
    compared(contender, "restart, writes to all else", float(needless.len()), "");
    if contender == OURS {
        bench.at_most("writes that a restart causes", float(needless.len()), 0.0, "");
        bench.at_most("backlog done before that edit was", 100.0 * done / float(count), 99.0, "%");
    }
    Ok(())
}

async fn passes(controller: &Controller) -> Result<f64> {
    controller.metrics().await.sum("instance_reconcile_total", &[]).context("no pass is counted")
}
