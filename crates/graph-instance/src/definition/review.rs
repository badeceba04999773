//! Whether a definition may change its CRD. No I/O.

use graph_compiler::{
    BreakingChange, BreakingKind, CrdComparison, DefinitionSpec, Strategy, compare_crds,
    compare_crds_conservatively,
};
use reconcile_core::object::Object;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    compiler::parse,
    names::{annotation, label, label_value},
    rollout::{Marks, Policy},
    sources::revision_number,
};

/// Why a definition may not have the CRD that it asks for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The CRD is not this definition's to write.
    #[error("{0}")]
    Foreign(String),
    /// The change could lose or invalidate what instances have stored.
    #[error("breaking changes detected: {}", .0.join("; "))]
    Breaking(Vec<String>),
    /// It drops a version that is still needed.
    #[error("{0}")]
    VersionNeeded(String),
}

/// A change that a definition asks of its CRD.
#[derive(Debug)]
pub struct Review<'a> {
    definition: &'a Object,
    /// Newest first.
    revisions: &'a [Object],
    live: &'a Object,
    comparison: CrdComparison,
}

impl<'a> Review<'a> {
    /// From `live` to `desired`. `conservatively` is the gate `ConservativeCRDComparison`.
    pub fn new(
        definition: &'a Object,
        revisions: &'a [Object],
        (live, desired): (&'a Object, &Value),
        conservatively: bool,
    ) -> Self {
        let compare = if conservatively { compare_crds_conservatively } else { compare_crds };
        Self { definition, revisions, live, comparison: compare(live, desired) }
    }

    /// Whether the CRD needs a write.
    pub fn is_change(&self) -> bool {
        self.comparison.changed
    }

    /// Whether it drops a version, so that the [verdict](Self::verdict) needs the instances.
    pub fn drops_versions(&self) -> bool {
        self.dropped().next().is_some()
    }

    /// `exists` says whether a definition exists, given its name as a label has it.
    ///
    /// # Errors
    /// If the change is refused.
    pub fn verdict(
        &self,
        exists: impl Fn(&str) -> bool,
        instances: &[Object],
    ) -> Result<(), Refusal> {
        if let Some(why) = conflict(self.definition, self.live, exists) {
            return Err(Refusal::Foreign(why));
        }
        if let Some(why) = self.dropped().find_map(|version| self.need_for(version, instances)) {
            return Err(Refusal::VersionNeeded(why));
        }
        let breaking = self.breaking();
        let is_allowed = self.definition.annotation(annotation::ALLOW_BREAKING) == Some("true");
        if breaking.is_empty() || is_allowed { Ok(()) } else { Err(Refusal::Breaking(breaking)) }
    }

    fn breaking(&self) -> Vec<String> {
        let is_needed =
            !self.comparison.breaking.is_empty() || !self.comparison.changed_defaults.is_empty();
        let Some(spec) = is_needed.then(|| parse::<DefinitionSpec>(self.definition).ok()).flatten()
        else {
            return Vec::new();
        };
        // Undoing a rollout takes back the status fields that it added, and loses nobody's input.
        let is_undo =
            self.revisions.iter().filter_map(|it| parse::<DefinitionSpec>(it).ok()).skip(1).any(
                |old| {
                    (&old.schema.status, &old.resources) == (&spec.schema.status, &spec.resources)
                },
            );
        let counts = |change: &&BreakingChange| {
            !(matches!(change.kind, BreakingKind::VersionRemoved(_))
                || (is_undo && change.field.starts_with("status")))
        };
        let mut all: Vec<String> =
            self.comparison.breaking.iter().filter(counts).map(ToString::to_string).collect();
        if spec.rollout.is_some_and(|rollout| rollout.strategy != Strategy::Latest) {
            let why = "the default changes, also for instances that stay on their revision";
            all.extend(
                self.comparison.changed_defaults.iter().map(|field| format!("{field}: {why}")),
            );
        }
        all
    }

    fn dropped(&self) -> impl Iterator<Item = &str> {
        self.comparison.breaking.iter().filter_map(|change| match &change.kind {
            BreakingKind::VersionRemoved(version) => Some(version.as_str()),
            _ => None,
        })
    }

    fn need_for(&self, version: &str, instances: &[Object]) -> Option<String> {
        if stored_versions(self.live).iter().any(|stored| stored == version) {
            return Some(format!(
                "instances may still be stored as {version}. Keep it in previousVersions until they are migrated"
            ));
        }
        let policy = Policy::of(self.definition, self.revisions)?;
        let has_it = |it: &&Object| {
            parse::<DefinitionSpec>(it).is_ok_and(|spec| spec.schema.api_version == version)
        };
        let numbers: Vec<i64> = self.revisions.iter().filter(has_it).map(revision_number).collect();
        instances.iter().find_map(|instance| {
            let number =
                policy.choose(&Marks::of(instance)).ok().filter(|it| numbers.contains(it))?;
            Some(format!(
                "{instance} runs revision {number}, which is of version {version}. Move it first"
            ))
        })
    }
}

pub fn stored_versions(crd: &Object) -> Vec<String> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct View {
        stored_versions: Vec<String>,
    }
    crd.status::<View>().unwrap_or_default().stored_versions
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

#[cfg(test)]
mod tests {
    use serde_json::json;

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
