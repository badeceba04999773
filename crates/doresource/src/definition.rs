//! `DoCompositeDefinition`: its counts, and the typed API that it may serve.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::core::{DynamicObject, PartialObjectMeta};
use operator_shell::Scope;
use reconcile_core::{
    driver::{self, Controller, Handle, Next, Reconciler},
    object::{DecodeError, Key, Kind, Object},
    status::Truth,
    watch::Change,
};

use crate::{
    api::{
        ApiVersionStatus, CompositeApi, CompositeView, DefinitionStatus, DoCompositeDefinition,
        DoCompositeDefinitionSpec, count, names, spec_of, status_of, view,
    },
    changes::{after_start, recount, same_spec, same_spec_and_annotations, unlike_versions},
    conditions,
    reason::{Cause, Reason, Result, Stop, StopExt},
    shared::Shared,
    typed::{crd, registry::Source, serve},
};

const SERVED: &str = "APIServed";
/// Objects in namespaces that we do not watch go without our hearing of it.
const BACKSTOP: Duration = Duration::from_secs(30);

type Pass = driver::Pass<Definitions>;

pub struct Definitions(Arc<Shared>);

pub fn controller(shared: &Arc<Shared>, handle: &Handle) -> Controller<Definitions> {
    shared
        .controller(
            "docompositedefinition",
            Definitions(Arc::clone(shared)),
            handle,
            Scope::Cluster,
        )
        .finalizer_on_demand(names::TYPED_API_FINALIZER)
        .trigger(|change| change.differs(same_spec))
        .watches(&shared.caches.crds, after_start(shared, source_of))
        .on_change(&shared.caches.composites, recount(handle, after_start(shared, named_by)))
}

fn source_of(_: &Shared, crd: &Change<'_>) -> Option<Key> {
    let Source::Composite(definition) = Source::of(crd.object())? else { return None };
    Some(Key::new(None, &definition))
}

