//! The runner's binary, with real plugins and the real CLI.
#![expect(clippy::unwrap_used, clippy::panic, reason = "helpers fail tests by panicking")]

mod bad_input;
mod components;
mod git;
mod harness;
mod install;
mod journal;
mod kubernetes;
mod lifecycle;
mod pool;
mod process;
