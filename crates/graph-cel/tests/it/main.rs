//! Tests of the expression language through its public API.
#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers fail the test that called them"
)]

mod checker;
mod kubernetes;
mod language;
mod libraries;
mod limits;
mod properties;
mod schemas;
mod secrecy;
mod support;
mod upstream;
mod values;
