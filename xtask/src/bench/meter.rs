//! What a controller costs: its CPU, its memory and its requests.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use reconcile_testkit::{Cluster, Process, Requests};

use super::figures::{compared, float};

/// Linux reports times in hundredths of a second, whatever its own tick.
const TICKS: f64 = 100.0;
pub const CONTROLLER: &str = "the controller";

/// The most resident memory that a process has had, in MB.
pub fn peak_megabytes(process: &Process) -> Result<f64> {
    megabytes(process, "VmHWM:")
}

pub fn resident_megabytes(process: &Process) -> Result<f64> {
    megabytes(process, "VmRSS:")
}

/// Its heap and stacks. The kernel may drop unused code pages at any time, which would hide a leak.
pub fn private_megabytes(process: &Process) -> Result<f64> {
    Ok(megabytes(process, "RssAnon:")? + megabytes(process, "VmSwap:")?)
}

fn megabytes(process: &Process, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.context("the process has ended")?.trim_end_matches("kB").trim();
    Ok(kibibytes.parse::<f64>()? * 1024.0 / 1e6)
}

/// The user and system time of a process, and of the children that it has waited for.
pub fn cpu_seconds(process: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let after_name = stat.rsplit_once(") ").context("the process has ended")?.1;
    let times = after_name.split(' ').skip(11).take(4).map(str::parse::<f64>);
    Ok(times.sum::<Result<f64, _>>()? / TICKS)
}

/// A stopwatch for the CPU of what is measured, and of the servers and this program beside it.
pub struct CpuWatch(Vec<(&'static str, u32, f64)>);

impl CpuWatch {
    pub fn start(cluster: &Cluster, controller: Option<&Process>) -> Result<Self> {
        let all = cluster.process_ids().into_iter().chain([("the load", std::process::id())]);
        let all = all.chain(controller.map(|process| (CONTROLLER, process.id())));
        all.map(|(name, id)| Ok((name, id, cpu_seconds(id)?))).collect::<Result<_>>().map(Self)
    }

    /// The seconds that each has used since the start.
    pub fn spent(&self) -> Result<Vec<(&'static str, f64)>> {
        self.0.iter().map(|&(name, id, before)| Ok((name, cpu_seconds(id)? - before))).collect()
    }
}

/// Reports how many requests there were, in all and by verb.
pub fn report_requests(contender: &str, what: &str, requests: &Requests) {
    compared(contender, what, float(requests.len()), "");
    let mut verbs = BTreeMap::<&str, usize>::new();
    for request in requests.iter() {
        *verbs.entry(&request.verb).or_default() += 1;
    }
    for (verb, count) in verbs {
        compared(contender, &format!("{what} / {verb}"), float(count), "");
    }
}
