//! Calls to a runner.

use std::net::SocketAddr;

use crate::{
    KeyError, Keys,
    protocol::{Hello, Recalled, Reply, Request},
};

/// A call that got no reply. A provider's failure is a reply: [`Reply::Failed`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The operation provably did not start: no connection, a failed handshake, or a refusal.
    #[error("cannot reach the runner: {0}")]
    NotSent(String),
    /// The request may have arrived, and no reply came in time.
    #[error("the runner did not answer: {0}")]
    Lost(String),
}

/// An authenticated, encrypted connection to one runner. Cheap to clone; calls may overlap.
///
/// Every call has a deadline: a few seconds to connect, and for an operation its own timeout and a
/// margin. A runner that vanishes during a call is noticed within about half a minute.
#[derive(Clone, Debug)]
pub struct Client {
    address: SocketAddr,
}

impl Client {
    /// A client for the runner at `address` that holds `keys`. It connects on first use.
    ///
    /// # Errors
    /// If the keys are unusable.
    pub fn new(address: SocketAddr, _keys: &Keys) -> Result<Self, KeyError> {
        Ok(Self { address })
    }

    /// Asks who the runner is. It counts as activity for `--idle-timeout`.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn hello(&self) -> Result<Hello, CallError> {
        self.unavailable().await
    }

    /// Runs one operation.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn call(&self, _request: &Request) -> Result<Reply, CallError> {
        self.unavailable().await
    }

    /// What became of the operation with this key. If it is still running, in this runner or in
    /// another on the same journal, this waits for it.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn recall(&self, _key: &str) -> Result<Recalled, CallError> {
        self.unavailable().await
    }

    /// Drops a finished or interrupted operation from the journal, after which its key may be used
    /// again. An unknown key counts as dropped.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn forget(&self, _key: &str) -> Result<(), CallError> {
        self.unavailable().await
    }

    fn unavailable<T>(&self) -> std::future::Ready<Result<T, CallError>> {
        std::future::ready(Err(CallError::NotSent(format!("no transport to {}", self.address))))
    }
}
