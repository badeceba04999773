//! Interrupts an update at a moment when that loses nothing.
//!
//! On `SIGINT` the CLI cancels its providers' calls, takes a canceled create for one that failed, and
//! drops it from the state, though the resource may exist. A CLI that is killed keeps the record.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use crate::stack::unblock;
use crate::{Report, events, processes};

const POLL: Duration = Duration::from_millis(200);
/// A create may wait for a hook in the program, which therefore runs for a moment now and then.
const PAUSED_FOR: Duration = Duration::from_secs(6);
const RUNNING_FOR: Duration = Duration::from_millis(500);

/// Sends `SIGINT` to the CLI `pid`. With the event log of an update, it first waits until no create
/// is under way, and holds the program still meanwhile so that it asks for no more.
pub(crate) async fn interrupt(pid: u32, update_log: Option<&Path>) {
    let Some(log) = update_log else { return processes::signal(pid, Signal::INT) };
    tracing::info!("waiting for creates to finish before the CLI is interrupted");
    loop {
        let paused = Paused::program_of(pid);
        if timeout(PAUSED_FOR, creates_have_ended(log)).await.is_ok() {
            return processes::signal(pid, Signal::INT);
        }
        drop(paused);
        sleep(RUNNING_FOR).await;
    }
}

async fn creates_have_ended(log: &Path) {
    let mut read = None;
    loop {
        // First, too: what the program has already asked for may be about to begin.
        sleep(POLL).await;
        let (size, log) = (log.metadata().map_or(0, |file| file.len()), log.to_owned());
        if read.replace(size) != Some(size)
            && matches!(unblock(move || is_creating(&log)).await, Ok(false))
        {
            return;
        }
    }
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
    fn program_of(cli: u32) -> Self {
        let paused = Self(processes::program_of(cli));
        paused.signal(Signal::STOP);
        paused
    }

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
