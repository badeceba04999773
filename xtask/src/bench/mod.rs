//! `cargo xtask bench`: measures release builds against a real control plane.
//!
//! A scenario is an `async fn(&Bench) -> Result<()>` listed in [`SCENARIOS`].

mod authproxy;
mod doresource;
mod graph_instance;
mod stack;

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::future::LocalBoxFuture;
use reconcile_testkit::{Cluster, Process};

use crate::controller;

type Scenario = for<'a> fn(&'a Bench) -> LocalBoxFuture<'a, Result<()>>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("graph-instance-unrelated", |bench| Box::pin(graph_instance::unrelated(bench))),
    ("graph-instance-converge", |bench| Box::pin(graph_instance::converge(bench))),
    ("authproxy-webhook", |bench| Box::pin(authproxy::webhook(bench))),
    ("authproxy-memory", |bench| Box::pin(authproxy::memory(bench))),
    ("authproxy-churn", |bench| Box::pin(authproxy::churn(bench))),
    ("stack-latency", |bench| Box::pin(stack::latency(bench))),
    ("stack-idle", |bench| Box::pin(stack::idle(bench))),
    ("doresource-warm", |bench| Box::pin(doresource::warm(bench))),
    ("doresource-memory", |bench| Box::pin(doresource::memory(bench))),
    ("doresource-pool", |bench| Box::pin(async { doresource::pool(bench) })),
];

#[derive(clap::Args)]
pub struct Args {
    /// Run only the scenarios whose names start with this
    scenario: Option<String>,
    /// The cargo profile. Targets are meant for `release`
    #[arg(long, default_value = "release")]
    profile: String,
}

/// What a scenario builds with and reports to.
pub struct Bench {
    profile: String,
    missed: RefCell<Vec<String>>,
}

pub fn run(args: &Args) -> Result<()> {
    let prefix = args.scenario.as_deref().unwrap_or_default();
    let chosen: Vec<_> = SCENARIOS.iter().filter(|(name, _)| name.starts_with(prefix)).collect();
    let names: Vec<_> = SCENARIOS.iter().map(|(name, _)| *name).collect();
    ensure!(
        !chosen.is_empty(),
        "no scenario starts with {prefix:?}; there are: {}",
        names.join(", ")
    );

    let bench = Bench { profile: args.profile.clone(), missed: RefCell::default() };
    for (name, scenario) in chosen {
        println!("{name}");
        tokio::runtime::Runtime::new()?
            .block_on(scenario(&bench))
            .with_context(|| format!("{name} failed"))?;
    }
    let missed = bench.missed.take();
    ensure!(missed.is_empty(), "targets were missed: {}", missed.join("; "));
    Ok(())
}

impl Bench {
    /// Builds a controller, and starts a cluster that has its CRDs. Returns the program too.
    pub async fn cluster_for(&self, controller: &str) -> Result<(Cluster, PathBuf)> {
        let program = controller::build(controller, &self.profile)?;
        let cluster = Cluster::start().await;
        controller::install_crds(&cluster, &program).await?;
        Ok((cluster, program))
    }

    /// Prints a figure that has to be at most `limit`.
    pub fn at_most(&self, what: &str, value: f64, limit: f64, unit: &str) {
        let met = value <= limit;
        figure(what, value, &format!("{unit} ({} {limit})", if met { "within" } else { "MISSES" }));
        if !met {
            self.missed.borrow_mut().push(what.to_owned());
        }
    }
}

/// Prints a figure that has no target.
pub fn figure(what: &str, value: f64, unit: &str) {
    println!("  {what:<56} {value:>10.2} {unit}");
}

/// The most resident memory that a process has had, in MB.
pub fn peak_megabytes(process: &Process) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("no peak is reported")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
pub fn float(count: usize) -> f64 {
    count as f64
}
