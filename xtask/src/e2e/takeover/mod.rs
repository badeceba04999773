//! `cargo xtask e2e takeover`: from the real upstream operator to ours, and back.

mod cloud_sql;
mod doplane;
mod kro;
mod snapshot;
mod stage;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use reconcile_testkit::parse_yaml;
use reconcile_testkit::tools::{self, Tool};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use snapshot::{Allowance, Snapshot};
use stage::{Side, Stage};

use crate::command::Run;
use crate::controller;
use crate::peer::{self, Peer};

const UPSTREAM: &str = "FIXPOINT_UPSTREAM_DIR";
const REST: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A `Plan`, as JSON
    plan: String,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    peer: Peer,
    ours: PathBuf,
    /// Holds upstream's `crds` and `examples`.
    upstream: PathBuf,
}

/// What differs from one upstream to the next.
struct Subject {
    folder: &'static str,
    /// The examples, in groups whose names do not clash, each in the order to apply it.
    groups: fn(&Path) -> Result<Vec<Vec<Value>>>,
    /// An edit to one of the examples' objects, which makes [`EDITED`] appear in what it controls.
    edit: fn(Value) -> Option<Value>,
    /// Whether such an edit must reach this object.
    is_controlled: fn(&Value) -> bool,
    /// Whether to delete this object of the examples, so that nothing shows the edit any more.
    is_removed: fn(&Value) -> bool,
    allowances: &'static [Allowance],
}

const EDITED: &str = "edited-after-the-swap";

fn subject(peer: &Peer) -> Result<&'static Subject> {
    match peer.controller.as_str() {
        "graph-instance" => Ok(&kro::SUBJECT),
        "authproxy" => Ok(&cloud_sql::SUBJECT),
        "doresource" => Ok(&doplane::SUBJECT),
        _ => bail!("there is no take-over test for {}", peer.name),
    }
}

/// Prepares all that needs the network, and goes on without one.
pub fn run(program: &Path, profile: &str) -> Result<()> {
    let peer = Peer::identify(program)?;
    let folder = subject(&peer)?.folder;
    let upstream = env::var_os(UPSTREAM).map(|root| Path::new(&root).join(folder));
    let upstream = upstream.filter(|it| it.join("crds").is_dir() && it.join("examples").is_dir());
    let upstream = upstream.with_context(|| {
        format!("set {UPSTREAM} to a folder with upstream's {folder}/crds and {folder}/examples")
    })?;
    tools::install(&[Tool::STANDARD, peer.tools()].concat())?;
    let plan = Plan { ours: controller::build(&peer.controller, profile)?, peer, upstream };
    peer::isolated(env::current_exe()?)?
        .arg("e2e-takeover")
        .arg(serde_json::to_string(&plan)?)
        .run()
}

pub fn run_isolated(args: &Args) -> Result<()> {
    let plan: Plan = serde_json::from_str(&args.plan)?;
    let subject = subject(&plan.peer)?;
    println!("{} {}", plan.peer.name, plan.peer.version);
    let groups = (subject.groups)(&plan.upstream.join("examples"))?;
    ensure!(!groups.is_empty(), "{} has no examples", plan.upstream.display());
    tokio::runtime::Runtime::new()?.block_on(async {
        for examples in &groups {
            println!("{} objects of its examples:", examples.len());
            let theirs = there_and_back(&plan, subject, examples).await?;
            let mut stage = Stage::new(&plan).await?;
            stage.run(Side::Ours).await?;
            stage.apply(examples).await;
            let compared = theirs.require_alike(&stage.settled().await?, subject.allowances)?;
            println!("  ok: on a fresh cluster, ours gives the same {compared} objects");
        }
        Ok(())
    })
}

/// Returns what upstream made of the examples.
async fn there_and_back(plan: &Plan, subject: &Subject, examples: &[Value]) -> Result<Snapshot> {
    let mut stage = Stage::new(plan).await?;
    stage.run(Side::Upstream).await?;
    stage.apply(examples).await;
    let theirs = stage.settled().await?;
    let controlled = theirs.objects().filter(|it| (subject.is_controlled)(it)).count();
    ensure!(controlled > 0, "upstream made nothing of its examples");
    println!("  ok: upstream converges, and controls {controlled} objects");

    stage.run(Side::Ours).await?;
    theirs.require_untouched(&stage.settled().await?)?;
    stage.require_quiet(REST).await?;
    println!("  ok: ours takes over, recreates and rolls nothing, and goes quiet");

    stage.run(Side::Upstream).await?;
    theirs.require_untouched(&stage.settled().await?)?;
    stage.apply(&examples.iter().cloned().filter_map(subject.edit).collect::<Vec<_>>()).await;
    let shows_edit =
        |object: &&Value| (subject.is_controlled)(object) && object.to_string().contains(EDITED);
    let count = |snapshot: &Snapshot| snapshot.objects().filter(shows_edit).count();
    stage.until("the edit to reach every object", |it| count(it) == controlled).await?;
    stage.delete(examples.iter().rev().filter(|it| (subject.is_removed)(it))).await;
    stage.until("the edited objects to go", |it| count(it) == 0).await?;
    println!("  ok: upstream takes back as gently, then updates and deletes");
    Ok(theirs)
}

/// The documents of a file, or of all the files under a folder, in order of name.
fn manifests(path: &Path) -> Result<Vec<Value>> {
    let failure = || format!("cannot read {}", path.display());
    if !path.is_dir() {
        return Ok(parse_yaml(&fs::read_to_string(path).with_context(failure)?));
    }
    let is_wanted = |it: &PathBuf| it.is_dir() || it.extension().is_some_and(|it| it == "yaml");
    let documents = entries(path)?.into_iter().filter(is_wanted).map(|it| manifests(&it));
    Ok(documents.collect::<Result<Vec<_>>>()?.concat())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
