//! Updates: each hands one run to an agent, and records what came of it.
//!
//! The status names the agent before the run is handed over, and the agent knows the run by the
//! Update's UID. So after a crash at any point the next pass finds the run, starts it for the first
//! time, or learns that its agent is gone. It never starts it twice.

mod decide;
mod facts;
mod plan;
mod report;
mod secret;

use std::{sync::Arc, time::Duration};

use decide::{Stand, Wait};
pub use facts::*;
use kube::Client;
use operator_shell::Next;
use reconcile_core::{
    events::Events,
    finalize,
    object::{Key, Object},
    status::Conditions,
};
pub use secret::name_for as secret_name;
use stack_agent::{
    ClientError,
    protocol::{self, Outcome},
};

use crate::{
    Error,
    api::{
        Failure, FailureReason, UpdateSpec, UpdateStatus, UpdateType, WorkspaceStatus, kinds, names,
    },
    clock,
    context::{Context, part},
    error::{Explain, Halt},
    events::Reason,
    host::{Agent, Presence, refusal},
    lookup::Lookup,
    outputs::Outputs,
    waiters::Waiters,
    workspace::{self, Unready, readiness},
};

const CALL_RETRY: Duration = Duration::from_secs(5);

pub struct Controller {
    cx: Arc<Context>,
    events: Events,
    waiters: Waiters,
}

struct Pass<'a> {
    controller: &'a Controller,
    update: &'a Object,
    spec: UpdateSpec,
    status: UpdateStatus,
    stack: Option<Object>,
    workspace: Option<Object>,
}

impl Controller {
    pub fn new(cx: Arc<Context>, client: Client) -> Self {
        Self {
            events: Events::new(client, "update-controller"),
            waiters: Waiters::new(cx.updates.queue.clone()),
            cx,
        }
    }

