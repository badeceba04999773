//! `fixpoint stack approve`

use std::io::{BufRead, Read, Write, stderr, stdin};

use anyhow::{Context, Result};

use super::{
    cluster::Cluster,
    objects::Stack,
    plan::{show, waiting},
    print_lines,
};
use crate::report::{Finding, Report};

const MAX_ANSWER_BYTES: u64 = 256;

/// `seen` is the id of a plan that the user has already been shown.
pub async fn run(
    cluster: &Cluster,
    stack: &Stack,
    seen: Option<&str>,
    report: &mut Report,
) -> Result<()> {
    let id = if let Some(id) = seen {
        id
    } else {
        let Some(plan) = waiting(stack, report) else { return Ok(()) };
        show(cluster, stack, plan, report).await?;
        if !agrees()? {
            let help = format!("to approve it without being asked, pass --plan {}", plan.id);
            report.add(&Finding::error("the plan was not approved").help(help));
            return Ok(());
        }
        &plan.id
    };
    // The question may have been open for a long time.
    let stack = cluster.stack(stack.name()).await?;
    let Some(plan) = waiting(&stack, report) else { return Ok(()) };
    if plan.id != id {
        let fault = format!("{id} is not the plan that waits, so nothing was approved");
        let help = "read the present one with `fixpoint stack plan`".to_owned();
        report.add(&Finding::error(fault).help(help));
        return Ok(());
    }
    cluster.approve(&stack, id).await?;
    print_lines([&*format!("approved {id}")])
}

fn agrees() -> Result<bool> {
    _ = write!(stderr(), "Approve this plan? [y/N] ");
    let mut answer = Vec::new();
    let read = stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut answer);
    read.context("cannot read the answer")?;
    Ok(matches!(&*answer.trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
