//! `cargo xtask explore`

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, ensure};

use crate::{command, workspace};

const CONTROLLERS: [&str; 4] = ["graph-instance", "authproxy", "stack", "doresource"];
const POINTS: &str = "FIXPOINT_EXPLORE";

#[derive(clap::Args)]
pub struct Args {
    /// Explore only this controller
    #[arg(value_parser = CONTROLLERS)]
    controller: Option<String>,
    /// Points' names or their first parts, separated by commas, such as `instance:delete` or `::kill-after`
    #[arg(long, value_name = "PATTERNS", default_value = "all")]
    points: String,
    /// Run only the sample that this seed chooses
    #[arg(long, conflicts_with = "points")]
    seed: Option<u64>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut cargo = workspace::cargo();
    cargo.args(["test", "--no-fail-fast", "--test", "it"]);
    for name in args.controller.as_deref().map_or(CONTROLLERS.to_vec(), |name| vec![name]) {
        cargo.args(["-p", name]);
    }
    cargo.args(["explore::", "--", "--nocapture", "--quiet"]);
    match args.seed {
        Some(seed) => cargo.env("FIXPOINT_EXPLORE_SEED", seed.to_string()).env_remove(POINTS),
        None => cargo.env(POINTS, &args.points),
    };

    let line = command::line(&cargo);
    let child = cargo.stdout(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run `{line}`"))?;
    let mut counts = Vec::new();
    for line in BufReader::new(child.stdout.take().context("cargo has no output")?).lines() {
        let line = line?;
        println!("{line}");
        if line.contains(" never fired, ") {
            counts.push(line);
        }
    }
    let status = child.wait()?;
    println!("{}", counts.join("\n"));
    ensure!(status.success(), "`{line}` ended with {status}");
    ensure!(!counts.is_empty(), "{:?} names no scenario; see docs/crash-explorer.md", args.points);
    Ok(())
}
