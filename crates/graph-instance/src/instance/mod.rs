//! Reconciles instances.
//!
//! A pass labels the instance, walks its graph in waves (decide what can be rendered, then apply it
//! all at once), prunes what is no longer wanted, records what it applied, and reports.

mod act;
mod demand;
mod members;
mod nesting;
mod order;
mod outcome;
mod parent;
mod plan;
mod prune;
mod recall;
mod record;
mod report;
mod stamp;
mod teardown;
mod walk;

use std::{sync::Arc, time::Duration};

use graph_compiler::Evaluation;
use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Next, Pass, Reconciler, Stop, Watches},
    events::Events,
    object::{MAX_DEPTH, Object},
    pace::{MemoryBudget, Share},
    prune::{Inventory, InventoryError::OtherTool},
    status::Budget,
    watch::Origin,
};

pub use self::stamp::prepare_children;
use self::{
    members::Members,
    outcome::Reason,
    report::{Phase, Status},
    walk::{LastWalk, Walker},
};
use crate::{
    compiler::off_runtime,
    flags::Flags,
    names::{FINALIZER, TOOL, gate, label, manager, version_for},
    serving::{CompiledRevision, DesiredRevision, Served, Serving},
};

/// No watch says when a missing namespace, right or webhook arrives, so a long backoff would be felt.
const LONGEST_CHILD_RETRY: Duration = Duration::from_secs(30);
/// What passes over large instances share. The chart gives the controller 1 GiB.
const SHARED_BYTES: usize = 384 << 20;
/// A pass that needs no more than this, about a hundred small children, never waits for memory.
const SMALL_PASS_BYTES: usize = 2 << 20;
/// The most that an instance's status may take.
const STATUS_BYTES: usize = 256 * 1024;

pub struct Instances {
    serving: Arc<Serving>,
    budget: MemoryBudget,
    /// Requests in flight for one instance.
    concurrent_requests: usize,
    resync: Option<Duration>,
    condition_events: bool,
    condition_metrics: bool,
}

#[derive(Default)]
pub struct State {
    /// The revision that was last run.
    revision: i64,
    /// Whether the graph has conditions of its own, if there is a graph.
    has_author_conditions: Option<bool>,
    last_walk: LastWalk,
    /// What a walk to the graph's end observed, and the memory for it, until that is reported.
    observed: Option<Box<(Evaluation, Share)>>,
}

pub fn controller(shell: &Shell, flags: &Flags, serving: &Arc<Serving>) -> Controller<Instances> {
    let instances = Instances {
        serving: Arc::clone(serving),
        budget: MemoryBudget::new(SHARED_BYTES, SMALL_PASS_BYTES),
        concurrent_requests: flags.apply_concurrency.get(),
        resync: (flags.resync_seconds > 0).then(|| Duration::from_secs(flags.resync_seconds)),
        condition_events: shell.feature_enabled(gate::CONDITION_EVENTS),
        condition_metrics: shell.feature_enabled(gate::CONDITION_METRICS),
    };
    shell
        .controller_for("instance", instances, serving.kinds.handle(), Scope::Shard)
        .concurrency(flags.instance_workers)
        .trigger(|change| {
            let ours = change.origin() == Origin::Echo;
            change.differs(|old, new| !parent::inputs_differ(old, new, ours))
        })
        // Children and references may be outside the shard's namespaces.
        .with_watches(Watches::new(shell.client(), &[], Some(manager::OTHER)))
        .finalizer_on_demand(FINALIZER)
        .field_manager(manager::CHILDREN)
        .own_receipts()
        .status_budget(Budget::new(STATUS_BYTES))
        .events(Events::new(shell.client(), "graph-instance"))
}

