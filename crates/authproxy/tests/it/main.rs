//! The controller's binary against a real API server, with the rights that its chart gives it.
//!
//! There is no node, so pods stay pending. `e2e/` runs them.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod admission;
mod blind;
mod certificate;
mod chart;
mod churn;
mod examples;
mod explore;
mod injection;
mod law_checks;
mod laws;
mod neighbours;
mod objects;
mod owners;
mod recreate;
mod refusals;
mod repair;
mod replicas;
mod restore;
mod rig;
mod rollout;
mod service;
mod takeover;
mod upstream;
