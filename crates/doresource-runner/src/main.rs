//! The runner's binary.

use std::process::ExitCode;

use clap::Parser;
use doresource_runner::cli::Serve;

fn main() -> ExitCode {
    Serve::parse().run()
}
