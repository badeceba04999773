//! A controller for kro's ResourceGraphDefinitions and their instances.
//!
//! Four loops share the work:
//!
//! - **Definitions** are compiled, and given a CRD and a GraphRevision. One replica does this for
//!   all shards.
//! - **Revisions** are verified, and released when they are deleted, by the same replica.
//! - **Serving** only reads. For each generated CRD it watches the instances, and keeps the newest
//!   revision compiled. Every replica does this, so a standby is ready to take over.
//! - **Instances** get their children applied and pruned, by the leader of their shard.

mod api;
mod compiler;
mod control;
mod definition;
mod flags;
mod instance;
mod kinds;
mod metrics;
mod names;
mod openapi;
mod revision;
mod serving;
mod sources;

pub use api::crds;
pub use instance::prepare_children;
pub use kinds::{KindResolver, ResolveError};

/// Runs `graph-instance-controller` with this process's arguments.
pub fn main() -> std::process::ExitCode {
    flags::operator().run(control::control)
}
