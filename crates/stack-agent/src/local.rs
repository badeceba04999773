//! An agent that is a process on this machine.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::protocol::Secret;
use crate::{Client, TlsError};

/// The folder, beside the workspace, of an agent's own files.
pub(crate) const STATE_DIR: &str = ".agent";
/// Locked for as long as an agent lives.
pub(crate) const LOCK_FILE: &str = "lock";
pub(crate) const ENDPOINT_FILE: &str = "endpoint.v1.json";
/// The file in an agent's folder that gets its output.
pub const LOG_FILE: &str = "agent.log";
const START_TIMEOUT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(10);

/// How to call an agent in `--auth-mode local`. Being able to read this is the permission.
#[derive(Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub pid: i32,
    pub address: String,
    pub certificate: String,
    pub token: Secret,
}

/// A running agent that keeps its workspace in a folder, and its output in `agent.log` there.
///
/// Like a pod, it outlives this handle and this process. It ends when it is
/// [stopped](Self::stop), or soon after its folder is removed.
#[derive(Clone, Debug)]
pub struct LocalAgent {
    dir: PathBuf,
    pid: Pid,
    address: String,
    client: Client,
}

/// Why a local agent cannot be started, found or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum LocalError {
    #[error("cannot use the agent's folder: {0}")]
    Io(#[from] io::Error),
    #[error("cannot run {program}: {source}")]
    Spawn { program: PathBuf, source: io::Error },
    #[error("the agent did not start: {0}")]
    NotStarted(String),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl LocalAgent {
    /// Returns the agent that lives in `dir`, first starting one if there is none.
    ///
    /// `command` is the `stack-agent` program with the environment that it should have; this adds
    /// the arguments.
    ///
    /// # Errors
    /// If the folder cannot be made, or the program does not come up.
    pub async fn start(mut command: Command, dir: &Path) -> Result<Self, LocalError> {
        if let Some(agent) = Self::attach(dir)? {
            return Ok(agent);
        }
        let dir = std::path::absolute(dir)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        if !is_alive(&dir)? {
            // A killed agent leaves its address behind.
            let _ = fs::remove_file(dir.join(STATE_DIR).join(ENDPOINT_FILE));
        }
        let log = File::options().create(true).append(true).open(dir.join(LOG_FILE))?;
        command.args(["serve", "--auth-mode=local", "--listen=127.0.0.1:0", "--workspace"]);
        command.arg(dir.join("workspace")).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut child = command.spawn().map_err(|source| LocalError::Spawn {
            program: command.as_std().get_program().into(),
            source,
        })?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(agent) = Self::attach(&dir)? {
                tokio::spawn(async move { child.wait().await });
                return Ok(agent);
            }
            // Ours also exits when a concurrent caller's agent has won the folder.
            if (child.try_wait()?.is_some() && !is_alive(&dir)?) || Instant::now() > deadline {
                let _ = child.kill().await;
                let log = fs::read_to_string(dir.join(LOG_FILE))?;
                return Err(LocalError::NotStarted(
                    log.lines().last().unwrap_or("no output").into(),
                ));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The agent that lives in `dir`, if one does.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub fn attach(dir: &Path) -> Result<Option<Self>, LocalError> {
        if !is_alive(dir)? {
            return Ok(None);
        }
        let endpoint: Endpoint = match fs::read(dir.join(STATE_DIR).join(ENDPOINT_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            content => serde_json::from_slice(&content?).map_err(io::Error::from)?,
        };
        Ok(Some(Self {
            dir: dir.to_owned(),
            pid: Pid::from_raw(endpoint.pid.max(0)).ok_or(io::Error::other("no process id"))?,
            client: Client::new(&endpoint.address, &endpoint.certificate, endpoint.token)?,
            address: endpoint.address,
        }))
    }

    /// A client that may call it.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Where it listens, as `HOST:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Its process id. Killing this process kills its run too, as the loss of a pod does.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    /// Interrupts its run, and waits until it has exited. The folder stays.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub async fn stop(&self) -> Result<(), LocalError> {
        self.end(Signal::TERM).await
    }

    /// Kills it and its run, as the loss of a pod does, and waits until it has exited.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub async fn kill(&self) -> Result<(), LocalError> {
        self.end(Signal::KILL).await
    }

    async fn end(&self, signal: Signal) -> Result<(), LocalError> {
        // Once the agent is gone, its id may be another process's.
        if Self::attach(&self.dir)?.is_some_and(|agent| agent.pid == self.pid) {
            let _ = kill_process(self.pid, signal);
            while is_alive(&self.dir)? {
                tokio::time::sleep(POLL).await;
            }
        }
        Ok(())
    }
}

fn is_alive(dir: &Path) -> io::Result<bool> {
    match File::open(dir.join(STATE_DIR).join(LOCK_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        lock => match lock?.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        },
    }
}
