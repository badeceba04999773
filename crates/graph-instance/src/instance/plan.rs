//! Decides which nodes can be worked on next. No I/O.

use std::{collections::HashSet, fmt::Display, sync::Arc};

use graph_compiler::{EvalError, Evaluation, Node, Readiness, Reference};
use reconcile_core::{
    apply::Receipts,
    object::{GroupKind, Key, Kind, Object},
    prune::{Inventory, Member},
};
use serde_json::Value;

use super::parent;
use crate::compiler::Program;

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
}

impl State {
    pub fn failed(node: &Node, why: impl Display) -> Self {
        Self::Failed(format!("resource {:?}: {why}", node.id()))
    }

    /// Whether it is known exactly which objects the node wants, and all of them are in place.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Ready | Self::Skipped | Self::NotReady(_))
    }
}

pub enum Task {
    Apply(Vec<Value>),
    Read(Reference),
}

/// What a walk did and found.
pub struct Walk {
    pub planner: Planner,
    /// The expression that ended the walk.
    pub fatal: Option<String>,
    /// The children that are wanted, as the server last returned them.
    pub children: Vec<Object>,
    /// Where those are.
    pub inventory: Inventory,
    /// The metadata of all else that carries the set's label, among `cached_kinds`.
    pub bystanders: Vec<Member>,
    pub cached_kinds: HashSet<GroupKind>,
    /// The receipts to keep.
    pub receipts: Receipts,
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
            inventory: Inventory::empty(instance),
            bystanders: Vec::new(),
            cached_kinds: HashSet::new(),
            receipts: Receipts::default(),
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
            let dependencies = || facts.dependencies.iter().map(|&other| &self.states[other]);
            if self.states[index] == State::Observed {
                self.states[index] = match self.evaluation.readiness(node)? {
                    Readiness::Ready => State::Ready,
                    Readiness::Waiting(waiting) => State::NotReady(waiting.to_string()),
                };
            } else if self.states[index] == State::Untouched
                && dependencies().all(|s| *s != State::Untouched)
            {
                let unblocked = dependencies().all(|state| *state == State::Ready);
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
        }
        Ok(wave)
    }

    /// The node's task, or the state that says why it has none.
    fn task(&mut self, node: &Node, unblocked: bool) -> Result<Result<Task, State>, EvalError> {
        Ok(if !self.evaluation.included(node)? {
            Err(State::Skipped)
        } else if !unblocked {
            Err(State::Blocked)
        } else if node.is_external() {
            Ok(Task::Read(self.evaluation.reference(node)?))
        } else {
            Ok(Task::Apply(self.evaluation.render(node)?))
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
            if open && self.evaluation.included(node) != Ok(false) && !node.is_external() {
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
        let program =
            crate::compiler::build(spec, kinds.kinds().cloned().collect(), &Options::default());
        let object = Object::new(json!({"metadata": {"name": "a", "namespace": "ns"}}));
        let mut walk = Walk::new(&program.unwrap(), &object);
        let next = |walk: &mut Walk| walk.next_wave().iter().map(|it| it.0).collect::<Vec<_>>();

        assert_eq!(next(&mut walk), [0, 1]);
        walk.planner.observe(0, &[object], State::Observed);
        walk.planner.observe(1, &[], State::Failed("refused".into()));
        assert_eq!(next(&mut walk), [2]);
        assert_eq!(walk.planner.states[3], State::Blocked);
    }
}
