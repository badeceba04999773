//! Compiles a kro ResourceGraphDefinition into a graph, and evaluates that graph for an instance.
//!
//! Everything here is a pure function of a definition, schemas and objects. The caller talks to the cluster.
//!
//! 1. Read a [`DefinitionSpec`], and put its [required kinds](DefinitionSpec::required_kinds) in a [`Catalog`].
//! 2. [`compile()`] it to a [`Graph`], or to [`Diagnostics`] that list its faults.
//! 3. Install [`Graph::crd`], if [`compare_crds`] finds a change and none that breaks.
//! 4. For each pass over an instance, drive an [`Evaluation`] through the graph's [`Node`]s.
//!
//! A [`GraphSpec`] takes the same way through [`compile_graph`], with no CRD, and the Graph itself as the instance.
//!
//! ```
//! use std::sync::Arc;
//! use graph_compiler::{Catalog, DefinitionSpec, Evaluation, Options, compile};
//! use serde_json::json;
//!
//! let spec: DefinitionSpec = serde_json::from_value(json!({
//!     "schema": { "apiVersion": "v1", "kind": "Greeting", "spec": { "to": "string | required=true" } },
//!     "resources": [{ "id": "card", "template": {
//!         "apiVersion": "v1",
//!         "kind": "ConfigMap",
//!         "metadata": { "name": "${schema.metadata.name}" },
//!         "data": { "text": "Hello, ${schema.spec.to}" },
//!     } }],
//! }))?;
//! let graph = Arc::new(compile(&spec, &Catalog::builtin(), &Options::default())?);
//! assert_eq!(graph.crd(None)["metadata"]["name"], "greetings.kro.run");
//!
//! let instance = json!({ "metadata": { "name": "hi", "namespace": "demo" }, "spec": { "to": "world" } });
//! let mut evaluation = Evaluation::new(Arc::clone(&graph), Arc::new(instance));
//! let objects = evaluation.render(&graph.nodes()[0])?;
//! assert_eq!(objects[0]["metadata"]["namespace"], "demo");
//! assert_eq!(objects[0]["data"]["text"], "Hello, world");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builtin;
mod catalog;
mod compile;
mod crd;
mod definition;
mod diagnostic;
mod evaluate;
mod graph;
mod graph_spec;
mod gvk;
mod identity;
mod instructions;
mod json;
mod limits;
mod path;
mod plural;
mod revision;
mod rollout;
mod scan;
mod selector;
mod simple_schema;
mod template;

pub use catalog::{Catalog, KindError, KindInfo};
pub use compile::{
    ADOPT_ANNOTATION, DELETION_POLICY_ANNOTATION, KRO_DELETION_POLICY_ANNOTATION, Options, compile,
    compile_graph,
};
pub use crd::{
    BreakingChange, BreakingKind, CrdComparison, compare_crds, compare_crds_conservatively,
};
pub use definition::{
    CrdMetadata, DefinitionSpec, ExternalRef, ExternalRefMetadata, InstanceSchema,
    LabelRequirement, LabelSelector, PreviousVersion, PrinterColumn, Resource, Scope,
};
pub use diagnostic::{Cause, Diagnostic, Diagnostics};
pub use evaluate::{
    AuthorConditions, Condition, EvalError, EvalErrorKind, Evaluation, Expected, ProjectedStatus,
    Readiness, Reference, Waiting, footprint,
};
pub use graph::{Graph, Node, Purpose};
pub use graph_spec::{GraphNode, GraphSpec};
pub use gvk::Gvk;
pub use instructions::{
    EVERY_ITEM, INITIAL_FIELDS_ANNOTATION, Instructions, ON_IMMUTABLE_ANNOTATION,
    RUN_ONCE_ANNOTATION,
};
pub use path::{Path, Segment};
pub use plural::plural;
pub use revision::revision_name;
pub use rollout::{Amount, Rollout, Strategy};
