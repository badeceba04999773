//! An agent that is a process on this machine.

use std::io;
use std::path::Path;

use rustix::process::Signal;
use server_kit::local::{self, Endpoint, Folder};
use tokio::process::Command;

use crate::{Client, TlsError};

/// A running agent that keeps its workspace in a folder, and its output in `agent.log` there.
///
/// Like a pod, it outlives this handle and this process. It ends when it is
/// [stopped](Self::stop), or soon after its folder is removed.
#[derive(Clone, Debug)]
pub struct LocalAgent {
    folder: Folder,
    pid: i32,
    address: String,
    client: Client,
}

/// Why a local agent cannot be started, found or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum LocalError {
    #[error(transparent)]
    Process(#[from] local::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl From<io::Error> for LocalError {
    fn from(error: io::Error) -> Self {
        Self::Process(error.into())
    }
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
        let folder = Folder::create(std::path::absolute(dir)?)?;
        command.args(["serve", "--auth-mode=local", "--listen=127.0.0.1:0", "--workspace"]);
        command.arg(folder.path().join("workspace"));
        let endpoint = folder.start_detached(command).await?;
        Self::at(folder, endpoint)
    }

    /// The agent that lives in `dir`, if one does.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub fn attach(dir: &Path) -> Result<Option<Self>, LocalError> {
        let folder = Folder::new(dir);
        folder.find()?.map(|endpoint| Self::at(folder, endpoint)).transpose()
    }

    fn at(folder: Folder, endpoint: Endpoint) -> Result<Self, LocalError> {
        let Endpoint { pid, address, certificate, token } = endpoint;
        Ok(Self {
            client: Client::new(&address, &certificate, token.into())?,
            folder,
            pid,
            address,
        })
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
        self.pid.unsigned_abs()
    }

    /// Interrupts its run, and waits until it has exited. The folder stays.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub async fn stop(&self) -> Result<(), LocalError> {
        Ok(self.folder.stop(self.pid, Signal::TERM).await?)
    }

    /// Kills it and its run, as the loss of a pod does, and waits until it has exited.
    ///
    /// # Errors
    /// If the folder cannot be read.
    pub async fn kill(&self) -> Result<(), LocalError> {
        Ok(self.folder.stop(self.pid, Signal::KILL).await?)
    }
}
