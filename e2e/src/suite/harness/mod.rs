//! Runs scenarios, each on a [`Bed`] that is cleared afterwards.

mod bed;
mod faults;
mod figures;
mod lanes;
mod peer;
mod previous;
mod promql;
mod release;
mod teardown;

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use bed::{Bed, GROUP, PLATFORM_GROUP, log_of};
use clap::Parser;
pub use figures::report;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use lanes::Lane;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
pub use previous::Previous;
pub use release::Release;
use serde_json::Value;

/// How long any wait may last. The cluster may share two cores with other tests.
pub const PATIENCE: Duration = Duration::from_mins(5);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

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
    /// A folder for each earlier release, for the suite that upgrades from them
    #[arg(long)]
    previous: PathBuf,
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
    /// The upstream operator's chart, for the suites that run one
    #[arg(long)]
    peer_chart: Option<PathBuf>,
    /// The values of that chart that name its image, as KEY=VALUE
    #[arg(long = "peer-value")]
    peer_values: Vec<String>,
    #[command(flatten)]
    node: Option<faults::NodeAccess>,
    #[arg(last = true)]
    test_args: Vec<String>,
}

pub struct Scenario {
    pub name: &'static str,
    /// It uses [`Bed::node`], and is skipped on a cluster that is not ours.
    pub needs_node: bool,
    pub stops_api_server: bool,
    pub run: for<'a> fn(&'a Bed) -> LocalBoxFuture<'a, ()>,
}

/// Names an `async fn(&Bed)` as a scenario: `scenario!(f)`, `scenario!(f, needs_node)` or
/// `scenario!(f, stops_api_server)`.
macro_rules! scenario {
    ($function:path) => {
        $crate::harness::Scenario {
            name: stringify!($function),
            needs_node: false,
            stops_api_server: false,
            run: |bed| Box::pin($function(bed)),
        }
    };
    ($function:path, needs_node) => {
        $crate::harness::Scenario { needs_node: true, ..$crate::harness::scenario!($function) }
    };
    ($function:path, stops_api_server) => {
        $crate::harness::Scenario {
            stops_api_server: true,
            ..$crate::harness::scenario!($function, needs_node)
        }
    };
}
pub(crate) use scenario;

pub fn run(suites: &[(&str, &'static [Scenario])]) -> ExitCode {
    let settings = Arc::new(Settings::parse());
    let mut arguments = Arguments::from_iter(
        ["e2e"].into_iter().chain(settings.test_args.iter().map(String::as_str)),
    );
    let chosen = settings.suites.iter().flat_map(|wanted| {
        let (_, scenarios) = suites
            .iter()
            .find(|(name, _)| name == wanted)
            .unwrap_or_else(|| panic!("e2e/src/suite/main.rs lists no suite for {wanted}"));
        scenarios.iter().map(|scenario| (wanted.as_str(), scenario))
    });

    let (mut passed, mut failed) = (0, 0);
    let most_threads = arguments.test_threads.unwrap_or(usize::MAX);
    for round in lanes::rounds(chosen.collect()) {
        let mut trials: Vec<_> =
            round.iter().map(|(suite, scenario)| trial(suite, scenario, &settings)).collect();
        trials.retain(|trial| !arguments.is_filtered_out(trial));
        if trials.is_empty() {
            continue;
        }
        // Each waits for its lane on a thread of its own.
        let has_lanes =
            round.iter().all(|(suite, scenario)| lanes::lane(suite, scenario).is_some());
        arguments.test_threads = Some(if has_lanes { trials.len().min(most_threads) } else { 1 });
        let conclusion = libtest_mimic::run(&arguments, trials);
        if INTERRUPTED.load(Ordering::Relaxed) {
            return ExitCode::from(130);
        }
        passed += conclusion.num_passed;
        failed += conclusion.num_failed;
    }
    if arguments.list {
        return ExitCode::SUCCESS;
    }
    if passed + failed == 0 {
        eprintln!("no scenario ran");
        return ExitCode::FAILURE;
    }
    println!("e2e: {passed} passed, {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn trial(suite: &str, scenario: &'static Scenario, settings: &Arc<Settings>) -> Trial {
    let name = format!("{suite}::{}", scenario.name);
    let skipped = scenario.needs_node && settings.node.is_none();
    let (settings, lane) = (settings.clone(), lanes::lane(suite, scenario));
    let trial = Trial::ignorable_test(name.clone(), move || {
        let _turn = lane.map(|lane| lane.turn.lock());
        tokio::runtime::Runtime::new()?.block_on(play(scenario, &name, lane, settings))
    });
    trial.with_ignored_flag(skipped)
}

async fn play(
    scenario: &Scenario,
    name: &str,
    lane: Option<&'static Lane>,
    settings: Arc<Settings>,
) -> Result<Completion, Failed> {
    let interrupted = || Ok(Completion::ignored_with("interrupted"));
    if INTERRUPTED.load(Ordering::Relaxed) {
        return interrupted();
    }
    // This listens to the end, so that a Ctrl-C during the clearing up counts too.
    let mut interrupt = tokio::spawn(async {
        tokio::signal::ctrl_c().await.expect("a signal handler");
        INTERRUPTED.store(true, Ordering::Relaxed);
    });
    let (started, logs) = (Instant::now(), settings.logs.join(name.replace("::", ".")));
    let bed = Bed::connect(settings, lane).await;
    let outcome = tokio::select! {
        biased;
        _ = &mut interrupt => {
            // A cluster of our own is about to be deleted, or is kept to be looked at.
            if bed.settings.node.is_none() {
                eprintln!("interrupted; removing what {name} created");
                bed.clear().await;
            }
            return interrupted();
        }
        outcome = AssertUnwindSafe((scenario.run)(&bed)).catch_unwind() => outcome,
    };
    if outcome.is_err() {
        // The scenario's own failure is the one to report.
        let _ = AssertUnwindSafe(bed.save_evidence(&logs)).catch_unwind().await;
    }
    bed.clear().await;
    eprint!("({} s) ", started.elapsed().as_secs());
    match outcome {
        Ok(()) => Ok(Completion::Completed),
        Err(_) => Err(format!("see the panic above, and {}", logs.display()).into()),
    }
}

/// Calls `check` until it returns `Ok`. `Err` says what was seen instead.
pub async fn eventually<T, E: Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    check: impl FnMut() -> F,
) -> T {
    reconcile_testkit::eventually_within(PATIENCE, what, check).await
}

/// An object's name.
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("an object has a name")
}

/// The elements of a list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
