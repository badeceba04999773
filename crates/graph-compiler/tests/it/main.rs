//! Tests of the compiler through its public API.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod builtin;
mod checks;
mod crd;
mod evaluation;
mod graph_kind;
mod manual;
mod metadata;
mod names;
mod released;
mod rollout;
mod simple_schema;
mod status;
mod support;
mod upstream;
