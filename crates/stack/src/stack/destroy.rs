//! Whether, when and with what source a deleted Stack destroys what it deployed.

use std::time::Duration;

use reconcile_core::{
    driver::{Error, Stop},
    object::Object,
    prune::DELETION_POLICY_ANNOTATION,
};
use serde_json::{Value, json};

use super::{
    claims,
    conditions::{Reason, invalid},
    decide, inputs, manifests,
    prerequisites::{self, spec_of},
    runs,
    scope::Scope,
};
use crate::{
    api::{
        CurrentUpdate, FailureReason, Location, ProjectInfo, SourceFreeDestroy, StackSpec,
        StackStatus, UpdateType, WorkspaceStatus, names,
    },
    children::{is_disowned, is_owned_by},
    clock,
    events::Event,
    workspace::location::is_same,
};

/// Objects that are deleted together are deleted one by one, within about this time.
const TOGETHER: Duration = Duration::from_secs(5);

/// Whether the Stack may go as it is.
pub async fn is_released(cx: Scope<'_>, status: &StackStatus) -> Result<bool, Stop<Reason>> {
    // A cache may hold a deletion that a restore of etcd has undone.
    cx.pass.confirm_deletion().await?;
    if decide::is_released(&cx.stack.spec, status) {
        return Ok(true);
    }
    let is_told = cx.stack.annotation(DELETION_POLICY_ANNOTATION) == Some("Delete");
    let Some(orphaned) = is_orphaning(cx, status).await?.or(is_told.then_some(false)) else {
        let message = format!(
            "nothing shows any more whether it was deleted with --cascade=orphan. To destroy its \
             resources, annotate it with {DELETION_POLICY_ANNOTATION}=Delete"
        );
        return Err(Stop::Stalled(Reason::DestroyBlocked, message));
    };
    if orphaned {
        let note = "it was deleted with --cascade=orphan, so its resources stay";
        Event::DestroySkipped.announce(cx.pass, note);
    }
    Ok(orphaned)
}

/// The garbage collector may have finished long ago, and then only its work shows what was asked.
async fn is_orphaning(cx: Scope<'_>, status: &StackStatus) -> Result<Option<bool>, Error> {
    let (stack, recorded) = (cx.stack, cx.pass.orphaning().await?);
    if recorded == Some(true) {
        return Ok(recorded);
    }
    // Orphaning spares nothing, so an Update that alone has lost its owner was only replaced.
    let workspace = cx.shared.workspaces.live(&stack.key()).await?;
    if workspace.as_ref().is_some_and(|workspace| is_disowned(stack, workspace)) {
        return Ok(Some(true));
    } else if workspace.is_some_and(|workspace| workspace.is_controlled_by(stack)) {
        return Ok(Some(false));
    }
    // A restored Stack has another UID, and has never owned the Update.
    let owned = status.deployed.as_ref().is_some_and(|deployed| deployed.uid == stack.uid());
    let Some(last) = status.last_update.as_ref().filter(|_| owned) else { return Ok(recorded) };
    let update = cx.shared.updates.live(&stack.sibling(&last.name)).await?;
    Ok(update.map(|update| !is_owned_by(&update, stack)).or(recorded))
}

/// The ready Workspace in which `run` may destroy the stack. `source` is the spec's, if the program
/// is to run.
pub async fn workspace(
    cx: Scope<'_>,
    status: &mut StackStatus,
    run: &CurrentUpdate,
    source: Option<Value>,
) -> Result<Object, Stop<Reason>> {
    let deployed = status.deployed.clone().ok_or(Stop::Superseded)?;
    let place = &deployed.location;
    wait_for_others(cx, status, place)
        .map_err(|why| Stop::Waiting(Reason::AwaitingDependents, why))?;
    claims::check_sole_owner(cx, status, place)?;
    let stub = recorded_project(&cx.stack.spec, status).filter(|_| source.is_none());
    let attempt = SourceFreeDestroy {
        update: run.name.clone(),
        generation: run.generation,
        reconcile_request: run.reconcile_request.clone(),
        reason: String::new(),
    };
    let reason = if let Some(why) = why_source_free(status, &attempt).filter(|_| stub.is_some()) {
        why
    } else {
        let with_source = async {
            let source = match source {
                Some(source) => source,
                None => inputs::source_at(cx, &deployed.commit).await?,
            };
            workspace_with(cx, status, place, &source).await
        };
        match with_source.await {
            Err(Stop::Stalled(reason, why)) if stub.is_some() && may_be_the_source(reason) => why,
            other => return other,
        }
    };
    let attempt = Some(SourceFreeDestroy { reason: reason.clone(), ..attempt });
    if status.source_free_destroy != attempt {
        status.source_free_destroy = attempt;
        Event::DestroyWithoutSource.announce(cx.pass, reason);
    }
    workspace_with(cx, status, place, &json!({"projectInfo": stub})).await
}

async fn workspace_with(
    cx: Scope<'_>,
    status: &mut StackStatus,
    place: &Location,
    source: &Value,
) -> Result<Object, Stop<Reason>> {
    let mut spec = cx.stack.spec.clone();
    spec.stack.clone_from(&place.stack);
    let manifest = manifests::destroyer(cx.stack, &spec, source, place).map_err(invalid)?;
    let (workspace, prepared) = runs::ready_workspace(cx, status, manifest).await?;
    check_target(status, place, &prepared)
        .map_err(|why| Stop::Stalled(Reason::DestroyBlocked, why))?;
    if let Some(found) = prepared.location_of(&place.stack) {
        claims::check_sole_owner(cx, status, &found)?;
    }
    Ok(workspace)
}

