//! `DoComposite`: a group of resources rendered from a definition.

mod content;
pub mod expression;
mod loss;
mod publish;
mod render;
pub mod revision;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use operator_shell::Scope;
use reconcile_core::{
    driver::{self, Controller, Next, Reconciler},
    object::{DecodeError, Key, Object},
    status::Truth,
    watch::Change,
};
use serde_json::{Value, json};

use self::publish::Publication;
use crate::{
    api::{
        ChildStatus, CompositeStatus, DoComposite, DoCompositeDefinitionSpec, DoCompositeSpec,
        RevisionView, StatusView, UpdatePolicy, names, spec_of, status_of, view,
    },
    caches::naming_secret,
    changes::{after_start, same_spec, same_spec_and_annotations},
    children::{
        self,
        edit::{Child, failure, title},
    },
    conditions::holds,
    openapi,
    reason::{Reason, Result, Stop, StopExt},
    resource::ledger,
    shared::Shared,
    values,
};

const RETRY: Duration = Duration::from_mins(1);

type Pass = driver::Pass<Composites>;

pub struct Composites(Arc<Shared>);

pub fn controller(shared: &Arc<Shared>) -> Controller<Composites> {
    let (caches, handle) = (&shared.caches, &shared.composite_queue);
    let is_same = |old: &Object, new: &Object| {
        same_spec_and_annotations(old, new) && old.finalizers().eq(new.finalizers())
    };
    shared
        .controller("docomposite", Composites(Arc::clone(shared)), handle, Scope::Shard)
        .finalizer(names::CHILDREN_FINALIZER)
        .trigger(move |change| change.differs(is_same))
        .watches(&caches.resources, after_start(shared, parents))
        .watches(&caches.secrets, after_start(shared, writers_of_secret))
        .watches(&caches.definitions, after_start(shared, users_of_definition))
        .watches(&caches.revisions, after_start(shared, users_of_revision))
}

fn parents(shared: &Shared, child: &Change<'_>) -> Vec<Key> {
    let composites = &shared.caches.composites;
    let owners = child.versions().filter_map(|it| children::controller_of(&it));
    let ours = owners
        .filter(|(kind, key)| *kind == composites.kind().group_kind() && composites.contains(key));
    ours.map(|(_, key)| key).collect()
}

fn writers_of_secret(shared: &Shared, secret: &Change<'_>) -> Vec<Key> {
    let mut writers = naming_secret(&shared.caches.composites, secret.object());
    writers.retain(|it| it.namespace() == secret.object().namespace());
    writers
}

fn users_of_definition(shared: &Shared, change: &Change<'_>) -> Vec<Key> {
    let users = || shared.caches.composites.indexed_keys(change.object().name());
    if change.differs(same_spec) { users() } else { Vec::new() }
}

