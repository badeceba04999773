//! The `fixpoint` command.
//!
//! Each top-level subcommand is a module with a `Command` that has a `run`. They share the reading
//! of files ([`input`]), the printing of objects ([`output`]) and of faults ([`report`]).

mod connection;
mod doctor;
mod duration;
mod graph;
mod input;
mod output;
mod report;
mod resource;
mod stack;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::report::{Finding, Report};

const EXIT_CODES: &str = "Exit codes:
  0  Success
  1  The files have faults, or `doctor` has findings
  2  The command could not run: a wrong argument, an unreadable file, an unreachable cluster
  3  `graph render` left out objects that depend on something unknown";

/// Examines a cluster's operators, and the manifests that Fixpoint's controllers serve
#[derive(Parser)]
#[command(name = "fixpoint", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    report: report::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a cluster, without writing to it, and report what its operators get wrong
    #[command(after_help = doctor::EXIT_CODES)]
    Doctor(doctor::Command),
    /// Check, preview and roll out resource graph definitions
    #[command(subcommand, after_help = EXIT_CODES)]
    Graph(Box<graph::Command>),
    /// See and approve a Stack's plan, and read the logs of its runs
    #[command(subcommand, after_help = stack::EXIT_CODES)]
    Stack(stack::Command),
    /// Ask the providers that doresource runs what an edit would do, or which inputs a type has
    #[command(subcommand, after_help = EXIT_CODES)]
    Resource(resource::Command),
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut report = Report::new(cli.report);
    let result = match cli.command {
        Command::Doctor(command) => command.run(&mut report),
        Command::Graph(command) => command.run(&mut report),
        Command::Stack(command) => command.run(&mut report),
        Command::Resource(command) => command.run(&mut report),
        Command::Completions { shell } => {
            // `generate` panics if its writer fails, so it does not get standard output.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fixpoint", &mut script);
            output::print(script)
        }
    };
    if let Err(error) = result {
        report.add(&Finding::error(format!("{error:#}")));
        return ExitCode::from(2);
    }
    report.exit_code()
}
