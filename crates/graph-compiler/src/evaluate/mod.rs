//! Runs a [`Graph`] for one instance.

mod error;
mod footprint;
mod live_order;
mod objects;
mod outlook;
mod readiness;
mod render;
mod status;
mod values;

use std::{collections::HashMap, fmt, sync::Arc};

use graph_cel::{Budget, Variable, Variables};
use serde_json::Value;

pub use self::{
    error::{EvalError, EvalErrorKind},
    footprint::footprint,
    objects::Reference,
    outlook::Expected,
    readiness::{Readiness, Waiting},
    status::{AuthorConditions, Condition, ProjectedStatus},
};
use crate::{Graph, Node, graph::Role, identity::Identity, json, template::Site};

/// One pass over one instance. All of its expressions share one cost budget, so make a new one for each pass.
///
/// The caller does the I/O between the steps. For each node, once its dependencies have been through them:
///
/// 1. [`included`](Self::included);
/// 2. [`render`](Self::render) and apply, or [`reference`](Self::reference) and read, or
///    [`compute`](Self::compute);
/// 3. [`observe`](Self::observe) the live objects;
/// 4. [`readiness`](Self::readiness).
///
/// Then [`status`](Self::status) and [`conditions`](Self::conditions). Independent nodes may be interleaved freely. A
/// step taken too early is pending, never wrong, and may be repeated.
///
/// # Panics
///
/// A method may panic if given a node of another graph.
pub struct Evaluation {
    graph: Arc<Graph>,
    /// Without its status.
    instance: Arc<Value>,
    variables: Variables,
    /// `variables`, and the objects that were recalled.
    recalled: Option<Variables>,
    /// The ids of the nodes whose objects could not be looked at.
    unknown: Vec<String>,
    budget: Budget,
    rendered_bytes: usize,
    memory: footprint::Account,
    nodes: Vec<Progress>,
    /// The node that rendered each object, by group, kind and identity.
    claims: HashMap<(String, String, Identity), usize>,
}

#[derive(Default)]
struct Progress {
    included: Option<bool>,
    rendered: Option<Vec<Identity>>,
    /// For each of `rendered`.
    unordered: Vec<live_order::Unordered>,
    observed: Option<Vec<Arc<Value>>>,
    readiness: Option<Result<Readiness, EvalError>>,
}

impl Evaluation {
    /// Starts a pass. The instance should be as the API server returns it, with defaults applied; its status is ignored.
    pub fn new(graph: Arc<Graph>, instance: Arc<Value>) -> Self {
        let instance = if instance.get("status").is_some() || !instance.is_object() {
            let fields = json::entries(&instance).filter(|(key, _)| *key != "status");
            Arc::new(fields.map(|(key, value)| (key.clone(), value.clone())).collect())
        } else {
            instance
        };
        let mut variables = Variables::new();
        if let Some(schema) = &graph.instance {
            variables.insert("schema", Variable::json(Arc::clone(&instance), Some(schema.clone())));
        }
        let nodes = graph.nodes.iter().map(|_| Progress::default()).collect();
        Self {
            graph,
            instance,
            variables,
            budget: Budget::default(),
            recalled: None,
            unknown: Vec::new(),
            rendered_bytes: 0,
            memory: footprint::Account::default(),
            nodes,
            claims: HashMap::new(),
        }
    }

    /// Whether the node takes part: not if a dependency is left out, or an `includeWhen` is false. An answer stands for
    /// the rest of the pass.
    ///
    /// # Errors
    ///
    /// Pending while a dependency's inclusion is undecided, or a resource that an `includeWhen` reads is not ready.
    /// Fatal if an expression fails, which includes reading a field that the instance does not have.
    pub fn included(&mut self, node: &Node) -> Result<bool, EvalError> {
        if let Some(included) = self.nodes[node.index].included {
            return Ok(included);
        }
        let included = self.decide_inclusion(node).map_err(|error| error.of_resource(node.id()))?;
        self.nodes[node.index].included = Some(included);
        Ok(included)
    }

    fn decide_inclusion(&mut self, node: &Node) -> Result<bool, EvalError> {
        if node.reads().any(|index| self.nodes[index].included == Some(false)) {
            return Ok(false);
        }
        if let Some((_, id)) = node.read.iter().find(|(at, _)| self.nodes[*at].included.is_none()) {
            return Err(EvalError::pending(
                &node.body.path,
                format!("waiting to learn whether {id:?} is included"),
            ));
        }
        for site in &node.body.include_when {
            let read = node.read.iter().filter(|(_, name)| site.mentions(name));
            let read: Vec<usize> = read.map(|(index, _)| *index).collect();
            self.require_usable(read.iter().copied(), &site.path)?;
            match self.holds(site, &self.seen_by(node, &self.variables)) {
                Ok(true) => {}
                // No resource will ever supply what the instance lacks.
                Err(error) if read.is_empty() => {
                    return Err(EvalError { kind: EvalErrorKind::Fatal, ..error });
                }
                other => return other,
            }
        }
        Ok(true)
    }

    /// Records a node's live objects, replacing any recorded before. Pass none for an object that does not exist, or a
    /// collection with no items.
    ///
    /// The order does not matter: expressions see `forEach` items as rendered, and selected objects by namespace and
    /// name. Objects that a `forEach` did not render are ignored.
    pub fn observe(&mut self, node: &Node, mut objects: Vec<Arc<Value>>) {
        let progress = &mut self.nodes[node.index];
        match (node.body.role, &progress.rendered) {
            (Role::ForEach, Some(rendered)) => {
                let mut live: HashMap<_, _> =
                    objects.drain(..).map(|object| (Identity::of(&object), object)).collect();
                objects.extend(rendered.iter().filter_map(|identity| live.remove(identity)));
            }
            (Role::Selected, _) => {
                objects.sort_by_cached_key(|object| Identity::of(object).to_string());
            }
            _ => {}
        }
        match bind(node, &objects, Some(&node.kind.schema)) {
            Some(variable) => self.variables.insert(node.id(), variable),
            None => self.variables.remove(node.id()),
        };
        progress.observed = Some(objects);
        progress.readiness = None;
    }

    /// Those of `all` that the node reads, under the names that they have in its scope.
    fn seen_by(&self, node: &Node, all: &Variables) -> Variables {
        let read = node.read.iter().map(|(index, name)| (&**name, self.graph.nodes[*index].id()));
        let mut seen = Variables::new();
        for (name, id) in
            self.graph.is_definition().then_some(("schema", "schema")).into_iter().chain(read)
        {
            if let Some(variable) = all.get(id) {
                seen.insert(name, variable.clone());
            }
        }
        seen
    }

    fn holds(&self, site: &Site, variables: &Variables) -> Result<bool, EvalError> {
        site.expression
            .evaluate_bool(variables, &self.budget)
            .map_err(|error| EvalError::from_cel(site, error))
    }
}

/// The value of a node's id; `None` while its one object does not exist.
fn bind(
    node: &Node,
    objects: &[Arc<Value>],
    schema: Option<&graph_cel::Schema>,
) -> Option<Variable> {
    if node.is_collection() {
        return Some(Variable::collection(objects.iter().cloned(), schema));
    }
    objects.first().map(|object| Variable::json(Arc::clone(object), schema.cloned()))
}

/// Shows no object, since any may be secret.
impl fmt::Debug for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluation")
            .field("kind", self.graph.gvk())
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
