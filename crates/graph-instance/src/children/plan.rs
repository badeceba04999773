//! Decides which nodes can be worked on next. No I/O.

use std::{
    collections::{BTreeSet, HashSet},
    fmt::Display,
    sync::Arc,
};

use graph_compiler::{EvalError, Evaluation, Node, Purpose, Readiness, Reference};
use reconcile_core::{
    apply::Receipts,
    object::{GroupKind, Key, Kind, Object},
    prune::{Inventory, Member},
};
use serde_json::Value;

use super::{ledger::Ledger, parent, run_once::Job};
use crate::{api::Contribution, compiler::Program};

/// Where a node stands in one pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Untouched,
    /// Its objects are as they should be, and its readiness is yet to be judged.
    Observed,
    Ready,
    /// Left out by `includeWhen`.
    Skipped,
    /// Its objects are as they should be but not ready, or the one that it refers to is missing.
    NotReady(String),
    /// Its own expressions lack data.
    Pending(String),
    /// A dependency is not ready.
    Blocked,
    /// One of its objects is being deleted, and must go before it can be applied.
    Deleting(String),
    /// The loop guard held a write back.
    Slowed,
    Failed(String),
    /// It failed because a field cannot be changed.
    Immutable(String),
}

impl State {
    pub fn failed(node: &Node, why: impl Display) -> Self {
        Self::Failed(format!("resource {:?}: {why}", node.id()))
    }

    pub fn missing(node: &Node, key: &Key) -> Self {
        let (id, kind) = (node.id(), &node.kind().gvk.kind);
        Self::NotReady(format!("resource {id:?}: waiting for {kind} {key} to exist"))
    }

    /// The first of a node's failures, and how many more there are.
    pub fn of_items(failures: Vec<Self>) -> Option<Self> {
        let (more, mut first) = (failures.len().checked_sub(1)?, failures.into_iter().next()?);
        if let (Self::Failed(why) | Self::Immutable(why), 1..) = (&mut first, more) {
            *why = format!("{why} (and {more} more items)");
        }
        Some(first)
    }

    /// Whether it is known exactly which objects the node wants, and all of them are in place.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Ready | Self::Skipped | Self::NotReady(_))
    }
}

pub enum Task {
    Apply(Vec<Value>),
    Read(Reference),
    Patch(Vec<Value>),
}

/// What a walk did and found.
pub struct Walk {
    pub planner: Planner,
    /// The expression that ended the walk.
    pub fatal: Option<String>,
    /// The children that are wanted, as the server last returned them.
    pub children: Vec<Object>,
    /// The Jobs that are wanted, and have run and gone.
    pub stand_ins: Vec<Object>,
    /// Where those are.
    pub inventory: Inventory,
    /// The metadata of all else that carries the set's label, among `cached_kinds`.
    pub bystanders: Vec<Member>,
    pub cached_kinds: HashSet<GroupKind>,
    /// The receipts to keep.
    pub receipts: Receipts,
    /// What is on record, with what this walk adds.
    pub ledger: Ledger,
    /// The Jobs that run once, as far as they were reached.
    pub jobs: Vec<Job>,
    /// Likewise the patches.
    pub patches: BTreeSet<Contribution>,
    /// The writes that the loop guard held back.
    pub fights: Vec<String>,
    pub prune_failures: Vec<String>,
}

impl Walk {
    pub fn new(program: &Arc<Program>, instance: &Object) -> Self {
        let planner = Planner {
            evaluation: Evaluation::new(Arc::clone(&program.graph), parent::as_input(instance)),
            states: vec![State::Untouched; program.nodes.len()],
            program: Arc::clone(program),
        };
        Self {
            planner,
            fatal: None,
            children: Vec::new(),
            stand_ins: Vec::new(),
            inventory: Inventory::empty(instance),
            bystanders: Vec::new(),
            cached_kinds: HashSet::new(),
            receipts: Receipts::default(),
            ledger: Ledger::of(instance),
            jobs: Vec::new(),
            patches: BTreeSet::new(),
            fights: Vec::new(),
            prune_failures: Vec::new(),
        }
    }

    /// The tasks, by node index, that wait for nothing. None are left when the walk is over.
    pub fn next_wave(&mut self) -> Vec<(usize, Task)> {
        self.planner
            .next_wave()
            .map_err(|fatal| self.fatal = Some(fatal.to_string()))
            .unwrap_or_default()
    }

    /// Whether `children` is everything that the instance wants.
    pub fn is_complete(&self) -> bool {
        self.fatal.is_none() && self.planner.states.iter().all(State::is_settled)
    }
}

/// The part of a pass that evaluates expressions.
pub struct Planner {
    pub program: Arc<Program>,
    pub evaluation: Evaluation,
    /// By node index.
    pub states: Vec<State>,
}

