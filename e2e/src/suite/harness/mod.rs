//! Runs scenarios one at a time, each on a [`Bed`] that is cleared afterwards.

mod bed;
mod faults;
mod promql;
mod release;
mod teardown;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

pub use bed::{Bed, GROUP, log_of};
use clap::Parser;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Failed, Trial};
pub use release::Release;
use serde_json::Value;

/// What the driver says about its cluster.
#[derive(Parser)]
#[command(about = "Run this with `cargo xtask e2e`")]
struct Settings {
    #[arg(long)]
    kubeconfig: PathBuf,
    #[arg(long)]
    helm: PathBuf,
    /// The `fixpoint` command, for the suite that runs it
    #[arg(long)]
    fixpoint: PathBuf,
    #[arg(long)]
    charts: PathBuf,
    /// Where a failed scenario leaves its logs
    #[arg(long)]
    logs: PathBuf,
    /// The images are REGISTRY/NAME:TAG
    #[arg(long)]
    registry: String,
    #[arg(long)]
    tag: String,
    #[arg(long = "suite", required = true)]
    suites: Vec<String>,
    /// How many objects a benchmark makes
    #[arg(long)]
    size: usize,
    #[command(flatten)]
    node: Option<faults::NodeAccess>,
    #[arg(last = true)]
    test_args: Vec<String>,
}

pub struct Scenario {
    pub name: &'static str,
    /// It uses [`Bed::node`], and is skipped on a cluster that is not ours.
    pub needs_node: bool,
    pub run: for<'a> fn(&'a Bed) -> LocalBoxFuture<'a, ()>,
}

/// Names an `async fn(&Bed)` as a scenario: `scenario!(f)`, or `scenario!(f, needs_node)`.
macro_rules! scenario {
    ($function:path) => {
        $crate::harness::Scenario {
            name: stringify!($function),
            needs_node: false,
            run: |bed| Box::pin($function(bed)),
        }
    };
    ($function:path, needs_node) => {
        $crate::harness::Scenario { needs_node: true, ..$crate::harness::scenario!($function) }
    };
}
pub(crate) use scenario;

pub fn run(suites: &[(&str, &'static [Scenario])]) -> ExitCode {
    let settings = Arc::new(Settings::parse());
    let mut arguments = Arguments::from_iter(
        ["e2e"].into_iter().chain(settings.test_args.iter().map(String::as_str)),
    );
    // A controller serves the whole cluster, so two scenarios would act on each other's objects.
    arguments.test_threads = Some(1);

    let mut trials = Vec::new();
    for wanted in &settings.suites {
        let (_, scenarios) = suites
            .iter()
            .find(|(name, _)| name == wanted)
            .unwrap_or_else(|| panic!("e2e/src/suite/main.rs lists no suite for {wanted}"));
        for scenario in *scenarios {
            let name = format!("{wanted}::{}", scenario.name);
            let skipped = scenario.needs_node && settings.node.is_none();
            let (settings, folder) = (settings.clone(), name.replace("::", "."));
            trials.push(
                Trial::test(name, move || play(scenario, settings, &folder))
                    .with_ignored_flag(skipped),
            );
        }
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    if !arguments.list && conclusion.num_passed + conclusion.num_failed == 0 {
        eprintln!("no scenario ran");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}

fn play(scenario: &Scenario, settings: Arc<Settings>, log_folder: &str) -> Result<(), Failed> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let (started, logs) = (Instant::now(), settings.logs.join(log_folder));
        let bed = Bed::connect(settings).await;
        let outcome = tokio::select! {
            outcome = AssertUnwindSafe((scenario.run)(&bed)).catch_unwind() => outcome,
            _ = tokio::signal::ctrl_c() => {
                eprintln!("interrupted; removing what the scenario created");
                bed.clear().await;
                std::process::exit(130);
            }
        };
        if outcome.is_err() {
            // The scenario's own failure is the one to report.
            let _ = AssertUnwindSafe(bed.save_evidence(&logs)).catch_unwind().await;
        }
        bed.clear().await;
        eprint!("({} s) ", started.elapsed().as_secs());
        outcome.map_err(|_| format!("see the panic above, and {}", logs.display()).into())
    })
}

/// An object's name.
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("an object has a name")
}

/// The elements of a list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
