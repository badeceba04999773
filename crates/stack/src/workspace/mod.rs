//! Workspaces: each keeps one agent running, and set up as its spec says.

mod env;
pub mod location;
mod prepare;
pub mod setup;
pub mod state;

use std::{sync::Arc, time::Duration};

use prepare::{Attempts, Progress};
use reconcile_core::{
    driver::{Error, Next, Pass, Reconciler, Stop, Target},
    fingerprint::Fingerprint,
    object::Object,
};
use serde_json::json;
use stack_agent::protocol::RunRequest;
use state::{Reason, Unready, readiness};

use crate::{
    api::{Workspace, WorkspaceStatus, check_depth},
    events::Event,
    host::{Agent, Needs, Presence, fetches_in_pod, refusal, wake_after_run},
    shared::Shared,
    stop::keep_status_if_failed,
    update::facts,
};

/// An agent listens a moment after its container starts, so the first few retries are quick.
const QUICK_RETRIES: u32 = 10;
const QUICK_RETRY: Duration = Duration::from_millis(300);
const CALL_RETRY: Duration = Duration::from_secs(5);
const STALL_RETRY: Duration = Duration::from_secs(30);

pub struct Workspaces(pub Arc<Shared>);

#[derive(Default)]
pub struct State {
    attempts: Attempts,
    /// How many calls to the agent have failed in a row.
    refusals: u32,
}

impl Reconciler for Workspaces {
    type Kind = Workspace;
    type Status = WorkspaceStatus;
    type Reason = Reason;
    type State = State;

    async fn apply(
        &self,
        workspace: Workspace,
        pass: &mut Pass<Self>,
    ) -> Result<Next, Stop<Reason>> {
        let (host, key, was_ready) = (&self.0.host, workspace.key(), readiness(&workspace).is_ok());
        let pending: Vec<Object> = self.0.updates.cache.indexed(&facts::pending_in(&key)).collect();
        if was_ready && pending.is_empty() && host.may_rest(&key, &pass.status) {
            pass.keep_status();
            return Ok(Next::Done);
        }
        check_depth(&workspace).map_err(|fault| Reason::SpecInvalid.because(fault))?;
        let spec = &workspace.spec;
        let fetched = spec.project_info.is_none() && spec.git.is_none() && fetches_in_pod(spec);
        let program = match spec.flux.as_ref().filter(|_| fetched) {
            Some(flux) => setup::program_text(&self.0, pass, flux)?,
            None => None,
        };
        let busy = pending.iter().any(facts::is_started);
        host.ensure(pass, spec, Needs { busy, program }).await?;
        let endpoint = match host.locate(&key).await? {
            Presence::Listening(endpoint) => endpoint,
            Presence::Down { why, .. } => return Err(why.into()),
            Presence::Absent => return Err(Reason::WaitingForReplicas.because("the pod has ended")),
        };
        pass.status.address = Some(endpoint.name.clone());
        // Even asking the agent would cost a write, for the token.
        let prepared = pass.status.agent.as_ref().filter(|_| was_ready);
        if !pending.is_empty() || prepared.is_none_or(|agent| agent.pod != endpoint.pod) {
            let agent = host.connect(&key, &endpoint).await?;
            if prepared != Some(&agent.identity) {
                self.prepare(&workspace, pass, agent).await?;
            }
        }
        Ok(Next::Done)
    }

    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        Ok(readiness(pass.object())?)
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        if keep_status_if_failed(pass, stop) {
            return;
        }
        let unready = stop.and_then(|stop| Some(Unready(*stop.own_reason()?, stop.to_string())));
        state::write(unready.as_ref(), &mut pass.conditions);
        pass.status.observed_generation = pass.object().generation().unwrap_or_default();
        let is_new = readiness(pass.object()).err() != unready;
        let refused = unready.as_ref().is_some_and(|why| why.0.is_refusal());
        pass.state.refusals = if refused { pass.state.refusals.saturating_add(1) } else { 0 };
        let Some(Unready(reason, why)) = unready else { return };
        if pass.state.refusals == QUICK_RETRIES {
            Event::ConnectionFailure.publish(pass, &why).await;
        } else if is_new && reason == Reason::InstallationFailed {
            Event::InstallationFailure.announce(pass, why);
        } else if is_new && reason.stalls() {
            Event::StackInitializationFailure.announce(pass, why);
        }
        let retry = match pass.state.refusals {
            0 => pass.state.attempts.pause().or(reason.stalls().then_some(STALL_RETRY)),
            1..QUICK_RETRIES => Some(QUICK_RETRY),
            _ => Some(CALL_RETRY),
        };
        if let Some(delay) = retry {
            pass.requeue_after(delay);
        }
    }

    async fn forget(&self, Target { key, .. }: &Target) -> Result<(), Error> {
        if let Some(local) = self.0.host.local().filter(|local| local.has_folder(key))
            && self.0.workspaces.live(key).await?.is_none()
        {
            local.remove(key).await.map_err(Error::other)?;
        }
        Ok(())
    }

    async fn is_ours(&self, workspace: &Object, in_shard: bool) -> Result<bool, Error> {
        self.0.is_ours(workspace, in_shard).await
    }
}

impl Workspaces {
    async fn prepare(
        &self,
        workspace: &Workspace,
        pass: &mut Pass<Self>,
        agent: Agent,
    ) -> Result<(), Stop<Reason>> {
        let (shared, key) = (&*self.0, workspace.key());
        let mut setup = setup::setup(shared, pass, &workspace.spec).await?;
        setup.source = setup::source(shared, pass, &workspace.spec).await?;
        let intent = json!([setup, agent.identity]);
        let intent = Fingerprint::default().with_secret("setup", &intent, &shared.key);
        let request = RunRequest { setup, ..RunRequest::default() };
        let progress = pass.state.attempts.advance(&agent, request, intent).await;
        let failed = |Unready(reason, why): Unready| match reason {
            Reason::InstallationFailed => reason.because(shared.host.with_log(&key, &why)),
            _ => reason.because(why),
        };
        let outcome = match progress.map_err(|error| refusal(&error))? {
            Progress::Waiting(run) => {
                // A status of an earlier generation already reads as not ready.
                let is_edit = pass.status.agent.as_ref() == Some(&agent.identity)
                    && Some(pass.status.observed_generation) != workspace.generation();
                if let Some(left) = pass.state.attempts.brief_for().filter(|_| is_edit) {
                    pass.keep_status();
                    pass.requeue_after(left);
                }
                wake_after_run(pass, agent.client, run);
                let setting_up = || Reason::Initializing.because(state::SETTING_UP);
                return Err(pass.state.attempts.failure().cloned().map_or_else(setting_up, failed));
            }
            Progress::Failed(why) => return Err(failed(why)),
            Progress::Done(outcome) => outcome,
        };
        shared.host.mark_initialized(&key).await?;
        for warning in &outcome.warnings {
            Event::PulumiWarning.publish(pass, warning).await;
        }
        pass.status.pulumi_version = outcome.pulumi_version;
        pass.status.project_info = outcome.project.map(Into::into);
        let locate = |found| location::record(shared, workspace, found);
        pass.status.locations = outcome.locations.into_iter().map(locate).collect();
        if pass.status.agent.as_ref() != Some(&agent.identity) {
            Event::Initialized.announce(pass, "the workspace is set up");
        }
        pass.status.agent = Some(agent.identity);
        Ok(())
    }
}
