//! `cargo xtask tools`

use pulumi_testkit::{languages, programs, terraform};
use reconcile_testkit::tools::{self, Tool};

use crate::console;

const CARGO_DENY: Tool = Tool::custom("cargo-deny", |name, _| {
    let sha256 = "2fde7b941f0dbffabd1bbf73bd28bc7f68b122b3aa096fb8da26feca76000ce8";
    Ok(tools::unpacked("cargo-deny-0.19.0-hb17b654_0.conda", sha256, "bin")?.join(name))
});
const SHELLCHECK: Tool = Tool::custom("shellcheck", |name, _| {
    let sha256 = "09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3";
    Ok(tools::unpacked("shellcheck-0.11.0-ha770c72_1.conda", sha256, "bin")?.join(name))
});

#[derive(clap::Args)]
pub struct Args {
    /// Also install a node's programs, and the linters
    #[arg(long)]
    all: bool,
    /// Also get the Pulumi CLI, its plugins and languages, and Terraform's providers, which takes minutes
    #[arg(long)]
    pulumi: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut wanted = if args.all { Tool::ALL } else { Tool::STANDARD }.to_vec();
    if args.all {
        wanted.extend([CARGO_DENY, SHELLCHECK]);
    }
    if args.pulumi {
        wanted.extend(programs::PULUMI_SUITE);
        wanted.push(programs::PULUMI_BRIDGED);
        wanted.extend([languages::NODE, languages::PYTHON, terraform::ALL].concat());
    }
    let folder = console::with_heartbeat("installing", || tools::install(&wanted))?;
    println!("{}", folder.display());
    Ok(())
}
