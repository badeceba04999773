//! Brings the children of an instance or a Graph in line with a compiled graph. Here, both are
//! called the instance.
//!
//! A pass claims the instance, walks its graph in waves (decide what can be rendered, then apply it
//! all at once), prunes what is no longer wanted, and records what it applied.

mod access;
mod act;
mod alarm;
pub mod crds;
pub mod demand;
pub mod ledger;
mod members;
mod nesting;
mod order;
mod outcome;
pub mod parent;
mod patch;
pub mod plan;
pub mod prune;
mod recall;
mod record;
pub mod recreate;
pub mod run_once;
pub mod stamp;
mod teardown;
mod walk;

use std::{sync::Arc, time::Duration};

use graph_compiler::Evaluation;
use operator_shell::Shell;
use reconcile_core::{
    apply::Receipts,
    driver::{Context, Controller, Error, Next, Reconciler, Stop, Watches},
    events::Events,
    object::{Key, MAX_DEPTH, Object, Objects},
    pace::{MemoryBudget, Share},
    prune::{Inventory, InventoryError::OtherTool},
    watch::Origin,
};
use serde_json::json;

pub use self::{
    access::Access,
    alarm::Alarm,
    outcome::{Reason, is_child_failure, summarize},
    teardown::Removal,
    walk::LastWalk,
};
use self::{ledger::Ledger, members::Members, record::Recorder, walk::Walker};
use crate::{
    account::Accounts,
    compiler::Program,
    flags::Flags,
    names::{TOOL, manager},
};

/// No watch says when a missing namespace, right or webhook arrives, so a long backoff would be felt.
const LONGEST_CHILD_RETRY: Duration = Duration::from_secs(30);
/// What passes over large instances share. The chart gives the controller 1 GiB.
const SHARED_BYTES: usize = 384 << 20;
/// A pass that needs no more than this, about a hundred small children, never waits for memory.
const SMALL_PASS_BYTES: usize = 2 << 20;

/// What the controllers of instances and of Graphs share.
pub struct Children {
    pub accounts: Accounts,
    budget: MemoryBudget,
    watches: Watches,
    /// Requests in flight for one instance.
    concurrent_requests: usize,
    resync: Option<Duration>,
}

/// What one pass is to run, and on what terms.
pub struct Assignment<'a> {
    pub program: &'a Arc<Program>,
    pub access: Access,
    /// For the instance, beside those that all have.
    pub labels: &'a [(&'a str, &'a str)],
    /// The nodes whose objects are, or may lead to, more of the instance's own kind.
    pub recursive: Vec<usize>,
    pub source: Option<Source<'a>>,
    /// The hash of the revision, if the instance must remember which it runs.
    pub revision_hash: Option<&'a str>,
    /// The objects that the instance's status says it made: the key and the UID of each.
    pub made: &'a [(Key, &'a str)],
    /// Whether the caller puts the receipts into the status, which spares a write of their own.
    pub has_receipts_in_status: bool,
}

/// The GraphRevision that a program came from.
pub struct Source<'a> {
    pub revisions: Objects,
    pub key: &'a Key,
    pub uid: &'a str,
}

/// What a pass found, for the status.
pub struct Findings {
    /// Unless an expression ended the walk.
    pub evaluation: Option<Evaluation>,
    /// Whether every resource has been applied.
    pub is_complete: bool,
    /// The children that are wanted, as the server last returned them.
    pub children: Vec<Object>,
    pub ledger: Ledger,
    pub receipts: Receipts,
    /// The memory for all this.
    pub share: Share,
}

impl Assignment<'_> {
    /// Deleting cannot be undone, so it is never done on the word of a cache alone: not of the
    /// instance, nor of a reference, nor of the revision, which a restore of etcd can take back.
    async fn confirm(&self, context: &Context) -> Result<(), Error> {
        context.confirm_with(|ours, live| !parent::inputs_differ(ours, live, true)).await?;
        if let Some(Source { revisions, key, uid }) = &self.source
            && revisions.get_live(key).await?.is_none_or(|live| live.uid() != *uid)
        {
            return Err(Error::Superseded);
        }
        Ok(())
    }
}

impl Children {
    pub fn new(shell: &Shell, flags: &Flags) -> Self {
        Self {
            accounts: Accounts::new(shell, flags),
            budget: MemoryBudget::new(SHARED_BYTES, SMALL_PASS_BYTES),
            // Children and references may be outside the shard's namespaces.
            watches: Watches::new(shell.client(), &[], Some(manager::OTHER)),
            concurrent_requests: flags.apply_concurrency.get(),
            resync: (flags.resync_seconds > 0).then(|| Duration::from_secs(flags.resync_seconds)),
        }
    }

