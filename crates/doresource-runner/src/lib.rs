//! Runs Pulumi providers for the `doresource` controller, away from the controller's own pod.
//!
//! A runner knows nothing of Kubernetes and keeps no resource state: each [`protocol::Request`]
//! carries all that it needs. What a runner keeps is warm plugins, and a journal of the results
//! that its caller has not yet stored. The same program serves as a long-lived pod, as a Job and as
//! a local process; [`cli::Serve`] describes its command line and [`Client`] calls it.

pub mod cli;
mod client;
mod keys;
pub mod protocol;

pub use client::{CallError, Client};
pub use keys::{KeyError, Keys};
