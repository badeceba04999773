//! Walks an instance's graph in waves, until nothing more can be done.

use std::sync::Arc;

use reconcile_core::{
    apply::Receipts,
    driver::{Context, Stop},
    pace::Share,
    prune::{ApplySet, Inventory},
};

use super::{
    act::Executor,
    outcome::Reason,
    plan::{Planner, State, Task, Walk},
    recall::recall,
    record,
};
use crate::compiler::{Program, off_runtime};

pub struct Walker<'a> {
    pub set: &'a ApplySet,
    pub program: &'a Arc<Program>,
    /// The nodes whose objects are, or lead to, instances of this very kind.
    pub recursive: &'a [usize],
    pub concurrent_requests: usize,
}

/// What a walk leaves for the next. Losing it costs requests, never correctness.
#[derive(Default)]
pub struct LastWalk {
    /// Receipts that the instance's annotation may lack.
    unsaved: Receipts,
    /// The memory that it needed.
    bytes: usize,
}

/// What must grow before the walk starts over.
enum Outgrown {
    /// Expressions can read the inventory, so the walk cannot just go on.
    Inventory(Inventory),
    Memory(usize),
}

impl LastWalk {
    /// Notes that `receipts` are in the annotation, as far as they fit.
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
                Err(Outgrown::Inventory(grown)) => {
                    if !record::write(context, self.set, &self.program.graph, &grown, &known)
                        .await?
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
        let Self { set, program, recursive, concurrent_requests } = *self;
        let executor = Executor { context, set, recursive, concurrent_requests };
        let mut recorded = Inventory::salvage(context.object());
        let is_sound = matches!(record::trusted(context.object(), set), Ok(Some(_)));
        let mut walk = Walk::new(program, context.object());
        walk.planner.evaluation.limit_memory(share.bytes());
        loop {
            let wave;
            (wave, walk) = off_runtime(move || (walk.next_wave(), walk)).await;
            last.needs(walk.planner.evaluation.memory(), share)?;
            let wave = without_unreadable(context, wave, &mut walk.planner, &recorded).await;
            walk.planner.note(&wave, &mut walk.inventory);
            if !is_sound || !recorded.covers(&walk.inventory) {
                recorded.add_all(&walk.inventory);
                for (kind, namespace) in off_runtime(move || walk.planner.forecast()).await {
                    if context.members(&kind).synced().await.is_ok() {
                        recorded.add_kind(kind.group_kind());
                        recorded.add_namespace(&namespace.unwrap_or_default());
                    }
                }
                return Err(Outgrown::Inventory(recorded));
            }
            if wave.is_empty() {
                break;
            }
            executor.carry_out(wave, &mut walk, known).await;
            known.extend(walk.receipts.iter());
            last.unsaved.clone_from(known);
        }
        let recalled = recall(context, set, &mut walk, &recorded, share.bytes()).await;
        last.needs(walk.planner.evaluation.memory().saturating_add(recalled), share)?;
        // Children that were not reached keep their receipts, so that reaching them costs nothing.
        if !walk.is_complete() {
            walk.receipts = std::mem::take(known);
        }
        Ok(walk)
    }
}

/// Fails the nodes that would add a kind to the inventory that cannot be listed. Recording it would
/// block the instance's deletion, though nothing of that kind was ever applied.
async fn without_unreadable(
    context: &Context,
    wave: Vec<(usize, Task)>,
    planner: &mut Planner,
    recorded: &Inventory,
) -> Vec<(usize, Task)> {
    let mut kept = Vec::new();
    for (index, task) in wave {
        let kind = &planner.program.nodes[index].kind;
        if matches!(&task, Task::Apply(manifests) if !manifests.is_empty())
            && !recorded.has_kind(&kind.group_kind())
            && let Err(error) = context.members(kind).synced().await
        {
            planner.states[index] = State::failed(&planner.program.graph.nodes()[index], error);
        } else {
            kept.push((index, task));
        }
    }
    kept
}
