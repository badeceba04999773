//! The agent's runs: at most one active, and a record of each on disk.

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use jiff::Timestamp;
use parking_lot::Mutex;
use pulumi_driver::Stop;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use crate::protocol::{
    DeadRun, Failure, MAX_RUNS, Outcome, Phase, Reason, Run, RunRequest, Transcript,
};
use crate::workspace::{Job, Workspace};

/// How long an interrupted CLI has to finish its creates, save its state and unlock the stack.
const GRACE: Duration = Duration::from_secs(10);
/// The same when the agent is stopped: nearly all of a workspace pod's own grace period.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(590);

pub(crate) struct Runs {
    dir: PathBuf,
    workspace: tokio::sync::Mutex<Workspace>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first. Only the last can be active.
    known: VecDeque<watch::Receiver<Run>>,
    halt: Option<mpsc::Sender<Halt>>,
    closed: bool,
}

#[derive(Clone, Copy)]
enum Halt {
    Cancel,
    Timeout(u64),
    Shutdown,
}

pub(crate) enum Refusal {
    Busy(String),
    Closed,
    Unrecorded(io::Error),
}

impl Runs {
    /// Loads the records in `dir`. A run that an earlier agent did not finish has failed.
    pub fn open(dir: &Path, workspace: Workspace) -> io::Result<Arc<Self>> {
        fs::create_dir_all(dir)?;
        let mut known = Vec::new();
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            // Anything else is a temporary file, of a write that was cut short.
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            let mut run = read_record(&path)?;
            if run.outcome.is_none() {
                let failure = Failure::new(Reason::Interrupted, "the agent died during the run");
                let ended = Timestamp::now();
                run.outcome = Some(Outcome { ended, failure: Some(failure), ..Outcome::default() });
                record(dir, &run)?;
            }
            known.push(run);
        }
        known.sort_by_key(|run| run.started);
        let known = known.into_iter().map(|run| watch::channel(run).1).collect();
        let state = Mutex::new(State { known, ..State::default() });
        Ok(Arc::new(Self { dir: dir.to_owned(), workspace: workspace.into(), state }))
    }

    pub fn find(&self, id: &str) -> Option<watch::Receiver<Run>> {
        self.state.lock().find(id)
    }

    pub fn active(&self) -> Option<String> {
        self.state.lock().active()
    }

    /// Starts run `id`, unless it is known.
    pub fn start(self: &Arc<Self>, id: &str, request: RunRequest) -> Result<Run, Refusal> {
        let mut state = self.state.lock();
        if let Some(run) = state.find(id) {
            return Ok(run.borrow().clone());
        } else if let Some(active) = state.active() {
            return Err(Refusal::Busy(active));
        } else if state.closed {
            return Err(Refusal::Closed);
        }
        let run = begun(id.to_owned(), Timestamp::now());
        // Recorded first, so that no later agent can start it again.
        record(&self.dir, &run).map_err(Refusal::Unrecorded)?;
        let mut dead_runs = request.recovery.dead_runs.clone();
        dead_runs.extend(state.known.iter().filter_map(|run| as_dead(&run.borrow())));
        let (progress, known) = watch::channel(run.clone());
        state.known.push_back(known);
        if state.known.len() > MAX_RUNS
            && let Some(oldest) = state.known.pop_front()
        {
            let _ = fs::remove_file(file(&self.dir, &oldest.borrow().id));
        }
        let (halt, halts) = mpsc::channel(1);
        state.halt = Some(halt);
        tokio::spawn(self.clone().drive(request, dead_runs, progress, halts));
        Ok(run)
    }

    pub fn cancel(&self, id: &str) {
        let state = self.state.lock();
        if state.active().is_some_and(|active| active == id) {
            state.halt(Halt::Cancel);
        }
    }

    /// Refuses new runs, interrupts the active one, and waits for it.
    pub async fn close(&self) {
        let last = {
            let mut state = self.state.lock();
            state.closed = true;
            state.halt(Halt::Shutdown);
            state.known.back().cloned()
        };
        if let Some(mut last) = last {
            let _ = last.wait_for(|run| run.outcome.is_some()).await;
        }
    }

    async fn drive(
        self: Arc<Self>,
        request: RunRequest,
        dead_runs: Vec<DeadRun>,
        progress: watch::Sender<Run>,
        halts: mpsc::Receiver<Halt>,
    ) {
        let id = progress.borrow().id.clone();
        tracing::info!(id, stack = request.stack, operation = ?request.operation, "run started");
        let (stopper, stop) = watch::channel(Stop::No);
        let (timeout, phases) = (request.timeout_seconds, progress.clone());
        let enter = Box::new(move |phase| phases.send_modify(|run| run.phase = phase));
        let lines = progress.clone();
        let print = Arc::new(move |line: &str| {
            let _ = writeln!(io::stdout(), "{line}");
            lines.send_modify(|run| run.log.push(line));
        });
        let job = Job { request, dead_runs, stop, enter, print };
        let (mut outcome, mut halted) = (Outcome::default(), None);
        let mut workspace = self.workspace.lock().await;
        let verdict = tokio::select! {
            verdict = workspace.run(&job, &mut outcome) => verdict,
            never = enforce(halts, timeout, &stopper, &mut halted) => match never {},
        };
        outcome.failure = verdict.err().map(|failure| match halted {
            Some(halt) if failure.reason == Reason::Interrupted => halt.failure(),
            _ => failure,
        });
        outcome.ended = Timestamp::now();
        let failure = outcome.failure.as_ref().map(|failure| failure.message.as_str());
        tracing::info!(id, failure, "run finished");
        let run = Run { outcome: Some(outcome), ..progress.borrow().clone() };
        if let Err(error) = record(&self.dir, &run) {
            tracing::warn!(id, %error, "cannot record the run's outcome");
        }
        progress.send_replace(run);
    }
}

