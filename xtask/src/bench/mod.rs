//! `cargo xtask bench`: measures release builds against a real control plane.
//!
//! A scenario is an `async fn(&Bench) -> Result<()>` listed in [`scenarios`]. Each run of one is a
//! process of its own, which prints its figures as lines of JSON.

mod authproxy;
mod chart;
mod doctor;
mod doresource;
mod figures;
mod graph_instance;
mod meter;
mod observer;
mod report;
pub mod run;
mod scenarios;
mod soak;
mod stack;
mod stack_commit;

use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use figures::{Figure, figure, float};
use meter::peak_megabytes;
use reconcile_testkit::tools::{self, Tool};
use report::Report;
use run::Bench;

use crate::peer::{self, Peer, packaged};
use crate::{controller, workspace};

#[derive(clap::Args)]
pub struct Args {
    /// Run only the scenarios whose names start with this [default: all that take minutes, not hours]
    scenario: Option<String>,
    /// An upstream operator's binary, to measure beside the controller that replaces it. Repeatable
    #[arg(long, value_name = "PATH")]
    peer: Vec<PathBuf>,
    #[command(flatten)]
    packaged: packaged::Args,
    /// How often to run each scenario. Targets are judged on the median
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Multiply each scenario's size by this. Targets are meant for 1
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    scale: f64,
    /// Fail only on a count of requests or objects, which does not depend on the machine
    #[arg(long)]
    counts_only: bool,
    /// The cargo profile. Targets are meant for `release`
    #[arg(long, default_value = "release")]
    profile: String,
    /// Where to write each scenario's JSON and chart [default: dist/bench]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
}

fn scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale));
    scale.ok_or("expected a number from 0.001 to 100")
}

pub fn run(args: &Args) -> Result<()> {
    let chosen = scenarios::choose(args.scenario.as_deref())?;
    let peers: Vec<_> = args.peer.iter().map(|path| Peer::identify(path)).collect::<Result<_>>()?;
    for (index, peer) in peers.iter().enumerate() {
        let name = &peer.name;
        ensure!(peers[..index].iter().all(|other| other.name != *name), "{name} is given twice");
        ensure!(chosen.iter().any(|it| it.takes(peer)), "no chosen scenario measures {name}");
    }
    let packaged = args.packaged.open()?;
    if let Some(peer) = &packaged {
        let scenario = scenarios::STACK_PODS;
        ensure!(
            peer.controller == "stack" && args.scenario.as_deref() == Some(scenario),
            "--peer-image is for the Pulumi operator, in the scenario {scenario}; give others' binaries with --peer"
        );
    }
    let out = args.out.clone().unwrap_or_else(|| workspace::root().join("dist/bench"));
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    // The load and the floor come from this program, so it must be as fast as what it measures.
    let xtask = match args.profile.as_str() {
        "dev" => std::env::current_exe()?,
        profile => workspace::build("xtask", "xtask", profile)?,
    };

    let mut missed = Vec::new();
    for scenario in chosen {
        let peer = peers.iter().find(|peer| scenario.takes(peer)).cloned();
        let bench = Bench {
            scenario: scenario.name.to_owned(),
            profile: args.profile.clone(),
            scale: args.scale * scenario.scale,
            peer,
            packaged: packaged.clone(),
            built: RefCell::default(),
        };
        let mut runs = Vec::new();
        for number in 1..=args.runs.get() {
            eprintln!("{}: run {number} of {}", scenario.name, args.runs);
            let figures = run_once(&xtask, &bench);
            runs.push(figures.with_context(|| format!("{} failed", scenario.name))?);
        }
        let report = Report::new(&bench, &runs)?;
        println!("{report}");
        report.write(&out)?;
        let judged = report.misses().filter(|figure| figure.is_count() || !args.counts_only);
        missed.extend(judged.map(|figure| format!("{}: {}", scenario.name, figure.name)));
    }
    eprintln!("The results are in {}", out.display());
    ensure!(missed.is_empty(), "targets were missed:\n- {}", missed.join("\n- "));
    Ok(())
}

fn run_once(xtask: &Path, bench: &Bench) -> Result<Vec<Figure>> {
    let mut command = match &bench.peer {
        None => Command::new(xtask),
        Some(peer) => {
            // Nothing can be downloaded from in there.
            controller::build(&peer.controller, &bench.profile)?;
            tools::install(&[Tool::STANDARD, peer.tools()].concat())?;
            peer::isolated(xtask)?
        }
    };
    command.arg("bench-run").arg(serde_json::to_string(bench)?).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start the run")?;
    let mut figures = Vec::new();
    for line in BufReader::new(child.stdout.take().context("the run has no output")?).split(b'\n') {
        let line = line?;
        match serde_json::from_slice::<Figure>(&line) {
            Ok(figure) => {
                eprintln!("  {figure}");
                figures.push(figure);
            }
            Err(_) => eprintln!("{}", String::from_utf8_lossy(&line)),
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "the run ended with {status}");
    Ok(figures)
}
