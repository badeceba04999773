//! Runs Pulumi stacks from Stack, Program, Workspace and Update objects, and then stops.
//!
//! A Stack decides that a run is due, keeps a Workspace, and creates one Update per run. A Workspace
//! keeps an agent, in a pod or on this machine, set up with the source and config. An Update hands
//! its run to that agent and records the result. A Program is a source.

mod api;
mod children;
mod clock;
mod control;
mod events;
mod flags;
mod host;
mod lookup;
mod merge;
mod metrics;
mod outputs;
mod program;
mod shared;
mod stack;
mod stop;
mod update;
mod workspace;

use std::process::ExitCode;

pub use api::crds;

/// Runs `stack-controller` with this process's arguments.
///
/// With the first argument `serve` it is a workspace agent instead. That is how local mode starts
/// agents without needing a second program.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == "serve") {
        return stack_agent::main();
    }
    flags::operator().run(control::control)
}