impl Planner {
    /// Fails with the first fatal expression. Nothing of this wave may be applied then.
    fn next_wave(&mut self) -> Result<Vec<(usize, Task)>, EvalError> {
        let program = Arc::clone(&self.program);
        let mut wave = Vec::new();
        for (node, facts) in program.graph.nodes().iter().zip(&program.nodes) {
            let index = node.index();
            let is_due = facts.dependencies.iter().all(|&it| self.states[it] != State::Untouched);
            if self.states[index] == State::Untouched && is_due {
                let unblocked = self.blockers(node).is_empty();
                match self.task(node, unblocked) {
                    Ok(Ok(task)) => wave.push((index, task)),
                    Ok(Err(state)) => self.states[index] = state,
                    Err(error) if !error.is_pending() => return Err(error),
                    Err(error) if unblocked => {
                        self.states[index] = State::Pending(error.to_string());
                    }
                    Err(_) => self.states[index] = State::Blocked,
                }
            }
            if self.states[index] == State::Observed {
                self.states[index] = match self.evaluation.readiness(node)? {
                    Readiness::Ready => State::Ready,
                    Readiness::Waiting(waiting) => State::NotReady(waiting.to_string()),
                };
            }
        }
        Ok(wave)
    }

    /// The indexes of the nodes that hold `node` back.
    pub fn blockers(&mut self, node: &Node) -> Vec<usize> {
        let (nodes, states) = (self.program.graph.nodes(), &self.states);
        let mut is_usable = |index: usize| match states[index] {
            State::NotReady(_) => self.evaluation.is_usable(&nodes[index]),
            ref state => *state == State::Ready,
        };
        let mut blockers: Vec<usize> = node.reads().filter(|&index| !is_usable(index)).collect();
        blockers.extend(node.after().iter().filter(|&&index| {
            match (node.purpose(), &states[index]) {
                (_, State::Skipped) => false,
                (Purpose::Group, _) => {
                    nodes[index].purpose() != Purpose::Patch && !is_usable(index)
                }
                // A CRD that cannot be applied may well be there, as another instance's.
                (_, state) => !matches!(state, State::Ready | State::Failed(_)),
            }
        }));
        blockers
    }

    /// The node's task, or the state that says why it has none.
    fn task(&mut self, node: &Node, unblocked: bool) -> Result<Result<Task, State>, EvalError> {
        Ok(match node.purpose() {
            _ if !self.evaluation.included(node)? => Err(State::Skipped),
            _ if !unblocked => Err(State::Blocked),
            Purpose::Apply => Ok(Task::Apply(self.evaluation.render(node)?)),
            Purpose::Patch => Ok(Task::Patch(self.evaluation.render(node)?)),
            Purpose::Read => Ok(Task::Read(self.evaluation.reference(node)?)),
            Purpose::Compute | Purpose::Group => {
                self.evaluation.compute(node)?;
                Err(State::Observed)
            }
        })
    }

    pub fn observe(&mut self, index: usize, objects: &[Object], state: State) {
        let objects = objects.iter().map(Object::shared).collect();
        self.evaluation.observe(&self.program.graph.nodes()[index], objects);
        self.states[index] = state;
    }

    /// Adds to `inventory` what the tasks of `wave` will apply.
    pub fn note(&self, wave: &[(usize, Task)], inventory: &mut Inventory) {
        for (index, task) in wave {
            let (Task::Apply(manifests), kind) = (task, &self.program.nodes[*index].kind) else {
                continue;
            };
            for manifest in manifests {
                inventory.add_kind(kind.group_kind());
                if kind.is_namespaced() {
                    inventory.add_namespace(Key::of(manifest).namespace().unwrap_or_default());
                }
            }
        }
    }

    /// The kinds and namespaces that later waves may apply, so that one write covers a whole chain.
    pub fn forecast(&mut self) -> Vec<(Kind, Option<String>)> {
        let program = Arc::clone(&self.program);
        let mut places = Vec::new();
        for (node, facts) in program.graph.nodes().iter().zip(&program.nodes) {
            let open = !self.states[node.index()].is_settled();
            // A kind whose CRD is yet to come cannot be watched.
            let is_known = node.makes_objects() && node.after().is_empty();
            if open && self.evaluation.included(node) != Ok(false) && is_known {
                places.push((facts.kind.clone(), self.evaluation.predicted_namespace(node)));
            }
        }
        places
    }
}

#[cfg(test)]
mod tests {
    use graph_compiler::{Catalog, Options};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_waits_for_those_that_it_reads_and_for_no_other() {
        let map = |id, name| json!({"id": id, "template": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}});
        let resources = [
            map("a", "a"),
            map("b", "b"),
            map("c", "${a.metadata.name}-c"),
            map("d", "${b.metadata.name}-d"),
        ];
        let spec = json!({"schema": {"apiVersion": "v1", "kind": "App"}, "resources": resources});
        let (spec, kinds) = (serde_json::from_value(spec).unwrap(), Catalog::builtin());
        let graph = graph_compiler::compile(&spec, &kinds, &Options::default()).unwrap();
        let object = Object::new(json!({"metadata": {"name": "a", "namespace": "ns"}}));
        let mut walk = Walk::new(&Arc::new(Program::of(Arc::new(graph))), &object);
        let next = |walk: &mut Walk| walk.next_wave().iter().map(|it| it.0).collect::<Vec<_>>();

        assert_eq!(next(&mut walk), [0, 1]);
        walk.planner.observe(0, &[object], State::Observed);
        walk.planner.observe(1, &[], State::Failed("refused".into()));
        assert_eq!(next(&mut walk), [2]);
        assert_eq!(walk.planner.states[3], State::Blocked);
    }
}
