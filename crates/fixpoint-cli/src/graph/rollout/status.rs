//! `fixpoint graph rollout status`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use graph_instance::preview::{ROLLED_OUT, Stage};
use reconcile_core::object::Object;

use crate::{
    graph::cluster::Cluster,
    output,
    report::{Finding, Report, printable},
};

pub const EXIT_CODES: &str = "Exit codes:
  0  The rollout is complete
  1  It has halted, the definition was refused, or the time ran out
  2  The command could not run
  3  With --watch=false, it is under way";

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(id = "status-flags")]
pub struct Flags {
    /// Keep printing its progress until it ends
    #[arg(short, long, value_name = "BOOL", default_value_t = true, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", action = clap::ArgAction::Set)]
    watch: bool,
    /// Give up after this long, such as 10m [default: never]
    #[arg(long, value_name = "DURATION", value_parser = crate::duration::parse)]
    timeout: Option<Duration>,
}

pub fn follow(
    cluster: &Cluster,
    mut definition: Object,
    flags: &Flags,
    report: &mut Report,
) -> Result<()> {
    let (objects, started, mut shown) =
        (super::definitions(cluster), Instant::now(), String::new());
    loop {
        let condition = definition.current_condition(ROLLED_OUT);
        let line = match condition {
            Some(it) => format!("{}: {}", it.reason, it.message),
            None if definition.current_condition("Ready").is_some() => {
                anyhow::bail!(
                    "{definition} has no condition {ROLLED_OUT}, as its instances do not report their revisions"
                )
            }
            None => "Waiting for the controller to see the last edit".to_owned(),
        };
        if line != shown {
            output::print(printable(&line) + "\n")?;
            shown = line;
        }
        let is = |stage: Stage| condition.is_some_and(|it| it.reason == stage.as_str());
        if is(Stage::Complete) {
            return Ok(());
        } else if Stage::FAILURES.into_iter().any(is) {
            report.count_errors(1);
            return Ok(());
        } else if !flags.watch {
            report.conclude(3);
            return Ok(());
        } else if flags
            .timeout
            .is_some_and(|timeout| !timeout.is_zero() && started.elapsed() >= timeout)
        {
            report.add(&Finding::error("the rollout is not complete in time"));
            return Ok(());
        }
        std::thread::sleep(POLL);
        let newer = cluster.wait(objects.get_live(&definition.key()))?;
        definition = newer.with_context(|| format!("{definition} has been deleted"))?;
    }
}
