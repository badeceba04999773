//! Flags, client, leader election, probes and telemetry for a Kubernetes controller.
//!
//! [`Operator`] describes the binary and runs it. The controller's body gets a [`Shell`], which gives it clients that
//! write only while this replica leads, and [`Worker`]s that reconcile a queue. This is a whole controller:
//!
//! ```no_run
#![doc = include_str!("../examples/mirror.rs")]
//! ```

mod client;
mod controller;
mod crds;
mod election;
mod error;
mod fingerprint_key;
pub mod flags;
pub mod metrics;
mod operator;
mod process;
mod readiness;
mod server;
mod shard;
mod shell;
mod telemetry;
#[cfg(feature = "webhook")]
pub mod webhook;
mod worker;

pub use client::NotLeading;
pub use election::{Leadership, Scope, Term};
pub use error::Error;
pub use metrics::Laws;
pub use operator::{NoFlags, Operator};
pub use prometheus;
pub use readiness::ReadinessGate;
pub use reconcile_core::driver::Next;
pub use shard::Shard;
pub use shell::Shell;
pub use worker::Worker;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct CompiledGuide;