    pub async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        self.waiters.cancel(&key);
        let Some(update) = self.cx.updates.cache.get(&key) else { return Ok(Next::Done) };
        if !self.cx.is_ours(&update).await? {
            return Ok(Next::Done);
        }
        let stack = match update.owner_of_kind(&kinds::stack()) {
            Some((key, uid)) => {
                self.cx.stacks.confirmed(&key).await?.filter(|stack| stack.uid() == uid)
            }
            None => None,
        };
        if is_complete(&update) {
            // A Stack looks after its own history.
            let kept = stack.is_some() || self.is_awaited(&update);
            return if kept { Ok(Next::Done) } else { self.retire(&update).await };
        }
        let pass = Pass {
            controller: &self,
            spec: part(&update, "spec")?,
            status: part(&update, "status")?,
            workspace: self.cx.workspaces.confirmed(&workspace_key(&update)).await?,
            update: &update,
            stack,
        };
        pass.run().await
    }

    /// A foreground deletion of its Stack removes the owner reference, before the run has ended.
    fn is_awaited(&self, update: &Object) -> bool {
        let stack = self.cx.stacks.cache.get(&workspace_key(update));
        stack.is_some_and(|stack| awaited_by(&stack) == Some(update.name()))
    }

    async fn retire(&self, update: &Object) -> Result<Next, Error> {
        let updates = &self.cx.updates.objects;
        if update.has_finalizer(names::FINALIZER) {
            finalize::remove(updates, update, names::FINALIZER).await?;
            return Ok(Next::Done);
        }
        let left = time_left(update, clock::now()).filter(|_| !update.is_terminating());
        if left != Some(Duration::ZERO) {
            return Ok(Next::from(left));
        }
        updates.delete(update).await?;
        Reason::UpdateExpired.publish(&self.events, update, "its time to live has passed").await;
        Ok(Next::Done)
    }
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Next, Error> {
        let started = is_started(self.update);
        let step = if started { self.follow().await } else { self.begin().await };
        let (mut stand, retry) = match step.unblocked()? {
            Ok(stand) => (stand, None),
            Err(Unready(reason, why)) if started => {
                tracing::debug!(why, "cannot ask about the run");
                (Stand::OutOfReach(reason), Some(CALL_RETRY))
            }
            Err(Unready(_, why)) => (Stand::Waiting(Wait::TransientFailure, why), Some(CALL_RETRY)),
        };
        if let (Stand::Waiting(_, why), Some(stack)) = (&stand, &self.stack) {
            let moved_on =
                run_of(self.update).is_some_and(|run| Some(run.generation) != stack.generation());
            if decide::is_hopeless(self.workspace.as_ref(), moved_on) {
                stand =
                    Stand::Abandoned(FailureReason::Canceled, format!("it could not start: {why}"));
            }
        }
        self.report(&stand).await?;
        Ok(Next::from(retry))
    }

    /// Chooses the agent. The pass that the status write causes hands it the run.
    async fn begin(&mut self) -> Result<Stand, Halt<Unready>> {
        let cx = &self.controller.cx;
        if let Some(stand) = decide::hindrance(self.update, &self.spec, self.workspace.as_ref()) {
            return Ok(stand);
        }
        // A Stack made it, so it is a copy or came back from a backup.
        let made_by_stack =
            run_of(self.update).is_some() || self.update.owner_of_kind(&kinds::stack()).is_some();
        if made_by_stack && self.stack.is_none() {
            return Ok(Stand::Abandoned(FailureReason::Canceled, "its Stack is gone".to_owned()));
        }
        let agent = self.connect(cx.host.locate(&workspace_key(self.update)).await?).await?;
        let prepared =
            self.workspace.as_ref().map(|workspace| &workspace["status"]["agent"]["instance"]);
        if prepared.is_none_or(|instance| *instance != agent.identity.instance) {
            cx.workspaces.wake(workspace_key(self.update));
            return Err(workspace::Reason::Initializing.because("its agent has yet to be set up"));
        }
        if let Some(other) = agent.active_run {
            self.controller.waiters.wait(&self.update.key(), agent.client, other);
            return Ok(Stand::Waiting(
                Wait::WorkspaceNotReady,
                "another run is in progress".to_owned(),
            ));
        }
        // A cache that lags may show a finished Update as new, and this agent may never have seen it.
        let live = cx.updates.live(&self.update.key()).await?;
        if live.is_none_or(|live| live.resource_version() != self.update.resource_version()) {
            return Err(Error::Stale.into());
        }
        self.status.agent = Some(agent.identity);
        // Recorded first: a run that is lost with its pod may leave resources to destroy.
        if let Some(workspace) = &self.workspace {
            let found: WorkspaceStatus = part(workspace, "status")?;
            self.status.location = found.location_of(&self.spec.stack_name);
            self.status.project_info = found.project_info;
        }
        self.status.start_time = Some(clock::now());
        self.status.message.clone_from(&self.spec.message);
        Ok(Stand::Running)
    }

    async fn follow(&mut self) -> Result<Stand, Halt<Unready>> {
        let aborted = |why: &str| Ok(Stand::Abandoned(FailureReason::Aborted, why.to_owned()));
        let Some(chosen) = self.status.agent.clone() else {
            return aborted("the operator that started it stopped before it finished");
        };
        let presence = self.controller.cx.host.locate(&workspace_key(self.update)).await?;
        let agent = if presence.rules_out(chosen.pod.as_deref()) {
            None
        } else {
            Some(self.connect(presence).await?)
        };
        let Some(Agent { client, .. }) =
            agent.filter(|agent| agent.identity.instance == chosen.instance)
        else {
            return aborted("its workspace was lost before it finished");
        };
        let id = self.update.uid();
        let known = if self.update.is_terminating() {
            self.controller.cx.updates.confirm_deletion(self.update).await?;
            client.cancel(id).await
        } else {
            client.get(id).await
        };
        let awaited = match known.map_err(|error| refusal(&error))? {
            Some(run) => match run.outcome {
                Some(outcome) => return Ok(self.finish(outcome).await?),
                None => run.id,
            },
            None => match self.hand_over(&client).await? {
                Ok(awaited) => awaited,
                Err(stand) => return Ok(stand),
            },
        };
        self.controller.waiters.wait(&self.update.key(), client, awaited);
        Ok(Stand::Running)
    }

    /// Starts the run. Returns the run to wait for, or how the Update ends without having run.
    async fn hand_over(
        &mut self,
        client: &stack_agent::Client,
    ) -> Result<Result<String, Stand>, Halt<Unready>> {
        let cx = &self.controller.cx;
        let mut never_ran = |reason, why: String| {
            self.status.agent = None;
            Ok(Err(Stand::Abandoned(reason, why)))
        };
        let workspace = self.workspace.as_ref().filter(|workspace| readiness(workspace).is_ok());
        let Some(workspace) = workspace.filter(|_| !self.update.is_terminating()) else {
            return never_ran(
                FailureReason::Canceled,
                "it or its Workspace changed as it was to start".to_owned(),
            );
        };
        let mut lookup = Lookup::new(&cx.feeds, self.update.key(), None);
        let spec = part(workspace, "spec")?;
        let mut setup = match workspace::setup::setup(cx, &mut lookup, &spec).await.unblocked()? {
            Ok(setup) => setup,
            Err(Unready(_, why)) => return never_ran(FailureReason::UpdateFailed, why),
        };
        // After a restore of etcd the agent may hold a later source than the Workspace says. One
        // that can no longer be named, such as an edited Program, is the one that it holds.
        let source = workspace::setup::source(cx, &mut lookup, &spec).await.unblocked()?;
        setup.source = source.ok().flatten();
        if let Some(stack) = self.stack.as_ref().filter(|_| self.spec.kind == UpdateType::Destroy)
            && run_of(self.update).is_some()
            && finalize::confirm(&cx.stacks.objects, stack).await?.is_none()
        {
            return never_ran(FailureReason::Canceled, "its Stack is not being deleted".to_owned());
        }
        let copy = plan::copy(cx, self.update, &self.spec).await?;
        match client.start(self.update.uid(), &decide::request(&self.spec, setup, copy)).await {
            Ok(run) => Ok(Ok(run.id)),
            Err(ClientError::Busy(other)) => Ok(Ok(other)),
            Err(ClientError::Protocol(why)) => never_ran(FailureReason::Unknown, why),
            Err(error) => Err(refusal(&error)),
        }
    }

    async fn connect(&self, presence: Presence) -> Result<Agent, Halt<Unready>> {
        let (cx, workspace) = (&self.controller.cx, workspace_key(self.update));
        if let Presence::Listening(endpoint) = presence {
            return cx.host.connect(&workspace, &endpoint).await;
        }
        cx.workspaces.wake(workspace);
        Err(workspace::Reason::WaitingForReplicas.because("its agent is not running"))
    }

    async fn finish(&mut self, mut outcome: Outcome) -> Result<Stand, Error> {
        let (cx, key) = (&self.controller.cx, workspace_key(self.update));
        if let Some(workspace) = &self.workspace
            && let Some(found) = outcome.locations.remove_entry(&self.spec.stack_name)
        {
            let spec = part(workspace, "spec")?;
            self.status.location = Some(workspace::location::record(cx, &key, &spec, found));
        }
        let reads_outputs = self.spec.kind == UpdateType::Up || self.spec.outputs_only;
        let has_outputs = reads_outputs && outcome.failure.is_none();
        match outcome.outputs.take().filter(|_| has_outputs) {
            Some(named) => {
                let each = named
                    .into_iter()
                    .map(|(name, output)| (name, output.value.to_string(), output.secret));
                let (outputs, omitted) = Outputs::collect(each);
                self.status.outputs_omitted = omitted;
                if !outputs.is_empty() {
                    let (stack, restores) = (self.stack.as_ref(), self.spec.outputs_only);
                    let kept = secret::keep(cx, self.update, stack, &outputs, restores);
                    match kept.await.unblocked()? {
                        Ok(name) => self.status.outputs = Some(name),
                        Err(why) if restores => {
                            let reason = protocol::Reason::Internal;
                            outcome.failure = Some(protocol::Failure::new(reason, why));
                        }
                        Err(why) => self.status.outputs_omitted = vec![why],
                    }
                }
            }
            None if has_outputs => {
                self.status.outputs_omitted =
                    vec!["they are too large for a Secret, or nested too deeply".to_owned()];
            }
            None => {}
        }
        // A plan that changes nothing waits for no one.
        if let Some(saved) = outcome.plan.as_deref().zip(outcome.plan_copy.as_ref())
            && outcome.changed() > 0
            && let Err(why) = plan::keep(cx, self.update, &self.spec, saved).await.unblocked()?
        {
            outcome.warnings.push(format!("the plan will not outlive its pod: {why}"));
        }
        if let Some(failure) = &mut outcome.failure
            && failure.reason == protocol::Reason::UpdateFailed
        {
            failure.message = cx.host.with_log(&key, &failure.message);
        }
        decide::record(&mut self.status, outcome, clock::now());
        Ok(Stand::Finished)
    }

    async fn report(&mut self, stand: &Stand) -> Result<(), Error> {
        let Controller { cx, events, .. } = self.controller;
        if let Stand::Abandoned(reason, message) = stand {
            // Upstream's operator records neither the host nor, until the end, the start.
            let pod = || format!("{}-workspace-0", self.spec.workspace_name);
            let host = self.status.agent.as_ref().map_or_else(pod, |agent| agent.host.clone());
            let host = Some(host).filter(|_| *reason == FailureReason::Aborted);
            let started = self.status.start_time.or_else(|| since(self.update, "Progressing"));
            let dead_runs = decide::dead_run(host, started, clock::now());
            self.status.failure =
                Some(Failure { reason: *reason, dead_runs, ..Failure::default() });
            self.status.message = Some(message.clone());
            self.status.end_time = Some(clock::now());
        }
        self.status.observed_generation = self.update.generation().unwrap_or_default();
        let mut conditions = Conditions::of(self.update);
        report::conditions(stand, &self.status, &mut conditions);
        let ended = conditions.holds("Complete");
        if cx.updates.report(self.update, &self.status, Some(conditions)).await? && ended {
            let (reason, note) = match self.status.failure {
                Some(_) => (Reason::UpdateFailed, self.status.message.clone().unwrap_or_default()),
                None => (Reason::UpdateSucceeded, format!("{} succeeded", self.spec.kind)),
            };
            reason.publish(events, self.update, &note).await;
        }
        Ok(())
    }
}
