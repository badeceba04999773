//! From a definition to a [`Graph`].

pub(crate) mod entry;
mod expressions;
mod metadata;
mod names;
mod nodes;
mod order;
mod resource;
mod status;
mod templates;
mod versions;

use graph_cel::{Schema, Type};
use serde_json::{Value, json};

use self::expressions::Checker;
pub use self::metadata::{
    ADOPT_ANNOTATION, DELETION_POLICY_ANNOTATION, KRO_DELETION_POLICY_ANNOTATION,
};
pub(crate) use self::{metadata::INSTRUCTIONS, status::REVISION_FIELDS};
use crate::{
    Catalog, Cause, DefinitionSpec, Diagnostics, Graph, GraphSpec, Gvk, Path, Scope, catalog, crd,
    diagnostic::Report, simple_schema, template::Template,
};

/// Gates and limits. Start from [`Options::default`], which has kro's defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Whether templates may call `omit()`: the `CELOmitFunction` gate. Off by default.
    pub allow_omit: bool,
    /// The most objects that one `forEach` may yield. 1000 by default.
    pub max_collection_size: usize,
    /// The most dimensions in one `forEach`. 10 by default.
    pub max_dimensions: usize,
    /// The most that one evaluation may cost. It can only lower [`graph_cel::Limit::Cost`].
    pub cost_limit: Option<usize>,
    /// The most objects that one instance may have. 5000 by default.
    pub max_children: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            allow_omit: false,
            max_collection_size: 1000,
            max_dimensions: 10,
            max_children: 5000,
            cost_limit: None,
        }
    }
}

/// Checks a definition and builds its graph. The result depends only on the arguments.
///
/// The work grows with the definition's size and does no I/O; in an async program, run it on a blocking thread.
///
/// # Errors
///
/// Every fault found. A kind that `catalog` lacks is a [`Cause::MissingKind`]; the rest of the definition is still
/// checked, with that kind's objects untyped.
pub fn compile(
    spec: &DefinitionSpec,
    catalog: &Catalog,
    options: &Options,
) -> Result<Graph, Diagnostics> {
    let mut report = Report::default();
    let entries = entry::of_definition(spec, &mut report);
    names::check_kind(spec, &mut report);
    names::check_ids(&entries, names::definition_fault, options, &mut report);
    check_account(spec, &mut report);
    if let Some(rollout) = &spec.rollout {
        rollout.check(&mut report);
    }
    let (spec_schema, previous) = simple_schema::translate(&spec.schema, &mut report);
    versions::check(&spec.schema, &spec_schema, &previous, &mut report);
    let (scope, instance) = (spec.schema.scope, instance_schema(&spec_schema, spec.schema.scope));

    let mut checker = Checker::new(&mut report, options);
    let (nodes, declarations) =
        nodes::compile(&entries, catalog, scope, Some(Type::from_schema(&instance)), &mut checker);
    let status = status::compile(spec.schema.status.as_ref(), &declarations, &mut checker);
    let reports_revisions = status.leaves_revision_fields(spec.rollout.is_some(), &mut report);
    let warnings = report.finish(&entries)?;

    Ok(Graph {
        gvk: spec.instance_gvk(),
        scope,
        crd: crd::generate(spec, (&spec_schema, &previous), status.properties),
        instance: Some(instance),
        nodes,
        status: status.fields,
        conditions: status.conditions,
        reports_revisions,
        max_collection_size: options.max_collection_size,
        max_children: options.max_children,
        warnings,
    })
}

/// Like [`compile`], for the spec of a Graph. The result has no CRD and no status, and its nodes wait for the fields
/// that they read, not for readiness.
///
/// # Errors
///
/// As for [`compile`].
pub fn compile_graph(
    spec: &GraphSpec,
    catalog: &Catalog,
    options: &Options,
) -> Result<Graph, Diagnostics> {
    let mut report = Report::default();
    let entries = entry::of_graph(spec, &mut report);
    names::check_ids(&entries, names::graph_fault, options, &mut report);
    let (scope, mut checker) = (Scope::Namespaced, Checker::new(&mut report, options));
    let (nodes, _) = nodes::compile(&entries, catalog, scope, None, &mut checker);
    Ok(Graph {
        gvk: Gvk::new("kro.run", "v1alpha1", "Graph"),
        scope,
        crd: Value::Null,
        instance: None,
        nodes,
        status: Template::Map(Vec::new()),
        conditions: Vec::new(),
        reports_revisions: false,
        max_collection_size: options.max_collection_size,
        max_children: options.max_children,
        warnings: report.finish(&entries)?,
    })
}

fn check_account(spec: &DefinitionSpec, report: &mut Report) {
    let (key, message) = match (&spec.service_account_name, &spec.service_account_namespace) {
        (None, Some(_)) => ("serviceAccountNamespace", "this needs serviceAccountName"),
        (Some(_), None) if spec.schema.scope == Scope::Cluster => (
            "serviceAccountName",
            "this needs serviceAccountNamespace, as instances have no namespace",
        ),
        _ => return,
    };
    report.add(Cause::Structure, &Path::of(&["spec", key]), message);
}

/// An instance as expressions see it: no status, and no namespace if it cannot have one.
fn instance_schema(spec: &Value, scope: Scope) -> Schema {
    let schema =
        catalog::object_schema(&json!({ "type": "object", "properties": { "spec": spec } }));
    match (scope, schema.property("metadata")) {
        (Scope::Cluster, Some(metadata)) => {
            schema.with_property("metadata", metadata.without_property("namespace"))
        }
        _ => schema,
    }
}
