//! The `stack-agent` program.

mod init;
mod serve;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use clap::Parser;

type Outcome = Result<ExitCode, Box<dyn Error>>;

/// Runs Pulumi in a workspace for the stack controller
#[derive(Parser)]
#[command(name = "stack-agent", version)]
enum Command {
    /// Copy this program to TARGET_DIR/agent, for a container of another image to run
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    Bootstrap {
        /// The folder that the pod's containers share
        #[arg(long, short)]
        target_dir: PathBuf,
    },
    /// Fetch the source, and link `workspace` beside it to the project
    Init(Box<init::Args>),
    /// Take runs from the controller
    Serve(Box<serve::Args>),
}

/// Runs the program with this process's arguments.
pub fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_target(false).init();
    let outcome = match command {
        Command::Bootstrap { target_dir } => bootstrap(&target_dir),
        Command::Init(args) => block_on(init::run(*args)),
        Command::Serve(args) if args.supervisor.is_none() => {
            block_on(async { Ok(pulumi_driver::processes::supervise().await?) })
        }
        Command::Serve(args) => block_on(serve::run(*args)),
    };
    outcome.unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::FAILURE
    })
}

fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    // A pod sees all of its node's cores, and the agent mostly waits.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn bootstrap(dir: &Path) -> Outcome {
    let partial = dir.join(".agent.partial");
    let copy = || {
        fs::copy(env::current_exe()?, &partial)?;
        fs::rename(&partial, dir.join("agent"))
    };
    copy().map_err(|error| format!("cannot copy the agent to {}: {error}", dir.display()))?;
    Ok(ExitCode::SUCCESS)
}
