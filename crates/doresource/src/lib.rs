//! Any Pulumi resource as a Kubernetes object, on doplane's manifests.
//!
//! [`api`] holds the kinds, and `control` starts their reconcilers. Each kind has a module of its
//! own, which also says what wakes it. The rest is shared: `binding` picks a package and credentials,
//! `runners` finds the process or pod that runs the provider, and `store` keeps what it returned.

pub mod api;
mod binding;
mod caches;
mod changes;
mod children;
mod composite;
mod conditions;
mod connection;
mod control;
mod definition;
mod flags;
mod openapi;
mod preview;
mod profile;
mod provider;
mod reason;
mod resource;
mod runners;
mod schemas;
mod secrets;
mod settings;
mod shared;
mod store;
mod typed;
mod values;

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
