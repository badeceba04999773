//! One definition, from its document to its graph.

use std::sync::{Arc, LazyLock};

use graph_compiler::{
    Catalog, Cause, DefinitionSpec, Diagnostic, Graph, Gvk, KindInfo, Options, compile,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::admission::{self, FaultKind};
use crate::{
    input::Document,
    report::{Finding, Report, Severity},
};

pub static DEFINITION: LazyLock<Gvk> =
    LazyLock::new(|| Gvk::new("kro.run", "v1alpha1", "ResourceGraphDefinition"));

/// The schema that the controller installs for definitions.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let crd = graph_instance::crds().into_iter().find(|crd| crd.spec.names.kind == DEFINITION.kind);
    let mut schema = admission::schema_of(&json!(crd), &DEFINITION.version).clone();
    schema["required"] = json!(["spec"]);
    schema
});

/// A definition that the API server would store.
pub struct Draft {
    pub document: Document,
    pub spec: DefinitionSpec,
    /// Whether it is worked on, or only provides its kind.
    pub is_chosen: bool,
    has_faults: bool,
}

/// A definition that compiled.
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
        let (stored, faults) = admission::admit(&document.value, &SCHEMA);
        for fault in &faults {
            report.add(&fault.finding(&document));
        }
        // Without its unknown fields, the rest can still be compiled to find more.
        if faults.iter().any(|fault| fault.kind == FaultKind::Invalid) {
            return None;
        }
        let spec = DefinitionSpec::deserialize(&stored["spec"]).inspect_err(|error| {
            report.add(&Finding::error(format!("spec: {error}")).at(document.kind_location()));
        });
        let has_faults = faults.iter().any(admission::Fault::is_error);
        Some(Self { document, spec: spec.ok()?, is_chosen, has_faults })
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
        let graph = compile(&spec, catalog, options).inspect_err(|diagnostics| {
            for diagnostic in diagnostics.iter() {
                report.add(&finding(diagnostic, &document, &advice));
            }
        });
        let graph = graph.ok().filter(|_| !has_faults)?;
        for warning in graph.warnings().filter(|_| is_chosen).into_iter().flat_map(|all| all.iter())
        {
            report.add(&finding(warning, &document, &advice));
        }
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

impl Definition {
    /// The OpenAPI schema of an instance.
    pub fn schema(&self) -> &Value {
        admission::schema_of(&self.crd, &self.kind.gvk.version)
    }

    /// The instance as the API server would store it; `None` if it would be refused.
    pub fn admit(&self, instance: &Document, report: &mut Report) -> Option<Value> {
        let (stored, faults) = admission::admit(&instance.value, self.schema());
        for fault in &faults {
            report.add(&fault.finding(instance));
        }
        (!faults.iter().any(admission::Fault::is_error)).then_some(stored)
    }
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
