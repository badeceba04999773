//! The `fixpoint` command, run as a user runs it.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cluster;
mod diagram;
mod diff;
mod doctor;
mod files;
mod fleet;
mod graph_kind;
mod render;
mod resource;
mod rollout;
mod support;
mod upstream;
mod validate;
