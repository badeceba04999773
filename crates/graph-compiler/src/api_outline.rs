//! Signatures whose bodies are being written.
#![allow(unused, clippy::pedantic, clippy::todo)]

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde_json::{Map, Value};

use crate::{DefinitionSpec, Diagnostics, LabelSelector, Path, Scope};

/// A group, version and kind. It displays as `apps/v1 Deployment`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk {
    /// Empty for the core group.
    pub group: String,
    /// The version.
    pub version: String,
    /// The kind.
    pub kind: String,
}

impl Gvk {
    /// From its parts.
    pub fn new(group: &str, version: &str, kind: &str) -> Self { todo!() }
    /// From an `apiVersion` and a `kind`; `None` if malformed.
    pub fn parse(api_version: &str, kind: &str) -> Option<Self> { todo!() }
    /// Of an object.
    pub fn of(object: &Value) -> Option<Self> { todo!() }
    /// `group/version`, or the version alone in the core group.
    pub fn api_version(&self) -> String { todo!() }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result { todo!() }
}

/// A kind and its schema. Cheap to clone; `==` compares schemas too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KindInfo {
    /// The kind.
    pub gvk: Gvk,
    /// The resource name in URLs.
    pub plural: String,
    /// Whether objects live in a namespace.
    pub namespaced: bool,
}

/// Why a kind could not be read.
#[derive(Debug, thiserror::Error)]
#[error("kind")]
#[non_exhaustive]
pub struct KindError;

impl KindInfo {
    /// One served version of a CRD.
    pub fn from_crd(crd: &Value, version: &str) -> Result<Self, KindError> { todo!() }
    /// From an `/openapi/v3/apis/G/V` document.
    pub fn from_openapi(document: &Value, gvk: Gvk, plural: &str, namespaced: bool) -> Result<Self, KindError> { todo!() }
}

/// The kinds that a definition may use. Also `FromIterator<KindInfo>` and `Extend<KindInfo>`.
#[derive(Clone, Debug, Default)]
pub struct Catalog;

impl Catalog {
    /// Adds or replaces a kind.
    pub fn insert(&mut self, kind: KindInfo) { todo!() }
    /// Adds every served version of a CRD.
    pub fn insert_crd(&mut self, crd: &Value) -> Result<(), KindError> { todo!() }
    /// Looks a kind up.
    pub fn get(&self, gvk: &Gvk) -> Option<&KindInfo> { todo!() }
    /// The built-in kinds of Kubernetes 1.34. Unpacked on each call; a binary that never calls it does not contain them.
    pub fn builtin() -> Self { todo!() }
}

impl FromIterator<KindInfo> for Catalog {
    fn from_iter<I: IntoIterator<Item = KindInfo>>(kinds: I) -> Self { todo!() }
}

/// Gates and limits. Start from `default()`.
#[derive(Clone, Debug, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Options {
    /// The `CELOmitFunction` gate. Off by default.
    pub allow_omit: bool,
    /// Most items in a collection: 1000.
    pub max_collection_size: usize,
    /// Most `forEach` dimensions: 10.
    pub max_dimensions: usize,
}

/// Checks a definition and builds its graph. CPU-bound: call it off the async runtime.
pub fn compile(spec: &DefinitionSpec, catalog: &Catalog, options: &Options) -> Result<Graph, Diagnostics> { todo!() }

/// The plural that kro gives a kind, in lower case.
pub fn plural(kind: &str) -> String { todo!() }

/// A checked definition.
#[derive(Debug)]
pub struct Graph;

impl Graph {
    /// In topological order.
    pub fn nodes(&self) -> &[Node] { todo!() }
    /// By id.
    pub fn node(&self, id: &str) -> Option<&Node> { todo!() }
    /// The instances' kind.
    pub fn gvk(&self) -> &Gvk { todo!() }
    /// The instances' scope.
    pub fn scope(&self) -> Scope { todo!() }
    /// Whether `status.conditions` replaces the built-in conditions.
    pub fn has_author_conditions(&self) -> bool { todo!() }
    /// The CRD, without ownership labels. `plural` keeps the name of a CRD that already exists.
    pub fn crd(&self, plural: Option<&str>) -> Value { todo!() }
}

/// One resource of a graph.
#[derive(Debug)]
pub struct Node;

impl Node {
    /// The id.
    pub fn id(&self) -> &str { todo!() }
    /// The position in [`Graph::nodes`].
    pub fn index(&self) -> usize { todo!() }
    /// The kind.
    pub fn kind(&self) -> &KindInfo { todo!() }
    /// Ids of direct dependencies, in topological order.
    pub fn dependencies(&self) -> &[String] { todo!() }
    /// The `internal.kro.run/apply-order` annotation, from 1.
    pub fn apply_order(&self) -> u32 { todo!() }
    /// `forEach`, or a reference by selector.
    pub fn is_collection(&self) -> bool { todo!() }
    /// An `externalRef`.
    pub fn is_external(&self) -> bool { todo!() }
}

