//! Any Pulumi resource as a Kubernetes object, on doplane's manifests.
//!
//! [`api`] holds the kinds, and `control` starts their reconcilers. Each kind has a module of its own, and the
//! rest is shared: `binding` picks a package and credentials, `runners` finds the process or pod
//! that runs the provider, `store` keeps what it returned, and `watches` says what to look at again.

pub mod api;
mod binding;
mod children;
mod composite;
mod context;
mod control;
mod definition;
mod fault;
mod flags;
mod lanes;
mod openapi;
mod profile;
mod provider;
mod resource;
mod runners;
mod schemas;
mod secrets;
mod store;
mod timers;
mod typed;
mod values;
mod watches;

use std::{env, process::ExitCode};

use clap::Parser;
use doresource_runner::cli::Serve;

/// Runs `doresource-controller` with this process's arguments.
pub fn main() -> ExitCode {
    // Local runners are this same program, so that exec mode needs nothing else installed.
    if env::args_os().nth(1).is_some_and(|first| first == "runner") {
        return Serve::parse_from(env::args_os().skip(1)).run();
    }
    flags::operator().run(control::control)
}
