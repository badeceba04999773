//! Compiles definitions against the cluster's kinds, and remembers the result until those change.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use graph_compiler::{DefinitionSpec, Graph, KindInfo, Options};
use kube::Resource;
use parking_lot::Mutex;
use reconcile_core::object::{Kind, MAX_DEPTH, Object};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{GraphRevision, RevisionView},
    kinds::{KindResolver, ResolveError, kind_of},
    metrics::Metrics,
};

/// The spec as it is now, and the one being served.
const KEPT_PER_DEFINITION: usize = 2;

/// A definition that compiled, with what each pass needs of it.
pub struct Program {
    pub spec: DefinitionSpec,
    pub graph: Arc<Graph>,
    /// By node index.
    pub nodes: Vec<NodeFacts>,
    schemas: Vec<KindInfo>,
}

pub struct NodeFacts {
    pub kind: Kind,
    pub dependencies: Vec<usize>,
    /// Whether its objects are Secrets, or may hold values from one.
    pub confidential: bool,
}

impl Program {
    fn new(spec: DefinitionSpec, graph: Graph, schemas: Vec<KindInfo>) -> Self {
        let mut nodes: Vec<NodeFacts> = Vec::new();
        for node in graph.nodes() {
            let kind = kind_of(node.kind());
            let ids = node.dependencies().iter();
            let dependencies: Vec<usize> =
                ids.filter_map(|id| Some(graph.node(id)?.index())).collect();
            let confidential = (kind.group().is_empty() && kind.name() == "Secret")
                || dependencies.iter().any(|&index| nodes[index].confidential);
            nodes.push(NodeFacts { kind, dependencies, confidential });
        }
        Self { spec, graph: Arc::new(graph), nodes, schemas }
    }

    /// The index and kind of each node that makes objects.
    pub fn templates(&self) -> impl Iterator<Item = (usize, &Kind)> {
        let templates = self.graph.nodes().iter().filter(|node| !node.is_external());
        templates.map(|node| (node.index(), &self.nodes[node.index()].kind))
    }
}

/// Whether the two were compiled from the same inputs.
impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec && self.schemas == other.schemas
    }
}

/// Why a definition does not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub message: String,
    /// Whether installing a kind may cure it.
    pub lacks_kind: bool,
}

impl Rejection {
    fn lasting(message: String) -> Self {
        Self { message, lacks_kind: false }
    }
}

pub type Compiled = Result<Arc<Program>, Rejection>;

#[derive(Default)]
struct Slot {
    /// The API groups of all kinds that were asked for since it was last cleared.
    groups: BTreeSet<String>,
    epoch: u64,
    results: VecDeque<(DefinitionSpec, Compiled)>,
}

pub struct Compiler {
    resolver: KindResolver,
    options: Options,
    metrics: Arc<Metrics>,
    slots: Mutex<HashMap<String, Slot>>,
    kinds_changed: Mutex<Instant>,
}

impl Compiler {
    pub fn new(resolver: KindResolver, options: Options, metrics: Arc<Metrics>) -> Self {
        let kinds_changed = Mutex::new(Instant::now());
        Self { resolver, options, metrics, slots: Mutex::default(), kinds_changed }
    }

    /// Compiles a definition or a revision, on behalf of the definition called `name`.
    pub async fn compile(&self, name: &str, holder: &Object) -> Result<Compiled, ResolveError> {
        let spec = match parse(holder) {
            Ok(spec) => spec,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let kinds = spec.required_kinds();
        let epoch = {
            let mut slots = self.slots.lock();
            let slot = slots.entry(name.to_owned()).or_default();
            if let Some((_, known)) = slot.results.iter().find(|(known, _)| *known == spec) {
                return Ok(known.clone());
            }
            // Noted before the lookup, so that a CRD arriving during it is not missed.
            slot.groups.extend(kinds.iter().map(|kind| kind.group.clone()));
            slot.epoch
        };
        let started = Instant::now();
        let schemas = self.resolver.resolve_all(&kinds).await?;
        let (options, input) = (self.options.clone(), spec.clone());
        let compiled = off_runtime(move || build(input, schemas, &options)).await;
        self.metrics.built(name, started.elapsed(), compiled.is_ok());

        // Discovery lags behind a new CRD, so a missing kind is looked up again each time.
        let lacks_kind = compiled.as_ref().is_err_and(|rejection| rejection.lacks_kind);
        if let Some(slot) = self.slots.lock().get_mut(name)
            && slot.epoch == epoch
            && !lacks_kind
        {
            slot.results.truncate(KEPT_PER_DEFINITION - 1);
            slot.results.push_front((spec, compiled.clone()));
        }
        Ok(compiled)
    }

    /// Notes that the kinds of a group, or of any group, may have changed. Returns the definitions
    /// to look at again.
    pub fn invalidate(&self, group: Option<&str>) -> Vec<String> {
        *self.kinds_changed.lock() = Instant::now();
        if group.is_none() {
            // A gap in the watch may have been an upgrade of the server.
            self.resolver.forget();
        }
        let mut affected = Vec::new();
        for (name, slot) in self.slots.lock().iter_mut() {
            if group.is_none_or(|group| slot.groups.contains(group)) {
                *slot = Slot { epoch: slot.epoch + 1, ..Slot::default() };
                affected.push(name.clone());
            }
        }
        affected
    }

    /// When to look for a missing kind again: soon after a CRD changed, since discovery lags, and
    /// then ever more rarely, for kinds that come without a CRD.
    pub fn retry_missing_after(&self) -> Duration {
        let since = self.kinds_changed.lock().elapsed();
        since.clamp(Duration::from_millis(250), Duration::from_mins(5))
    }

    pub fn forget(&self, name: &str) {
        self.slots.lock().remove(name);
        self.metrics.forget_definition(name);
    }
}

/// The spec of a definition, or the snapshot in a revision.
pub fn parse(holder: &Object) -> Result<DefinitionSpec, Rejection> {
    if holder.is_truncated() {
        return Err(Rejection::lasting(format!(
            "it nests deeper than the limit of {MAX_DEPTH} levels"
        )));
    }
    let spec: Value = if holder.kind_name() == GraphRevision::kind(&()) {
        RevisionView::of(holder).snapshot.spec
    } else {
        holder.spec().unwrap_or_default()
    };
    if spec.is_null() {
        return Err(Rejection::lasting("spec is missing".to_owned()));
    }
    DefinitionSpec::deserialize(spec).map_err(|error| Rejection::lasting(format!("spec: {error}")))
}

pub fn build(spec: DefinitionSpec, schemas: Vec<KindInfo>, options: &Options) -> Compiled {
    match graph_compiler::compile(&spec, &schemas.iter().cloned().collect(), options) {
        Ok(graph) => Ok(Arc::new(Program::new(spec, graph, schemas))),
        Err(faults) => Err(Rejection {
            message: faults.to_string(),
            lacks_kind: !faults.missing_kinds().is_empty(),
        }),
    }
}

/// Runs users' expressions where they cannot hold up watches, Leases or other objects.
pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
