//! Compiles definitions and Graphs against the cluster's kinds, and remembers the result until those change.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use graph_compiler::{DefinitionSpec, Graph, GraphSpec, Gvk, KindInfo, Options};
use kube::Resource;
use parking_lot::Mutex;
use reconcile_core::object::{Key, Kind, MAX_DEPTH, Object};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    api::{GraphRevision, RevisionView},
    kinds::{KindResolver, ResolveError, kind_of},
    metrics::Metrics,
};

/// The spec as it is now, and the one being served.
const KEPT_PER_DEFINITION: usize = 2;

/// On whose behalf something is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Definition(String),
    Graph(Key),
}

#[derive(Clone, PartialEq)]
enum Spec {
    Definition(Box<DefinitionSpec>),
    Graph(GraphSpec),
}

impl Spec {
    fn required_kinds(&self) -> Vec<Gvk> {
        match self {
            Self::Definition(spec) => spec.required_kinds(),
            Self::Graph(spec) => spec.required_kinds(),
        }
    }
}

/// A definition or Graph that compiled, with what each pass needs of it.
pub struct Program {
    pub graph: Arc<Graph>,
    /// By node index.
    pub nodes: Vec<NodeFacts>,
    /// What it was compiled from, if that was here.
    inputs: Option<(Spec, Vec<KindInfo>)>,
}

pub struct NodeFacts {
    pub kind: Kind,
    /// With those that it reads through a `def` or a nested graph.
    pub dependencies: Vec<usize>,
    /// Whether its objects are Secrets, or may hold values from one.
    pub confidential: bool,
}

impl Program {
    pub fn of(graph: Arc<Graph>) -> Self {
        let mut nodes: Vec<NodeFacts> = Vec::new();
        for node in graph.nodes() {
            let kind = kind_of(node.kind());
            let mut all: BTreeSet<usize> =
                node.reads().chain(node.after().iter().copied()).collect();
            for index in
                all.clone().into_iter().filter(|&it| !graph.nodes()[it].purpose().has_kind())
            {
                all.extend(&nodes[index].dependencies);
            }
            let dependencies = Vec::from_iter(all);
            let confidential = (kind.group().is_empty() && kind.name() == "Secret")
                || dependencies.iter().any(|&index| nodes[index].confidential);
            nodes.push(NodeFacts { kind, dependencies, confidential });
        }
        Self { graph, nodes, inputs: None }
    }

    /// The index and kind of each node that makes objects.
    pub fn templates(&self) -> impl Iterator<Item = (usize, &Kind)> {
        let templates = self.graph.nodes().iter().filter(|node| node.makes_objects());
        templates.map(|node| (node.index(), &self.nodes[node.index()].kind))
    }
}

/// Whether the two were compiled from the same inputs.
impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.inputs == other.inputs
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
    results: VecDeque<(Spec, Compiled)>,
    /// The older revisions that instances have asked for, by UID.
    older: HashMap<String, Arc<OnceCell<Compiled>>>,
}

pub struct Compiler {
    resolver: KindResolver,
    options: Options,
    metrics: Arc<Metrics>,
    slots: Mutex<HashMap<Owner, Slot>>,
    kinds_changed: Mutex<Instant>,
}

impl Compiler {
    pub fn new(resolver: KindResolver, options: Options, metrics: Arc<Metrics>) -> Self {
        let kinds_changed = Mutex::new(Instant::now());
        Self { resolver, options, metrics, slots: Mutex::default(), kinds_changed }
    }

