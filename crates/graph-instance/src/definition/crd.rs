//! The CRD that a definition generates.

use graph_compiler::{CrdComparison, CrdMetadata, compare_crds, compare_crds_conservatively};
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
        let exists = |owner: &str| !self.sources.definitions.indexed_keys(owner).is_empty();
        if let Some(why) = obstacle(definition, &live, exists) {
            return Ok(Installation::Refused(refusal(&live, &why)));
        }
        let compare =
            if self.compares_conservatively { compare_crds_conservatively } else { compare_crds };
        let (comparison, earlier) = (compare(&live, &desired), self.last_crd_metadata(definition));
        Ok(match decide(definition, &live, desired, &comparison, &earlier) {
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

fn refusal(crd: &Object, why: &str) -> String {
    format!("cannot update CRD {}: {why}", crd.name())
}

/// Why the CRD is not this definition's to write. `exists` takes a definition's name as a label.
fn obstacle(definition: &Object, crd: &Object, exists: impl Fn(&str) -> bool) -> Option<String> {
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

fn decide(
    definition: &Object,
    live: &Object,
    desired: Value,
    comparison: &CrdComparison,
    earlier: &CrdMetadata,
) -> Step {
    if !comparison.breaking.is_empty()
        && definition.annotation(annotation::ALLOW_BREAKING) != Some("true")
    {
        let changes: Vec<String> = comparison.breaking.iter().map(ToString::to_string).collect();
        let why = format!("breaking changes detected: {}", changes.join("; "));
        return Step::Refuse(refusal(live, &why));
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
