//! `fixpoint graph validate`.

use anyhow::Result;
use graph_compiler::Segment;
use graph_instance::preview::{self, Installed};
use reconcile_core::object::Object;
use serde_json::json;

use super::{Settings, cluster::Cluster, definition::Definition, library::Library};
use crate::{
    input::Document,
    output,
    report::{Finding, Report, Severity},
};

pub fn run(library: &Library, settings: &Settings, report: &mut Report) -> Result<()> {
    let mut valid: Vec<&Document> = library.graphs().map(|graph| &graph.document).collect();
    for definition in library.chosen() {
        let errors = report.errors();
        if let Some(cluster) = &library.cluster {
            against(cluster, definition, settings, report)?;
        }
        valid.extend((report.errors() == errors).then_some(&definition.document));
    }
    for (document, definition) in library.instances(&library.others, report) {
        let errors = report.errors();
        if let (Some(instance), Some(cluster)) =
            (definition.admit(document, report), &library.cluster)
        {
            check_pin(cluster, definition, (document, &Object::new(instance)), report)?;
        }
        valid.extend((report.errors() == errors).then_some(document));
    }
    output::print(valid.iter().fold(String::new(), |lines, document| {
        lines + &document.gvk.kind + " " + document.name() + " is valid\n"
    }))
}

/// Reports why the cluster, or its controller, would refuse a definition that compiles.
pub fn against(
    cluster: &Cluster,
    definition: &Definition,
    settings: &Settings,
    report: &mut Report,
) -> Result<()> {
    let Definition { document, spec, graph, .. } = definition;
    let edited = json!({"metadata": document.value["metadata"], "spec": spec});
    let conservatively = settings.is_on("ConservativeCRDComparison");
    let found = cluster.wait(preview::check(cluster.client(), &edited, graph, conservatively))?;
    let schema = || document.key_at(&["spec", "schema"].map(|key| Segment::Key(key.into())));
    for refusal in found.refusals {
        let help = refusal.contains("breaking changes").then(|| {
            "to make them anyway, annotate the definition with kro.run/allow-breaking-changes: \"true\"".to_owned()
        });
        report.add(&Finding::error(refusal).at(schema()).help(help));
    }
    for why in found.skipped {
        let message = format!("definition {:?} is not fully checked: {why}", document.name());
        report.add(&Finding::new(Severity::Warning, message));
    }
    Ok(())
}

fn check_pin(
    cluster: &Cluster,
    definition: &Definition,
    (document, instance): (&Document, &Object),
    report: &mut Report,
) -> Result<()> {
    if instance.annotation("kro.run/graph-revision").is_some() {
        let before =
            cluster.wait(Installed::named(cluster.client(), definition.document.name()))?;
        let after = Installed::after(before.as_ref(), &json!({"spec": definition.spec}));
        if let Err(why) = after.revision_of(instance) {
            report.add(&Finding::error(format!("{instance}: {why}")).at(document.kind_location()));
        }
    }
    Ok(())
}
