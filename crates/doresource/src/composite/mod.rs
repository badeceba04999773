//! `DoComposite`: a group of resources rendered from a definition.

mod content;
pub mod expression;
mod loss;
mod render;
mod revision;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use operator_shell::Next;
use reconcile_core::{
    object::{Key, Object},
    status::{Conditions, Truth},
};
use serde_json::{Value, json};

use self::expression::Scope;
pub use self::loss::names_revision;
use crate::{
    api::{
        ChildStatus, CompositeStatus, DeletionPolicy, DoCompositeDefinitionRevisionSpec,
        DoCompositeDefinitionSpec, DoCompositeSpec, UpdatePolicy, names,
    },
    children::{self, Child},
    context::{Context, holds, spec_of, status_of},
    fault::{Fault, Reason},
    openapi, resource, values,
};

pub const CONTROLLER: &str = "docomposite";
const RETRY: Duration = Duration::from_mins(1);

/// The children as a pass left them.
struct Progress {
    revision: String,
    children: Vec<ChildStatus>,
    /// Whether a child has yet to be deleted.
    replacing: bool,
    /// The reason and message of the first child that has turned down its spec.
    failure: Option<(String, String)>,
}

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Fault> {
    let composites = &context.watches.composites;
    let Some(composite) = context.ours(composites, &key) else { return Ok(Next::Done) };
    let mut status: CompositeStatus = status_of(&composite);
    if composite.is_terminating() {
        let (parent, live) = ((composites, &composite), children_of(&context, &composite));
        let resources = &context.watches.resources;
        if let Some(conditions) = context.tear_down_parent(parent, resources, &live).await? {
            status.conditions = conditions.into_vec();
            context.report(CONTROLLER, composites, &composite, &status).await?;
        }
        return Ok(Next::Done);
    }
    let composite = children::hold(composites, &composite).await?;
    let mut conditions = Conditions::of(&composite);
    let next = match converge(&context, &composite).await {
        Ok(progress) => {
            describe(progress, &mut status, &mut conditions);
            status.observed_generation = composite.generation().unwrap_or_default();
            Ok(Next::Done)
        }
        Err(fault) if fault.reason == Reason::Conflict => return Err(fault),
        Err(fault) => {
            conditions.set("Ready", Truth::False, &fault.reason.to_string(), &fault.message);
            context.fail(&composite, &mut conditions, "Synced", &fault).await;
            if fault.reason.is_retried() { Err(fault) } else { Ok(Next::RequeueAfter(RETRY)) }
        }
    };
    status.conditions = conditions.into_vec();
    context.report(CONTROLLER, composites, &composite, &status).await?;
    next
}

async fn converge(context: &Context, composite: &Object) -> Result<Progress, Fault> {
    let spec: DoCompositeSpec = spec_of(composite)?;
    let revision = revision::select(context, composite, &spec).await?;
    let definition = spec_of::<DoCompositeDefinitionRevisionSpec>(&revision)?.definition;
    let digest = revision::digest(&definition);
    let is_pinned = spec.revision_ref.is_some() || spec.update_policy == UpdatePolicy::Manual;
    let ties = content::due(composite, revision.name(), &digest, is_pinned)?;
    let composite = &if ties.is_empty() {
        composite.clone()
    } else {
        let patch = json!({"metadata": {"annotations": ties}});
        context.watches.composites.objects().update(composite, patch).await?
    };
    let (resources, namespace) =
        (&context.watches.resources, composite.namespace().unwrap_or_default());
    for child in context.watches.labelled(namespace, &render::label_value(composite.name())) {
        context.reclaim((&context.watches.composites, composite), resources, &child).await?;
    }
    let live = children_of(context, composite);
    let existing = existing_names(context, composite, &definition, &live).await?;
    let mut wanted = plan(composite, &spec, &definition, &existing)
        .map_err(|problem| Reason::RenderFailed.because(problem))?;
    for child in &mut wanted {
        child.revision = Some(revision.name().to_owned());
    }
    for child in wanted.iter().filter(|child| live.iter().any(|it| loss::is_retyped(it, child))) {
        loss::validate(context, namespace, child).await?;
        loss::require_unreferenced(child, &wanted)?;
    }
    loss::require_approval(context, composite, (revision.name(), &digest), &live, &wanted).await?;

    let mut progress = Progress {
        revision: revision.name().to_owned(),
        children: Vec::new(),
        replacing: false,
        failure: None,
    };
    for (template, child) in definition.resources.iter().zip(&wanted) {
        let (live, leaving) = apply(context, composite, child).await?;
        progress.replacing |= leaving;
        progress.failure = progress.failure.or_else(|| children::failure(&live));
        progress.children.push(ChildStatus {
            name: template.name.clone(),
            resource_name: child.name.clone(),
            ready: !leaving && holds(&live, "Ready"),
            id: live["status"]["id"].as_str().unwrap_or_default().to_owned(),
        });
    }
    let unwanted = live.iter().filter(|child| wanted.iter().all(|it| it.name != child.name()));
    // What takes a resource's place must work before the resource goes.
    let is_ready = progress.children.iter().all(|child| child.ready);
    for child in unwanted {
        if child.is_terminating() {
            progress.failure = progress.failure.or_else(|| children::failure(child));
        } else if is_ready || !loss::may_have_resource(context, child).await? {
            remove(context, composite, child, "Pruned", "the definition no longer has it").await?;
            context.shell.laws(CONTROLLER).pruned(reconcile_core::prune::Outcome::Deleted);
        }
    }
    Ok(progress)
}

