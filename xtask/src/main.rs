//! Builds, tests and demonstrates Fixpoint.

mod bench;
mod command;
mod console;
mod controller;
mod demo;
mod e2e;
mod explore;
mod generate;
mod go;
mod image;
mod install_check;
mod package_check;
mod peer;
mod release;
mod test;
mod tools;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// Builds, tests and demonstrates Fixpoint.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a local control plane, and watch the controllers converge and then stop
    Demo(demo::Args),
    /// Install the pinned programs that are missing, and print the folder that holds them
    Tools(tools::Args),
    /// Install the tools and run the workspace's tests
    Test(test::Args),
    /// Crash each controller at every write, and check that it ends in the same state
    Explore(explore::Args),
    /// Write the charts' CRDs and the API reference from the Rust types
    Generate(generate::Args),
    /// Build OCI images as archives, and optionally push them
    Image(image::Args),
    /// Build and check the images, charts and command of a release, and optionally push them
    Release(release::Args),
    /// Install the charts on a cluster with a real node, and test them
    E2e(e2e::Args),
    /// Measure release builds against a real control plane
    Bench(bench::Args),
    /// One run of one scenario of `bench`
    #[command(hide = true)]
    BenchRun(bench::run::Args),
    /// The half of `e2e takeover` that runs with no network
    #[command(hide = true)]
    E2eTakeover(e2e::takeover::Args),
    /// Check that `cargo install`, by path and from git, gives controllers that run on their own
    CheckInstall(install_check::Args),
    /// Package the published crates, and test the example operator on them outside the workspace
    CheckPackage,
}

fn main() -> ExitCode {
    console::report(|| run(Task::parse()))
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Demo(args) => demo::run(&args),
        Task::Tools(args) => tools::run(&args),
        Task::Test(args) => test::run(&args),
        Task::Explore(args) => explore::run(&args),
        Task::Generate(args) => generate::run(&args),
        Task::Image(args) => image::run(&args),
        Task::Release(args) => release::run(&args),
        Task::E2e(args) => e2e::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::BenchRun(args) => bench::run::run(&args),
        Task::E2eTakeover(args) => e2e::takeover::run_isolated(&args),
        Task::CheckInstall(args) => install_check::run(&args),
        Task::CheckPackage => package_check::run(),
    }
}
