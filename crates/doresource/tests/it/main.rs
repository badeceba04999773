//! The controller's binary against a real API server and real provider plugins.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod accidents;
mod bad_input;
mod bridged;
mod chart;
mod cloud;
mod composites;
mod configuration;
mod crashes;
mod deletion;
mod examples;
mod explore;
mod identity;
mod kubernetes;
mod laws;
mod lifecycle;
mod ownership;
mod platform;
mod previews;
mod replacement;
mod runners;
mod secrets;
mod takeover;
mod terraform;
mod typed;
mod upgrade;
mod upstream;
mod world;
