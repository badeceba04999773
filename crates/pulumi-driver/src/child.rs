//! Watches one process of the CLI until it exits.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::interrupt::interrupt;
use crate::{Error, processes};

const MAX_LINE_BYTES: u64 = 16 << 10;
const MAX_STDERR_BYTES: usize = 32 << 10;
/// A daemon that the program started may hold the pipes open for ever.
const DRAIN: Duration = Duration::from_secs(2);

/// How far the owner of a [`Cli`](crate::Cli) wants it stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Carry on.
    #[default]
    No,
    /// Start nothing new, let creates finish, and have the CLI cancel the rest and unlock the stack.
    Interrupt,
    /// Kill the CLI and its plugins. The state lists what was under way, and may stay locked.
    Kill,
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        // There is no id once the process has been waited for.
        if let Some(pid) = self.0.id() {
            processes::kill_tree(pid);
        }
    }
}

/// Runs `command`, handing each line of whichever outputs are piped to `on_line`.
pub(crate) async fn run(
    mut command: Command,
    input: &[u8],
    mut stop: watch::Receiver<Stop>,
    update_log: Option<&Path>,
    on_line: &(dyn Fn(&str) + Sync),
) -> Result<(), Error> {
    if *stop.borrow_and_update() != Stop::No {
        return Err(Error::Stopped);
    }
    let mut child = KillOnDrop(command.process_group(0).spawn().map_err(Error::Spawn)?);
    let (stdin, stdout, stderr) =
        (child.0.stdin.take(), child.0.stdout.take(), child.0.stderr.take());
    let mut tail = String::new();
    let status = {
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If the CLI stops reading, its exit says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let errors = lines(stderr, |line| {
            on_line(line);
            keep_tail(&mut tail, line);
        });
        let pipes = async { tokio::join!(feed, lines(stdout, on_line), errors) };
        let exit = wait(&mut child.0, &stop, update_log);
        tokio::pin!(pipes, exit);
        tokio::select! {
            _ = &mut pipes => exit.await?,
            status = &mut exit => {
                let _ = tokio::time::timeout(DRAIN, pipes).await;
                status?
            }
        }
    };
    match status {
        None => Err(Error::Stopped),
        Some(status) if status.success() => Ok(()),
        Some(status) => {
            Err(status.signal().map_or_else(|| Error::from_stderr(&tail), Error::Killed))
        }
    }
}

/// The exit status, or `None` if the process was asked to stop.
async fn wait(
    child: &mut Child,
    stop: &watch::Receiver<Stop>,
    update_log: Option<&Path>,
) -> std::io::Result<Option<std::process::ExitStatus>> {
    let Some(pid) = child.id() else { return child.wait().await.map(Some) };
    let asked = AtomicBool::new(false);
    let reached = async |level| {
        if stop.clone().wait_for(|wanted| *wanted >= level).await.is_err() {
            pending::<()>().await;
        }
        asked.store(true, Ordering::Relaxed);
    };
    // Only once: a second interrupt would make the CLI exit without saving its state.
    let interrupted = async {
        reached(Stop::Interrupt).await;
        interrupt(pid, update_log).await;
    };
    let killed = async {
        reached(Stop::Kill).await;
        processes::kill_tree(pid);
    };
    let stopping = async {
        tokio::join!(killed, interrupted);
        pending().await
    };
    tokio::select! {
        biased;
        status = child.wait() => Ok(Some(status?).filter(|_| !asked.load(Ordering::Relaxed))),
        never = stopping => never,
    }
}

/// Hands over the start of each line, and drops the rest of a long one.
pub(crate) async fn lines(stream: Option<impl AsyncRead + Unpin>, mut on_line: impl FnMut(&str)) {
    let Some(mut stream) = stream.map(BufReader::new) else { return };
    let (mut piece, mut at_start) = (Vec::new(), true);
    while let Ok(1..) = (&mut stream).take(MAX_LINE_BYTES).read_until(b'\n', &mut piece).await {
        if at_start {
            on_line(String::from_utf8_lossy(&piece).trim_end());
        }
        at_start = piece.ends_with(b"\n");
        piece.clear();
    }
}

pub(crate) fn keep_tail(tail: &mut String, line: &str) {
    tail.push_str(line);
    tail.push('\n');
    // Only whole lines go, so that no secret is left without its start.
    while tail.len() > MAX_STDERR_BYTES {
        tail.drain(..tail.find('\n').map_or(tail.len(), |end| end + 1));
    }
}
