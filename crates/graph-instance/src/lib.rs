//! A controller for kro's ResourceGraphDefinitions, their instances, and Graphs.
//!
//! Five loops share the work:
//!
//! - **Definitions** are compiled, and given a CRD and a GraphRevision, and rolled out. One replica
//!   does this for all shards.
//! - **Revisions** are verified, and released when they are deleted, by the same replica.
//! - **Serving** only reads. For each generated CRD it watches the instances, and keeps the newest
//!   revision compiled. Every replica does this, so a standby is ready to take over.
//! - **Instances** get their children applied and pruned, by the leader of their shard.
//! - **Graphs** get the same from the same code, if their gate is on.
//!
//! [`preview`] makes the same decisions without writing, for the command line.

mod account;
mod api;
mod children;
mod compiler;
mod control;
mod definition;
mod flags;
mod graph;
mod instance;
mod kinds;
mod metrics;
mod names;
mod openapi;
pub mod preview;
mod revision;
mod rollout;
mod serving;
mod sources;

pub use api::crds;
pub use children::stamp::prepare_children;
pub use kinds::{KindResolver, ResolveError};

/// Runs `graph-instance-controller` with this process's arguments.
pub fn main() -> std::process::ExitCode {
    flags::operator().run(control::control)
}