    /// Compiles a Graph, a definition or a revision.
    pub async fn compile(&self, owner: &Owner, holder: &Object) -> Result<Compiled, ResolveError> {
        let spec = match owner {
            Owner::Definition(_) => parse(holder).map(Spec::Definition),
            Owner::Graph(_) => parse(holder).map(Spec::Graph),
        };
        let spec = match spec {
            Ok(spec) => spec,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let epoch = {
            let mut slots = self.slots.lock();
            let slot = slots.entry(owner.clone()).or_default();
            if let Some((_, known)) = slot.results.iter().find(|(known, _)| *known == spec) {
                return Ok(known.clone());
            }
            slot.epoch
        };
        let compiled = self.compile_afresh(owner, spec.clone()).await?;
        if let Some(slot) = self.slots.lock().get_mut(owner)
            && slot.epoch == epoch
            && !lacks_kind(&compiled)
        {
            let kept = if matches!(owner, Owner::Graph(_)) { 1 } else { KEPT_PER_DEFINITION };
            slot.results.truncate(kept - 1);
            slot.results.push_front((spec, compiled.clone()));
        }
        Ok(compiled)
    }

    /// Compiles a revision that is not the newest, once for all instances that still run it.
    pub async fn compile_older(
        &self,
        name: &str,
        revision: &Object,
    ) -> Result<Compiled, ResolveError> {
        let (owner, uid) = (Owner::Definition(name.to_owned()), revision.uid());
        let cell = Arc::clone(
            self.slots
                .lock()
                .entry(owner.clone())
                .or_default()
                .older
                .entry(uid.to_owned())
                .or_default(),
        );
        let compile = || async {
            match parse(revision) {
                Ok(spec) => self.compile_afresh(&owner, Spec::Definition(spec)).await,
                Err(rejection) => Ok(Err(rejection)),
            }
        };
        let compiled = cell.get_or_try_init(compile).await?.clone();
        if lacks_kind(&compiled) {
            self.retain_older(name, |kept| kept != uid);
        }
        Ok(compiled)
    }

    /// Forgets the older revisions whose UIDs `keep` refuses.
    pub fn retain_older(&self, name: &str, keep: impl Fn(&str) -> bool) {
        if let Some(slot) = self.slots.lock().get_mut(&Owner::Definition(name.to_owned())) {
            slot.older.retain(|uid, _| keep(uid));
        }
    }

    async fn compile_afresh(&self, owner: &Owner, spec: Spec) -> Result<Compiled, ResolveError> {
        let (kinds, started) = (spec.required_kinds(), Instant::now());
        // Noted before the lookup, so that a CRD arriving during it is not missed.
        let groups = kinds.iter().map(|kind| kind.group.clone());
        self.slots.lock().entry(owner.clone()).or_default().groups.extend(groups);
        let (schemas, options) = (self.resolver.resolve_all(&kinds).await?, self.options.clone());
        let compiled = off_runtime(move || build(spec, schemas, &options)).await;
        if let Owner::Definition(name) = owner {
            self.metrics.built(name, started.elapsed(), compiled.is_ok());
        }
        Ok(compiled)
    }

    /// Notes that the kinds of a group, or of any group, may have changed. Returns whom to look
    /// at again.
    pub fn invalidate(&self, group: Option<&str>) -> Vec<Owner> {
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

    pub fn forget(&self, owner: &Owner) {
        self.slots.lock().remove(owner);
        if let Owner::Definition(name) = owner {
            self.metrics.forget_definition(name);
        }
    }
}

/// Discovery lags behind a new CRD, so a missing kind is looked up again each time.
fn lacks_kind(compiled: &Compiled) -> bool {
    compiled.as_ref().is_err_and(|rejection| rejection.lacks_kind)
}

/// The spec of a definition or a Graph, or the snapshot in a revision.
pub fn parse<S: DeserializeOwned>(holder: &Object) -> Result<S, Rejection> {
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
    S::deserialize(spec).map_err(|error| Rejection::lasting(format!("spec: {error}")))
}

fn build(spec: Spec, schemas: Vec<KindInfo>, options: &Options) -> Compiled {
    let catalog = schemas.iter().cloned().collect();
    let graph = match &spec {
        Spec::Definition(spec) => graph_compiler::compile(spec, &catalog, options),
        Spec::Graph(spec) => graph_compiler::compile_graph(spec, &catalog, options),
    };
    match graph {
        Ok(graph) => {
            Ok(Arc::new(Program { inputs: Some((spec, schemas)), ..Program::of(Arc::new(graph)) }))
        }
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
