//! Whether, when and with what source a deleted Stack destroys what it deployed.

use std::time::Duration;

use reconcile_core::{finalize, object::Object, prune::DELETION_POLICY_ANNOTATION};
use serde_json::{Value, json};

use super::{
    Pass,
    decide::{self, Order},
    due::Inputs,
    manifests,
    phase::{Obstacle, Phase, Stall, Waiting},
    prerequisites,
};
use crate::{
    Error,
    api::{
        Deployed, FailureReason, Location, ProjectInfo, SourceFreeDestroy, StackStatus, UpdateType,
        WorkspaceStatus, kinds, names,
    },
    children::is_disowned,
    clock,
    context::whole,
    error::{Explain, Halt},
    events::Reason,
    workspace::location::is_same,
};

/// Objects that are deleted together are deleted one by one, within about this time.
const TOGETHER: Duration = Duration::from_secs(5);

impl Pass<'_> {
    /// Fills in what an earlier operator did not record. Ours notes the location before any run.
    pub(super) fn adopt_deployment(&mut self) {
        let status = &self.status;
        let unrecorded = status.location.is_none() && status.deployed.is_none();
        let Some(last) = status.last_update.as_ref().filter(|_| unrecorded) else { return };
        let has_updated = last.kind != UpdateType::Preview
            || !status.outputs.is_empty()
            || (!self.spec.preview && !last.succeeded() && !last.last_successful_commit.is_empty())
            || self.own_updates().iter().any(|update| update["spec"]["type"] == "up");
        let environment = self.spec.environment.clone();
        // A destroy records no revision of its own.
        let attempted = Some(&last.last_attempted_commit).filter(|commit| !commit.is_empty());
        self.status.deployed = has_updated.then(|| Deployed {
            location: Location {
                stack: self.spec.stack.clone(),
                environment,
                ..Location::default()
            },
            commit: attempted.unwrap_or(&last.last_successful_commit).clone(),
            uid: self.stack.uid().to_owned(),
        });
    }

    /// Whether the Stack may go as it is.
    pub(super) async fn is_released(&mut self) -> Result<bool, Halt<Obstacle>> {
        self.cx().stacks.confirm_deletion(self.stack).await?;
        if decide::is_released(&self.spec, &self.status) {
            return Ok(true);
        }
        let answer = self.stack.annotation(DELETION_POLICY_ANNOTATION);
        let orphaned = match self.is_orphaning().await? {
            Some(orphaned) => orphaned,
            None if answer == Some("Delete") => false,
            None => {
                let message = format!(
                    "nothing shows any more whether it was deleted with --cascade=orphan. To \
                     destroy its resources, annotate it with {DELETION_POLICY_ANNOTATION}=Delete"
                );
                return Err(Halt::Blocked(Obstacle(Stall::DestroyBlocked, message)));
            }
        };
        let note = "it was deleted with --cascade=orphan, so its resources stay";
        self.events.extend(orphaned.then(|| (Reason::DestroySkipped, note.to_owned())));
        Ok(orphaned)
    }

    /// The garbage collector may have finished long ago, and then only its work shows what was asked.
    async fn is_orphaning(&self) -> Result<Option<bool>, Error> {
        let recorded = finalize::orphaning(&self.cx().stacks.objects, self.stack).await?;
        if recorded == Some(true) {
            return Ok(recorded);
        }
        let uid = self.stack.uid();
        // A restored Stack has another UID, and has never owned the Update.
        let owned = self.status.deployed.as_ref().is_some_and(|deployed| deployed.uid == uid);
        // Orphaning spares nothing, so an Update that alone has lost its owner was only replaced.
        let workspace = self.cx().workspaces.live(&self.stack.key()).await?;
        if workspace.as_ref().is_some_and(|workspace| is_disowned(self.stack, workspace)) {
            return Ok(Some(true));
        } else if workspace.is_some_and(|workspace| workspace.is_controlled_by(self.stack)) {
            return Ok(Some(false));
        }
        let Some(last) = self.status.last_update.as_ref().filter(|_| owned) else {
            return Ok(recorded);
        };
        let update = self.cx().updates.live(&self.stack.sibling(&last.name)).await?;
        Ok(update.map(|update| update.owners().all(|owner| owner["uid"] != uid)).or(recorded))
    }

    /// Takes the next step towards a due destroy. `source` is the spec's, if the program is to run.
    pub(super) async fn destroy(
        &mut self,
        order: &Order,
        inputs: &Inputs,
        source: Option<Value>,
    ) -> Result<Phase, Halt<Obstacle>> {
        let Some(deployed) = self.status.deployed.clone() else { return Err(Error::Stale.into()) };
        if let Some(waiting) = self.wait_for_dependents() {
            return Ok(Phase::Reconciling(Waiting::AwaitingDependents, waiting));
        }
        let left = self.time_to_join();
        if !left.is_zero() && self.heir(&deployed.location).is_some() {
            self.wake_after(Some(left));
            let waiting = "Stacks that share its Pulumi stack may be about to be deleted too";
            return Ok(Phase::Reconciling(Waiting::AwaitingDependents, waiting.to_owned()));
        }
        self.check_sole_owner(&deployed.location).map_err(Halt::Blocked)?;
        let stub = self.recorded_project().filter(|_| source.is_none());
        let attempt = SourceFreeDestroy {
            update: manifests::next_update(self.stack, &self.status),
            generation: inputs.generation,
            reconcile_request: inputs.request.clone(),
            reason: String::new(),
        };
        let reason = match why_source_free(&self.status, &attempt).filter(|_| stub.is_some()) {
            Some(reason) => reason,
            None => match self.destroy_from(order, inputs, &deployed, source).await.unblocked()? {
                Ok(Phase::Stalled(Obstacle(stall, why))) | Err(Obstacle(stall, why))
                    if stub.is_some() && stall.may_be_the_source() =>
                {
                    why
                }
                other => return other.map_err(Halt::Blocked),
            },
        };
        let attempt = Some(SourceFreeDestroy { reason: reason.clone(), ..attempt });
        if self.status.source_free_destroy != attempt {
            self.status.source_free_destroy = attempt;
            self.events.push((Reason::DestroyWithoutSource, reason));
        }
        self.destroy_from(order, inputs, &deployed, Some(json!({"projectInfo": stub}))).await
    }

    /// With no `source`, that of the last update.
    async fn destroy_from(
        &mut self,
        order: &Order,
        inputs: &Inputs,
        deployed: &Deployed,
        source: Option<Value>,
    ) -> Result<Phase, Halt<Obstacle>> {
        let invalid = |fault| Halt::Blocked(Obstacle::invalid(fault));
        let source = if let Some(source) = source {
            source
        } else {
            whole(self.stack).map_err(invalid)?;
            self.source_at(&deployed.commit).await?
        };
        self.spec.stack.clone_from(&deployed.location.stack);
        let workspace = manifests::destroyer(self.stack, &self.spec, &source, &deployed.location);
        self.start(order, inputs, workspace.map_err(invalid)?).await
    }

    fn recorded_project(&self) -> Option<ProjectInfo> {
        let is_source = !self.uses_git() && self.spec.flux_source.is_none();
        let program = self.spec.program_ref.as_ref().filter(|_| is_source);
        let implied =
            program.map(|it| ProjectInfo { name: it.name.clone(), runtime: "yaml".into() });
        self.status.project_info.clone().or(implied)
    }

    /// # Errors
    /// If a destroy in this workspace would not act on what was deployed, and on that alone.
    pub(super) fn check_destroy(&mut self, workspace: &WorkspaceStatus) -> Result<(), Obstacle> {
        let blocked = |message| Err(Obstacle(Stall::DestroyBlocked, message));
        if let Some((was, is)) =
            self.status.project_info.as_ref().zip(workspace.project_info.as_ref())
            && was.name != is.name
        {
            return blocked(format!(
                "it deployed project {:?}, but its source has {:?}",
                was.name, is.name
            ));
        }
        let Some(found) = workspace.location_of(&self.spec.stack) else { return Ok(()) };
        let recorded = self.status.deployed.as_ref().map(|deployed| &deployed.location);
        if recorded.and_then(|recorded| is_same(recorded, &found)) == Some(false) {
            return blocked(format!(
                "its settings now lead to another backend or organization than the one that it \
                 deployed to. Put them back, then change the annotation {}",
                names::REQUEST_ANNOTATION
            ));
        }
        self.check_sole_owner(&found)
    }

    /// How long others still have to be deleted together with it.
    fn time_to_join(&self) -> Duration {
        let deleted = self.stack["metadata"]["deletionTimestamp"].as_str();
        clock::until(deleted.and_then(|time| time.parse().ok()), TOGETHER, clock::now())
    }

    /// Why it must wait for Stacks that name it as a prerequisite, if it must.
    fn wait_for_dependents(&mut self) -> Option<String> {
        let cache = &self.cx().stacks.cache;
        let find = |name: &str| cache.get(&self.lookup.note(&kinds::stack(), name));
        let keys = cache.indexed_keys(&prerequisites::needed(&self.stack.key()));
        let dependents = keys.iter().filter_map(|key| find(key.name()));
        // In a cycle there is no order, and each would wait for ever.
        let dependents = dependents.filter(|other| {
            other["spec"]["destroyOnFinalize"] == true
                && other.has_finalizer(names::FINALIZER)
                && prerequisites::path(self.stack, other.name(), find).is_none()
        });
        let (going, staying): (Vec<_>, Vec<_>) = dependents.partition(Object::is_terminating);
        if let Some(first) = going.iter().map(Object::name).min() {
            return Some(format!("Stack {first:?} depends on it, and is destroyed first"));
        }
        let left = self.time_to_join();
        (!staying.is_empty() && !left.is_zero()).then(|| {
            self.wake_after(Some(left));
            "Stacks that depend on it may be about to be deleted too".to_owned()
        })
    }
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
    use super::*;
    use crate::api::{Failure, LastUpdate};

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
