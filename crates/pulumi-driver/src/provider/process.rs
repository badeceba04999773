//! A plugin's process, from launch to exit.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::engine::Engine;
use super::grpc::{self, Connection};
use super::{Error, ErrorLog, Identity, Urn, wire};
use crate::{child, processes};

const START_TIMEOUT: Duration = Duration::from_mins(1);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long after a connection breaks its process's exit is taken for the cause.
const EXIT_LAG: Duration = Duration::from_secs(1);

/// A running plugin. Dropping it kills the plugin and what that started.
///
/// Calls have no deadline of their own. Dropping one cancels it, which leaves its result unknown.
pub struct Provider {
    connection: Connection,
    process: Process,
    engine: Engine,
    pub(super) accepts_secrets: AtomicBool,
    pub(super) subpackage: OnceLock<Identity>,
}

struct Process {
    group: Option<Pid>,
    /// How it ended, once it has.
    exit: watch::Receiver<Option<String>>,
    _owner: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Stderr {
    tail: String,
    started: bool,
}

impl Provider {
    /// Runs `program` in `dir`, with `env` over this process's environment, and shakes hands.
    ///
    /// # Errors
    /// If it cannot be run, exits, or does not answer within a minute.
    pub async fn launch(
        program: &Path,
        dir: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let late = || format!("the plugin did not start within {}s", START_TIMEOUT.as_secs());
        let started = timeout(START_TIMEOUT, Self::start(program, dir, env)).await;
        started.map_err(|_| Error::NotSent(late()))?
    }

    async fn start(
        program: &Path,
        dir: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let engine = Engine::start().await?;
        let mut command = Command::new(program);
        command.arg(engine.address.to_string()).current_dir(dir).env("PWD", dir).envs(env);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn()?;
        let stdout =
            child.stdout.take().ok_or_else(|| std::io::Error::other("it has no output"))?;
        let stderr = Arc::<Mutex<Stderr>>::default();
        let process = Process::watch(child, stderr.clone());
        let connection = match connect(stdout).await {
            Ok(connection) => connection,
            Err(cause) => {
                let cause = process.ending(EXIT_LAG * 2).await.unwrap_or(cause);
                return Err(Error::NotSent(format!("the plugin did not start: {cause}")));
            }
        };
        let (accepts_secrets, subpackage) = Default::default();
        let provider = Self { connection, process, engine, accepts_secrets, subpackage };
        let folder = program.parent().unwrap_or(dir).to_string_lossy().into_owned();
        let request = wire::HandshakeRequest {
            engine_address: provider.engine.address.to_string(),
            root_directory: folder.clone(),
            program_directory: folder,
            configure_with_urn: true,
        };
        if let Some(capabilities) = provider.optional("Handshake", &request).await? {
            provider.note(capabilities);
        }
        *stderr.lock() = Stderr { tail: String::new(), started: true };
        Ok(provider)
    }

    /// Whether it can still be called, as far as is known.
    pub fn is_alive(&self) -> bool {
        !self.connection.is_closed() && self.process.exit.borrow().is_none()
    }

    /// Collects the errors that the plugin logs about `urn`. Its other output is discarded.
    pub fn error_log(&self, urn: &Urn) -> ErrorLog {
        self.engine.listen(urn.to_string())
    }

    /// Asks the plugin to cancel all its calls and exit, and kills it after five seconds.
    pub async fn stop(self) {
        let _ = timeout(EXIT_LAG, self.connection.call::<()>("Cancel", grpc::frame(&()))).await;
        drop(self.connection);
        if let Some(group) = self.process.group.filter(|_| self.process.exit.borrow().is_none()) {
            let _ = kill_process_group(group, Signal::INT);
        }
        self.process.ending(STOP_TIMEOUT).await;
    }

    pub(super) fn note(&self, capabilities: wire::Capabilities) {
        self.accepts_secrets.fetch_or(capabilities.accept_secrets, Ordering::Relaxed);
    }

    pub(super) async fn call<A: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<A, Error> {
        let mut answer = self.connection.call(method, grpc::frame(request)).await;
        if let Err(Error::Lost(cause) | Error::NotSent(cause)) = &mut answer
            && let Some(ending) = self.process.ending(EXIT_LAG * 2).await
        {
            *cause = format!("the plugin did not answer {method}: {ending}");
        }
        answer
    }

    /// A call that providers need not implement.
    pub(super) async fn optional<A: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<Option<A>, Error> {
        match self.call(method, request).await {
            Err(Error::Refused { kind: super::Refusal::Unimplemented, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

/// Reads the port from the first line, and discards the rest for ever.
async fn connect(stdout: ChildStdout) -> Result<Connection, String> {
    let (mut stdout, mut line) = (BufReader::new(stdout), String::new());
    let _ = (&mut stdout).take(64).read_line(&mut line).await;
    tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
    let port = line.trim().parse().map_err(|_| "its first line is not a port".to_owned())?;
    Connection::open(port).await.map_err(|error| format!("cannot connect to it: {error}"))
}

impl Process {
    fn watch(mut child: Child, stderr: Arc<Mutex<Stderr>>) -> Self {
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let (ended, exit) = watch::channel(None);
        let (pipe, sink) = (child.stderr.take(), stderr.clone());
        let drain = tokio::spawn(child::lines(pipe, move |line| sink.lock().push(line)));
        let owner = tokio::spawn(async move {
            let status = child.wait().await;
            // A group's id stays taken while it has members, so this reaches only its leftovers.
            let _ = group.map(|group| kill_process_group(group, Signal::KILL));
            let status = status.map_or_else(|error| error.to_string(), |it| it.to_string());
            let _ = timeout(EXIT_LAG, drain).await;
            let words = stderr.lock().tail.clone();
            ended.send_replace(Some(format!("it ended with {status} {words}").trim().to_owned()));
        });
        Self { group, exit, _owner: AbortOnDropHandle::new(owner) }
    }

    async fn ending(&self, patience: Duration) -> Option<String> {
        let mut exit = self.exit.clone();
        timeout(patience, exit.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(group) = self.group.filter(|_| self.exit.borrow().is_none()) {
            processes::kill_tree(group.as_raw_pid().cast_unsigned());
        }
    }
}

impl Stderr {
    /// Once a plugin serves, its output may quote any resource's secrets, and a crash is reported
    /// to all of them. So only the words of Go's runtime are kept.
    fn push(&mut self, line: &str) {
        let from_runtime = ["panic: runtime error: ", "fatal error: "];
        if !self.started || from_runtime.iter().any(|start| line.starts_with(start)) {
            child::keep_tail(&mut self.tail, line);
        }
    }
}
