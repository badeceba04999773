//! Runs Pulumi stacks from Stack, Program, Workspace and Update objects, and then stops.
//!
//! A Stack decides that a run is due, keeps a Workspace, and creates one Update per run. A Workspace
//! keeps an agent, in a pod or on this machine, set up with the source and config. An Update hands
//! its run to that agent and records the result. A Program is a source.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     stack::operator().run(stack::control)
//! }
//! ```

mod api;
mod children;
mod clock;
mod context;
mod control;
mod error;
mod events;
mod flags;
mod host;
mod lookup;
mod merge;
mod metrics;
mod outputs;
mod owner;
mod program;
mod readers;
mod stack;
mod update;
mod waiters;
mod workspace;

pub use api::crds;
pub use control::control;
pub use error::Error;
pub use flags::{Flags, operator};
