//! Interrupts an update at a moment when that loses nothing.
//!
//! On `SIGINT` the CLI cancels its providers' calls, takes a canceled create for one that failed, and
//! drops it from the state, though the resource may exist. A CLI that is killed keeps the record.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;

use crate::stack::unblock;
use crate::{Report, events, processes};

const POLL: Duration = Duration::from_millis(200);

/// Sends `SIGINT` to the CLI `pid`. With the event log of an update, it first waits until no create
/// is under way, and holds the program still meanwhile so that it asks for no more.
pub(crate) async fn interrupt(pid: u32, update_log: Option<&Path>) {
    let mut paused = Paused(Vec::new());
    if let Some(log) = update_log {
        paused.0 = processes::program_of(pid);
        paused.signal(Signal::STOP);
        let mut read = None;
        loop {
            // First, too: what the program has already asked for may be about to begin.
            tokio::time::sleep(POLL).await;
            let size = log.metadata().map_or(0, |file| file.len());
            let log = log.to_owned();
            if read != Some(size) && matches!(unblock(move || is_creating(&log)).await, Ok(false)) {
                break;
            }
            if read.replace(size).is_none() {
                tracing::info!("waiting for creates to finish before the CLI is interrupted");
            }
        }
    }
    processes::signal(pid, Signal::INT);
}

fn is_creating(log: &Path) -> io::Result<bool> {
    let mut report = Report::default();
    for event in events::read(BufReader::new(File::open(log)?)) {
        report.record(event?);
    }
    Ok(!report.unfinished_creates.is_empty())
}

/// Processes that go on when this is dropped.
struct Paused(Vec<u32>);

impl Paused {
    fn signal(&self, signal: Signal) {
        for &pid in &self.0 {
            processes::signal(pid, signal);
        }
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
    }
}
