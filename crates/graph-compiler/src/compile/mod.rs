//! From a definition to a [`Graph`].

mod expressions;
mod metadata;
mod names;
mod order;
mod resource;
mod status;
mod templates;

use graph_cel::{Declarations, Schema, Type};
use serde_json::{Value, json};

use self::expressions::Checker;
pub(crate) use self::metadata::INSTRUCTIONS;
pub use self::metadata::{
    ADOPT_ANNOTATION, DELETION_POLICY_ANNOTATION, KRO_DELETION_POLICY_ANNOTATION,
};
use crate::{
    Catalog, Cause, DefinitionSpec, Diagnostics, Graph, Path, Scope, catalog, crd,
    diagnostic::Report, limits, simple_schema,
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
    let resources = spec.resources.get(..limits::RESOURCES).unwrap_or(&spec.resources);
    if resources.len() < spec.resources.len() {
        let message = format!("there are more resources than the limit of {}", limits::RESOURCES);
        report.add(Cause::Limit, &Path::of(&["spec", "resources"]), message);
    }
    names::check_kind(spec, &mut report);
    names::check_ids(resources, options, &mut report);
    let spec_schema = simple_schema::translate(&spec.schema, &mut report);
    let instance = instance_schema(&spec_schema, spec.schema.scope);

    let mut declarations = Declarations::new();
    let heads: Vec<_> = resources
        .iter()
        .enumerate()
        .map(|(index, resource)| resource::Head::read(index, resource, catalog, &mut report))
        .collect();
    for head in &heads {
        declarations.insert(&head.resource.id, head.variable_type());
    }
    declarations.insert("schema", Type::from_schema(&instance));

    let mut checker = Checker::new(&mut report, options);
    let bodies: Vec<_> = heads
        .iter()
        .map(|head| head.compile(spec.schema.scope, &declarations, &mut checker))
        .collect();
    let status = status::compile(spec.schema.status.as_ref(), &declarations, &mut checker);
    let nodes = order::arrange(bodies, heads.iter().map(|head| head.kind), &mut report);
    let warnings = report.finish(spec)?;

    Ok(Graph {
        gvk: spec.instance_gvk(),
        scope: spec.schema.scope,
        crd: crd::generate(spec, &spec_schema, status.properties),
        instance,
        nodes,
        status: status.fields,
        conditions: status.conditions,
        max_collection_size: options.max_collection_size,
        max_children: options.max_children,
        warnings,
    })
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

fn resource_path(index: usize) -> Path {
    Path::of(&["spec", "resources"]).index(index)
}