/// Whether a destroy might get past this stall by doing without the source.
fn may_be_the_source(reason: Reason) -> bool {
    !matches!(reason, Reason::NamespaceTerminating | Reason::StackConflict)
}

fn recorded_project(spec: &StackSpec, status: &StackStatus) -> Option<ProjectInfo> {
    let program =
        spec.program_ref.as_ref().filter(|_| !spec.uses_git() && spec.flux_source.is_none());
    let implied = program.map(|it| ProjectInfo { name: it.name.clone(), runtime: "yaml".into() });
    status.project_info.clone().or(implied)
}

/// # Errors
/// If a destroy in this workspace would not act on what was deployed at `place`.
fn check_target(
    status: &StackStatus,
    place: &Location,
    found: &WorkspaceStatus,
) -> Result<(), String> {
    if let Some((was, is)) = status.project_info.as_ref().zip(found.project_info.as_ref())
        && was.name != is.name
    {
        return Err(format!(
            "it deployed project {:?}, but its source has {:?}",
            was.name, is.name
        ));
    }
    if found.location_of(&place.stack).and_then(|found| is_same(place, &found)) == Some(false) {
        return Err(format!(
            "its settings now lead to another backend or organization than the one that it \
             deployed to. Put them back, then change the annotation {}",
            names::REQUEST_ANNOTATION
        ));
    }
    Ok(())
}

/// # Errors
/// Why it must wait for Stacks that name it as a prerequisite, or that share the stack at `place`.
fn wait_for_others(cx: Scope<'_>, status: &StackStatus, place: &Location) -> Result<(), String> {
    let find = |name: &str| cx.other_stack(&cx.stack.sibling(name));
    let keys = cx.shared.stacks.cache.indexed_keys(&prerequisites::needed(&cx.stack.key()));
    // In a cycle there is no order, and each would wait for ever.
    let dependents = keys.iter().filter_map(|key| cx.other_stack(key)).filter(|other| {
        spec_of(other).destroy_on_finalize
            && other.has_finalizer(names::FINALIZER)
            && prerequisites::path(cx.stack, other.name(), find).is_none()
    });
    let (going, staying): (Vec<_>, Vec<_>) = dependents.partition(Object::is_terminating);
    if let Some(first) = going.iter().map(Object::name).min() {
        return Err(format!("Stack {first:?} depends on it, and is destroyed first"));
    }
    let left = clock::until(cx.stack.deleted(), TOGETHER, clock::now());
    if left.is_zero() || staying.is_empty() && claims::heir(cx, status, place).is_none() {
        return Ok(());
    }
    cx.pass.requeue_after(left);
    let tie = if staying.is_empty() { "share its Pulumi stack" } else { "depend on it" };
    Err(format!("Stacks that {tie} may be about to be deleted too"))
}

/// Why `attempt` should not try the source. Each new attempt tries it, unless the last had it and
/// failed before it reached any resource.
fn why_source_free(status: &StackStatus, attempt: &SourceFreeDestroy) -> Option<String> {
    let earlier = status.source_free_destroy.as_ref();
    let is_this = |earlier: &&SourceFreeDestroy| {
        SourceFreeDestroy { reason: String::new(), ..(*earlier).clone() } == *attempt
    };
    if let Some(decided) = earlier.filter(is_this) {
        return Some(decided.reason.clone());
    }
    let last = status.last_update.as_ref().filter(|last| last.kind == UpdateType::Destroy)?;
    let failure = last.failure.as_ref()?;
    let had_source = earlier.is_none_or(|earlier| earlier.update != last.name);
    let early = failure.reason == FailureReason::UpdateFailed && failure.resource.is_none();
    (had_source && early).then(|| last.message.clone())
}

#[cfg(test)]
mod tests {
    use reconcile_core::fingerprint::Fingerprint;

    use super::*;
    use crate::api::{Failure, LastUpdate};

    #[test]
    fn a_destroy_is_blocked_in_another_project_or_backend() {
        let project = |name: &str| Some(ProjectInfo { name: name.into(), runtime: "yaml".into() });
        let place = |backend: &str| {
            let identity = Fingerprint::default().with("stack", &json!(backend)).to_string();
            Location { identity: Some(identity), ..Location::default() }
        };
        let status = StackStatus { project_info: project("shop"), ..StackStatus::default() };
        let runs = |name, backend| {
            let (project_info, locations) = (project(name), vec![place(backend)]);
            let found = WorkspaceStatus { project_info, locations, ..WorkspaceStatus::default() };
            check_target(&status, &place("a"), &found).is_ok()
        };
        assert!(runs("shop", "a") && !runs("blog", "a") && !runs("shop", "b"));
    }

    #[test]
    fn a_destroy_that_fails_early_takes_turns_with_and_without_its_source() {
        let attempt =
            |update: &str| SourceFreeDestroy { update: update.into(), ..Default::default() };
        let source_free = |resource: Option<&str>, earlier: Option<&str>| {
            let (reason, resource) = (FailureReason::UpdateFailed, resource.map(Into::into));
            let failure = Some(Failure { reason, resource, ..Failure::default() });
            let (name, kind) = ("last".to_owned(), UpdateType::Destroy);
            let status = StackStatus {
                last_update: Some(LastUpdate { name, kind, failure, ..LastUpdate::default() }),
                source_free_destroy: earlier.map(attempt),
                ..StackStatus::default()
            };
            why_source_free(&status, &attempt("next")).is_some()
        };
        assert!(source_free(None, None) && source_free(None, Some("older")));
        assert!(!source_free(None, Some("last")) && !source_free(Some("urn"), None));
        assert!(source_free(Some("urn"), Some("next")), "an attempt keeps to its decision");
    }
}
