//! Taking an unfinished Update one step further.
//!
//! The status names the agent before the run is handed over, and the agent knows the run by the
//! Update's UID. So after a crash at any point the next pass finds the run, starts it for the first
//! time, or learns that its agent is gone. It never starts it twice.

use std::time::Duration;

use reconcile_core::{
    driver::{Context, Error, Stop},
    object::{Decode, Key, Object},
    pace::Priority,
};
use stack_agent::{
    Client, ClientError,
    protocol::{self, Outcome, Transcript},
};

use super::{
    attachments,
    conditions::{Reason, abandon},
    decide,
    facts::{self, is_started, run_of},
    plan, secret,
};
use crate::{
    api::{
        Failure, FailureReason, Purpose, Update, UpdateStatus, UpdateType, Workspace,
        WorkspaceStatus, kinds,
    },
    clock,
    events::Event,
    host::{Agent, Presence, refusal, wake_after_run, wake_on_output},
    outputs::Outputs,
    shared::Shared,
    stop::{Explain, restate},
    workspace::{location, setup, state},
};

const CALL_RETRY: Duration = Duration::from_secs(5);
/// For this long after a run, a log or a diff that cannot be stored for now holds up its result.
const ATTACHMENT_PATIENCE: Duration = Duration::from_secs(30);

struct Run<'a> {
    shared: &'a Shared,
    pass: &'a Context,
    update: &'a Update,
    status: &'a mut UpdateStatus,
    stack: Option<Object>,
    workspace_key: Key,
    workspace: Option<Object>,
}

/// `Ok` means that the agent has finished the run, and `status` has the result.
pub async fn advance(
    shared: &Shared,
    pass: &Context,
    update: &Update,
    stack: Option<Object>,
    status: &mut UpdateStatus,
) -> Result<(), Stop<Reason>> {
    let workspace_key = update.sibling(&update.spec.workspace_name);
    let workspace = shared.workspaces.confirmed(&workspace_key).await?;
    let mut run = Run { shared, pass, update, status, stack, workspace_key, workspace };
    let outcome = match if is_started(update) { run.follow().await } else { run.begin().await } {
        Err(Stop::Waiting(reason, why)) if reason != Reason::Progressing && run.is_hopeless() => {
            Err(abandon(FailureReason::Canceled, format!("it could not start: {why}")))
        }
        outcome => outcome,
    };
    match &outcome {
        Ok(()) => {}
        Err(Stop::Stalled(Reason::Failed(reason), why)) => run.record_abandoned(*reason, why),
        Err(_) => return outcome,
    }
    match status.failure {
        Some(_) => Event::UpdateFailed.announce(pass, status.message.clone().unwrap_or_default()),
        // Its Stack announces that.
        None if run_of(update).is_some_and(|run| run.purpose == Purpose::Sync) => {}
        None => Event::UpdateSucceeded.announce(pass, format!("{} succeeded", update.spec.kind)),
    }
    outcome
}

