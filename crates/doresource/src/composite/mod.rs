//! `DoComposite`: a group of resources rendered from a definition.

pub mod expression;
mod render;
mod revision;

use std::{sync::Arc, time::Duration};

use operator_shell::Next;
use reconcile_core::{
    object::{Key, Object},
    status::{Conditions, Truth},
};
use serde_json::Value;

use self::expression::Scope;
use crate::{
    api::{
        ChildStatus, CompositeStatus, DoCompositeDefinitionRevisionSpec, DoCompositeDefinitionSpec,
        DoCompositeSpec, names,
    },
    children::Child,
    context::{Context, holds, spec_of, status_of},
    fault::{Fault, Reason},
    openapi, values,
};

pub const CONTROLLER: &str = "docomposite";
const RETRY: Duration = Duration::from_mins(1);

/// The children as a pass left them.
struct Progress {
    revision: String,
    children: Vec<ChildStatus>,
    replacing: bool,
}

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Fault> {
    let composites = &context.watches.composites;
    // The garbage collector deletes the children.
    let Some(composite) = context.ours(composites, &key).filter(|c| !c.is_terminating()) else {
        return Ok(Next::Done);
    };
    let mut status: CompositeStatus = status_of(&composite);
    let mut conditions = Conditions::of(&composite);
    let next = match converge(&context, &composite).await {
        Ok(progress) => {
            describe(progress, &mut status, &mut conditions);
            status.observed_generation = composite.generation().unwrap_or_default();
            Ok(Next::Done)
        }
        Err(fault) if fault.reason == Reason::Conflict => return Err(fault),
        Err(fault) => {
            conditions.set(
                "Ready",
                Truth::False,
                &fault.reason.to_string(),
                "see the Synced condition",
            );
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
    let wanted = plan(composite, &spec, &definition)
        .map_err(|problem| Reason::RenderFailed.because(problem))?;

    let mut progress =
        Progress { revision: revision.name().to_owned(), children: Vec::new(), replacing: false };
    for (template, child) in definition.resources.iter().zip(&wanted) {
        let (live, leaving) = apply(context, composite, child).await?;
        progress.replacing |= leaving;
        progress.children.push(ChildStatus {
            name: template.name.clone(),
            resource_name: child.name.clone(),
            ready: !leaving && holds(&live, "Ready"),
            id: live["status"]["id"].as_str().unwrap_or_default().to_owned(),
        });
    }
    prune(context, composite, &wanted).await?;
    Ok(progress)
}

fn plan(
    composite: &Object,
    spec: &DoCompositeSpec,
    definition: &DoCompositeDefinitionSpec,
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
    render::render(&definition.resources, &scope)
}

/// The child, and whether it is on its way out. One of another type must go before it is remade.
async fn apply(
    context: &Context,
    composite: &Object,
    child: &Child,
) -> Result<(Object, bool), Fault> {
    let resources = &context.watches.resources;
    if let Some(old) = Context::child_of(resources, composite, &child.name)?
        && Some(&old["spec"]["type"]) != child.spec.get("type")
        && !old.is_terminating()
    {
        resources.objects().delete(&old).await?;
        context
            .events
            .note(
                composite,
                "ReplacingChild",
                &format!("deleting {} to change its type", old.name()),
            )
            .await;
        return Ok((old, true));
    }
    let live = context.apply_child(resources, composite, child).await?;
    let leaving = live.is_terminating();
    Ok((live, leaving))
}

/// Deletes the children that are no longer rendered. The label alone proves nothing: the
/// composite must also be their controller.
async fn prune(context: &Context, composite: &Object, wanted: &[Child]) -> Result<(), Fault> {
    let label = render::label_value(composite.name());
    let unwanted = context.watches.controlled_by(composite).filter(|child| {
        let is_wanted = wanted.iter().any(|wanted| wanted.name == child.name());
        child.label(names::COMPOSITE) == Some(&label) && !is_wanted && !child.is_terminating()
    });
    for child in unwanted {
        context.watches.resources.objects().delete(&child).await?;
        context.shell.laws(CONTROLLER).pruned(reconcile_core::prune::Outcome::Deleted);
        context
            .events
            .note(
                composite,
                "Pruned",
                &format!("deleted {}, which the definition no longer has", child.name()),
            )
            .await;
    }
    Ok(())
}

fn describe(progress: Progress, status: &mut CompositeStatus, conditions: &mut Conditions) {
    let (ready, all) =
        (progress.children.iter().filter(|child| child.ready).count(), progress.children.len());
    let (reason, message) = match progress.replacing {
        true => ("ReplacingChildren", "waiting for old resources to be deleted".to_owned()),
        false if ready < all => {
            ("ChildrenNotReady", format!("{ready} of {all} resources are ready"))
        }
        false => ("Available", "all resources are ready".to_owned()),
    };
    conditions.set("Ready", (ready == all).into(), reason, &message);
    conditions.set("Synced", Truth::True, "Synced", "the definition is rendered and applied");
    status.ready_resources = format!("{ready}/{all}");
    (status.resources, status.revision) = (progress.children, progress.revision);
}
