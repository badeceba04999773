//! Walks an instance's graph in waves, until nothing more can be done.

use std::collections::BTreeSet;

use reconcile_core::{
    apply::Receipts,
    driver::{Context, Stop},
    object::Key,
    pace::Share,
    prune::{ApplySet, Inventory},
};

use super::{
    Assignment,
    act::Executor,
    ledger::Ledger,
    outcome::Reason,
    patch::{self, MOST_PATCHES},
    plan::{State, Task, Walk},
    recall::recall,
    record::{self, Recorder},
    run_once,
};
use crate::compiler::off_runtime;

pub struct Walker<'a> {
    pub set: &'a ApplySet,
    pub assignment: &'a Assignment<'a>,
    pub concurrent_requests: usize,
}

/// What a walk leaves for the next. Losing it costs requests, never correctness.
#[derive(Default)]
pub struct LastWalk {
    /// Receipts that the instance may lack.
    unsaved: Receipts,
    /// The memory that it needed.
    bytes: usize,
}

/// What must grow before the walk starts over.
enum Outgrown {
    /// Expressions can read the inventory, so the walk cannot just go on.
    Record(Box<(Inventory, Ledger)>),
    Memory(usize),
}

impl LastWalk {
    /// Notes that `receipts` are stored, as far as they fit.
    pub fn saved(&mut self, receipts: &Receipts) {
        self.unsaved = receipts.iter().skip(Receipts::MAX_STORED).collect();
    }

    /// With the whole budget there is nothing to wait for, and the evaluation's own error stands.
    fn needs(&mut self, bytes: usize, share: &Share) -> Result<(), Outgrown> {
        self.bytes = bytes;
        let fits = bytes <= share.bytes() || share.is_whole_budget();
        if fits { Ok(()) } else { Err(Outgrown::Memory(bytes)) }
    }
}

impl Walker<'_> {
    pub async fn walk(
        &self,
        context: &mut Context,
        mut known: Receipts,
        share: &mut Share,
        last: &mut LastWalk,
    ) -> Result<Walk, Stop<Reason>> {
        known.extend(last.unsaved.iter());
        let mut bytes = last.bytes;
        loop {
            share.grow_to(bytes).await;
            match self.walk_within_limits(context, share, last, &mut known).await {
                Ok(walk) => return Ok(walk),
                Err(Outgrown::Memory(needed)) => bytes = needed.max(2 * share.bytes()),
                Err(Outgrown::Record(grown)) => {
                    let (recorder, (inventory, ledger)) =
                        (Recorder { set: self.set, assignment: self.assignment }, *grown);
                    let has_more_patches = ledger.patches != Ledger::of(context.object()).patches;
                    if !recorder.write(context, &inventory, &known, &ledger).await?
                        && !has_more_patches
                    {
                        let why = "a child's kind or namespace cannot be recorded in the inventory";
                        return Err(Stop::Stalled(Reason::Unmanaged, why.to_owned()));
                    }
                }
            }
        }
    }

    /// Walks as far as it can within the recorded inventory, and the pass's share of memory.
    async fn walk_within_limits(
        &self,
        context: &Context,
        share: &Share,
        last: &mut LastWalk,
        known: &mut Receipts,
    ) -> Result<Walk, Outgrown> {
        let Self { set, assignment, concurrent_requests } = *self;
        let Assignment { program, access, .. } = assignment;
        let executor = Executor { context, set, assignment, concurrent_requests };
        let mut recorded = Inventory::salvage(context.object());
        let is_sound = matches!(record::trusted(context.object(), set), Ok(Some(_)));
        let mut walk = Walk::new(program, context.object());
        walk.planner.evaluation.limit_memory(share.bytes());
        loop {
            let wave;
            (wave, walk) = off_runtime(move || (walk.next_wave(), walk)).await;
            last.needs(walk.planner.evaluation.memory(), share)?;
            let wave = without_unrecordable(&executor, wave, &mut walk, &recorded).await;
            walk.planner.note(&wave, &mut walk.inventory);
            if !is_sound
                || !recorded.covers(&walk.inventory)
                || !walk.patches.is_subset(&walk.ledger.patches)
            {
                recorded.add_all(&walk.inventory);
                let mut ledger = std::mem::take(&mut walk.ledger);
                ledger.patches.append(&mut walk.patches);
                for (kind, namespace) in off_runtime(move || walk.planner.forecast()).await {
                    if access.check(context, &kind, namespace.as_deref()).await.is_ok() {
                        recorded.add_kind(kind.group_kind());
                        recorded.add_namespace(&namespace.unwrap_or_default());
                    }
                }
                return Err(Outgrown::Record(Box::new((recorded, ledger))));
            }
            if wave.is_empty() {
                break;
            }
            executor.carry_out(wave, &mut walk, known).await;
            known.extend(walk.receipts.iter());
            last.unsaved.clone_from(known);
        }
        let recalled = recall(context, (set, access), &mut walk, &recorded, share.bytes()).await;
        last.needs(walk.planner.evaluation.memory().saturating_add(recalled), share)?;
        if walk.is_complete() {
            run_once::retain(&mut walk.ledger, &walk.jobs);
        } else {
            // Children that were not reached keep their receipts, so that reaching them costs nothing.
            walk.receipts = std::mem::take(known);
        }
        Ok(walk)
    }
}

/// Fails the nodes whose work cannot be recorded, and notes the patches of the rest.
///
/// A kind that cannot be listed would block the instance's deletion, though nothing of it was ever
/// applied. An account's rights are checked here too, once for all that needs them.
async fn without_unrecordable(
    executor: &Executor<'_>,
    wave: Vec<(usize, Task)>,
    walk: &mut Walk,
    recorded: &Inventory,
) -> Vec<(usize, Task)> {
    let (Assignment { program, access, .. }, mut kept) = (executor.assignment, Vec::new());
    'wave: for (index, task) in wave {
        let (node, kind) = (&program.graph.nodes()[index], &program.nodes[index].kind);
        match &task {
            Task::Apply(manifests) => {
                let keys: Vec<Key> = manifests.iter().map(Key::of).collect();
                for namespace in keys.iter().map(Key::namespace).collect::<BTreeSet<_>>() {
                    if let Err(error) = access.check(executor.context, kind, namespace).await
                        && !recorded.has_kind(&kind.group_kind())
                    {
                        walk.planner.states[index] = executor.failure(node, &error, walk);
                        continue 'wave;
                    }
                }
            }
            Task::Patch(all) => {
                let mut wanted = walk.patches.clone();
                wanted.extend(
                    all.iter().map(|fields| patch::entry(executor.context.object(), node, fields)),
                );
                if wanted.len() > MOST_PATCHES
                    || wanted.union(&walk.ledger.patches).count() > 2 * MOST_PATCHES
                {
                    let why = format!(
                        "the Graph would patch more objects than the limit of {MOST_PATCHES}"
                    );
                    walk.planner.states[index] = State::failed(node, why);
                    continue;
                }
                walk.patches = wanted;
            }
            Task::Read(_) => {}
        }
        kept.push((index, task));
    }
    kept
}
