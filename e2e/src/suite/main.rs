//! The end-to-end suite. `cargo xtask e2e` gives it a cluster that can run the images.

#![expect(clippy::panic, clippy::expect_used, reason = "a test fails by panicking")]

mod authproxy;
mod doctor;
mod doresource;
mod graph_instance;
mod harness;
mod node;
mod stack;
mod upgrade;

use std::process::ExitCode;

fn main() -> ExitCode {
    harness::run(&[
        ("node", node::SCENARIOS),
        ("doctor", doctor::SCENARIOS),
        ("graph-instance", graph_instance::SCENARIOS),
        ("authproxy", authproxy::SCENARIOS),
        ("stack", stack::SCENARIOS),
        ("doresource", doresource::SCENARIOS),
        ("upgrade", upgrade::SCENARIOS),
        ("graph-instance-takeover", graph_instance::takeover::SCENARIOS),
        ("stack-takeover", stack::takeover::SCENARIOS),
        ("stack-pods", stack::benchmark::SCENARIOS),
        ("doresource-pool", doresource::benchmark::WITH_KUBERNETES),
        ("doresource-pool-fixture", doresource::benchmark::WITH_FIXTURE),
    ])
}
