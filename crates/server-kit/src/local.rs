//! An agent that is a process on this machine, with a [`Folder`] that only this user can enter.
//!
//! A [detached](Folder::start_detached) agent outlives its caller, as a pod does, and is
//! [found](Folder::find) again through its folder. A [tethered](start_tethered) one ends with its
//! caller. Either has a process group of its own, so that work in flight outlives a signal to the
//! caller's.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    net::SocketAddr,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

/// The file in a detached agent's folder that gets its output.
pub const LOG_FILE: &str = "agent.log";
const STATE_DIR: &str = ".agent";
/// Locked for as long as an agent lives.
const LOCK_FILE: &str = "lock";
const ENDPOINT_FILE: &str = "endpoint.v1.json";
const START_TIMEOUT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(10);

/// The folder of one agent.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

/// How to call a detached agent. Being able to read this is the permission.
#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    /// The process to signal.
    pub pid: i32,
    /// Where it listens, as `HOST:PORT`.
    pub address: String,
    /// The only certificate to trust there, in PEM.
    pub certificate: String,
    /// The bearer token that it takes.
    pub token: String,
}

/// An agent's hold on its folder, which ends when this is dropped or the process dies.
#[derive(Debug)]
pub struct Claim(File);

/// Why an agent cannot be started, found or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum Error {
    #[error("cannot use the agent's folder: {0}")]
    Io(#[from] io::Error),
    #[error("cannot run {program}: {source}")]
    Spawn { program: PathBuf, source: io::Error },
    /// With the last line of its log.
    #[error("the agent did not start: {0}")]
    NotStarted(String),
    #[error("it ended at once; the controller's log says why")]
    Ended,
    #[error("it did not start to listen in time")]
    TimedOut,
}

