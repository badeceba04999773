//! The core against a real API server, and properties of its decisions.
#![allow(clippy::unwrap_used, reason = "tests")]

mod adoption;
mod apply;
mod bed;
mod events;
mod owners;
mod preconditions;
mod properties;
mod prune;
mod samples;
mod status;
mod watch;
