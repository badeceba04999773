//! The controller's binary against a real control plane.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::too_many_lines, reason = "tests")]

mod accidents;
mod accounts;
mod adoption;
mod basics;
mod bounds;
mod definitions;
mod deletion;
mod drift;
mod etcd;
mod examples;
mod explore;
mod fairness;
mod graphs;
mod instructions;
mod keeping;
mod language;
mod laws;
mod ownership;
mod quiet;
mod references;
mod rollouts;
mod takeover;
mod unresolved;
mod upstream;
mod world;
