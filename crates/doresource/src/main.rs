//! The controller's binary.

use std::{env, process::ExitCode};

use clap::Parser;
use doresource_runner::cli::Serve;

fn main() -> ExitCode {
    // Local runners are this same program, so that exec mode needs nothing else installed.
    if env::args_os().nth(1).is_some_and(|first| first == "runner") {
        return Serve::parse_from(env::args_os().skip(1)).run();
    }
    doresource::operator().run(doresource::run)
}