impl Folder {
    /// The folder at `path`, which need not exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The folder at `path`, made if it is missing.
    ///
    /// # Errors
    /// If it cannot be made.
    pub fn create(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        Ok(Self(path))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder inside it for the agent's own files.
    pub fn state_dir(&self) -> PathBuf {
        self.0.join(STATE_DIR)
    }

    /// Starts `command`, which must [claim](Self::claim) the folder and [publish](Self::publish)
    /// its endpoint. Of two that are started at once, both callers get the one that wins.
    ///
    /// # Errors
    /// If the folder cannot be used, or the program does not come up within a minute.
    pub async fn start_detached(&self, mut command: Command) -> Result<Endpoint, Error> {
        if !self.is_claimed()? {
            // A killed agent leaves its address behind.
            let _ = fs::remove_file(self.state_dir().join(ENDPOINT_FILE));
        }
        let log = File::options().create(true).append(true).open(self.0.join(LOG_FILE))?;
        let mut child = spawn(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            if let Some(endpoint) = self.find()? {
                tokio::spawn(async move { child.wait().await });
                return Ok(endpoint);
            }
            // Ours also exits when a concurrent caller's agent has won the folder.
            if (child.try_wait()?.is_some() && !self.is_claimed()?) || Instant::now() > deadline {
                let _ = child.kill().await;
                let log = fs::read_to_string(self.0.join(LOG_FILE))?;
                return Err(Error::NotStarted(log.lines().last().unwrap_or("no output").into()));
            }
            sleep(POLL).await;
        }
    }

    /// The endpoint of the detached agent that lives here, if one does.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub fn find(&self) -> io::Result<Option<Endpoint>> {
        if !self.is_claimed()? {
            return Ok(None);
        }
        let endpoint: Endpoint = match fs::read(self.state_dir().join(ENDPOINT_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            content => serde_json::from_slice(&content?)?,
        };
        process(endpoint.pid)?;
        Ok(Some(endpoint))
    }

    /// Signals the agent `pid` if it still lives here, and waits until it has exited.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub async fn stop(&self, pid: i32, signal: Signal) -> io::Result<()> {
        // Once the agent is gone, its id may be another process's.
        if self.find()?.is_some_and(|endpoint| endpoint.pid == pid) {
            let _ = kill_process(process(pid)?, signal);
            while self.is_claimed()? {
                sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// For the agent: makes the folder its own.
    ///
    /// # Errors
    /// If the folder cannot be written, or another agent has it.
    pub async fn claim(&self) -> io::Result<Claim> {
        let lock = File::create(Self::create(self.state_dir())?.0.join(LOCK_FILE))?;
        // A caller that looks whether an agent lives holds the lock for a moment.
        for _ in 0..100 {
            if lock.try_lock().is_ok() {
                return Ok(Claim(lock));
            }
            sleep(Duration::from_millis(7)).await;
        }
        Err(io::Error::other("another agent has it"))
    }

    /// For the agent, once it has the claim and listens: tells callers how to reach it.
    ///
    /// # Errors
    /// If the folder cannot be written.
    pub fn publish(&self, endpoint: &Endpoint) -> io::Result<()> {
        write_private(&self.state_dir().join(ENDPOINT_FILE), &serde_json::to_vec(endpoint)?)
    }

    fn is_claimed(&self) -> io::Result<bool> {
        match File::open(self.state_dir().join(LOCK_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            lock => match lock?.try_lock_shared() {
                Ok(()) => Ok(false),
                Err(TryLockError::WouldBlock) => Ok(true),
                Err(TryLockError::Error(error)) => Err(error),
            },
        }
    }
}

impl Claim {
    /// Completes soon after the folder is removed.
    pub async fn removed(&self) {
        while self.0.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
            sleep(Duration::from_secs(1)).await;
        }
    }
}

/// Starts `command`, which must print its address as its first line, and end when its standard
/// input closes. Dropping the child closes that. It logs to the caller's standard error.
///
/// # Errors
/// If the program does not come up within a minute.
pub async fn start_tethered(mut command: Command) -> Result<(SocketAddr, Child), Error> {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let mut output = BufReader::new(child.stdout.as_mut().ok_or(Error::Ended)?);
    let mut line = String::new();
    timeout(START_TIMEOUT, output.read_line(&mut line)).await.map_err(|_| Error::TimedOut)??;
    Ok((line.trim().parse().map_err(|_| Error::Ended)?, child))
}

/// Replaces `path` in one step with a file that only this user can read.
///
/// # Errors
/// If its folder cannot be written.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

fn spawn(command: &mut Command) -> Result<Child, Error> {
    let spawned = command.process_group(0).spawn();
    spawned
        .map_err(|source| Error::Spawn { program: command.as_std().get_program().into(), source })
}

/// Zero and below would signal whole groups.
fn process(pid: i32) -> io::Result<Pid> {
    Pid::from_raw(pid.max(0)).ok_or_else(|| io::Error::other("no process id"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[tokio::test]
    async fn a_tethered_agent_gives_its_address_and_ends_with_its_input() {
        let (address, mut child) = start_tethered(shell("echo 127.0.0.1:7; cat")).await.unwrap();
        assert_eq!(address.to_string(), "127.0.0.1:7");
        drop(child.stdin.take());
        assert!(child.wait().await.unwrap().success());
        assert!(matches!(start_tethered(shell("exit 1")).await, Err(Error::Ended)));
    }

    #[tokio::test]
    async fn a_failed_start_quotes_the_log_and_takes_no_stale_endpoint() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::new(scratch.path());
        fs::create_dir(folder.state_dir()).unwrap();
        let stale = r#"{"pid": 7, "address": "a", "certificate": "c", "token": "t"}"#;
        fs::write(folder.state_dir().join(ENDPOINT_FILE), stale).unwrap();
        assert!(folder.find().unwrap().is_none());
        let error = folder.start_detached(shell("echo one; echo two >&2")).await.err().unwrap();
        assert_eq!(error.to_string(), "the agent did not start: two");
    }
}
