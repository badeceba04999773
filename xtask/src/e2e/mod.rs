//! `cargo xtask e2e`: builds the images and the suite, and runs it on kind or on a cluster of yours.

mod existing;
mod kind;
mod previous;
mod run;
pub mod takeover;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use run::Run;

use crate::image::{self, catalog};
use crate::peer::packaged::{self, Packaged};

/// The tests of the cluster itself, which need no controller.
const NODE_SUITE: &str = "node";
/// `fixpoint doctor` beside all the controllers. It runs early, before others leave anything behind.
const DOCTOR_SUITE: &str = "doctor";

const TAKEOVER: &str = "takeover";

#[derive(clap::Args)]
pub struct Args {
    /// Test only this controller, with `node` only the cluster itself, or `doctor`
    controller: Option<String>,
    /// With `takeover` in place of a controller: the upstream operator's binary to swap with ours
    #[arg(long, value_name = "PATH", conflicts_with_all = ["cluster", "keep", "node_image", "no_run", "packaged"])]
    peer: Option<PathBuf>,
    #[command(flatten)]
    packaged: packaged::Args,
    /// Where to run [default: kind]
    #[arg(long)]
    cluster: Option<Driver>,
    /// With `kind`: the node's image [default: `$FIXPOINT_NODE_IMAGE`, or else kind's for Kubernetes 1.34.3]
    #[arg(long, value_name = "IMAGE", conflicts_with = "context")]
    node_image: Option<String>,
    /// Only download and build what the run needs
    #[arg(long, overrides_with = "no_run")]
    no_run: bool,
    /// With `existing`: the kubeconfig context to use
    #[arg(long, required_if_eq("cluster", "existing"), requires = "cluster")]
    context: Option<String>,
    /// With `existing`: where to push the images, such as registry.example.com/team
    #[arg(long, required_if_eq("cluster", "existing"), requires = "cluster")]
    registry: Option<String>,
    /// With `kind`: leave the cluster running afterwards
    #[arg(long)]
    keep: bool,
    /// The cargo profile of the images
    #[arg(long, default_value = "dev")]
    profile: String,
    /// As for `cargo test`: a filter, `--skip NAME`, `--exact`
    #[arg(last = true)]
    filters: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Driver {
    /// A new kind cluster
    Kind,
    /// A cluster of yours
    Existing,
}

pub fn run(args: &Args) -> Result<()> {
    let packaged = args.packaged.open()?;
    ensure!(
        (args.controller.as_deref() == Some(TAKEOVER))
            == (args.peer.is_some() || packaged.is_some()),
        "`e2e {TAKEOVER}`, and no other suite, takes a peer: --peer, or --peer-image and --peer-chart"
    );
    if let Some(peer) = &args.peer {
        return takeover::run(peer, &args.profile);
    }
    ensure!(
        packaged.is_none() || !matches!(args.cluster, Some(Driver::Existing)),
        "`e2e {TAKEOVER}` needs a kind cluster of its own"
    );
    let suites = suites(args.controller.as_deref().filter(|_| packaged.is_none()))?;
    let prepare = || match &packaged {
        Some(peer) => {
            let suite = format!("{}-{TAKEOVER}", peer.controller);
            Run::prepare_one([&peer.controller, &suite], &args.profile, &args.filters, Some(peer))
        }
        None => Run::prepare(&suites, &args.profile, &args.filters),
    };
    if args.no_run {
        return prepare()?.conclude(|_| Ok(()));
    }
    if let (Some(Driver::Existing), Some(context), Some(registry)) =
        (args.cluster, &args.context, &args.registry)
    {
        ensure!(!args.keep, "--keep is for clusters that this command creates");
        image::reference(&image::repository(registry, catalog::FIXTURE), image::VERSION)?;
        let cluster = existing::Existing::open(context)?;
        return prepare()?.conclude(|run| cluster.test(run, registry));
    }
    ensure!(
        args.context.is_none() && args.registry.is_none(),
        "--context and --registry go with --cluster existing",
    );
    find_kind(args.node_image.clone())?.test(prepare()?, args.keep)
}

/// Runs a suite that measures a controller on kind, with `size` objects.
pub fn benchmark(
    controller_and_suite: [&str; 2],
    profile: &str,
    size: usize,
    peer: Option<&Packaged>,
) -> Result<()> {
    let kind = find_kind(None)?;
    kind.test(Run { size, ..Run::prepare_one(controller_and_suite, profile, &[], peer)? }, false)
}

fn find_kind(node_image: Option<String>) -> Result<kind::Kind> {
    let node_image = node_image.or_else(|| std::env::var("FIXPOINT_NODE_IMAGE").ok());
    kind::Kind::find(node_image.as_deref().unwrap_or(kind::NODE_IMAGE))
}

fn suites(wanted: Option<&str>) -> Result<Vec<&'static str>> {
    let all: Vec<_> = [NODE_SUITE, DOCTOR_SUITE]
        .into_iter()
        .chain(catalog::controllers().map(|c| c.name))
        .chain([previous::SUITE])
        .collect();
    let chosen: Vec<_> =
        all.iter().copied().filter(|&name| wanted.is_none_or(|w| w == name)).collect();
    ensure!(
        !chosen.is_empty(),
        "no tests for {:?}; choose from: {}",
        wanted.unwrap_or_default(),
        all.join(", ")
    );
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use reconcile_testkit::tools::{self, Tool};

    use crate::command::Run;

    #[test]
    fn the_github_workflows_pass_actionlint() {
        let folder = crate::workspace::root().join(".github/workflows");
        let workflows: Vec<_> =
            folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!workflows.is_empty());
        Command::new(tools::path(Tool::ACTIONLINT).unwrap()).args(workflows).run().unwrap();
    }
}