    /// Gives a controller the settings that [`converge`](Self::converge) counts on.
    pub fn wire<R: Reconciler>(&self, shell: &Shell, controller: Controller<R>) -> Controller<R> {
        controller
            .trigger(|change| {
                let ours = change.origin() == Origin::Echo;
                change.differs(|old, new| !parent::inputs_differ(old, new, ours))
            })
            .with_watches(self.watches.clone())
            .field_manager(manager::CHILDREN)
            .own_receipts()
            .events(Events::new(shell.client(), "graph-instance"))
    }

    /// Arranges the passes that no watch will cause.
    pub fn schedule(&self, context: &Context, stop: Option<&Stop<Reason>>) {
        if let Some(resync) = self.resync.filter(|_| !stop.is_some_and(Stop::is_retried)) {
            context.requeue_after(resync);
        }
        if stop.is_some_and(is_child_failure) {
            context.requeue_after(LONGEST_CHILD_RETRY);
        }
    }

    /// Fails if it cannot walk the graph. Otherwise it also returns how the walk ended. `templated`
    /// gives the kinds that the instance may have made, in case its record is damaged.
    pub async fn converge(
        &self,
        context: &mut Context,
        assignment: &Assignment<'_>,
        templated: impl FnOnce() -> members::Kinds,
        last_walk: &mut LastWalk,
    ) -> Result<(Findings, Result<Next, Stop<Reason>>), Stop<Reason>> {
        let program = assignment.program;
        let set = &stamp::set_of(context.object(), [&program.graph]);
        let recorder = Recorder { set, assignment };
        claim(context, &recorder).await?;
        let (receipts, ledger) = (record::receipts(context.object()), Ledger::of(context.object()));
        if !record::is_whole(context.object(), set) && !record::is_new(context.object(), set) {
            let members =
                Members { context, set, program: Some(program), access: &assignment.access };
            let found = members.search(templated()).await?;
            recorder.write(context, &found, &receipts, &ledger).await?;
        }
        if parent::is_suspended(context.object()) {
            let inventory = Inventory::salvage(context.object());
            recorder.write(context, &inventory, &receipts, &ledger).await?;
            let why = "annotation kro.run/reconcile suspends reconciliation";
            return Err(Stop::Waiting(Reason::Suspended, why.to_owned()));
        }

        let mut share = self.budget.share();
        let walker = Walker { set, assignment, concurrent_requests: self.concurrent_requests };
        let walk = walker.walk(context, receipts, &mut share, last_walk).await?;
        let (mut walk, inventory) = prune::prune(context, set, walk, assignment).await?;
        patch::withdraw_unwanted(context, &mut walk, assignment).await?;
        if recorder.write(context, &inventory, &walk.receipts, &walk.ledger).await? {
            context.requeue_after(Duration::ZERO);
        }
        if !assignment.has_receipts_in_status {
            last_walk.saved(&walk.receipts);
        }

        let findings = Findings {
            is_complete: walk.is_complete(),
            evaluation: walk.fatal.is_none().then_some(walk.planner.evaluation),
            children: walk.children,
            ledger: walk.ledger,
            receipts: walk.receipts,
            share,
        };
        let states = walk.planner.states;
        Ok((findings, outcome::of_walk(states, walk.fatal, walk.prune_failures, walk.fights)))
    }
}

/// Gives the instance its finalizer and labels, unless it cannot be ours. A new one gets them with
/// its first record, which comes before any child.
async fn claim(context: &mut Context, recorder: &Recorder<'_>) -> Result<(), Stop<Reason>> {
    let set = recorder.set;
    context.watch_set(set.id());
    if let Err(error @ OtherTool(_)) = Inventory::read(context.object(), set, TOOL) {
        return Err(Stop::Stalled(Reason::Unmanaged, error.to_string()));
    }
    let (instance, labels) = (context.object(), recorder.labels(context.object()));
    let is_labelled = labels.iter().all(|(key, value)| instance.label(key) == Some(value));
    let is_due =
        if context.has_finalizer() { !is_labelled } else { !record::is_new(instance, set) };
    if is_due {
        context.add_finalizer_with(manager::LABELLER, json!({"labels": labels})).await?;
    }
    if context.object().is_truncated() {
        let why = format!("the instance nests deeper than the limit of {MAX_DEPTH} levels");
        return Err(Stop::Stalled(Reason::NoGraph, why));
    }
    Ok(())
}
