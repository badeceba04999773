//! Builds, tests and demonstrates Fixpoint.

mod command;
mod test;
mod tools;
mod workspace;

use clap::Parser;

/// Builds, tests and demonstrates Fixpoint.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the pinned programs that are missing, and print the folder that holds them
    Tools(tools::Args),
    /// Install the tools and run the workspace's tests
    Test(test::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Tools(args) => tools::run(&args),
        Task::Test(args) => test::run(&args),
    }
}
