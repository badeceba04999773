//! The runner's binary.

use std::process::ExitCode;

use clap::Parser;
use doresource_runner::cli::Serve;

fn main() -> ExitCode {
    let serve = Serve::parse();
    eprintln!("error: this build cannot serve on {}", serve.listen);
    ExitCode::FAILURE
}