/// The label alone proves nothing: the composite must also be their controller.
fn children_of(context: &Context, composite: &Object) -> Vec<Object> {
    let label = render::label_value(composite.name());
    let controlled = context.watches.controlled_by(composite);
    controlled.filter(|child| child.label(names::COMPOSITE) == Some(&label)).collect()
}

fn plan(
    composite: &Object,
    spec: &DoCompositeSpec,
    definition: &DoCompositeDefinitionSpec,
    existing: &BTreeMap<String, String>,
) -> Result<Vec<Child>, String> {
    let params: Value = values::object_of(spec.parameters.as_ref())
        .ok_or("spec.parameters is not an object")?
        .into();
    if let Some(schema) = definition.api.as_ref().and_then(|api| api.parameters_schema.as_ref()) {
        openapi::validate(&schema.0, &params)?;
    }
    let scope = Scope {
        name: composite.name(),
        namespace: composite.namespace().unwrap_or_default(),
        params: &params,
    };
    render::render(&definition.resources, &scope, existing)
}

/// The children's names, by the template that each was last rendered from.
async fn existing_names(
    context: &Context,
    composite: &Object,
    definition: &DoCompositeDefinitionSpec,
    live: &[Object],
) -> Result<BTreeMap<String, String>, Fault> {
    // Of two with one label, the older is the original.
    let mut live = Vec::from_iter(live);
    live.sort_by_key(|child| Reverse(child["metadata"]["creationTimestamp"].as_str()));
    let named = |child: &&Object| {
        Some((child.label(names::COMPOSITE_RESOURCE)?.to_owned(), child.name().to_owned()))
    };
    let mut existing: BTreeMap<_, _> = live.iter().filter_map(named).collect();
    // After a restore, a renamed template's child may be on its way out, or only in the store.
    let (title, label) = (children::title(composite), render::label_value(composite.name()));
    for template in definition.resources.iter().filter(|it| !it.renamed_from.is_empty()) {
        if existing.contains_key(&template.name) || existing.contains_key(&template.renamed_from) {
            continue;
        }
        for name in [&template.name, &template.renamed_from] {
            let key = composite.sibling(&render::child_name(composite.name(), name));
            let child = context.watches.resources.get(&key);
            if child.is_some_and(|it| {
                it.label(names::COMPOSITE) == Some(&label) && !it.is_controlled_by(composite)
            }) || resource::is_kept_for(&context.store, &key, &title).await?
            {
                existing.insert(template.name.clone(), key.name().to_owned());
                break;
            }
        }
    }
    Ok(existing)
}

/// Whether `parent` is a composite whose template for `child` says `Orphan`.
pub fn orphans(context: &Context, parent: &Object, child: &Object) -> bool {
    let (Some(label), Some(definition)) = (
        child.label(names::COMPOSITE_RESOURCE).filter(|_| parent["kind"] == "DoComposite"),
        revision::peek(context, parent),
    ) else {
        return false;
    };
    definition.resources.iter().any(|it| {
        (it.name == label || it.renamed_from == label)
            && it.deletion_policy == Some(DeletionPolicy::Orphan)
    })
}

/// The child, and whether it is on its way out. One of another type must go before it is remade.
async fn apply(
    context: &Context,
    composite: &Object,
    child: &Child,
) -> Result<(Object, bool), Fault> {
    let resources = &context.watches.resources;
    if let Some(old) = Context::child_of(resources, composite, &child.name)?
        && loss::is_retyped(&old, child)
        && !old.is_terminating()
    {
        remove(context, composite, &old, "ReplacingChild", "its type changes").await?;
        return Ok((old, true));
    }
    let live = context.apply_child(resources, composite, child).await?;
    let leaving = live.is_terminating();
    Ok((live, leaving))
}

/// Deletes a child, provided that the server has the composite that the decision rests on.
async fn remove(
    context: &Context,
    composite: &Object,
    child: &Object,
    reason: &str,
    why: &str,
) -> Result<(), Fault> {
    children::require_current(&context.watches.composites, composite).await?;
    context.watches.resources.objects().delete(child).await?;
    context.events.note(composite, reason, &format!("deleted {}, as {why}", child.name())).await;
    Ok(())
}

fn describe(progress: Progress, status: &mut CompositeStatus, conditions: &mut Conditions) {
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
    conditions.set("Ready", (ready == all).into(), reason, &message);
    match &progress.failure {
        Some((reason, message)) => conditions.set("Synced", Truth::False, reason, message),
        None => conditions.set(
            "Synced",
            Truth::True,
            "Synced",
            "the definition is rendered and applied",
        ),
    }
    status.ready_resources = format!("{ready}/{all}");
    (status.resources, status.revision) = (progress.children, progress.revision);
}
