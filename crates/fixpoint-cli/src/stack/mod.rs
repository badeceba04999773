//! `fixpoint stack`: a Stack's plan, its approval, and the logs of its runs.
//!
//! It speaks only to the API server, and reads no Secret.

mod approve;
mod cluster;
mod logs;
mod objects;
mod plan;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reconcile_core::object::names::{is_dns_label, is_dns_subdomain};

use self::cluster::Cluster;
use crate::{
    connection::Connection,
    report::{Report, printable},
};

pub const EXIT_CODES: &str = "Exit codes:
  0  Success
  1  There is no such plan or log, or the plan was not approved
  2  The command could not run: a wrong argument, an unknown Stack, an unreachable cluster";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what the plan that waits for approval would change, with secrets hidden
    #[command(after_help = EXIT_CODES)]
    Plan(Target),
    /// Show the plan, ask, and approve exactly that plan
    #[command(after_help = EXIT_CODES)]
    Approve {
        #[command(flatten)]
        target: Target,
        /// Approve the plan with this id, as `plan` showed it, without asking
        #[arg(long, value_name = "ID")]
        plan: Option<String>,
    },
    /// Print the log of the run in progress, or else of the waiting plan or the last run
    #[command(after_help = EXIT_CODES)]
    Logs {
        #[command(flatten)]
        target: Target,
        /// Go on printing until the run ends. If one is being prepared, wait for it
        #[arg(short, long)]
        follow: bool,
        /// Another of the Stack's Updates
        #[arg(long, value_name = "NAME", value_parser = name)]
        update: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The Stack's name
    #[arg(value_parser = name)]
    stack: String,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Command {
    pub fn run(self, report: &mut Report) -> Result<()> {
        let (Self::Plan(target) | Self::Approve { target, .. } | Self::Logs { target, .. }) = &self;
        let Connection { client, runtime, .. } =
            Connection::open(target.kubeconfig.as_deref(), target.context.as_deref(), true)?;
        let namespace =
            target.namespace.as_deref().unwrap_or(client.default_namespace()).to_owned();
        ensure!(is_dns_label(&namespace), "{namespace:?} cannot be the name of a namespace");
        let cluster = Cluster::new(client, namespace);
        let done = runtime.block_on(async {
            let stack = cluster.stack(&target.stack).await?;
            match &self {
                Self::Plan(_) => plan::run(&cluster, &stack, report).await,
                Self::Approve { plan, .. } => {
                    approve::run(&cluster, &stack, plan.as_deref(), report).await
                }
                Self::Logs { follow, update, .. } => {
                    logs::run(&cluster, stack, update.clone(), *follow, report).await
                }
            }
        });
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        done
    }
}

fn name(text: &str) -> Result<String> {
    is_dns_subdomain(text).then(|| text.to_owned()).context("it cannot be the name of an object")
}

/// Prints lines that a program or a provider had a say in. Of control characters, tabs stay.
fn print_lines<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let safe = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
    crate::output::print(lines.into_iter().map(safe).collect::<String>())
}
