//! Starting a Stack's runs, and taking in those that have finished.

use reconcile_core::{
    apply::{self, Receipts},
    object::Object,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Pass,
    absorb::{Finished, absorb, note_deployed},
    decide::{self, Order},
    due::{Inputs, PREREQUISITE},
    holds, manifests,
    phase::{Obstacle, Phase, Waiting, summary},
    prerequisites,
};
use crate::{
    Error,
    api::{
        CurrentUpdate, Failure, FailureReason, Purpose, UpdateSpec, UpdateStatus, UpdateType,
        WorkspaceStatus, has_changes, kinds, names,
    },
    clock,
    context::{self, part},
    error::{Explain, Halt},
    events::Reason,
    outputs::Outputs,
    update,
    workspace::readiness,
};

/// Changed inputs beyond this many are not listed.
const INPUTS_LISTED: usize = 20;

impl Pass<'_> {
    /// Absorbs whatever has finished, and returns the run in progress.
    pub(super) async fn settle_runs(&mut self) -> Result<Option<CurrentUpdate>, Error> {
        let updates = &self.controller.cx.updates;
        loop {
            let own =
                |update: &Object| update.owners().any(|owner| owner["uid"] == self.stack.uid());
            let (run, update) = if let Some(run) = self.status.current_update.clone() {
                let update = updates.confirmed(&self.stack.sibling(&run.name)).await?;
                // The garbage collector takes a deleted Stack out of its Updates' owners.
                let disowned = |update: &Object| {
                    self.stack.is_terminating() && update::run_of(update).as_ref() == Some(&run)
                };
                let update = update.filter(|update| own(update) || disowned(update));
                (run, update)
            } else {
                // It was created, but the status that would have said so was never written.
                let next = self.stack.sibling(&manifests::next_update(self.stack, &self.status));
                let update = updates.cache.get(&next).filter(own);
                let Some(run) = update.as_ref().and_then(update::run_of) else { return Ok(None) };
                (run, update)
            };
            let finished = match &update {
                Some(update) if update::is_complete(update) => self.finished(update).await?,
                Some(update) => {
                    if !update::is_started(update)
                        && Some(run.generation) != self.stack.generation()
                    {
                        updates.wake(update.key());
                    }
                    return Ok(Some(self.status.current_update.insert(run).clone()));
                }
                None => Finished::lost(&run.name, self.presumed_kind(&run)),
            };
            self.announce(&run, &finished);
            // Applying a reclaimed Workspace again for each run is no fight.
            self.memo.guard.clear();
            if run.purpose == Purpose::RestoreOutputs {
                self.note_restore(&finished.status);
            }
            note_deployed(&mut self.status, self.stack.uid(), &run, &finished);
            absorb(&mut self.status, run, finished, clock::now());
        }
    }

    fn presumed_kind(&self, run: &CurrentUpdate) -> UpdateType {
        if self.stack.is_terminating() && Some(run.generation) == self.stack.generation() {
            UpdateType::Destroy
        } else if matches!(run.purpose, Purpose::DriftCheck | Purpose::RestoreOutputs) {
            UpdateType::Refresh
        } else if self.spec.preview || run.purpose == Purpose::Plan {
            UpdateType::Preview
        } else {
            UpdateType::Up
        }
    }

    async fn finished(&self, update: &Object) -> Result<Finished, Error> {
        let (spec, mut status): (UpdateSpec, UpdateStatus) =
            (part(update, "spec")?, part(update, "status")?);
        if status.failure.is_none() && context::holds(update, "Failed") {
            // Upstream's operator records a failure in the condition only.
            let reason = FailureReason::deserialize(&update.condition("Failed")["reason"])
                .unwrap_or_default();
            status.failure = Some(Failure { reason, ..Failure::default() });
        }
        status.outputs = status.outputs.filter(|name| !name.is_empty());
        let secret = match status.outputs.as_ref().filter(|name| crate::lookup::is_name(name)) {
            Some(name) => self.cx().secrets.get_live(&update.sibling(name)).await?,
            None => None,
        };
        let outputs = secret.as_ref().map(Outputs::from_secret);
        let refreshed = spec.refresh || spec.kind == UpdateType::Destroy;
        let started = (status.failure.as_ref())
            .is_none_or(|failure| status.agent.is_some() && !failure.reason.is_refusal());
        let uid = update.uid().to_owned();
        Ok(Finished { uid, kind: spec.kind, refreshed, started, status, outputs })
    }

    fn announce(&mut self, run: &CurrentUpdate, Finished { kind, status, .. }: &Finished) {
        let changes = summary(&status.changes);
        self.events.extend(match run.purpose {
            _ if status.failure.is_some() => {
                let message = status.message.as_deref().unwrap_or_default();
                Some((Reason::StackUpdateFailure, format!("{kind} failed: {message}")))
            }
            Purpose::Sync => Some((Reason::StackCreated, format!("{kind} succeeded: {changes}"))),
            Purpose::DriftCheck => {
                has_changes(&status.changes).then_some((Reason::DriftDetected, changes))
            }
            Purpose::Plan | Purpose::RestoreOutputs => None,
        });
        self.events
            .extend(status.warnings.iter().map(|warning| (Reason::PulumiWarning, warning.clone())));
    }

    /// Takes the next step towards a due run: prerequisites, then the Workspace, then the Update.
    pub(super) async fn start(
        &mut self,
        order: &Order,
        inputs: &Inputs,
        workspace: Value,
    ) -> Result<Phase, Halt<Obstacle>> {
        let run = CurrentUpdate {
            name: manifests::next_update(self.stack, &self.status),
            generation: inputs.generation,
            reconcile_request: inputs.request.clone(),
            commit: inputs.revision.clone(),
            purpose: order.purpose,
            fingerprint: Some(inputs.fingerprint().to_string()),
            changed_inputs: order.changed.iter().take(INPUTS_LISTED).cloned().collect(),
        };
        let routine = decide::is_routine(self.stack, &self.status, &run);
        let gated = !self.stack.is_terminating() && order.kind != UpdateType::Refresh;
        if gated && let Some(unmet) = self.unmet_prerequisites(&run).await? {
            return Ok(if routine {
                Phase::Ready
            } else {
                Phase::Reconciling(Waiting::PrerequisiteNotSatisfied, unmet)
            });
        }
        let cx = &self.controller.cx;
        self.lookup.note(&kinds::workspace(), self.stack.name());
        let mut receipts =
            Receipts::parse(self.status.workspace_receipt.as_deref().unwrap_or_default());
        let mut children = self.children(&mut receipts);
        let workspace =
            children.apply(&cx.workspaces.objects, workspace).await.explain(decide::refusal)?;
        self.status.workspace_receipt = Some(receipts.to_string());
        if let Err(why) = readiness(&workspace) {
            return Ok(if routine && !why.0.stalls() {
                Phase::Ready
            } else {
                decide::behind_workspace(why)
            });
        }
        self.check_location(&part(&workspace, "status")?).map_err(Halt::Blocked)?;
        let update =
            manifests::update(self.stack, &self.spec, &self.status, &workspace, (order, &run));
        let update = update.map_err(|fault| Halt::Blocked(Obstacle::invalid(fault)))?;
        self.sweep(Some(&run.name)).await?;
        self.create(&update).await?;
        self.events.push((Reason::StackUpdateDetected, order.cause.to_string()));
        let phase = self.running(&run);
        self.status.current_update = Some(run);
        Ok(phase)
    }

    /// Notes which stack a run in this workspace would act on, and refuses one that it must not.
    fn check_location(&mut self, workspace: &WorkspaceStatus) -> Result<(), Obstacle> {
        if self.stack.is_terminating() {
            return self.check_destroy(workspace);
        }
        self.status.location =
            workspace.location_of(&self.spec.stack).or(self.status.location.take());
        self.check_claim(workspace.project_info.as_ref().map(|project| project.name.as_str()))?;
        if self.spec.preview { Ok(()) } else { holds::check_move(self.stack, &mut self.status) }
    }

    pub(super) fn running(&self, run: &CurrentUpdate) -> Phase {
        if decide::is_routine(self.stack, &self.status, run) {
            return Phase::Ready;
        }
        let update = self.cx().updates.cache.get(&self.stack.sibling(&run.name));
        let trouble = update.as_ref().filter(|update| update::is_started(update));
        let trouble =
            trouble.and_then(|update| update.condition("Progressing")["message"].as_str());
        let message = match trouble.unwrap_or_default() {
            "" => format!("Update {} is in progress", run.name),
            trouble => format!("Update {} has started, but {trouble}", run.name),
        };
        Phase::Reconciling(Waiting::StackProcessing, message)
    }

    async fn create(&self, update: &Value) -> Result<(), Halt<Obstacle>> {
        // A lagging cache could ask for an Update that has already run and been pruned.
        let progress = |stack: &Object| {
            let status = &stack["status"];
            json!([
                stack.uid(),
                stack.generation(),
                status["runCount"],
                status["lastUpdate"]["name"],
                status["currentUpdate"]["name"]
            ])
        };
        let live = self.cx().stacks.live(&self.stack.key()).await?;
        if live.as_ref().map(progress) != Some(progress(self.stack)) {
            return Err(Error::Stale.into());
        }
        // On a conflict the watch is about to show the Update, and the next pass adopts it.
        self.cx()
            .updates
            .objects
            .create(update)
            .await
            .map(drop)
            .map_err(Halt::of_request)
            .explain(decide::refusal)
    }

    async fn unmet_prerequisites(
        &mut self,
        run: &CurrentUpdate,
    ) -> Result<Option<String>, Halt<Obstacle>> {
        let stacks = &self.controller.cx.stacks;
        let (found, (judged_for, aged)) = (&self.prerequisites, &mut self.memo.aged);
        // A prerequisite that is asked to run may change its outputs, and must not be asked again.
        let due = CurrentUpdate { fingerprint: None, changed_inputs: Vec::new(), ..run.clone() };
        if judged_for.as_ref() != Some(&due) {
            *judged_for = Some(due);
            let just_ran = run.changed_inputs.iter().map(|input| input.strip_prefix(PREREQUISITE));
            *aged = just_ran
                .map(|name| name.map(str::to_owned))
                .collect::<Option<_>>()
                .unwrap_or_default();
        }
        let own = (self.stack, run.commit.as_str());
        let gate = prerequisites::gate(own, &self.spec.prerequisites, found, aged, clock::now());
        let gate = gate.map_err(|fault| Halt::Blocked(Obstacle::invalid(fault)))?;
        for (name, request) in gate.requests {
            let annotation =
                json!({"metadata": {"annotations": {names::REQUEST_ANNOTATION: request}}});
            apply::amend(&stacks.objects, &found[&name], names::PREREQUISITE_MANAGER, annotation)
                .await?;
        }
        *aged = gate.aged;
        if gate.unmet.is_empty() {
            return Ok(None);
        }
        let find = |name: &str| stacks.cache.get(&self.lookup.note(&kinds::stack(), name));
        if let Some(cycle) = prerequisites::cycle(self.stack, find) {
            return Err(Halt::Blocked(Obstacle::invalid(format!(
                "prerequisites form a cycle: {}",
                cycle.join(" -> ")
            ))));
        }
        Ok(Some(gate.unmet.join("; ")))
    }
}
