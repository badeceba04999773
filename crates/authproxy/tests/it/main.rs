//! The controller's binary against a real API server, with the rights that its chart gives it.
//!
//! There is no node, so pods stay pending. `e2e/` runs them.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod admission;
mod blind;
mod chart;
mod churn;
mod explore;
mod injection;
mod laws;
mod objects;
mod owners;
mod repair;
mod replicas;
mod restore;
mod rig;
mod rollout;
mod service;
mod takeover;
mod upstream;