fn users_of_revision(shared: &Shared, change: &Change<'_>) -> Vec<Key> {
    shared.caches.composites.indexed_keys(view::<RevisionView<'_>>(change.object()).definition_name)
}

impl Reconciler for Composites {
    type Kind = DoComposite;
    type Status = CompositeStatus;
    type Reason = Reason;
    type State = ();

    async fn apply(&self, composite: DoComposite, pass: &mut Pass) -> Result<Next> {
        let (shared, spec) = (&*self.0, &composite.spec);
        let revision = revision::select(&shared.caches, pass.object(), spec).await?;
        let definition = revision::definition_in(&revision)?;
        let (revision, digest) = (revision.name(), revision::digest(&definition));
        let is_pinned = spec.revision_ref.is_some() || spec.update_policy == UpdatePolicy::Manual;
        let ties = content::due(pass.object(), revision, &digest, is_pinned)?;
        if !ties.is_empty() {
            pass.patch_metadata(json!({"annotations": ties})).await?;
        }
        let (composite, namespace) = (pass.object(), pass.object().namespace().unwrap_or_default());
        for child in shared.caches.labelled(namespace, &render::label_value(composite.name())) {
            children::reclaim(shared, pass, &shared.caches.resources, &child).await?;
        }
        let mut live = self.children_of(composite);
        let existing = self.existing_names(composite, &definition, &live).await?;
        let (mut wanted, publication) = plan(composite, spec, &definition, &existing)
            .map_err(|problem| Reason::RenderFailed.stop(problem))?;
        live.extend(self.unlabelled(pass, &live, &wanted).await?);
        for child in &mut wanted {
            child.revision = Some(revision.to_owned());
        }
        for child in wanted.iter().filter(|child| live.iter().any(|it| loss::is_retyped(it, child)))
        {
            loss::validate(shared, namespace, child).await?;
            loss::require_unreferenced(child, &wanted)?;
        }
        loss::require_approval(&shared.store, composite, (revision, &digest), &live, &wanted)
            .await?;

        let progress = self.converge(pass, &definition, &live, &wanted).await?;
        revision.clone_into(&mut pass.status.revision);
        let mut published = describe(pass, progress);
        if published.is_ok() {
            published = Box::pin(publication.publish(shared, pass)).await;
        }
        if published.as_ref().is_err_and(|stop| stop.is(Reason::ChildrenNotReady)) {
            Box::pin(publication.repair(shared, pass)).await?;
        }
        published.map(|()| Next::Done)
    }

    async fn clean_up(&self, pass: &mut Pass) -> Result {
        let live = self.children_of(pass.object());
        children::delete_all(&self.0, pass, &self.0.caches.resources, &live).await
    }

    async fn report(&self, pass: &mut Pass, stop: Option<&Stop>) {
        if stop.is_some_and(Stop::is_stalled) {
            pass.requeue_after(RETRY);
        }
        children::report(pass, stop);
    }

    fn read_status(object: &Object) -> Result<CompositeStatus, DecodeError> {
        Ok(status_of(object))
    }
}

/// The children as a pass left them.
#[derive(Default)]
struct Progress {
    children: Vec<ChildStatus>,
    /// Whether a child has yet to be deleted.
    replacing: bool,
    /// The reason and message of the first child that has turned down its spec.
    failure: Option<(String, String)>,
}

impl Composites {
    /// The children that a composite has, and those that it would have. It writes nothing.
    pub async fn foresee(
        shared: &Arc<Shared>,
        composite: &Object,
    ) -> Result<(Vec<Object>, Vec<Child>)> {
        let (this, spec) = (Self(Arc::clone(shared)), spec_of::<DoCompositeSpec>(composite)?);
        let definition = revision::peek(&shared.caches, composite).ok_or_else(|| {
            let message =
                format!("the definition {} or its pinned revision does not exist", spec.definition);
            Reason::DefinitionNotFound.stop(message)
        })?;
        let live = this.children_of(composite);
        let existing = this.existing_names(composite, &definition, &live).await?;
        let planned = plan(composite, &spec, &definition, &existing);
        Ok((live, planned.map_err(|problem| Reason::RenderFailed.stop(problem))?.0))
    }

    /// The label alone proves nothing: the composite must also be their controller.
    fn children_of(&self, composite: &Object) -> Vec<Object> {
        let label = render::label_value(composite.name());
        let controlled = self.0.caches.controlled_by(composite);
        controlled.filter(|child| child.label(names::COMPOSITE) == Some(&label)).collect()
    }

    /// The wanted children that have lost their labels. `kubectl replace` takes their owner too.
    async fn unlabelled(
        &self,
        pass: &Pass,
        live: &[Object],
        wanted: &[Child],
    ) -> Result<Vec<Object>> {
        let (resources, composite, mut found) =
            (&self.0.caches.resources, pass.object(), Vec::new());
        for child in wanted.iter().filter(|child| live.iter().all(|it| it.name() != child.name)) {
            let key = composite.sibling(&child.name);
            if let Some(stray) = resources.get(&key) {
                children::reclaim(&self.0, pass, resources, &stray).await?;
                found.extend(children::find(resources, composite, &child.name)?);
            }
        }
        Ok(found)
    }

    /// The children's names, by the template that each was last rendered from.
    async fn existing_names(
        &self,
        composite: &Object,
        definition: &DoCompositeDefinitionSpec,
        live: &[Object],
    ) -> Result<BTreeMap<String, String>> {
        // Of two with one label, the older is the original.
        let mut live = Vec::from_iter(live);
        live.sort_by_key(|child| Reverse(child.created()));
        let named = |child: &&Object| {
            Some((child.label(names::COMPOSITE_RESOURCE)?.to_owned(), child.name().to_owned()))
        };
        let mut existing: BTreeMap<_, _> = live.iter().filter_map(named).collect();
        // After a restore, a renamed template's child may be on its way out, or only in the store.
        let (title, label) = (title(composite), render::label_value(composite.name()));
        for template in definition.resources.iter().filter(|it| !it.renamed_from.is_empty()) {
            if existing.contains_key(&template.name)
                || existing.contains_key(&template.renamed_from)
            {
                continue;
            }
            for name in [&template.name, &template.renamed_from] {
                let key = composite.sibling(&render::child_name(composite.name(), name));
                let child = self.0.caches.resources.get(&key);
                if child.is_some_and(|it| {
                    it.label(names::COMPOSITE) == Some(&label) && !it.is_controlled_by(composite)
                }) || ledger::is_kept_for(&self.0.store, &key, &title).await?
                {
                    existing.insert(template.name.clone(), key.name().to_owned());
                    break;
                }
            }
        }
        Ok(existing)
    }

    /// Applies the children that are wanted, and deletes the others.
    async fn converge(
        &self,
        pass: &Pass,
        definition: &DoCompositeDefinitionSpec,
        live: &[Object],
        wanted: &[Child],
    ) -> Result<Progress> {
        let (resources, mut progress) = (&self.0.caches.resources, Progress::default());
        for (template, child) in definition.resources.iter().zip(wanted) {
            // One of another type must go before it is remade.
            let retyped = children::find(resources, pass.object(), &child.name)?
                .filter(|old| loss::is_retyped(old, child) && !old.is_terminating());
            let live = if let Some(old) = &retyped {
                self.remove(pass, old, "ReplacingChild", "its type changes").await?;
                old.clone()
            } else {
                children::apply(pass, resources, child).await?
            };
            let is_leaving = retyped.is_some() || live.is_terminating();
            progress.replacing |= is_leaving;
            progress.failure = progress.failure.or_else(|| failure(&live));
            progress.children.push(ChildStatus {
                name: template.name.clone(),
                resource_name: child.name.clone(),
                ready: !is_leaving && holds(&live, "Ready"),
                id: StatusView::of(&live).id.unwrap_or_default().to_owned(),
            });
        }
        // What takes a resource's place must work before the resource goes.
        let is_ready = progress.children.iter().all(|child| child.ready);
        for child in live.iter().filter(|child| wanted.iter().all(|it| it.name != child.name())) {
            if child.is_terminating() {
                progress.failure = progress.failure.or_else(|| failure(child));
            } else if is_ready || !loss::may_have_resource(&self.0.store, child).await? {
                self.remove(pass, child, "Pruned", "the definition no longer has it").await?;
            }
        }
        Ok(progress)
    }

    async fn remove(&self, pass: &Pass, child: &Object, reason: &str, why: &str) -> Result {
        pass.delete(&self.0.caches.resources.objects(), child).await?;
        let message = format!("deleted {}, as {why}", child.name());
        pass.events().note(pass.object(), reason, &message).await;
        Ok(())
    }
}

fn plan(
    composite: &Object,
    spec: &DoCompositeSpec,
    definition: &DoCompositeDefinitionSpec,
    existing: &BTreeMap<String, String>,
) -> Result<(Vec<Child>, Publication), String> {
    let params: Value = values::object_of(spec.parameters.as_ref())
        .ok_or("spec.parameters is not an object")?
        .into();
    if let Some(schema) = definition.api.as_ref().and_then(|api| api.parameters_schema.as_ref()) {
        openapi::validate(&schema.0, &params)?;
    }
    let (name, namespace) = (composite.name(), composite.namespace().unwrap_or_default());
    let scope = expression::Scope { name, namespace, params: &params };
    let children = render::render(&definition.resources, &scope, existing)?;
    let publication = Publication::of(definition, &scope, &children)?;
    Ok((children, publication))
}

fn describe(pass: &mut Pass, progress: Progress) -> Result {
    let (ready, all) =
        (progress.children.iter().filter(|child| child.ready).count(), progress.children.len());
    let (reason, message) = match &progress.failure {
        _ if ready == all => ("Available", "all resources are ready".to_owned()),
        Some((reason, message)) => (reason.as_str(), message.clone()),
        None if progress.replacing => {
            ("ReplacingChildren", "waiting for old resources to be deleted".to_owned())
        }
        None => ("ChildrenNotReady", format!("{ready} of {all} resources are ready")),
    };
    pass.conditions.set("Ready", (ready == all).into(), reason, &message);
    let applied = ("Synced".into(), "the definition is rendered and applied".into());
    let (truth, synced) = progress.failure.map_or((Truth::True, applied), |it| (Truth::False, it));
    pass.conditions.set("Synced", truth, &synced.0, &synced.1);
    pass.status.ready_resources = format!("{ready}/{all}");
    pass.status.resources = progress.children;
    pass.status.observed_generation = pass.object().generation().unwrap_or_default();
    if ready == all { Ok(()) } else { Err(Stop::Waiting(Reason::ChildrenNotReady, message)) }
}
