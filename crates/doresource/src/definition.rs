//! `DoCompositeDefinition`: its counts, and the typed API that it may serve.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use operator_shell::Next;
use reconcile_core::{
    finalize,
    object::{Key, Object},
    status::{Conditions, Truth},
};

use crate::{
    api::{ApiVersionStatus, CompositeApi, DefinitionStatus, DoCompositeDefinitionSpec, names},
    context::{self, Context, count, spec_of, status_of},
    fault::{Fault, Reason},
    typed::{self, Source, crd},
};

pub const CONTROLLER: &str = "docompositedefinition";
const SERVED: &str = "APIServed";
/// Objects in namespaces that we do not watch go without our hearing of it.
const BACKSTOP: Duration = Duration::from_secs(30);

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Fault> {
    let definitions = &context.watches.definitions;
    let Some(definition) = definitions.get(&key) else { return Ok(Next::Done) };
    let mut status: DefinitionStatus = status_of(&definition);
    let mut conditions = Conditions::of(&definition);
    status.composites = count(context.watches.composites.indexed_keys(key.name()).len());

    let outcome = match spec_of::<DoCompositeDefinitionSpec>(&definition) {
        Ok(spec) if definition.is_terminating() => {
            match withdraw(&context, &definition, spec.api.as_ref()).await {
                Ok(()) => return Ok(Next::Done),
                Err(fault) => Err(fault),
            }
        }
        Ok(spec) => match &spec.api {
            Some(api) => {
                serve(&context, &definition, &spec, api, &mut status, &mut conditions).await
            }
            None => Ok(()),
        },
        Err(fault) => Err(fault),
    };
    let next = match outcome {
        Ok(()) => Ok(Next::Done),
        Err(fault) if fault.reason == Reason::Conflict => return Err(fault),
        Err(fault) => {
            if conditions.previous(SERVED).is_none_or(|known| known.message != fault.message) {
                let event = if fault.reason == Reason::DeletionBlocked {
                    "DeletionBlocked"
                } else {
                    "TypedAPIFailed"
                };
                context.events.warn(&definition, event, &fault.message).await;
            }
            conditions.set(SERVED, Truth::False, &fault.reason.to_string(), &fault.message);
            match fault.reason {
                Reason::RequestFailed => Err(fault),
                reason if reason.is_retried() => Ok(Next::RequeueAfter(BACKSTOP)),
                _ => Ok(Next::Done),
            }
        }
    };
    status.conditions = conditions.into_vec();
    if status != status_of(&definition) {
        context.report(CONTROLLER, definitions, &definition, &status).await?;
    }
    next
}

async fn serve(
    context: &Context,
    definition: &Object,
    spec: &DoCompositeDefinitionSpec,
    api: &CompositeApi,
    status: &mut DefinitionStatus,
    conditions: &mut Conditions,
) -> Result<(), Fault> {
    let group = crd::group(api);
    if group != names::TYPED_GROUP
        && !context.flags.composite_api_groups.iter().any(|allowed| allowed.trim() == group)
    {
        return Err(Reason::GroupNotAllowed
            .because(format!("the group {group} is not in the chart's compositeApiGroups")));
    }
    let wanted = crd::for_composite(definition.name(), spec, api)
        .map_err(|problem| Reason::InvalidSchema.because(problem))?;
    // The server refuses the same schema every time.
    let last = definition.condition(SERVED);
    if last["reason"] == "InvalidSchema"
        && last["observedGeneration"].as_i64() == definition.generation()
    {
        conditions.keep(SERVED);
        return Ok(());
    }
    if finalize::add(&context.watches.definitions.objects(), definition, names::TYPED_API_FINALIZER)
        .await?
        .is_none()
    {
        return Err(Reason::Conflict.because("the definition is being deleted"));
    }
    typed::serve(context, &wanted).await?;

    let live = context.watches.crds.get(&Key::of(&wanted));
    if let Some(refusal) = live
        .as_ref()
        .map(|live| live.condition("NamesAccepted"))
        .filter(|names| names["status"] == "False")
    {
        return Err(Reason::CRDConflict.because(refusal["message"].as_str().unwrap_or_default()));
    }
    // The CRD's watch brings us back once it is established.
    let Some(served) =
        live.and_then(|live| context.typed.get(&typed::storage_kind(&live).group_kind()))
    else {
        return Ok(());
    };
    served.cache.synced().await?;
    status.api_versions = versions_in_use(api, served.cache.list(None));
    conditions.set(SERVED, Truth::True, "Served", &format!("{} is served", crd::name(api)));
    Ok(())
}

/// Removes the CRD once it has no objects, since they would go with it, and then the finalizer.
async fn withdraw(
    context: &Context,
    definition: &Object,
    api: Option<&CompositeApi>,
) -> Result<(), Fault> {
    if !definition.has_finalizer(names::TYPED_API_FINALIZER) {
        return Ok(());
    }
    context::confirm_deletion(&context.watches.definitions, definition).await?;
    let crds = &context.watches.crds.objects();
    let is_ours = |crd: &Object| {
        crd.label(names::MANAGED_BY) == Some(names::DOPLANE)
            && Source::of(crd) == Some(Source::Composite(definition.name().into()))
    };
    if let Some(api) = api
        && let Some(crd) = crds
            .get_live(&Key::new(None, &crd::name(api)))
            .await?
            .filter(|crd| is_ours(crd) && !crd.is_terminating())
    {
        let objects = typed::count_objects(context, &crd).await?;
        if objects > 0 {
            return Err(Reason::DeletionBlocked
                .because(format!("deletion waits for {objects} {} objects", api.kind)));
        }
        crds.delete(&crd).await?;
        context
            .events
            .note(definition, "TypedAPIRemoved", &format!("deleted the CRD {}", crd.name()))
            .await;
    }
    Ok(finalize::remove(
        &context.watches.definitions.objects(),
        definition,
        names::TYPED_API_FINALIZER,
    )
    .await?)
}

/// How many objects were last written in each version, the current one first.
fn versions_in_use(
    api: &CompositeApi,
    objects: impl Iterator<Item = Object>,
) -> Vec<ApiVersionStatus> {
    let (current, prefix) = (crd::version(api), format!("{}/", crd::group(api)));
    let mut counts: BTreeMap<String, usize> = api
        .deprecated_versions
        .iter()
        .map(String::as_str)
        .chain([current])
        .map(|v| (v.to_owned(), 0))
        .collect();
    for object in objects {
        let writes = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let newest = writes
            .filter(|write| write["subresource"].is_null())
            .rev()
            .max_by_key(|write| write["time"].as_str());
        let version = newest.and_then(|write| write["apiVersion"].as_str()?.strip_prefix(&prefix));
        *counts.entry(version.unwrap_or(current).to_owned()).or_default() += 1;
    }
    let status = |(name, objects)| ApiVersionStatus {
        deprecated: api.deprecated_versions.contains(&name),
        name,
        objects: count(objects),
    };
    let mut versions: Vec<_> = counts.into_iter().map(status).collect();
    versions.sort_by_key(|version| version.name != current);
    versions
}
