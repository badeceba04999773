//! A definition's GraphRevisions.

use graph_compiler::revision_name;
use kube::Resource;
use reconcile_core::{
    history::Retention,
    object::{ApiError, Object},
    pace::Priority,
};
use serde_json::{Value, json};

use crate::{
    api::{DefinitionStatus, GraphRevision},
    compiler::{self, Program},
    metrics::Metrics,
    names::{FINALIZER, VERSION, label, label_value},
    revision::VERIFIED,
    sources::{Sources, newest_revision, revision_number},
};

/// Makes sure that the newest revision matches the definition, and returns its number.
pub async fn issue(
    sources: &Sources,
    metrics: &Metrics,
    definition: &Object,
    program: &Program,
) -> Result<i64, ApiError> {
    let revisions = sources.revisions_of(definition.name());
    let hash = program.spec.hash();
    // The snapshot is hashed afresh: its label may come from another release, or be missing.
    let matches = |it: &&Object| compiler::parse(it).is_ok_and(|spec| spec.hash() == hash);
    if let Some(newest) = newest_revision(definition, &revisions).filter(matches) {
        return Ok(revision_number(newest));
    }
    let last_issued = DefinitionStatus::stored(definition).last_issued_revision.unwrap_or_default();
    let number = revisions.first().map_or(0, revision_number).max(last_issued).saturating_add(1);
    let manifest = json!({
        "apiVersion": GraphRevision::api_version(&()),
        "kind": GraphRevision::kind(&()),
        "metadata": {
            "name": revision_name(definition.name(), number),
            "labels": {
                label::OWNED: "true",
                label::VERSION: VERSION,
                label::DEFINITION_NAME: label_value(definition.name()),
                label::REVISION_HASH: hash,
            },
            "finalizers": [FINALIZER],
            "ownerReferences": [definition.controller_reference()],
        },
        "spec": {
            "revision": number,
            "snapshot": {
                "name": definition.name(),
                "generation": definition.generation(),
                "spec": definition.spec::<Value>().unwrap_or_default(),
            },
        },
    });
    // The name is deterministic, so a stale cache gives a conflict and not a duplicate.
    sources.revisions.objects().create(&manifest).await?;
    metrics.revision_issued(revisions.is_empty());
    Ok(number)
}

/// Claims the revisions of an earlier definition of the same name.
pub async fn adopt(sources: &Sources, definition: &Object) -> Result<(), ApiError> {
    for revision in live_revisions(sources, definition.name()) {
        if !revision.is_controlled_by(definition) {
            let patch =
                json!({"metadata": {"ownerReferences": [definition.controller_reference()]}});
            sources.revisions.objects().update(&revision, patch).await?;
        }
    }
    Ok(())
}

pub async fn trim(
    sources: &Sources,
    metrics: &Metrics,
    name: &str,
    retention: &Retention,
) -> Result<(), ApiError> {
    let revisions = live_revisions(sources, name);
    for expired in retention.expired(&revisions, |_| None, |_| false) {
        sources.revisions.objects().delete(expired).await?;
        metrics.revision_collected();
    }
    Ok(())
}

/// Asks for a pass over each revision that is not yet known to compile.
pub fn verify(sources: &Sources, name: &str) {
    for revision in live_revisions(sources, name).iter().filter(|it| !it.is_true(VERIFIED)) {
        sources.revision_handle.wake(revision.key(), Priority::Fresh);
    }
}

fn live_revisions(sources: &Sources, name: &str) -> Vec<Object> {
    sources.revisions_of(name).into_iter().filter(|r| !r.is_terminating()).collect()
}