fn named_by(_: &Shared, composite: &Change<'_>) -> Vec<Key> {
    let named = |it: &Object| Key::new(None, view::<CompositeView<'_>>(it).definition);
    unlike_versions(composite, same_spec_and_annotations).iter().map(named).collect()
}

impl Reconciler for Definitions {
    type Kind = DoCompositeDefinition;
    type Status = DefinitionStatus;
    type Reason = Reason;
    type State = ();

    async fn apply(&self, definition: Self::Kind, pass: &mut Pass) -> Result<Next> {
        if let Some(api) = &definition.spec.api {
            self.serve(pass, &definition.spec, api).await.map_err(|stop| paced(pass, stop))?;
        }
        Ok(Next::Done)
    }

    async fn clean_up(&self, pass: &mut Pass) -> Result {
        let spec: DoCompositeDefinitionSpec = spec_of(pass.object())?;
        let Some(api) = &spec.api else { return Ok(()) };
        self.withdraw(pass, api).await.map_err(|stop| paced(pass, stop))
    }

    async fn report(&self, pass: &mut Pass, stop: Option<&Stop>) {
        match stop {
            Some(stop) if stop.is_conflict() => return pass.keep_status(),
            Some(stop) => {
                let Cause { reason, message } = Cause::of(stop);
                let is_blocked = reason == Reason::DeletionBlocked;
                let event = if is_blocked { "DeletionBlocked" } else { "TypedAPIFailed" };
                conditions::warn_once(pass, SERVED, event, &message);
                pass.conditions.set(SERVED, Truth::False, &reason.to_string(), &message);
            }
            None => {}
        }
        pass.status.composites =
            count(self.0.caches.composites.indexed_keys(pass.object().name()).len());
        pass.status.conditions = pass.conditions.current().to_vec();
        // An unused definition gets no status at all.
        if pass.status == status_of(pass.object()) {
            pass.keep_status();
        }
    }

    fn read_status(object: &Object) -> Result<DefinitionStatus, DecodeError> {
        Ok(status_of(object))
    }
}

/// What waits for objects or CRDs to go is looked at steadily, not with backoff.
fn paced(pass: &Pass, stop: Stop) -> Stop {
    match stop {
        Stop::Retry(reason, message) if reason != Reason::RequestFailed => {
            pass.requeue_after(BACKSTOP);
            Stop::Waiting(reason, message)
        }
        other => other,
    }
}

impl Definitions {
    async fn serve(
        &self,
        pass: &mut Pass,
        spec: &DoCompositeDefinitionSpec,
        api: &CompositeApi,
    ) -> Result {
        let (Shared { flags, shell, caches, typed, .. }, group) = (&*self.0, crd::group(api));
        if group != names::TYPED_GROUP
            && !flags.composite_api_groups.iter().any(|it| it.trim() == group)
        {
            let message = format!("the group {group} is not in the chart's compositeApiGroups");
            return Err(Reason::GroupNotAllowed.stop(message));
        }
        let wanted = crd::for_composite(pass.object().name(), spec, api)
            .map_err(|problem| Reason::InvalidSchema.stop(problem))?;
        // The server refuses the same schema every time.
        if pass.object().current_condition(SERVED).is_some_and(|it| it.reason == "InvalidSchema") {
            pass.conditions.keep(SERVED);
            return Ok(());
        }
        pass.add_finalizer().await?;
        serve::serve(&shell.client(), &caches.crds, &wanted).await?;

        // The CRD's watch brings us back once it is established.
        let Some(live) = caches.crds.get(&Key::of(&wanted)) else { return Ok(()) };
        if let Some(names) =
            live.find_condition("NamesAccepted").filter(|it| it.status == Truth::False)
        {
            return Err(Reason::CRDConflict.stop(names.message));
        }
        if let Some(served) = Kind::stored_by(&live).and_then(|kind| typed.get(&kind.to_string())) {
            served.cache.synced().await?;
            pass.status.api_versions = versions_in_use(api, served.cache.list(None));
            pass.conditions.set(
                SERVED,
                Truth::True,
                "Served",
                &format!("{} is served", crd::name(api)),
            );
        }
        Ok(())
    }

    /// Removes the CRD once it has no objects, since they would go with it.
    async fn withdraw(&self, pass: &Pass, api: &CompositeApi) -> Result {
        let (crds, definition) = (self.0.caches.crds.objects(), pass.object());
        let is_ours = |crd: &Object| {
            crd.label(names::MANAGED_BY) == Some(names::DOPLANE)
                && Source::of(crd) == Some(Source::Composite(definition.name().into()))
        };
        let live = crds.get_live(&Key::new(None, &crd::name(api))).await?;
        let Some(crd) = live.filter(|crd| is_ours(crd) && !crd.is_terminating()) else {
            return Ok(());
        };
        let objects = serve::count_objects(&self.0.shell.client(), &crd).await?;
        if objects > 0 {
            let message = format!("deletion waits for {objects} {} objects", api.kind);
            return Err(Reason::DeletionBlocked.stop(message));
        }
        crds.delete(&crd).await?;
        let message = format!("deleted the CRD {}", crd.name());
        pass.events().note(definition, "TypedAPIRemoved", &message).await;
        Ok(())
    }
}

/// How many objects were last written in each version, the current one first.
fn versions_in_use(
    api: &CompositeApi,
    objects: impl Iterator<Item = Object>,
) -> Vec<ApiVersionStatus> {
    let (current, prefix) = (crd::version(api), format!("{}/", crd::group(api)));
    let declared = api.deprecated_versions.iter().map(String::as_str).chain([current]);
    let mut counts: BTreeMap<_, _> = declared.map(|version| (version.to_owned(), 0)).collect();
    for object in objects {
        let meta = object.parse::<PartialObjectMeta<DynamicObject>>().ok();
        let writes = meta.iter().flat_map(|it| it.metadata.managed_fields.iter().flatten());
        let newest = writes.filter(|it| it.subresource.is_none()).rev().max_by_key(|it| &it.time);
        let version = newest.and_then(|it| it.api_version.as_ref()?.strip_prefix(&prefix));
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
