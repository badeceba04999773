//! `fixpoint stack plan`

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};

use super::{
    cluster::Cluster,
    objects::{Diff, Plan, Property, Stack},
    print_lines,
};
use crate::report::{Finding, Report, Severity};

const DIFF_KEY: &str = "diff.v1.gz";
/// Longer than any line that the controller stores.
const MAX_LINE_BYTES: u64 = 1 << 20;

pub async fn run(cluster: &Cluster, stack: &Stack, report: &mut Report) -> Result<()> {
    let Some(plan) = waiting(stack, report) else { return Ok(()) };
    show(cluster, stack, plan, report).await?;
    let (name, namespace) = (stack.name(), &cluster.namespace);
    let command = format!("fixpoint stack approve {name} -n {namespace} --plan {}", plan.id);
    report.add(&Finding::note(format!("to approve this plan: {command}")));
    Ok(())
}

/// The Stack's plan. If it has none that could still run, that is reported.
pub fn waiting<'a>(stack: &'a Stack, report: &mut Report) -> Option<&'a Plan> {
    let plan = stack.status.plan.as_ref().filter(|_| stack.is_observed());
    if plan.is_none() {
        let pending = "the controller has yet to see its latest change".to_owned();
        let why = if stack.is_observed() { stack.state() } else { Some(pending) };
        let fault = format!("Stack {} has no plan that waits for approval", stack.name());
        report.add(&Finding::error(fault).help(why));
    }
    plan
}

pub async fn show(
    cluster: &Cluster,
    stack: &Stack,
    plan: &Plan,
    report: &mut Report,
) -> Result<()> {
    let revision = if plan.commit.is_empty() { "" } else { ", at revision " };
    let (namespace, name) = (&cluster.namespace, stack.name());
    print_lines([
        &*format!("{} of Stack {namespace}/{name}{revision}{}", plan.id, plan.commit),
        "",
    ])?;
    match whole_diff(cluster, &plan.diff).await {
        Ok(packed) => print_packed(&packed)?,
        Err(why) => {
            let warning = format!("this is only the summary in the Stack's status: {why:#}");
            report.add(&Finding::new(Severity::Warning, warning));
            print_lines(summary(plan).iter().map(String::as_str))?;
        }
    }
    let counts: Vec<_> = plan.changes.iter().map(|(op, count)| format!("{op} {count}")).collect();
    print_lines(["", &format!("Resources: {}", counts.join(", "))])?;
    // They are an aside, so one who may not read Updates still sees the plan.
    let update = cluster.update(&plan.update).await.ok().flatten();
    for warning in update.into_iter().flat_map(|update| update.status.warnings) {
        report.add(&Finding::new(Severity::Warning, warning));
    }
    Ok(())
}

/// Only the controller writes the status, so its digest vouches for the `ConfigMap`.
async fn whole_diff(cluster: &Cluster, diff: &Diff) -> Result<Vec<u8>> {
    let name = diff.config_map.as_deref().context("no diff was stored with the plan")?;
    let stored =
        cluster.config_map(name).await?.with_context(|| format!("ConfigMap {name} is gone"))?;
    let packed = stored.binary_data.unwrap_or_default().remove(DIFF_KEY).unwrap_or_default().0;
    let digest: Vec<_> = Sha256::digest(&packed).iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(format!("sha256:{}", digest.concat()) == diff.digest, "ConfigMap {name} was altered");
    Ok(packed)
}

fn print_packed(packed: &[u8]) -> Result<()> {
    let (mut text, mut line) = (BufReader::new(GzDecoder::new(packed)), Vec::new());
    while (&mut text)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .context("the diff is damaged")?
        > 0
    {
        print_lines([String::from_utf8_lossy(&line).trim_end_matches('\n')])?;
        line.clear();
    }
    Ok(())
}

fn summary(plan: &Plan) -> Vec<String> {
    let describe = |Property { resource, path, old, new, forces_replacement }: &Property| {
        let [old, new] = [old, new].map(|side| side.as_deref().unwrap_or("[unset]"));
        let effect = if *forces_replacement { "  (forces replacement)" } else { "" };
        format!("{resource} {path}: {old} => {new}{effect}")
    };
    plan.resources.iter().cloned().chain(plan.diff.properties.iter().map(describe)).collect()
}
