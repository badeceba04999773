//! `cargo xtask tools`

use reconcile_testkit::tools::{self, Tool};

#[derive(clap::Args)]
pub struct Args {
    /// Also install a node's programs, and actionlint
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = tools::install(if args.all { Tool::ALL } else { Tool::STANDARD })?;
    println!("{}", folder.display());
    Ok(())
}
