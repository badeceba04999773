//! The shell against a real API server.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod client;
mod credentials;
mod driver;
mod election;
mod fingerprint_key;
mod metrics;
mod process;
mod relay;
mod support;
mod traces;
mod worker;
