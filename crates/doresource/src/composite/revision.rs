//! Snapshots of a definition, and which of them a composite uses.

use std::{cmp::Reverse, collections::HashSet};

use reconcile_core::{
    history::Retention,
    object::{Key, Object},
};
use serde_json::{Value, json};

use crate::{
    api::{
        CompositeView, DeletionPolicy, DoCompositeDefinitionRevisionSpec,
        DoCompositeDefinitionSpec, DoCompositeSpec, RevisionView, StatusView, UpdatePolicy, names,
        spec_of, view,
    },
    caches::Caches,
    openapi,
    reason::{Reason, Result, Stop},
    values::{go_json, short_hash},
};

const HISTORY: Retention = Retention::newest(10);

/// The revision to render: the one pinned, else the one in use under `Manual`, else the newest.
pub async fn select(caches: &Caches, composite: &Object, spec: &DoCompositeSpec) -> Result<Object> {
    let name = &spec.definition;
    let Some(definition) = caches.definitions.get(&Key::new(None, name)) else {
        let message = format!("DoCompositeDefinition {name} does not exist");
        return Err(Reason::DefinitionNotFound.stop(message));
    };
    let newest = newest(caches, &definition).await?;
    let Some(pinned) = pinned(composite, spec) else { return Ok(newest) };
    match caches.revisions.get(&Key::new(None, pinned)) {
        Some(revision) if view::<RevisionView<'_>>(&revision).definition_name == name => {
            Ok(revision)
        }
        Some(_) => {
            Err(Reason::RevisionInvalid.stop(format!("{pinned} is not a revision of {name}")))
        }
        None => Err(Reason::RevisionNotFound.stop(format!("the revision {pinned} does not exist"))),
    }
}

pub fn definition_in(revision: &Object) -> Result<DoCompositeDefinitionSpec> {
    Ok(spec_of::<DoCompositeDefinitionRevisionSpec>(revision)?.definition)
}

fn pinned<'a>(composite: &'a Object, spec: &'a DoCompositeSpec) -> Option<&'a str> {
    let is_manual = spec.update_policy == UpdatePolicy::Manual;
    let in_use = StatusView::of(composite).revision.filter(|_| is_manual);
    spec.revision_ref.as_ref().map(|pin| pin.name.as_str()).or(in_use)
}

/// What the composite would render, if that can be read. It makes no revision.
pub fn peek(caches: &Caches, composite: &Object) -> Option<DoCompositeDefinitionSpec> {
    let spec: DoCompositeSpec = spec_of(composite).ok()?;
    match pinned(composite, &spec) {
        Some(pinned) => definition_in(&caches.revisions.get(&Key::new(None, pinned))?).ok(),
        None => spec_of(&caches.definitions.get(&Key::new(None, &spec.definition))?).ok(),
    }
}

/// Whether `parent` is a composite whose template for `child` says `Orphan`.
pub fn orphans(caches: &Caches, parent: &Object, child: &Object) -> bool {
    let Some(label) = child.label(names::COMPOSITE_RESOURCE) else { return false };
    let definition = peek(caches, parent).filter(|_| parent.kind_name() == names::COMPOSITE_KIND);
    definition.iter().flat_map(|it| &it.resources).any(|it| {
        (it.name == label || it.renamed_from == label)
            && it.deletion_policy == Some(DeletionPolicy::Orphan)
    })
}

pub fn digest(definition: &DoCompositeDefinitionSpec) -> String {
    short_hash(go_json::to_string(&json!(definition.resources)), 16)
}

/// The revision that equals the definition, made if the newest does not.
async fn newest(caches: &Caches, definition: &Object) -> Result<Object> {
    let revisions = &caches.revisions;
    let mut history: Vec<_> = revisions.indexed(definition.name()).collect();
    let number = |revision: &Object| view::<RevisionView<'_>>(revision).revision;
    history.sort_by_key(|revision| Reverse(number(revision)));
    let wanted: DoCompositeDefinitionSpec = spec_of(definition)?;
    if let Some(newest) = history.first()
        && comparable(definition_in(newest)?) == comparable(wanted.clone())
    {
        return Ok(newest.clone());
    }
    // A stale definition would be snapshotted after its successor, and roll composites back.
    let live = caches.definitions.objects().get_live(&definition.key()).await?;
    let version = |it: &Object| (it.uid().to_owned(), it.generation());
    if live.as_ref().map(version) != Some(version(definition)) {
        return Err(Stop::Superseded);
    }
    let next = history.first().map_or(0, number).saturating_add(1);
    let revision = json!({
        "apiVersion": revisions.kind().api_version(),
        "kind": revisions.kind().name(),
        "metadata": {"name": format!("{}-v{next}", definition.name()), "ownerReferences": [definition.controller_reference()]},
        "spec": {"definitionName": definition.name(), "revision": next, "definition": wanted},
    });
    let created = revisions.objects().create(&revision).await?;
    history.insert(0, created.clone());
    if let Err(error) = prune(caches, &history).await {
        tracing::warn!(%error, "old revisions are kept until the next is made");
    }
    Ok(created)
}

async fn prune(caches: &Caches, history: &[Object]) -> Result {
    if HISTORY.expired(history, |_| None, |_| false).is_empty() {
        return Ok(());
    }
    // Other shards' composites count too, so this cannot come from the cache.
    let composites = caches.composites.objects().list_live(None, "").await?;
    let pin = |it| view::<CompositeView<'_>>(it).revision_ref.map(|pin| pin.name);
    let pins =
        composites.iter().flat_map(|it| [pin(it), StatusView::of(it).revision.map(Into::into)]);
    let in_use: HashSet<String> = pins.flatten().collect();
    for expired in HISTORY.expired(history, |_| None, |revision| in_use.contains(revision.name())) {
        caches.revisions.objects().delete(expired).await?;
    }
    Ok(())
}

fn comparable(mut definition: DoCompositeDefinitionSpec) -> Value {
    if let Some(schema) = definition.api.as_mut().and_then(|api| api.parameters_schema.as_mut()) {
        schema.0 = openapi::canonical(&schema.0);
    }
    json!(definition)
}
