//! An instance's resources as they stand, and what each waits for.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use graph_compiler::{Graph, Node, Purpose};
use kube::Client;
use reconcile_core::{
    object::{ApiError, Key, Object, Objects},
    prune::ApplySet,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    children::{
        plan::{State, Task, Walk},
        run_once::Job,
        stamp,
    },
    compiler::Program,
    names::label,
    rollout::unsettled,
};

const CONCURRENT_READS: usize = 16;

/// Where a resource stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Health {
    /// Its objects exist, and its `readyWhen` holds.
    Ready,
    /// An object is missing, or a `readyWhen` does not hold.
    NotReady,
    /// It needs something from another resource first.
    Waiting,
    /// An `includeWhen` leaves it out.
    Skipped,
    /// An expression or a read fails.
    Failed,
    /// The graph no longer has it.
    Removed,
}

/// One resource.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Branch {
    /// Its id.
    pub resource: String,
    /// Where it stands.
    pub health: Health,
    /// What it waits for, or why it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The objects that it makes, reads or patches.
    pub objects: Vec<Leaf>,
}

/// One object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Leaf {
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// What there is to say, unless it is simply a child.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
}

impl Leaf {
    fn of(object: &Value, note: Option<&'static str>) -> Self {
        let (key, kind) = (Key::of(object), object["kind"].as_str().unwrap_or_default());
        Self {
            kind: kind.into(),
            namespace: key.namespace().map(Into::into),
            name: key.name().into(),
            note,
        }
    }
}

/// The resources of an instance or a Graph, in the order in which they are applied. It only reads.
///
/// # Errors
/// If its children cannot be listed.
pub async fn tree(
    client: &Client,
    instance: &Object,
    graph: &Arc<Graph>,
) -> Result<Vec<Branch>, ApiError> {
    let (program, set) =
        (Arc::new(Program::of(Arc::clone(graph))), stamp::set_of(instance, [graph]));
    let (mut walk, mut leaves) =
        (Walk::new(&program, instance), vec![Vec::new(); graph.nodes().len()]);
    loop {
        let wave = walk.next_wave();
        if wave.is_empty() {
            break;
        }
        for (index, task) in wave {
            let node = &graph.nodes()[index];
            leaves[index] = match task {
                Task::Apply(wanted) | Task::Patch(wanted) => {
                    look(client, &set, node, &wanted, &mut walk).await
                }
                Task::Read(wanted) => {
                    let found = super::read(client, node, &wanted, &mut walk).await;
                    found.iter().map(|object| Leaf::of(object, Some("read"))).collect()
                }
            };
        }
    }
    let mut removed: Vec<Branch> = Vec::new();
    for member in super::members(client, &set, instance, &walk).await? {
        let (child, id) = (&member.object, member.object.label(label::NODE_ID).unwrap_or_default());
        if walk.children.iter().any(|reached| reached.uid() == child.uid()) {
            continue;
        }
        let index = graph.node(id).map(Node::index);
        let is_unwanted = index.is_none_or(|index| walk.planner.states[index].is_settled());
        let leaf = Leaf::of(child, is_unwanted.then_some("no longer wanted"));
        match index {
            Some(index) => leaves[index].push(leaf),
            None => removed.push(Branch {
                resource: id.into(),
                health: Health::Removed,
                reason: None,
                objects: vec![leaf],
            }),
        }
    }
    let branch = |(node, objects): (&Node, Vec<Leaf>)| {
        let (health, reason) = judge(node, &mut walk);
        Branch { resource: node.id().to_owned(), health, reason, objects }
    };
    Ok(graph.nodes().iter().zip(leaves).map(branch).chain(removed).collect())
}

async fn look(
    client: &Client,
    set: &ApplySet,
    node: &Node,
    wanted: &[Value],
    walk: &mut Walk,
) -> Vec<Leaf> {
    let objects =
        Objects::new(client.clone(), walk.planner.program.nodes[node.index()].kind.clone());
    let reads = stream::iter(wanted).map(|it| async { objects.get_live(&Key::of(it)).await });
    let found: Vec<Option<Object>> = match reads.buffered(CONCURRENT_READS).try_collect().await {
        Ok(found) => found,
        Err(error) => {
            walk.planner.states[node.index()] = State::failed(node, error);
            return Vec::new();
        }
    };
    let (mut live, mut leaves) = (Vec::new(), Vec::new());
    for (manifest, found) in wanted.iter().zip(found) {
        let has_run = || Job::by_name(manifest, &walk.ledger).stand_in(manifest);
        let (object, remark) = match found {
            Some(object) if node.purpose() == Purpose::Patch => (Some(object), Some("patched")),
            Some(object) if !set.has_member(&object) => (None, Some("exists, but is not a child")),
            Some(object) if object.is_terminating() => (None, Some("being deleted")),
            Some(object) if unsettled(&object).is_some() => (Some(object), Some("being updated")),
            Some(object) if object.is_true("Failed") => (Some(object), Some("failed")),
            Some(object) => (Some(object), None),
            None => match has_run().filter(|_| node.instructions(manifest).runs_once) {
                Some(job) => (Some(job), Some("has run and gone")),
                None => (None, Some("missing")),
            },
        };
        leaves.push(Leaf::of(manifest, remark));
        live.extend(object);
    }
    walk.planner.observe(node.index(), &live, State::Observed);
    walk.children.extend(live.into_iter().filter(|_| node.makes_objects()));
    leaves
}

fn judge(node: &Node, walk: &mut Walk) -> (Health, Option<String>) {
    let own = format!("resource {:?}", node.id());
    let plain = |why: &str| {
        why.strip_prefix(&own).unwrap_or(why).trim_start_matches([':', ',', ' ']).to_owned()
    };
    let fatal = walk.fatal.as_deref().filter(|fatal| fatal.starts_with(&own));
    match (walk.planner.states[node.index()].clone(), fatal) {
        (_, Some(fatal)) => (Health::Failed, Some(plain(fatal))),
        (State::Ready, _) => (Health::Ready, None),
        (State::Skipped, _) => (Health::Skipped, None),
        (State::NotReady(why), _) => (Health::NotReady, Some(plain(&why))),
        (State::Pending(why), _) => (Health::Waiting, Some(plain(&why))),
        (State::Failed(why), _) => (Health::Failed, Some(plain(&why))),
        (State::Blocked, _) => {
            let (blockers, nodes) =
                (walk.planner.blockers(node), walk.planner.program.graph.nodes());
            let ids: Vec<&str> = blockers.iter().map(|&index| nodes[index].id()).collect();
            (Health::Waiting, Some(format!("waits for {}", ids.join(", "))))
        }
        _ => (Health::Waiting, Some("waits for a failed expression to be mended".to_owned())),
    }
}
