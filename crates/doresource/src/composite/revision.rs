//! Snapshots of a definition, and which of them a composite uses.

use std::{cmp::Reverse, collections::HashSet};

use reconcile_core::{
    history::Retention,
    object::{Key, Object},
};
use serde_json::{Value, json};

use crate::{
    api::{
        DoCompositeDefinitionRevisionSpec, DoCompositeDefinitionSpec, DoCompositeSpec, UpdatePolicy,
    },
    context::{Context, spec_of},
    fault::{Fault, Reason},
    openapi,
    values::{go_json, short_hash},
};

const HISTORY: Retention = Retention::newest(10);

/// The revision to render: the one pinned, else the one in use under `Manual`, else the newest.
pub async fn select(
    context: &Context,
    composite: &Object,
    spec: &DoCompositeSpec,
) -> Result<Object, Fault> {
    let definition = context.watches.definitions.get(&Key::new(None, &spec.definition));
    let missing = || {
        Reason::DefinitionNotFound
            .because(format!("DoCompositeDefinition {} does not exist", spec.definition))
    };
    let newest = newest(context, &definition.ok_or_else(missing)?).await?;
    let Some(pinned) = pinned(composite, spec) else { return Ok(newest) };
    match context.watches.revisions.get(&Key::new(None, pinned)) {
        Some(revision) if revision["spec"]["definitionName"] == spec.definition => Ok(revision),
        Some(_) => Err(Reason::RevisionInvalid
            .because(format!("{pinned} is not a revision of {}", spec.definition))),
        None => {
            Err(Reason::RevisionNotFound.because(format!("the revision {pinned} does not exist")))
        }
    }
}

fn pinned<'a>(composite: &'a Object, spec: &'a DoCompositeSpec) -> Option<&'a str> {
    let in_use = composite["status"]["revision"]
        .as_str()
        .filter(|_| spec.update_policy == UpdatePolicy::Manual);
    spec.revision_ref.as_ref().map(|pin| pin.name.as_str()).or(in_use)
}

/// What the composite would render, if that can be read. It makes no revision.
pub fn peek(context: &Context, composite: &Object) -> Option<DoCompositeDefinitionSpec> {
    let spec: DoCompositeSpec = spec_of(composite).ok()?;
    if let Some(pinned) = pinned(composite, &spec) {
        let revision = context.watches.revisions.get(&Key::new(None, pinned))?;
        return Some(spec_of::<DoCompositeDefinitionRevisionSpec>(&revision).ok()?.definition);
    }
    spec_of(&context.watches.definitions.get(&Key::new(None, &spec.definition))?).ok()
}

pub fn digest(definition: &DoCompositeDefinitionSpec) -> String {
    short_hash(go_json::to_string(&comparable(definition)["resources"]), 16)
}

/// The revision that equals the definition, made if the newest does not.
async fn newest(context: &Context, definition: &Object) -> Result<Object, Fault> {
    let revisions = &context.watches.revisions;
    let mut history: Vec<_> = revisions.indexed(definition.name()).collect();
    let number = |revision: &Object| revision["spec"]["revision"].as_i64().unwrap_or_default();
    history.sort_by_key(|revision| Reverse(number(revision)));
    let wanted: DoCompositeDefinitionSpec = spec_of(definition)?;
    if let Some(newest) = history.first()
        && comparable(&spec_of::<DoCompositeDefinitionRevisionSpec>(newest)?.definition)
            == comparable(&wanted)
    {
        return Ok(newest.clone());
    }
    // A stale definition would be snapshotted after its successor, and roll composites back.
    let live = context.watches.definitions.objects().get_live(&definition.key()).await?;
    if live.is_none_or(|live| {
        (live.uid(), live.generation()) != (definition.uid(), definition.generation())
    }) {
        return Err(Reason::Conflict.because("the definition has just changed"));
    }
    let next = history.first().map_or(0, number).saturating_add(1);
    let revision = json!({
        "apiVersion": definition["apiVersion"],
        "kind": revisions.kind().name(),
        "metadata": {"name": format!("{}-v{next}", definition.name()), "ownerReferences": [definition.controller_reference()]},
        "spec": {"definitionName": definition.name(), "revision": next, "definition": wanted},
    });
    let created = revisions.objects().create(&revision).await?;
    history.insert(0, created.clone());
    if let Err(error) = prune(context, &history).await {
        tracing::warn!(%error, "old revisions are kept until the next is made");
    }
    Ok(created)
}

async fn prune(context: &Context, history: &[Object]) -> Result<(), Fault> {
    if HISTORY.expired(history, |_| None, |_| false).is_empty() {
        return Ok(());
    }
    // Other shards' composites count too, so this cannot come from the cache.
    let composites = context.watches.composites.objects().list_live(None, "").await?;
    let pins = composites
        .iter()
        .flat_map(|c| [&c["spec"]["revisionRef"]["name"], &c["status"]["revision"]]);
    let in_use: HashSet<_> = pins.filter_map(Value::as_str).collect();
    for expired in HISTORY.expired(history, |_| None, |revision| in_use.contains(revision.name())) {
        context.watches.revisions.objects().delete(expired).await?;
    }
    Ok(())
}

fn comparable(definition: &DoCompositeDefinitionSpec) -> Value {
    let mut value = json!(definition);
    if let Some(schema) = value.pointer_mut("/api/parametersSchema") {
        *schema = openapi::canonical(schema);
    }
    value
}
