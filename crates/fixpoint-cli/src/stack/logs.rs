//! `fixpoint stack logs`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::{
    cluster::Cluster,
    objects::{Stack, Update, is_owned_by},
    print_lines,
};
use crate::report::{Finding, Report, Severity};

const POLL: Duration = Duration::from_secs(1);
const VERSION: &str = "1";

/// The start and the end of a run's log.
struct Log {
    head: String,
    tail: String,
    /// How many there have been, including any between the two.
    lines: usize,
}

pub async fn run(
    cluster: &Cluster,
    mut stack: Stack,
    chosen: Option<String>,
    follow: bool,
    report: &mut Report,
) -> Result<()> {
    if follow && chosen.is_none() && stack.is_preparing() {
        report.add(&Finding::note("waiting for the run to start"));
        while stack.is_preparing() {
            sleep(POLL).await;
            stack = cluster.stack(stack.name()).await?;
        }
    }
    let stall = stack.stall().filter(|_| chosen.is_none());
    let Some(name) = chosen.or_else(|| latest(&stack)) else {
        report.add(
            &Finding::error(format!("Stack {} has not run", stack.name())).help(stack.state()),
        );
        return Ok(());
    };
    let mut printed = 0;
    let update = loop {
        // First, since the log is whole before the Update is complete.
        let found = cluster.update(&name).await?;
        if found.is_none() && printed > 0 {
            // That of a destroy goes with its Stack, as soon as it has succeeded.
            report.add(&Finding::note(format!("Update {name} is gone, with the rest of its log")));
            return Ok(());
        }
        let Some(update) = found.filter(|it| is_owned_by(&it.metadata, &stack.metadata)) else {
            let fault = format!("Stack {} has no Update {name}", stack.name());
            report.add(&Finding::error(fault).help("a log goes with its Update".to_owned()));
            return Ok(());
        };
        if let Some(log) = read(cluster, &name, &update).await? {
            print_lines(log.after(printed).iter().map(String::as_str))?;
            printed = printed.max(log.lines);
        }
        if !follow || update.is_complete() {
            break update;
        }
        sleep(POLL).await;
    };
    if !update.is_complete() {
        report
            .add(&Finding::note(format!("Update {name} is in progress; --follow prints the rest")));
    } else if printed == 0 {
        let why = update
            .status
            .warnings
            .iter()
            .map(String::as_str)
            .find(|it| it.starts_with("the log"))
            .or(update.failure());
        report
            .add(&Finding::error(format!("Update {name} has no log")).help(why.map(str::to_owned)));
    } else if let Some(why) = update.failure() {
        let cause = why.lines().next().unwrap_or_default();
        report.add(&Finding::new(Severity::Warning, format!("Update {name} failed: {cause}")));
    } else if let Some(why) = stall {
        // A fetch or an install that fails leaves no Update, and the last log reads as a success.
        let warning = format!("this run succeeded, but Stack {} has stalled", stack.name());
        report.add(&Finding::new(Severity::Warning, warning).help(why.to_owned()));
    }
    Ok(())
}

fn latest(Stack { status, .. }: &Stack) -> Option<String> {
    let [current, last] =
        [&status.current_update, &status.last_update].map(|it| it.as_ref().map(|it| &it.name));
    current.or(status.plan.as_ref().map(|plan| &plan.update)).or(last).cloned()
}

async fn read(cluster: &Cluster, name: &str, update: &Update) -> Result<Option<Log>> {
    let found = cluster.config_map(&format!("{name}-log")).await?;
    let Some(stored) = found.filter(|it| is_owned_by(&it.metadata, &update.metadata)) else {
        return Ok(None);
    };
    let mut data = stored.data.unwrap_or_default();
    let mut take = |key| data.remove(key).unwrap_or_default();
    ensure!(take("version") == VERSION, "the log is in a format that needs a later `fixpoint`");
    let lines = take("lines").parse().context("the log is damaged")?;
    Ok(Some(Log { head: take("head"), tail: take("tail"), lines }))
}

impl Log {
    /// What follows the first `printed` lines.
    fn after(&self, printed: usize) -> Vec<String> {
        let tail_start = self.lines.saturating_sub(self.tail.lines().count());
        let missing = tail_start.saturating_sub(printed.max(self.head.lines().count()));
        let gap = (missing > 0).then(|| format!("[{missing} lines are left out]"));
        let head = self.head.lines().skip(printed).map(str::to_owned);
        let tail = self.tail.lines().skip(printed.saturating_sub(tail_start)).map(str::to_owned);
        head.chain(gap).chain(tail).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_printed_once_and_a_gap_is_counted() {
        let log = Log { head: "1\n2\n".into(), tail: "6\n7\n".into(), lines: 7 };
        assert_eq!(log.after(1), ["2", "[3 lines are left out]", "6", "7"]);
        assert_eq!(log.after(3), ["[2 lines are left out]", "6", "7"]);
        assert_eq!(log.after(6), ["7"]);
        assert_eq!(log.after(7), [""; 0]);
    }
}
