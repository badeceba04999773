//! The agent as a process, with the real Pulumi CLI and real servers on loopback.

#![cfg(test)]

mod artifacts;
mod callers;
mod config;
mod forgetting;
mod git;
mod git_servers;
mod lifecycle;
mod operations;
mod rig;
mod samples;
