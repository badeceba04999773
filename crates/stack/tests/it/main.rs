//! The controller binary, against a real API server and the real Pulumi CLI.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod approval;
mod chart;
mod command;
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
mod logs;
mod outputs;
mod paths;
mod plans;
mod pods;
mod prerequisites;
mod restores;
mod rig;
mod s3;
mod settling;
mod sources;
mod suspension;
mod take_over;
mod upstream;
