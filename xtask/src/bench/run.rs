//! One run of one scenario.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use reconcile_testkit::Cluster;
use serde::{Deserialize, Serialize};

use super::figures::{Figure, Target, float};
use super::scenarios;
use crate::controller;
use crate::peer::{Peer, packaged::Packaged};

#[derive(clap::Args)]
pub struct Args {
    /// A `Bench`, as JSON
    bench: String,
}

/// What a scenario builds with and reports to.
#[derive(Serialize, Deserialize)]
pub struct Bench {
    pub(super) scenario: String,
    pub(super) profile: String,
    pub(super) scale: f64,
    pub(super) peer: Option<Peer>,
    pub(super) packaged: Option<Packaged>,
    #[serde(skip)]
    pub(super) built: RefCell<HashMap<String, PathBuf>>,
}

pub fn run(args: &Args) -> Result<()> {
    let bench: Bench = serde_json::from_str(&args.bench)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let mut chosen = scenarios::choose(Some(&bench.scenario))?.into_iter();
    chosen.try_for_each(|scenario| runtime.block_on((scenario.play)(&bench)))
}

#[expect(clippy::unused_self, reason = "a target belongs to the run")]
impl Bench {
    /// Builds a controller, and starts a cluster that has its CRDs. Returns the program too.
    pub(super) async fn cluster_for(&self, controller: &str) -> Result<(Cluster, PathBuf)> {
        let known = self.built.borrow().get(controller).cloned();
        let program = known.map_or_else(|| controller::build(controller, &self.profile), Ok)?;
        self.built.borrow_mut().insert(controller.to_owned(), program.clone());
        let cluster = Cluster::start().await;
        controller::install_crds(&cluster, &program).await?;
        Ok((cluster, program))
    }

    /// Plays a scenario that needs pods: the end-to-end suite of its name.
    pub(super) fn on_kind(&self, controller: &str, stated_size: usize) -> Result<()> {
        let (suite, profile, size) = (&self.scenario, &self.profile, self.size(stated_size));
        let peer = self.packaged.as_ref();
        // The node's driver starts runtimes of its own.
        let run = || crate::e2e::benchmark([controller, suite], profile, size, peer);
        std::thread::scope(|scope| scope.spawn(run).join())
            .map_err(|_| anyhow!("the node's driver panicked"))?
    }

    /// A scenario's stated size, as scaled for this run.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is 1 or more")]
    pub(super) fn size(&self, stated: usize) -> usize {
        (float(stated) * self.scale).round().max(1.0) as usize
    }

    /// Reports a figure that has to be at most `limit`. One without a unit is a count.
    pub(super) fn at_most(&self, what: &str, value: f64, limit: f64, unit: &str) {
        Figure { target: Some(Target::AtMost(limit)), ..Figure::new(what, value, unit) }.emit();
    }

    pub(super) fn at_least(&self, what: &str, value: f64, limit: f64, unit: &str) {
        Figure { target: Some(Target::AtLeast(limit)), ..Figure::new(what, value, unit) }.emit();
    }
}