/// The annotation that holds a child's deletion policy: `Orphan` or `Delete`.
pub const DELETION_POLICY_ANNOTATION: &str = "fixpoint.dev/deletion-policy";

/// How a desired CRD differs from the live one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CrdComparison {
    /// Whether the live CRD needs a write.
    pub changed: bool,
    /// Changes that could invalidate or lose stored data.
    pub breaking: Vec<BreakingChange>,
}

/// One breaking change; implements `Display`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("change")]
#[non_exhaustive]
pub struct BreakingChange;

/// Compares whole CRDs, ignoring server defaults and labels or annotations that only `live` has.
pub fn compare_crds(live: &Value, desired: &Value) -> CrdComparison { todo!() }

/// Why an expression gave no value. `Display` names resource, path and expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct EvalError {
    /// The resource, unless the expression is in the status.
    pub resource: Option<String>,
    /// Where in the definition.
    pub path: Path,
    /// The expression as written.
    pub expression: Option<String>,
    /// The cause.
    pub message: String,
}

impl EvalError {
    /// Whether data is merely not there yet. Otherwise the error is fatal.
    pub fn is_pending(&self) -> bool { todo!() }
}

/// What an `externalRef` asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// One object. `namespace` is `None` only for a cluster-scoped kind.
    Named {
        /// Its namespace.
        namespace: Option<String>,
        /// Its name.
        name: String,
    },
    /// A list. `namespace` is `None` for all namespaces or a cluster-scoped kind.
    Selected {
        /// Where to look.
        namespace: Option<String>,
        /// Validated; see its `Display` (the query string) and `matches`.
        selector: LabelSelector,
    },
}

impl LabelSelector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool { todo!() }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result { todo!() }
}

/// Whether a node's dependents may go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// They may.
    Ready,
    /// Not yet.
    Waiting(Waiting),
}

/// What is waited for. `Display` names the resource, item and expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{resource}")]
#[non_exhaustive]
pub struct Waiting {
    /// The resource.
    pub resource: String,
    /// The name of the collection's item.
    pub item: Option<String>,
    /// The `readyWhen` that does not hold; `None` while an object does not exist.
    pub expression: Option<String>,
}

/// The author's status fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ProjectedStatus {
    /// Fields that have a value. Pending, null and failed ones are left out.
    pub fields: Map<String, Value>,
    /// Fatal errors.
    pub errors: Vec<EvalError>,
}

/// A condition, without its timestamp and generation.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Condition {
    /// The type.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// May be empty.
    pub reason: String,
    /// May be empty.
    pub message: String,
}

/// The author's conditions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuthorConditions {
    /// The whole list to write, including previous ones kept while an expression is pending or failing.
    pub conditions: Vec<Condition>,
    /// Fatal errors and duplicate types. Any makes the instance `ERROR`.
    pub errors: Vec<EvalError>,
}

/// One pass over one instance. For each node in order: `included`, then `render` or `reference`, `observe`, `readiness`.
pub struct Evaluation;

impl Evaluation {
    /// Starts a pass. The instance's status is ignored.
    pub fn new(graph: Arc<Graph>, instance: Arc<Value>) -> Self { todo!() }
    /// False if an `includeWhen` is false or a dependency is excluded. Pending while a resource that it reads is
    /// not ready, or a dependency's own inclusion is unknown.
    pub fn included(&mut self, node: &Node) -> Result<bool, EvalError> { todo!() }
    /// The node's objects. Pending unless every dependency was observed and is ready. Empty for an excluded node.
    /// Two objects with one identity, in this node or across the nodes rendered so far, are fatal.
    pub fn render(&mut self, node: &Node) -> Result<Vec<Value>, EvalError> { todo!() }
    /// What an `externalRef` asks for. Pending as `render` is.
    pub fn reference(&mut self, node: &Node) -> Result<Reference, EvalError> { todo!() }
    /// The node's namespace if the instance alone decides it. `None` if unknown, cluster-scoped, or all namespaces.
    pub fn predicted_namespace(&mut self, node: &Node) -> Option<String> { todo!() }
    /// Records the live objects, in any order. Pass none for a missing object or an empty collection.
    pub fn observe(&mut self, node: &Node, objects: Vec<Arc<Value>>) { todo!() }
    /// Errors are always fatal: a pending `readyWhen` is `Waiting`.
    pub fn readiness(&mut self, node: &Node) -> Result<Readiness, EvalError> { todo!() }
    /// Reorders lists in `rendered` that came from iterating a map, where `live` differs only in order.
    pub fn keep_live_order(&self, node: &Node, rendered: &mut Value, live: &Value) { todo!() }
    /// The author's status fields, from what was observed.
    pub fn status(&mut self) -> ProjectedStatus { todo!() }
    /// The author's conditions, given the four built-in ones and those now on the instance.
    pub fn conditions(&mut self, builtin: &[Condition], previous: &[Condition]) -> AuthorConditions { todo!() }
}
