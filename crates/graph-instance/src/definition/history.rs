//! A definition's GraphRevisions.

use std::collections::BTreeSet;

use graph_compiler::{DefinitionSpec, revision_name};
use kube::Resource;
use reconcile_core::{
    history::Retention,
    object::{ApiError, Object},
    pace::Priority,
};
use serde_json::{Value, json};

use crate::{
    api::{DefinitionStatus, GraphRevision},
    compiler::parse,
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
) -> Result<i64, ApiError> {
    let revisions = sources.revisions_of(definition.name());
    let hash_of = |holder| parse::<DefinitionSpec>(holder).ok().map(|spec| spec.hash());
    let hash = hash_of(definition);
    // The snapshot is hashed afresh: its label may come from another release, or be missing.
    if let Some(newest) = newest_revision(definition, &revisions).filter(|it| hash_of(it) == hash) {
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

/// Whether there are more revisions than `retention` keeps, unless they are in use.
pub fn is_long(sources: &Sources, name: &str, retention: &Retention) -> bool {
    !retention.expired(&live_revisions(sources, name), |_| None, |_| false).is_empty()
}

pub async fn trim(
    sources: &Sources,
    metrics: &Metrics,
    name: &str,
    retention: &Retention,
    in_use: &BTreeSet<i64>,
) -> Result<(), ApiError> {
    let revisions = live_revisions(sources, name);
    for expired in
        retention.expired(&revisions, |_| None, |it| in_use.contains(&revision_number(it)))
    {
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
