//! Runs Pulumi providers for the `doresource` controller, away from the controller's own pod.
//!
//! A runner knows nothing of Kubernetes and keeps no resource state: each [`protocol::Request`]
//! carries all that it needs. What a runner keeps is warm plugins, and a journal of the results
//! that its caller has not yet stored. The same program serves as a long-lived pod, as a Job and as
//! a local process; [`cli::Serve`] describes its command line and [`Client`] calls it.
//!
//! Plugins run as the runner's user, with its files. So tenants are kept apart by giving each its
//! own runner, not by anything inside one.

pub mod cli;
mod client;
mod journal;
mod keys;
mod operations;
mod plugins;
pub mod protocol;
mod scratch;
mod server;

use std::{error::Error, io, iter};

pub use client::{CallError, Client};
pub use keys::{KeyError, Keys};

type AnyError = Box<dyn Error + Send + Sync>;

/// An error with all its sources.
fn causes(error: &(dyn Error + 'static)) -> String {
    let all = iter::successors(Some(error), |&error| error.source());
    all.fold(String::new(), |text, error| match text.as_str() {
        "" => error.to_string(),
        _ => format!("{text}: {error}"),
    })
}

/// Does file work away from the threads that answer calls.
async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