impl Reconciler for Instances {
    type Kind = Object;
    type Status = Status;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, instance: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let (served, desired) = self.look_up(pass)?;
        let stop = match desired {
            DesiredRevision::Compiled(revision) => {
                served.data.metrics.resolution(true);
                return self.converge(&served, &revision, pass).await;
            }
            DesiredRevision::Invalid(why) => {
                served.data.metrics.resolution(false);
                Err(Stop::Stalled(Reason::NoGraph, why))
            }
            DesiredRevision::Absent => {
                pass.keep_status();
                Ok(Next::Done)
            }
        };
        // A `kubectl replace` may have wiped the finalizer.
        if report::was_walked(&instance) {
            pass.add_finalizer().await?;
        }
        stop
    }

    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        let (served, desired) = self.look_up(pass)?;
        let program = desired.compiled().map(|revision| &*revision.program);
        let templated = || self.serving.sources.templated_kinds(&served.data.owner);
        teardown::tear_down(pass, program, templated, self.budget.share()).await
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        if let Some(resync) = self.resync.filter(|_| !stop.is_some_and(Stop::is_retried)) {
            pass.requeue_after(resync);
        }
        if stop.is_some_and(outcome::is_child_failure) {
            pass.requeue_after(LONGEST_CHILD_RETRY);
        }
        let (instance, authored) = (pass.object().clone(), pass.state.has_author_conditions);
        let cause = stop.map(|stop| (Reason::of(stop, &instance), stop.to_string()));
        let (evaluation, _share) = pass.state.observed.take().map(|both| *both).unzip();
        // The author's fields may be what was too large, or did not fit the CRD.
        let is_refused = matches!(stop, Some(Stop::Failed(Error::Status(_))));
        let stored = if is_refused { Status::default() } else { std::mem::take(&mut pass.status) };
        pass.status =
            off_runtime(move || stored.next(&instance, cause, evaluation, authored)).await;
        if self.condition_events {
            for (level, reason, message) in pass.status.transitions(pass.object()) {
                pass.announce(level, reason, message);
            }
        }
    }

    async fn reported(&self, pass: &mut Pass<Self>, changed: bool) -> Result<(), Error> {
        let Some(served) = self.serving.kinds.of(pass) else { return Ok(()) };
        let (status, metrics) = (std::mem::take(&mut pass.status), &served.data.metrics);
        let before = Phase::of(pass.object());
        if before != Some(status.phase) {
            metrics.state_changed(before.map_or("", Phase::as_str), status.phase.as_str());
        }
        for fault in status.faults.iter().filter(|_| changed) {
            tracing::warn!(fault, "the instance is in error");
        }
        if self.condition_metrics {
            pass.keep(metrics.conditions(pass.object().key(), status.conditions));
        }
        Ok(())
    }

    fn finished(&self, pass: &Pass<Self>, stop: Option<&Stop<Reason>>, took: Duration) {
        // As in kro, the error metric does not count children's failures.
        let failed = stop.is_some_and(|stop| stop.is_retried() && !outcome::is_child_failure(stop));
        if let Some(served) = self.serving.kinds.of(pass) {
            served.data.metrics.reconciled(took, failed);
        }
    }
}

impl Instances {
    /// What the instance should run. It is read once, so that a pass does not mix two revisions.
    fn look_up(&self, pass: &mut Pass<Self>) -> Result<(Served, DesiredRevision), Error> {
        let served = self.serving.kinds.of(pass).ok_or(Error::Superseded)?;
        let desired = served.data.desired();
        pass.state.has_author_conditions =
            desired.compiled().map(|revision| revision.program.graph.has_author_conditions());
        Ok((served, desired))
    }

    async fn converge(
        &self,
        served: &Served,
        revision: &CompiledRevision,
        pass: &mut Pass<Self>,
    ) -> Result<Next, Stop<Reason>> {
        let (Pass { context, state, .. }, program) = (pass, &revision.program);
        // An edit to the definition never waits behind an old loop.
        if std::mem::replace(&mut state.revision, revision.number) != revision.number {
            context.guard().clear();
        }
        let set = &stamp::set_of(context.object(), Some(&program.graph));
        context.watch_set(set.id());
        if let Err(error @ OtherTool(_)) = Inventory::read(context.object(), set, TOOL) {
            return Err(Stop::Stalled(Reason::Unmanaged, error.to_string()));
        }
        let version = version_for(context.object()).to_owned();
        let labels = [
            (label::OWNED, "true"),
            (label::VERSION, &version),
            (label::DEFINITION_ID, &revision.definition_uid),
            (label::DEFINITION_NAME, &revision.definition_name),
        ];
        context.add_finalizer_with(manager::LABELLER, &labels).await?;
        if context.object().is_truncated() {
            let why = format!("the instance nests deeper than the limit of {MAX_DEPTH} levels");
            return Err(Stop::Stalled(Reason::NoGraph, why));
        }
        let receipts = record::receipts(context.object());
        if !record::is_whole(context.object(), set) && !record::is_new(context.object(), set) {
            let templated = self.serving.sources.templated_kinds(&served.data.owner);
            let found = Members { context, set, program: Some(program) }.search(templated).await?;
            record::write(context, set, &program.graph, &found, &receipts).await?;
        }
        if parent::is_suspended(context.object()) {
            let inventory = Inventory::salvage(context.object());
            record::write(context, set, &program.graph, &inventory, &receipts).await?;
            let why = "annotation kro.run/reconcile suspends reconciliation";
            return Err(Stop::Waiting(Reason::Suspended, why.to_owned()));
        }

        let mut share = self.budget.share();
        let walker = Walker {
            set,
            program,
            recursive: &self.serving.recursive_nodes(program, served),
            concurrent_requests: self.concurrent_requests,
        };
        let walk = walker.walk(context, receipts, &mut share, &mut state.last_walk).await?;
        let is_current = self.serving.is_current(revision);
        let (walk, inventory) = prune::prune(context, set, walk, is_current).await?;
        if record::write(context, set, &program.graph, &inventory, &walk.receipts).await? {
            context.requeue_after(Duration::ZERO);
        }
        state.last_walk.saved(&walk.receipts);

        state.observed = walk.fatal.is_none().then(|| Box::new((walk.planner.evaluation, share)));
        outcome::of_walk(walk.planner.states, walk.fatal, walk.prune_failures, walk.fights)
    }
}
