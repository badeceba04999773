//! One definition or Graph, from its document to its graph.

use std::sync::{Arc, LazyLock};

use graph_compiler::{
    Catalog, Cause, DefinitionSpec, Diagnostic, Diagnostics, Graph, GraphSpec, Gvk, KindInfo,
    Options, compile, compile_graph,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::admission::{self, FaultKind};
use crate::{
    input::Document,
    report::{Finding, Report, Severity},
};

pub static DEFINITION: LazyLock<Gvk> =
    LazyLock::new(|| Gvk::new("kro.run", "v1alpha1", "ResourceGraphDefinition"));

pub static GRAPH: LazyLock<Gvk> = LazyLock::new(|| Gvk::new("kro.run", "v1alpha1", "Graph"));

/// The schema that the controller installs for definitions.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut schema = admission::schema_of(&installed_crd(&DEFINITION), &DEFINITION.version).clone();
    schema["required"] = json!(["spec"]);
    schema
});

fn installed_crd(gvk: &Gvk) -> Value {
    json!(graph_instance::crds().into_iter().find(|crd| crd.spec.names.kind == gvk.kind))
}

/// A definition that the API server would store.
pub struct Draft {
    pub document: Document,
    pub spec: DefinitionSpec,
    /// Whether it is worked on, or only provides its kind.
    pub is_chosen: bool,
    has_faults: bool,
}

/// A definition that compiled. A Graph is taken as one with no schema, whose only instance is its document.
pub struct Definition {
    pub document: Document,
    pub spec: DefinitionSpec,
    pub is_chosen: bool,
    pub graph: Arc<Graph>,
    pub crd: Value,
    pub kind: KindInfo,
}

impl Draft {
    pub fn read(document: Document, is_chosen: bool, report: &mut Report) -> Option<Self> {
        let (spec, has_faults) = read_spec(&document, &SCHEMA, report)?;
        Some(Self { document, spec, is_chosen, has_faults })
    }

    /// `advice` says what to do about a missing kind.
    pub fn compile(
        self,
        catalog: &Catalog,
        options: &Options,
        advice: impl Fn(&Gvk) -> &'static str,
        report: &mut Report,
    ) -> Option<Definition> {
        let Self { document, spec, is_chosen, has_faults } = self;
        let compiled = compile(&spec, catalog, options);
        let graph = accepted(compiled, &document, (has_faults, is_chosen), advice, report)?;
        let crd = graph.crd(None);
        let faults = admission::faulty_defaults(admission::schema_of(&crd, &graph.gvk().version));
        for fault in &faults {
            report.add(&fault.finding_in_definition(&document));
        }
        let kind =
            KindInfo::from_crd(&crd, &graph.gvk().version).ok().filter(|_| faults.is_empty())?;
        Some(Definition { document, spec, is_chosen, graph: Arc::new(graph), crd, kind })
    }
}

/// A Graph that the API server would store.
pub struct GraphDraft {
    document: Document,
    pub spec: GraphSpec,
    has_faults: bool,
}

impl GraphDraft {
    pub fn read(document: Document, report: &mut Report) -> Option<Self> {
        let crd = installed_crd(&GRAPH);
        let (spec, has_faults) =
            read_spec(&document, admission::schema_of(&crd, &GRAPH.version), report)?;
        Some(Self { document, spec, has_faults })
    }

    pub fn name(&self) -> &str {
        self.document.name()
    }

    pub fn compile(
        self,
        catalog: &Catalog,
        options: &Options,
        advice: impl Fn(&Gvk) -> &'static str,
        report: &mut Report,
    ) -> Option<Definition> {
        let Self { document, spec: nodes, has_faults } = self;
        let compiled = compile_graph(&nodes, catalog, options);
        let graph = Arc::new(accepted(compiled, &document, (has_faults, true), advice, report)?);
        let (mut spec, crd) = (DefinitionSpec::default(), installed_crd(&GRAPH));
        spec.resources = nodes.resources();
        let kind = KindInfo::from_crd(&crd, &GRAPH.version).ok()?;
        Some(Definition { document, spec, is_chosen: true, graph, crd, kind })
    }
}

