//! The controller binary, against a real API server and the real Pulumi CLI.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod approval;
mod chart;
mod conflicts;
mod crashes;
mod deletion;
mod examples;
mod explore;
mod failures;
mod forgetting;
#[path = "../../../stack-agent/tests/it/git_servers.rs"]
mod git_servers;
mod inputs;
mod languages;
mod laws;
mod outputs;
mod pods;
mod prerequisites;
mod restores;
mod rig;
mod settling;
mod sources;
mod take_over;
mod upstream;