/// Waits for a reason to stop the run, notes it in `halted`, and stops it.
async fn enforce(
    mut halts: mpsc::Receiver<Halt>,
    timeout: Option<u64>,
    stopper: &watch::Sender<Stop>,
    halted: &mut Option<Halt>,
) -> std::convert::Infallible {
    let seconds = timeout.unwrap_or(u64::MAX);
    let halt = tokio::select! {
        Some(halt) = halts.recv() => halt,
        () = sleep(Duration::from_secs(seconds)) => Halt::Timeout(seconds),
    };
    *halted = Some(halt);
    stopper.send_replace(Stop::Interrupt);
    sleep(if matches!(halt, Halt::Shutdown) { SHUTDOWN_GRACE } else { GRACE }).await;
    stopper.send_replace(Stop::Kill);
    std::future::pending().await
}

impl State {
    fn find(&self, id: &str) -> Option<watch::Receiver<Run>> {
        self.known.iter().find(|run| run.borrow().id == id).cloned()
    }

    fn active(&self) -> Option<String> {
        let last = self.known.back()?.borrow();
        last.outcome.is_none().then(|| last.id.clone())
    }

    fn halt(&self, halt: Halt) {
        // If it cannot be sent, the run has ended or is already being stopped.
        let _ = self.halt.as_ref().map(|sender| sender.try_send(halt));
    }
}

impl Halt {
    fn failure(self) -> Failure {
        match self {
            Self::Cancel => Failure::new(Reason::Canceled, "the run was canceled"),
            Self::Timeout(seconds) => Failure::new(
                Reason::TimedOut,
                format!("the run exceeded its timeout of {seconds}s"),
            ),
            Self::Shutdown => {
                Failure::new(Reason::Interrupted, "the agent was stopped during the run")
            }
        }
    }
}

fn begun(id: String, started: Timestamp) -> Run {
    Run { id, started, phase: Phase::Fetching, log: Transcript::default(), outcome: None }
}

/// The run, if its CLI may have died holding a lock.
fn as_dead(run: &Run) -> Option<DeadRun> {
    let outcome = run.outcome.as_ref()?;
    let reason = outcome.failure.as_ref()?.reason;
    matches!(reason, Reason::Interrupted | Reason::Canceled | Reason::TimedOut).then(|| DeadRun {
        host: crate::host(),
        started: run.started,
        ended: outcome.ended,
    })
}

fn file(dir: &Path, id: &str) -> PathBuf {
    dir.join(format!("{id}.json"))
}

/// A node that loses power may leave a record torn. Its run is then known only to have started.
fn read_record(path: &Path) -> io::Result<Run> {
    serde_json::from_slice(&fs::read(path)?).or_else(|_| {
        let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let started = fs::metadata(path)?.modified()?.try_into().map_err(io::Error::other)?;
        Ok(begun(id, started))
    })
}

fn record(dir: &Path, run: &Run) -> io::Result<()> {
    crate::write_private(&file(dir, &run.id), &serde_json::to_vec(run)?)
}