/// The spec, and whether the document has faults that still let it be compiled to find more.
fn read_spec<S: DeserializeOwned>(
    document: &Document,
    schema: &Value,
    report: &mut Report,
) -> Option<(S, bool)> {
    let (stored, faults) = admission::admit(&document.value, schema);
    for fault in &faults {
        report.add(&fault.finding(document));
    }
    if faults.iter().any(|fault| fault.kind == FaultKind::Invalid) {
        return None;
    }
    let has_faults = faults.iter().any(admission::Fault::is_error);
    let spec = S::deserialize(&stored["spec"]).inspect_err(|error| {
        if !has_faults {
            report.add(&Finding::error(format!("spec: {error}")).at(document.kind_location()));
        }
    });
    Some((spec.ok()?, has_faults))
}

fn accepted(
    compiled: Result<Graph, Diagnostics>,
    document: &Document,
    (has_faults, shows_warnings): (bool, bool),
    advice: impl Fn(&Gvk) -> &'static str,
    report: &mut Report,
) -> Option<Graph> {
    let mut show =
        |all: &Diagnostics| all.iter().for_each(|it| report.add(&finding(it, document, &advice)));
    let graph = compiled.inspect_err(&mut show).ok().filter(|_| !has_faults)?;
    graph.warnings().filter(|_| shows_warnings).map(show);
    Some(graph)
}

impl Definition {
    /// Whether `gvk` is its kind, in any version.
    pub fn serves(&self, gvk: &Gvk) -> bool {
        versions(&self.spec).contains(gvk)
    }

    /// The OpenAPI schema of an instance.
    pub fn schema(&self) -> &Value {
        admission::schema_of(&self.crd, &self.kind.gvk.version)
    }

    /// The instance as the API server would store it; `None` if it would be refused.
    pub fn admit(&self, instance: &Document, report: &mut Report) -> Option<Value> {
        let schema = admission::schema_of(&self.crd, &instance.gvk.version);
        let (mut stored, faults) = admission::admit(&instance.value, schema);
        // The controller reads every instance in the newest version.
        stored["apiVersion"] = self.kind.gvk.api_version().into();
        for fault in &faults {
            report.add(&fault.finding(instance));
        }
        (!faults.iter().any(admission::Fault::is_error)).then_some(stored)
    }
}

/// The kind of a definition's instances, in each version that is served.
pub fn versions(spec: &DefinitionSpec) -> Vec<Gvk> {
    let newest = spec.instance_gvk();
    let previous = spec.schema.previous_versions.iter();
    let previous = previous.map(|it| Gvk::new(&newest.group, &it.api_version, &newest.kind));
    previous.chain([newest.clone()]).collect()
}

fn finding(
    diagnostic: &Diagnostic,
    document: &Document,
    advice: impl Fn(&Gvk) -> &'static str,
) -> Finding {
    let path = diagnostic.path.segments();
    let location = match (&diagnostic.cause, &diagnostic.span) {
        (_, Some(span)) => document.part_at(path, span.clone()),
        (Cause::UnknownField | Cause::Discouraged, None) => document.key_at(path),
        _ => document.value_at(path),
    };
    let help = match (&diagnostic.cause, &diagnostic.suggestion) {
        (Cause::MissingKind(gvk), None) => Some(advice(gvk).to_owned()),
        (_, suggestion) => suggestion.clone(),
    };
    let resource = diagnostic.resource.as_ref().map(|id| format!("in resource {id:?}"));
    let is_warning = diagnostic.cause == Cause::Discouraged;
    let severity = if is_warning { Severity::Warning } else { Severity::Error };
    Finding::new(severity, &diagnostic.message).at(location).label(resource).help(help)
}
