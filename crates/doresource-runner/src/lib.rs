//! Runs Pulumi providers for the `doresource` controller, away from the controller's own pod.
//!
//! A runner knows nothing of Kubernetes and keeps no resource state: each [`protocol::Request`]
//! carries all that it needs. What a runner keeps is warm plugins, and a journal of the results
//! that its caller has not yet stored. The same program serves as a long-lived pod, as a Job and as
//! a local process; [`cli::Serve`] describes its command line and [`Client`] calls it.
//!
//! Plugins run as the runner's user, with its files. So tenants are kept apart by giving each its
//! own runner, not by anything inside one.
//!
//! # Where plugins come from
//!
//! `name[@version]` is looked for among the baked plugins, in the cache and on `PATH`, and then
//! downloaded from its GitHub release. Without a version, the newest installed release is used.
//! These variables count in the runner's own environment:
//!
//! | Variable | Effect |
//! |---|---|
//! | `PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES` | `REGEXP=URL,...` redirects downloads. The default source is `github://api.github.com/pulumi/pulumi-NAME` |
//! | `PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION` | Nothing is downloaded |
//! | `PULUMI_IGNORE_AMBIENT_PLUGINS` | `PATH` is not searched |
//!
//! A request's [`protocol::Origin`] may name a mirror or checksums. Its plugin is then kept apart,
//! and nothing that is baked in or on `PATH` stands in for it.
//!
//! Downloads carry no credentials, so a private plugin must be baked in or mirrored.
//!
//! # Limits
//!
//! | What | Limit |
//! |---|---|
//! | Warm plugins | 16, each for six hours at most |
//! | Runs of the CLI at once | 4 |
//! | A plugin's archive | 2 GiB, and 8 GiB unpacked |
//! | Nesting | 80 levels in inputs, 100 in outputs |
//! | A request or a reply | 64 MiB |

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
