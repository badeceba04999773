//! Walks an instance's graph in waves, until nothing more can be done.

use std::{collections::HashSet, sync::Arc};

use graph_compiler::EvalError;
use reconcile_core::{
    apply::Receipts,
    object::{GroupKind, Object},
    pace::Fight,
    prune::{Inventory, Member},
};

use super::{
    Halt, Pass, parent,
    plan::{Planner, State, Task},
    record,
};
use crate::compiler::{Program, off_runtime};

/// What a walk did and found.
pub struct Walk {
    pub planner: Planner,
    /// The expression that ended the walk.
    pub fatal: Option<EvalError>,
    /// The children that are wanted, as the server last returned them.
    pub children: Vec<Object>,
    /// Where those are.
    pub inventory: Inventory,
    /// The metadata of all else that carries the set's label, among `cached_kinds`.
    pub bystanders: Vec<Member>,
    pub cached_kinds: HashSet<GroupKind>,
    /// The nodes whose objects are, or lead to, instances of this very kind.
    pub recursive: Vec<usize>,
    /// The receipts to keep.
    pub receipts: Receipts,
    pub fights: Vec<Fight>,
}

/// What must grow before the walk starts over.
enum Outgrown {
    /// Expressions can read the inventory, so the walk cannot just go on.
    Inventory(Inventory),
    Memory(usize),
}

impl Walk {
    /// Whether `children` is everything that the instance wants.
    pub fn is_complete(&self) -> bool {
        self.fatal.is_none() && self.planner.states.iter().all(State::is_settled)
    }
}

impl Pass<'_> {
    pub(super) async fn walk(&mut self, program: &Arc<Program>) -> Result<Walk, Halt> {
        let mut known = self.stored_receipts();
        known.extend(self.memory.unsaved().iter());
        let mut bytes = self.memory.bytes_needed();
        loop {
            self.share.grow_to(bytes).await;
            match self.walk_within_limits(program, &mut known).await {
                Ok(walk) => return Ok(walk),
                Err(Outgrown::Memory(needed)) => bytes = needed.max(2 * self.share.bytes()),
                Err(Outgrown::Inventory(grown)) => {
                    if !self.record(&grown, &known).await? {
                        return Err(Halt::Unrecordable);
                    }
                }
            }
        }
    }

    /// Walks as far as it can within the recorded inventory, and the pass's share of memory.
    async fn walk_within_limits(
        &mut self,
        program: &Arc<Program>,
        known: &mut Receipts,
    ) -> Result<Walk, Outgrown> {
        let templates = program.graph.nodes().iter().filter(|node| !node.is_external());
        let leads_back =
            |index: &usize| self.shared.serving.leads_to(&program.nodes[*index].kind, self.served);
        let mut recorded = self.recorded();
        let is_sound = matches!(record::trusted(&self.instance, &self.set), Ok(Some(_)));
        let mut walk = Walk {
            planner: Planner::new(program, parent::as_input(&self.instance)),
            fatal: None,
            children: Vec::new(),
            inventory: Inventory::empty(&self.instance),
            bystanders: Vec::new(),
            cached_kinds: HashSet::new(),
            recursive: templates.map(graph_compiler::Node::index).filter(leads_back).collect(),
            receipts: Receipts::default(),
            fights: Vec::new(),
        };
        walk.planner.evaluation.limit_memory(self.share.bytes());
        loop {
            let wave;
            (walk, wave) = off_runtime(move || {
                let wave = walk.planner.next_wave().unwrap_or_else(|fatal| {
                    walk.fatal = Some(fatal);
                    Vec::new()
                });
                (walk, wave)
            })
            .await;
            self.fits(walk.planner.evaluation.memory())?;
            let wave = self.without_unreadable(wave, &mut walk.planner, &recorded).await;
            walk.planner.note(&wave, &mut walk.inventory);
            if !is_sound || !recorded.covers(&walk.inventory) {
                recorded.add_all(&walk.inventory);
                for (kind, namespace) in off_runtime(move || walk.planner.forecast()).await {
                    if self.children(&kind).0.synced().await.is_ok() {
                        recorded.add_kind(kind.group_kind());
                        recorded.add_namespace(&namespace.unwrap_or_default());
                    }
                }
                return Err(Outgrown::Inventory(recorded));
            }
            if wave.is_empty() {
                break;
            }
            self.carry_out(wave, &mut walk, known).await;
            known.extend(walk.receipts.iter());
            self.memory.earned(known);
        }
        let recalled = self.recall(&mut walk, &recorded).await;
        self.fits(walk.planner.evaluation.memory().saturating_add(recalled))?;
        // Children that were not reached keep their receipts, so that reaching them costs nothing.
        if !walk.is_complete() {
            walk.receipts = std::mem::take(known);
        }
        Ok(walk)
    }

    /// With the whole budget there is nothing to wait for, and the evaluation's own error stands.
    fn fits(&self, bytes: usize) -> Result<(), Outgrown> {
        self.memory.needed(bytes);
        let fits = bytes <= self.share.bytes() || self.share.is_whole_budget();
        if fits { Ok(()) } else { Err(Outgrown::Memory(bytes)) }
    }

    /// Fails the nodes that would add a kind to the inventory that cannot be listed. Recording it
    /// would block the instance's deletion, though nothing of that kind was ever applied.
    async fn without_unreadable(
        &mut self,
        wave: Vec<(usize, Task)>,
        planner: &mut Planner,
        recorded: &Inventory,
    ) -> Vec<(usize, Task)> {
        let program = Arc::clone(&planner.program);
        let mut kept = Vec::new();
        for (index, task) in wave {
            let kind = &program.nodes[index].kind;
            if matches!(&task, Task::Apply(manifests) if !manifests.is_empty())
                && !recorded.has_kind(&kind.group_kind())
                && let Err(error) = self.children(kind).0.synced().await
            {
                let id = program.graph.nodes()[index].id();
                planner.states[index] = State::Failed(format!("resource {id:?}: {error}"));
            } else {
                kept.push((index, task));
            }
        }
        kept
    }
}
