//! A child process whose log is kept and whose end is certain.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::Sandbox;
use crate::{OrFail, eventually};

const LOG_LINES_SHOWN: usize = 80;

/// A running program. It and its descendants end when it is dropped, or when this process dies.
///
/// If it is dropped by a panic, the end of its log is printed.
#[derive(Debug)]
pub struct Process {
    command: Command,
    child: Child,
    show_log_on_panic: bool,
    sandbox: Sandbox,
}

impl Process {
    /// Starts `command`, capturing its standard output and error.
    pub fn spawn(mut command: Command) -> Self {
        let sandbox = Sandbox::new().or_fail("create a temporary folder");
        let child = launch(&sandbox, &mut command);
        Self { command, child, show_log_on_panic: true, sandbox }
    }

    /// Keeps the log out of a failing test's output.
    #[must_use]
    pub fn quiet(mut self) -> Self {
        self.show_log_on_panic = false;
        self
    }

    /// The current process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that it has printed, over all restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(log_path(&self.sandbox)).or_fail("read a log")).into()
    }

    /// Waits until the log contains `text`.
    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("{text:?} in the log"), || async {
            if self.log().contains(text) { Ok(()) } else { Err(self.log_tail()) }
        })
        .await;
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().or_fail("check on a child process")
    }

    /// Waits for it to end by itself.
    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        let what = format!("{} to exit", self.name());
        eventually(&what, || std::future::ready(self.exit_status().ok_or("it running"))).await
    }

    /// Sends SIGKILL, as a crash would, and waits until it is gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends SIGTERM and waits for it to end.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit().await
    }

    /// Freezes it with SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Kills it if it still runs, and starts the same command again.
    pub fn restart(&mut self) {
        self.kill();
        self.child = launch(&self.sandbox, &mut self.command);
    }

    /// Resident memory, in bytes. Linux only.
    pub fn resident_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()));
        let kibibytes = status.or_fail("read a process's status").lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse::<u64>().ok()
        });
        kibibytes.unwrap_or_else(|| panic!("{} is not running", self.name())) * 1024
    }

    /// Panics with the end of the log if it has ended.
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}\n{}", self.name(), self.log_tail());
        }
    }

    pub(crate) fn log_tail(&self) -> String {
        let log = fs::read(log_path(&self.sandbox)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        format!("---- end of the log of {} ----\n{tail}", self.name())
    }

    fn name(&self) -> String {
        let program = Path::new(self.command.get_program());
        program.file_name().unwrap_or_default().display().to_string()
    }

    fn signal(&mut self, signal: Signal) {
        // Once it is reaped, its id may belong to someone else.
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).or_fail("signal a child process");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if self.show_log_on_panic && std::thread::panicking() {
            eprintln!("{}", self.log_tail());
        }
    }
}

fn launch(sandbox: &Sandbox, command: &mut Command) -> Child {
    let child = sandbox.spawn(command, &log_path(sandbox));
    child.or_fail(format_args!("start {}", command.get_program().display()))
}

fn log_path(sandbox: &Sandbox) -> PathBuf {
    sandbox.folder().join("log")
}
