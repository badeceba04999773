//! An init process for a server that runs the CLI or plugins.
//!
//! Reaping orphans means waiting for any child, which would take the exit statuses of the server's
//! own children away from it. So the server is a second process.

use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitCode};
use std::{env, io};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use tokio::signal::unix::{SignalKind, signal};

use crate::processes::kill_descendants;

/// Runs this program again with `--supervisor=PID` added, and reaps orphans until that ends.
///
/// `SIGTERM` and `SIGINT` reach it as `SIGTERM`. Whatever it leaves running is killed.
///
/// # Errors
/// If the program cannot be started, signalled or waited for.
pub async fn supervise() -> io::Result<ExitCode> {
    set_child_subreaper(Some(getpid()))?;
    let mut exits = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut server = Command::new(env::current_exe()?);
    server.args(env::args_os().skip(1)).arg(format!("--supervisor={}", process::id()));
    // In a group of its own it survives a kill of ours, for long enough to take the CLI with it.
    let server = Pid::from_child(&server.process_group(0).spawn()?);
    loop {
        tokio::select! {
            _ = terminate.recv() => kill_process(server, Signal::TERM)?,
            _ = interrupt.recv() => kill_process(server, Signal::TERM)?,
            _ = exits.recv() => if let Some(code) = reap(server)? {
                kill_descendants(process::id());
                return Ok(code);
            },
        }
    }
}

/// Reaps every child that has exited, up to the server.
fn reap(server: Pid) -> io::Result<Option<ExitCode>> {
    while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
        if pid == server {
            return Ok(Some(u8::from(status.exit_status() != Some(0)).into()));
        }
    }
    Ok(None)
}
