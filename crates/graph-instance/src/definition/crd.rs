//! The CRD that a definition generates.

use std::time::Duration;

use graph_compiler::{CrdMetadata, DefinitionSpec};
use reconcile_core::{
    driver::{Context, Stop},
    object::{ApiError, Key, Kind, Object, Objects},
};
use serde_json::{Value, json};

use super::{
    report::Reason,
    review::{Refusal, Review},
    versions,
};
use crate::{
    compiler::{self, Program},
    names::{VERSION, label, label_value, version_for},
    sources::{Sources, declares},
};

const RECHECK_VERSIONS: Duration = Duration::from_secs(10);

/// Returns the CRD once it is as the definition asks, and established.
pub async fn install(
    sources: &Sources,
    context: &Context,
    program: &Program,
    conservatively: bool,
) -> Result<Object, Stop<Reason>> {
    let definition = context.object();
    let (crds, ours) = (sources.crds.objects(), of(sources, definition).into_iter().next());
    let kind = ours.as_ref().and_then(|crd| Kind::stored_by(crd));
    let mut desired = program.graph.crd(kind.as_ref().map(Kind::plural));
    let live = match ours {
        Some(ours) => Some(ours),
        None => crds.get_live(&Key::of(&desired)).await?,
    };
    let labels = &mut desired["metadata"]["labels"];
    labels[label::OWNED] = "true".into();
    labels[label::VERSION] = live.as_ref().map_or(VERSION, version_for).into();
    labels[label::DEFINITION_ID] = definition.uid().into();
    labels[label::DEFINITION_NAME] = label_value(definition.name()).into();

    let Some(live) = live else { return established(crds.create(&desired).await?) };
    let exists = |owner: &str| !sources.definitions.indexed_keys(owner).is_empty();
    let revisions = sources.revisions_of(definition.name());
    let review = Review::new(definition, &revisions, (&live, &desired), conservatively);
    let mut instances = Vec::new();
    if let Some(kind) = kind.filter(|_| review.drops_versions()) {
        instances = Objects::new(context.client(), kind).list_live(None, "").await?;
    }
    if let Err(refusal) = review.verdict(exists, &instances) {
        let mut reason = Reason::CrdRefused;
        if matches!(refusal, Refusal::VersionNeeded(_)) {
            // No watch says when the last instance has moved.
            context.requeue_after(RECHECK_VERSIONS);
            reason = Reason::VersionRemovalBlocked;
        }
        return Err(Stop::Stalled(reason, format!("cannot update CRD {}: {refusal}", live.name())));
    }
    if review.drops_versions() {
        versions::forget_older(context, &live).await?;
    }
    match patch(&live, desired, review.is_change(), &last_metadata(&revisions)) {
        Some(patch) => established(crds.update(&live, patch).await?),
        None => established(live),
    }
}

pub async fn delete(sources: &Sources, definition: &Object) -> Result<(), ApiError> {
    for crd in of(sources, definition).iter().filter(|crd| !crd.is_terminating()) {
        sources.crds.objects().delete(crd).await?;
    }
    Ok(())
}

/// Found by label, so that a CRD keeps the plural that it was given.
pub fn of(sources: &Sources, definition: &Object) -> Vec<Object> {
    let labelled = sources.crds_of(definition.name()).into_iter();
    labelled.filter(|crd| declares(definition, crd)).collect()
}

/// The labels and annotations that the definition last asked for, which tell ours from others'.
fn last_metadata(revisions: &[Object]) -> CrdMetadata {
    let newest = revisions.first().and_then(|it| compiler::parse::<DefinitionSpec>(it).ok());
    newest.and_then(|spec| spec.schema.metadata).unwrap_or_default()
}

/// The merge patch that turns `live` into `desired`, if they differ.
fn patch(
    live: &Object,
    mut desired: Value,
    mut changed: bool,
    earlier: &CrdMetadata,
) -> Option<Value> {
    // A merge patch removes only what it names.
    let (mut metadata, mut spec) = (desired["metadata"].take(), desired["spec"].take());
    for (field, asked, present) in [
        ("labels", &earlier.labels, live.labels()),
        ("annotations", &earlier.annotations, live.annotations()),
    ] {
        for key in asked.keys().filter(|key| present.contains_key(key.as_str())) {
            if metadata[field][key].is_null() {
                (metadata[field][key], changed) = (Value::Null, true);
            }
        }
    }
    let names = &mut spec["names"];
    for field in ["shortNames", "categories"] {
        names[field] = names[field].take();
    }
    changed.then(|| json!({"metadata": metadata, "spec": spec}))
}

fn established(crd: Object) -> Result<Object, Stop<Reason>> {
    let (name, names) = (crd.name(), crd.find_condition("NamesAccepted"));
    if let Some(refused) = names.filter(|names| names.status.as_str() == "False") {
        let why = format!("the names of CRD {name} were not accepted: {}", refused.message);
        Err(Stop::Stalled(Reason::CrdRefused, why))
    } else if crd.is_true("Established") {
        Ok(crd)
    } else {
        Err(Stop::Waiting(Reason::CrdPending, format!("CRD {name} is not yet established")))
    }
}
