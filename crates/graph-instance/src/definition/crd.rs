//! The CRD that a definition generates.

use graph_compiler::{CrdMetadata, compare_crds};
use reconcile_core::object::{ApiError, Key, Object};
use serde_json::{Value, json};

use super::Definitions;
use crate::{
    compiler::{self, Program},
    names::{VERSION, annotation, label, label_value, version_for},
    sources::declares,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Installation {
    Established,
    /// Written, and the server has yet to answer.
    Pending,
    Refused(String),
}

#[derive(Debug, PartialEq)]
enum Step {
    Keep,
    Patch(Value),
    Refuse(String),
}

impl Definitions {
    pub(super) async fn install_crd(
        &self,
        definition: &Object,
        program: &Program,
    ) -> Result<Installation, ApiError> {
        // Found by label, so that a CRD keeps the plural that it was given.
        let ours = self
            .sources
            .crds_of(definition.name())
            .into_iter()
            .find(|crd| declares(definition, crd));
        let plural = ours.as_ref().and_then(|crd| crd["spec"]["names"]["plural"].as_str());
        let mut desired = program.graph.crd(plural);
        let live = match ours {
            Some(ours) => Some(ours),
            None => self.crds.get_live(&Key::of(&desired)).await?,
        };
        let labels = &mut desired["metadata"]["labels"];
        labels[label::OWNED] = "true".into();
        labels[label::VERSION] = live.as_ref().map_or(VERSION, version_for).into();
        labels[label::DEFINITION_ID] = definition.uid().into();
        labels[label::DEFINITION_NAME] = label_value(definition.name()).into();

        let Some(live) = live else { return Ok(progress(&self.crds.create(&desired).await?)) };
        Ok(match decide(definition, &live, desired, &self.last_crd_metadata(definition)) {
            Step::Keep => progress(&live),
            Step::Patch(patch) => progress(&self.crds.update(&live, patch).await?),
            Step::Refuse(why) => Installation::Refused(why),
        })
    }

    /// The labels and annotations that the definition last asked for, which tell ours from others'.
    fn last_crd_metadata(&self, definition: &Object) -> CrdMetadata {
        let revisions = self.sources.revisions_of(definition.name());
        let spec = revisions.first().map(|r| compiler::parse(r, &r["spec"]["snapshot"]["spec"]));
        spec.and_then(|spec| spec.ok()?.schema.metadata).unwrap_or_default()
    }
}

fn decide(definition: &Object, live: &Object, desired: Value, earlier: &CrdMetadata) -> Step {
    let refuse = |why: String| Step::Refuse(format!("cannot update CRD {}: {why}", live.name()));
    match live.label(label::DEFINITION_NAME).filter(|_| live.label(label::OWNED) == Some("true")) {
        None => return refuse("it was not created from a ResourceGraphDefinition".to_owned()),
        Some(owner) if owner != label_value(definition.name()) => {
            return refuse(format!("it belongs to ResourceGraphDefinition {owner}"));
        }
        Some(_) if live.is_terminating() => return refuse("it is being deleted".to_owned()),
        Some(_) => {}
    }
    let comparison = compare_crds(live, &desired);
    if !comparison.breaking.is_empty()
        && definition.annotation(annotation::ALLOW_BREAKING) != Some("true")
    {
        let changes: Vec<String> = comparison.breaking.iter().map(ToString::to_string).collect();
        return refuse(format!("breaking changes detected: {}", changes.join("; ")));
    }

    let mut patch = desired;
    let mut changed = comparison.changed;
    for (field, keys) in [("labels", &earlier.labels), ("annotations", &earlier.annotations)] {
        for key in keys.keys() {
            if patch["metadata"][field][key].is_null() && !live["metadata"][field][key].is_null() {
                patch["metadata"][field][key] = Value::Null;
                changed = true;
            }
        }
    }
    // A merge patch removes only what it names.
    for field in ["shortNames", "categories"] {
        patch["spec"]["names"][field] = patch["spec"]["names"][field].take();
    }
    if changed {
        Step::Patch(json!({"metadata": patch["metadata"], "spec": patch["spec"]}))
    } else {
        Step::Keep
    }
}

fn progress(crd: &Object) -> Installation {
    let refusal = crd.condition("NamesAccepted");
    if refusal["status"] == "False" {
        let why = refusal["message"].as_str().unwrap_or_default();
        Installation::Refused(format!("the names of CRD {} were not accepted: {why}", crd.name()))
    } else if crd.condition("Established")["status"] == "True" {
        Installation::Established
    } else {
        Installation::Pending
    }
}
