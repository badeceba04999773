//! `cargo xtask tools`

use pulumi_testkit::{languages, programs, terraform};
use reconcile_testkit::tools::{self, Tool};

#[derive(clap::Args)]
pub struct Args {
    /// Also install a node's programs, and actionlint
    #[arg(long)]
    all: bool,
    /// Also get the Pulumi CLI, its plugins and languages, and Terraform's providers, which takes minutes
    #[arg(long)]
    pulumi: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut wanted = if args.all { Tool::ALL } else { Tool::STANDARD }.to_vec();
    if args.pulumi {
        wanted.extend(programs::PULUMI_SUITE);
        wanted.push(programs::PULUMI_BRIDGED);
        wanted.extend([languages::NODE, languages::PYTHON, terraform::ALL].concat());
    }
    let folder = tools::install(&wanted)?;
    println!("{}", folder.display());
    Ok(())
}
