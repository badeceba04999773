//! The CRD that a definition generates.

use graph_compiler::{CrdComparison, CrdMetadata, compare_crds, compare_crds_conservatively};
use reconcile_core::{
    driver::Stop,
    object::{ApiError, Key, Kind, Object},
};
use serde_json::{Value, json};

use super::report::Reason;
use crate::{
    compiler::{self, Program},
    names::{VERSION, annotation, label, label_value, version_for},
    sources::{Sources, declares},
};

/// Succeeds once the CRD is as the definition asks, and established.
pub async fn install(
    sources: &Sources,
    definition: &Object,
    program: &Program,
    conservatively: bool,
) -> Result<(), Stop<Reason>> {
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

    let Some(live) = live else { return established(&crds.create(&desired).await?) };
    let exists = |owner: &str| !sources.definitions.indexed_keys(owner).is_empty();
    if let Some(why) = conflict(definition, &live, exists) {
        return Err(refusal(&live, &why));
    }
    let compare = if conservatively { compare_crds_conservatively } else { compare_crds };
    let (comparison, earlier) = (compare(&live, &desired), last_metadata(sources, definition));
    match patch(definition, &live, desired, &comparison, &earlier)? {
        Some(patch) => established(&crds.update(&live, patch).await?),
        None => established(&live),
    }
}

pub async fn delete(sources: &Sources, definition: &Object) -> Result<(), ApiError> {
    for crd in of(sources, definition).iter().filter(|crd| !crd.is_terminating()) {
        sources.crds.objects().delete(crd).await?;
    }
    Ok(())
}

/// Found by label, so that a CRD keeps the plural that it was given.
fn of(sources: &Sources, definition: &Object) -> Vec<Object> {
    let labelled = sources.crds_of(definition.name()).into_iter();
    labelled.filter(|crd| declares(definition, crd)).collect()
}

/// The labels and annotations that the definition last asked for, which tell ours from others'.
fn last_metadata(sources: &Sources, definition: &Object) -> CrdMetadata {
    let revisions = sources.revisions_of(definition.name());
    revisions.first().and_then(|it| compiler::parse(it).ok()?.schema.metadata).unwrap_or_default()
}

fn refusal(crd: &Object, why: &str) -> Stop<Reason> {
    Stop::Stalled(Reason::CrdRefused, format!("cannot update CRD {}: {why}", crd.name()))
}

/// Why the CRD is not this definition's to write. `exists` takes a definition's name as a label.
fn conflict(definition: &Object, crd: &Object, exists: impl Fn(&str) -> bool) -> Option<String> {
    let ours = label_value(definition.name());
    match crd.label(label::DEFINITION_NAME).filter(|_| crd.label(label::OWNED) == Some("true")) {
        None => Some("it was not created from a ResourceGraphDefinition".to_owned()),
        Some(owner) if owner != ours && exists(owner) => {
            Some(format!("it belongs to ResourceGraphDefinition {owner}"))
        }
        Some(_) if crd.is_terminating() => Some("it is being deleted".to_owned()),
        Some(owner) if owner != ours => Some(format!(
            "it belongs to ResourceGraphDefinition {owner}, which was deleted. To take it over with \
             its instances, run: kubectl label crd {} {}={ours} --overwrite",
            crd.name(),
            label::DEFINITION_NAME,
        )),
        Some(_) => None,
    }
}

/// The merge patch that turns `live` into `desired`, if they differ.
fn patch(
    definition: &Object,
    live: &Object,
    mut desired: Value,
    comparison: &CrdComparison,
    earlier: &CrdMetadata,
) -> Result<Option<Value>, Stop<Reason>> {
    if !comparison.breaking.is_empty()
        && definition.annotation(annotation::ALLOW_BREAKING) != Some("true")
    {
        let changes: Vec<String> = comparison.breaking.iter().map(ToString::to_string).collect();
        return Err(refusal(live, &format!("breaking changes detected: {}", changes.join("; "))));
    }

    // A merge patch removes only what it names.
    let (mut metadata, mut spec) = (desired["metadata"].take(), desired["spec"].take());
    let mut changed = comparison.changed;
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
    Ok(changed.then(|| json!({"metadata": metadata, "spec": spec})))
}

fn established(crd: &Object) -> Result<(), Stop<Reason>> {
    let (name, names) = (crd.name(), crd.find_condition("NamesAccepted"));
    if let Some(refused) = names.filter(|names| names.status.as_str() == "False") {
        let why = format!("the names of CRD {name} were not accepted: {}", refused.message);
        Err(Stop::Stalled(Reason::CrdRefused, why))
    } else if crd.is_true("Established") {
        Ok(())
    } else {
        Err(Stop::Waiting(Reason::CrdPending, format!("CRD {name} is not yet established")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_is_written_only_by_the_definition_that_its_labels_name() {
        let definition = Object::new(json!({"metadata": {"name": "ours"}}));
        let why = |owned: &str, owner: &str| {
            let labels = json!({label::OWNED: owned, label::DEFINITION_NAME: owner});
            let crd = Object::new(json!({"metadata": {"labels": labels}}));
            conflict(&definition, &crd, |owner| owner != "gone").unwrap_or_default()
        };
        assert_eq!(why("true", "ours"), "");
        assert!(why("false", "ours").contains("not created from"));
        assert!(why("true", "rival").ends_with("belongs to ResourceGraphDefinition rival"));
        assert!(why("true", "gone").ends_with("=ours --overwrite"));
    }
}
