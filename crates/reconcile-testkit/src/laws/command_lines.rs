//! Samples the command lines of a process and its descendants.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(10);

/// Samples until it is finished or dropped. Without `/proc` it sees nothing.
pub(super) struct CommandLines {
    stop: Sender<()>,
    sampler: JoinHandle<BTreeSet<String>>,
}

impl CommandLines {
    pub fn sample(root: u32) -> Self {
        let (stop, stopped) = mpsc::channel();
        let sampler = thread::spawn(move || {
            let (mut lines, mut related) = (BTreeSet::new(), HashMap::from([(root, true)]));
            loop {
                let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
                let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
                lines.extend(ids.filter(|&id| descends(id, &mut related)).filter_map(command_line));
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return lines;
                }
            }
        });
        Self { stop, sampler }
    }

    /// The distinct command lines, one to a line.
    pub fn finish(self) -> String {
        drop(self.stop);
        let lines = self.sampler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Vec::from_iter(lines).join("\n")
    }
}

fn descends(id: u32, related: &mut HashMap<u32, bool>) -> bool {
    if let Some(&known) = related.get(&id) {
        return known;
    }
    let descends = parent(id).is_some_and(|parent| descends(parent, related));
    related.insert(id, descends);
    descends
}

fn parent(id: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

fn command_line(id: u32) -> Option<String> {
    let arguments = fs::read(format!("/proc/{id}/cmdline")).ok()?;
    Some(String::from_utf8_lossy(&arguments).replace('\0', " "))
}