impl Run<'_> {
    /// Chooses the agent. The pass that the status write causes hands it the run.
    async fn begin(&mut self) -> Result<(), Stop<Reason>> {
        let Self { shared, pass, update, .. } = *self;
        decide::blocker(update, &update.spec, self.workspace.as_ref()).map_or(Ok(()), Err)?;
        // A Stack made it, so it is a copy or came back from a backup.
        let made_by_stack =
            run_of(update).is_some() || update.owner_of_kind(&kinds::stack()).is_some();
        if made_by_stack && self.stack.is_none() {
            return Err(abandon(FailureReason::Canceled, "its Stack is gone"));
        }
        let agent = self.connect(shared.host.locate(&self.workspace_key).await?).await?;
        let found = self.workspace.as_ref().map(Object::status::<WorkspaceStatus>);
        let found = found.transpose()?.unwrap_or_default();
        if found.agent.as_ref().is_none_or(|it| it.instance != agent.identity.instance) {
            return Err(self.await_agent(state::Reason::Initializing, "has yet to be set up"));
        }
        if let Some(other) = agent.active_run {
            wake_after_run(pass, agent.client, other);
            let why = "another run is in progress";
            return Err(Stop::Waiting(Reason::WorkspaceNotReady, why.to_owned()));
        }
        // A cache that lags may show a finished Update as new, and this agent may never have seen it.
        pass.confirm_with(|ours, live| ours.resource_version() == live.resource_version()).await?;
        self.status.agent = Some(agent.identity);
        // Recorded first: a run that is lost with its pod may leave resources to destroy.
        self.status.location = found.location_of(&update.spec.stack_name);
        self.status.project_info = found.project_info;
        self.status.start_time = Some(clock::now());
        self.status.message.clone_from(&update.spec.message);
        Err(Stop::Waiting(Reason::Progressing, String::new()))
    }

    async fn follow(&mut self) -> Result<(), Stop<Reason>> {
        let aborted = |why| Err(abandon(FailureReason::Aborted, why));
        let lost = || aborted("its workspace was lost before it finished");
        let Some(chosen) = self.status.agent.clone() else {
            return aborted("the operator that started it stopped before it finished");
        };
        let presence = self.shared.host.locate(&self.workspace_key).await?;
        if presence.rules_out(chosen.pod.as_deref()) {
            return lost();
        }
        let Agent { client, identity, .. } = self.connect(presence).await?;
        if identity.instance != chosen.instance {
            return lost();
        }
        let known = if self.update.is_terminating() {
            self.pass.confirm_deletion().await?;
            client.cancel(self.update.uid()).await
        } else {
            client.get(self.update.uid()).await
        };
        let known = known.map_err(|error| self.out_of_reach(refusal(&error)))?;
        let (awaited, lines) = if let Some(run) = known {
            if let Some(outcome) = run.outcome {
                return Ok(self.finish(outcome, &run.log).await?);
            }
            if let Err(why) = self.keep_log(&run.log).await {
                tracing::debug!(%why, "cannot store the log so far");
            }
            (run.id, run.log.lines)
        } else {
            let handed_over = self.hand_over(&client).await.inspect_err(|stop| {
                // It ends without having run.
                self.status.agent.take_if(|_| matches!(stop, Stop::Stalled(..)));
            });
            (handed_over?, 0)
        };
        if awaited == self.update.uid() {
            let started = self.status.start_time.unwrap_or_default();
            wake_on_output(self.pass, client.clone(), awaited.clone(), lines, started);
        }
        wake_after_run(self.pass, client, awaited);
        Err(Stop::Waiting(Reason::Progressing, String::new()))
    }

    /// Starts the run. Returns the run to wait for, which may be another's.
    async fn hand_over(&self, client: &Client) -> Result<String, Stop<Reason>> {
        let Self { shared, pass, update, .. } = *self;
        let workspace = self.workspace.as_ref().filter(|it| state::readiness(it).is_ok());
        let Some(workspace) = workspace.filter(|_| !update.is_terminating()) else {
            let why = "it or its Workspace changed as it was to start";
            return Err(abandon(FailureReason::Canceled, why));
        };
        let spec = Workspace::decode(workspace)?.spec;
        let setup = setup::setup(shared, pass, &spec).await.unless_failed()?;
        let mut setup =
            setup.map_err(|why| abandon(FailureReason::UpdateFailed, why.to_string()))?;
        // After a restore of etcd the agent may hold a later source than the Workspace says. One
        // that can no longer be named, such as an edited Program, is the one that it holds.
        setup.source = setup::source(shared, pass, &spec).await.unless_failed()?.ok().flatten();
        if let Some(stack) = self.stack.as_ref().filter(|_| update.spec.kind == UpdateType::Destroy)
            && run_of(update).is_some()
        {
            let is_deleted = |it: &Object| it.uid() == stack.uid() && it.is_terminating();
            let live = shared.stacks.live(&stack.key()).await?;
            if !is_deleted(stack) || !live.as_ref().is_some_and(is_deleted) {
                return Err(abandon(FailureReason::Canceled, "its Stack is not being deleted"));
            }
        }
        let copy = plan::copy(&shared.secrets, update).await?;
        match client.start(update.uid(), &decide::request(&update.spec, setup, copy)).await {
            Ok(run) => Ok(run.id),
            Err(ClientError::Busy(other)) => Ok(other),
            Err(ClientError::Protocol(why)) => Err(abandon(FailureReason::Unknown, why)),
            Err(error) => Err(self.out_of_reach(refusal(&error))),
        }
    }

    async fn connect(&self, presence: Presence) -> Result<Agent, Stop<Reason>> {
        let Presence::Listening(endpoint) = presence else {
            return Err(self.await_agent(state::Reason::WaitingForReplicas, "is not running"));
        };
        let agent = self.shared.host.connect(&self.workspace_key, &endpoint).await;
        agent.map_err(|stop| self.out_of_reach(stop))
    }

    fn await_agent(&self, reason: state::Reason, fault: &str) -> Stop<Reason> {
        self.shared.workspaces.wake(self.workspace_key.clone(), Priority::Fresh);
        self.out_of_reach(reason.because(format!("its agent {fault}")))
    }

    /// That an agent cannot be asked about a run does not mean that the run has ended.
    fn out_of_reach(&self, stop: Stop<state::Reason>) -> Stop<Reason> {
        restate(stop, |reason, why| {
            self.pass.requeue_after(CALL_RETRY);
            if !is_started(self.update) {
                return Stop::Waiting(Reason::TransientFailure, why);
            }
            // The error's own text varies from try to try, and the status must not follow that.
            tracing::debug!(why, "cannot ask about the run");
            let message = format!(
                "its agent is out of reach ({reason:?}), and may still be running it. If the pod \
                 is lost for good, delete it"
            );
            Stop::Waiting(Reason::Progressing, message)
        })
    }

    fn is_hopeless(&self) -> bool {
        self.stack.as_ref().is_some_and(|stack| {
            let moved_on =
                run_of(self.update).is_some_and(|run| Some(run.generation) != stack.generation());
            decide::is_hopeless(self.workspace.as_ref(), moved_on)
        })
    }

    async fn finish(&mut self, mut outcome: Outcome, log: &Transcript) -> Result<(), Error> {
        let (shared, update, spec) = (self.shared, self.update, &self.update.spec);
        if let Some(workspace) = &self.workspace
            && let Some(found) = outcome.locations.remove_entry(&spec.stack_name)
        {
            let workspace = Workspace::decode(workspace)?;
            self.status.location = Some(location::record(shared, &workspace, found));
        }
        if (spec.kind == UpdateType::Up || spec.outputs_only) && outcome.failure.is_none() {
            self.keep_outputs(&mut outcome).await?;
        }
        // A plan that changes nothing waits for no one.
        if let Some(saved) = outcome.plan.as_deref().zip(outcome.plan_copy.as_ref())
            && outcome.changed() > 0
            && let Err(why) = plan::keep(&shared.secrets, update, saved).await.unless_failed()?
        {
            outcome.warnings.push(format!("the plan will not outlive its pod: {why}"));
        }
        self.keep_attachments(&mut outcome, log).await?;
        if let Some(failure) = &mut outcome.failure
            && failure.reason == protocol::Reason::UpdateFailed
        {
            failure.message = shared.host.with_log(&self.workspace_key, &failure.message);
        }
        decide::record(self.status, outcome, clock::now());
        Ok(())
    }

    async fn keep_log(&self, log: &Transcript) -> Result<(), Stop<()>> {
        // The garbage collector may already have taken it.
        if log.lines == 0 || self.update.is_terminating() {
            return Ok(());
        }
        attachments::keep_log(&self.shared.config_maps, self.update, log).await
    }

    async fn keep_attachments(
        &mut self,
        outcome: &mut Outcome,
        log: &Transcript,
    ) -> Result<(), Error> {
        let may_wait =
            !clock::until(Some(outcome.ended), ATTACHMENT_PATIENCE, clock::now()).is_zero();
        let mut note = |what: &str, stop: Stop<()>| match stop {
            Stop::Failed(error) if may_wait => Err(error),
            Stop::Superseded if may_wait => Err(Error::Superseded),
            why => {
                outcome.warnings.push(format!("{what} could not be stored: {why}"));
                Ok(())
            }
        };
        self.keep_log(log).await.or_else(|stop| note("the log", stop))?;
        if let Some(diff) = outcome.diff.take() {
            let kept = attachments::keep_diff(&self.shared.config_maps, self.update, &diff.packed);
            let kept =
                kept.await.map(Some).or_else(|stop| note("the diff", stop).map(|()| None))?;
            self.status.diff = Some(decide::summarize(diff, kept));
        }
        Ok(())
    }

    async fn keep_outputs(&mut self, outcome: &mut Outcome) -> Result<(), Error> {
        let Some(named) = outcome.outputs.take() else {
            let why = "they are too large for a Secret, or nested too deeply";
            self.status.outputs_omitted = vec![why.to_owned()];
            return Ok(());
        };
        let each = named.into_iter().map(|(name, it)| (name, it.value.to_string(), it.secret));
        let (outputs, omitted) = Outputs::collect(each);
        self.status.outputs_omitted = omitted;
        if outputs.is_empty() {
            return Ok(());
        }
        let kept = secret::keep(&self.shared.secrets, self.update, self.stack.as_ref(), &outputs);
        match kept.await.unless_failed()?.map_err(|why| why.to_string()) {
            Ok(name) => self.status.outputs = Some(name),
            Err(why) if self.update.spec.outputs_only => {
                outcome.failure = Some(protocol::Failure::new(protocol::Reason::Internal, why));
            }
            Err(why) => self.status.outputs_omitted = vec![why],
        }
        Ok(())
    }

    fn record_abandoned(&mut self, reason: FailureReason, why: &str) {
        // Upstream's operator records neither the host nor, until the end, the start.
        let pod = || format!("{}-workspace-0", self.update.spec.workspace_name);
        let host = self.status.agent.as_ref().map_or_else(pod, |agent| agent.host.clone());
        let host = Some(host).filter(|_| reason == FailureReason::Aborted);
        let started = self.status.start_time.or_else(|| facts::since(self.update, "Progressing"));
        let dead_runs = decide::dead_run(host, started, clock::now());
        self.status.failure = Some(Failure { reason, dead_runs, ..Failure::default() });
        self.status.message = Some(why.to_owned());
        self.status.end_time = Some(clock::now());
    }
}
