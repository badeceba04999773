//! Finds and ends the processes of a CLI, through Linux's `/proc`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

pub use crate::supervise::supervise;

/// Kills every descendant of process `root`, but not `root` itself.
///
/// Plugins run in process groups of their own, so a signal to the CLI's group would miss them.
pub fn kill_descendants(root: u32) {
    for pid in descendants(root) {
        signal(pid, Signal::KILL);
    }
}

/// Whether process `pid` on this machine is a Pulumi CLI that is still running.
pub fn is_live_cli(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.name == "pulumi" && stat.alive)
}

/// The language hosts of the CLI `root`, and what they have started.
pub(crate) fn program_of(root: u32) -> Vec<u32> {
    // Linux keeps 15 bytes of a name such as `pulumi-language-nodejs`.
    let is_host = |&pid: &u32| stat(pid).is_some_and(|stat| stat.name == "pulumi-language");
    let hosts = descendants(root).into_iter().filter(is_host);
    hosts.flat_map(|host| [host].into_iter().chain(descendants(host))).collect()
}

/// Kills `root` first, so that it cannot record the death of its plugins as their answer.
pub(crate) fn kill_tree(root: u32) {
    for pid in [root].into_iter().chain(descendants(root)) {
        signal(pid, Signal::KILL);
    }
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        // It may have exited meanwhile.
        let _ = kill_process(pid, signal);
    }
}

/// Parents come before their children.
fn descendants(root: u32) -> Vec<u32> {
    let parents: Vec<(u32, u32)> = (fs::read_dir("/proc").into_iter().flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, stat(pid)?.parent)))
        .collect();
    let (mut found, mut visited) = (vec![root], 0);
    while let Some(&next) = found.get(visited) {
        let children = parents.iter().filter(|&&(pid, parent)| parent == next && pid != root);
        found.extend(children.map(|(pid, _)| pid));
        visited += 1;
    }
    found.split_off(1)
}

struct Stat {
    name: String,
    alive: bool,
    parent: u32,
}

fn stat(pid: u32) -> Option<Stat> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    let alive = !matches!(fields.next()?, "Z" | "X");
    Some(Stat { name: name.to_owned(), alive, parent: fields.next()?.parse().ok()? })
}
