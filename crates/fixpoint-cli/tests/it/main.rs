//! The `fixpoint` command, run as a user runs it.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cluster;
mod diagram;
mod doctor;
mod files;
mod render;
mod resource;
mod support;
mod upstream;
mod validate;
