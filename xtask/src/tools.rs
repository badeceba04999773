//! `cargo xtask tools`

use pulumi_testkit::{languages, programs};
use reconcile_testkit::tools::{self, Tool};

#[derive(clap::Args)]
pub struct Args {
    /// Also install a node's programs, and actionlint
    #[arg(long)]
    all: bool,
    /// Also build the Pulumi CLI, its plugins and its languages, which takes minutes
    #[arg(long)]
    pulumi: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut wanted = if args.all { Tool::ALL } else { Tool::STANDARD }.to_vec();
    if args.pulumi {
        wanted.extend(programs::PULUMI_SUITE);
        wanted.push(programs::PULUMI_BRIDGED);
        wanted.extend([languages::NODE, languages::PYTHON].concat());
    }
    let folder = tools::install(&wanted)?;
    println!("{}", folder.display());
    Ok(())
}
