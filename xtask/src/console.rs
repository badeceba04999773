//! What a task shows while it waits, and when it fails.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_secs(15);

/// Runs a task, and prints a failure as its chain of causes, whatever `RUST_BACKTRACE` says.
///
/// The testkits report a failure by panicking, so theirs is shown in the same way. Any other panic is
/// a bug, and keeps its backtrace.
pub fn report(task: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
    let report_bug = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let in_testkit = panic.location().is_some_and(|at| at.file().contains("-testkit/src/"));
        match panic.payload_as_str() {
            Some(cause) if in_testkit => eprintln!("error: {cause}"),
            _ => report_bug(panic),
        }
    }));
    match panic::catch_unwind(AssertUnwindSafe(task)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => eprintln!("error: {error:#}"),
        Err(_already_shown) => {}
    }
    ExitCode::FAILURE
}

/// Does `work`, which may be silent for minutes, and says every so often that it is still `doing` it.
pub fn with_heartbeat<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    let start = Instant::now();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let seconds = start.elapsed().as_secs();
                eprintln!("  still {doing}, after {}:{:02}", seconds / 60, seconds % 60);
            }
        });
        let _running = running;
        work()
    })
}
