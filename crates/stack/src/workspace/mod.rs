//! Workspaces: each keeps one agent running, and set up as its spec says.

mod env;
pub mod location;
mod prepare;
pub mod setup;
mod state;

use std::{sync::Arc, time::Duration};

use kube::Client;
use operator_shell::Next;
use prepare::{Attempts, Progress};
use reconcile_core::{
    apply::Receipts,
    events::Events,
    fingerprint::Fingerprint,
    object::{Key, Object},
    pace::LoopGuard,
    status::Conditions,
};
use serde_json::json;
use stack_agent::protocol::RunRequest;
pub use state::{Reason, Unready, readiness};

use crate::{
    Error,
    api::{WorkspaceSpec, WorkspaceStatus},
    children::Children,
    context::{Context, Memos, part, whole},
    error::{Explain, Halt},
    events,
    host::{Agent, Needs, Presence, fetches_in_pod, refusal},
    lookup::Lookup,
    readers::Readers,
    update,
    waiters::Waiters,
};

/// An agent listens a moment after its container starts, so the first few retries are quick.
const QUICK_RETRIES: u32 = 10;
const QUICK_RETRY: Duration = Duration::from_millis(300);
const CALL_RETRY: Duration = Duration::from_secs(5);
const STALL_RETRY: Duration = Duration::from_secs(30);

pub struct Controller {
    cx: Arc<Context>,
    events: Events,
    readers: Readers,
    waiters: Waiters,
    memos: Memos<Memo>,
}

#[derive(Default)]
struct Memo {
    attempts: Attempts,
    refusals: u32,
    guard: LoopGuard,
}

struct Pass<'a> {
    controller: &'a Controller,
    workspace: &'a Object,
    spec: WorkspaceSpec,
    status: WorkspaceStatus,
    lookup: Lookup<'a>,
    memo: &'a mut Memo,
}

impl Controller {
    pub fn new(cx: Arc<Context>, client: Client, readers: Readers) -> Self {
        let (events, waiters) = (
            Events::new(client, "workspace-controller"),
            Waiters::new(cx.workspaces.queue.clone()),
        );
        Self { cx, events, readers, waiters, memos: Memos::default() }
    }

    pub async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        self.readers.restart(&key);
        self.waiters.cancel(&key);
        let workspace = self.cx.workspaces.cache.get(&key);
        let mut memo = self.memos.take(&key, workspace.as_ref().map(Object::uid));
        let Some(workspace) = workspace else {
            if self.cx.host.holds(&key) && self.cx.workspaces.live(&key).await?.is_none() {
                self.cx.host.release(&key).await?;
            }
            return Ok(Next::Done);
        };
        if !self.cx.is_ours(&workspace).await? {
            return Ok(Next::Done);
        }
        let pass = Pass {
            controller: &self,
            spec: part(&workspace, "spec")?,
            status: part(&workspace, "status")?,
            lookup: Lookup::new(&self.cx.feeds, key, Some(&self.readers)),
            workspace: &workspace,
            memo: &mut memo,
        };
        let next = pass.run().await;
        self.memos.put(&workspace, memo);
        next
    }
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Next, Error> {
        let (cx, key) = (&self.controller.cx, self.workspace.key());
        let before = readiness(self.workspace);
        let pending: Vec<Object> = cx.updates.cache.indexed(&update::pending_in(&key)).collect();
        if before.is_ok() && pending.is_empty() && cx.host.may_rest(&key, &self.status) {
            return Ok(Next::Done);
        }
        let state = self.converge(before.is_ok(), &pending).await.unblocked()?;
        self.report(&before, &state).await
    }

    async fn converge(&mut self, was_ready: bool, pending: &[Object]) -> Result<(), Halt<Unready>> {
        let (cx, key) = (&self.controller.cx, self.workspace.key());
        if self.workspace.is_terminating() {
            return Err(Reason::Deleting.because("it is being deleted"));
        }
        whole(self.workspace).map_err(|fault| Reason::SpecInvalid.because(fault))?;
        self.ensure_host(pending.iter().any(update::is_started)).await?;
        let endpoint = match cx.host.locate(&key).await? {
            Presence::Listening(endpoint) => endpoint,
            Presence::Down { why, .. } => return Err(Halt::Blocked(why)),
            Presence::Absent => return Err(Reason::WaitingForReplicas.because("the pod has ended")),
        };
        self.status.address = Some(endpoint.name.clone());
        // Even asking the agent would cost a write, for the token.
        let prepared = self.status.agent.as_ref().filter(|_| was_ready);
        if pending.is_empty() && prepared.is_some_and(|agent| agent.pod == endpoint.pod) {
            return Ok(());
        }
        let agent = cx.host.connect(&key, &endpoint).await?;
        if prepared == Some(&agent.identity) { Ok(()) } else { self.prepare(agent).await }
    }

    async fn ensure_host(&mut self, busy: bool) -> Result<(), Halt<Unready>> {
        let cx = &self.controller.cx;
        let fetched = self.spec.project_info.is_none()
            && self.spec.git.is_none()
            && fetches_in_pod(&self.spec);
        let program = match self.spec.flux.as_ref().filter(|_| fetched) {
            Some(flux) => setup::program_text(cx, &self.lookup, flux)?,
            None => None,
        };
        let mut receipts = Receipts::parse(self.status.receipts.as_deref().unwrap_or_default());
        let children = Children {
            owner: self.workspace,
            applier: &cx.applier,
            laws: &cx.workspaces.laws,
            guard: &self.memo.guard,
            receipts: &mut receipts,
        };
        let needs = Needs { busy, program, events: &self.controller.events };
        let ensured = cx.host.ensure(children, &self.spec, needs).await;
        self.status.receipts = receipts.iter().next().map(|_| receipts.to_string());
        ensured
    }

    async fn prepare(&mut self, agent: Agent) -> Result<(), Halt<Unready>> {
        let Controller { cx, events, waiters, .. } = self.controller;
        let mut setup = setup::setup(cx, &mut self.lookup, &self.spec).await?;
        setup.source = setup::source(cx, &mut self.lookup, &self.spec).await?;
        let intent =
            Fingerprint::default().with_secret("setup", &json!([setup, agent.identity]), &cx.key);
        let request = RunRequest { setup, ..RunRequest::default() };
        let progress = self.memo.attempts.advance(&agent, request, intent).await;
        let key = self.workspace.key();
        let failed = |Unready(reason, why): Unready| match reason {
            Reason::InstallationFailed => reason.because(cx.host.with_log(&key, &why)),
            _ => reason.because(why),
        };
        match progress.map_err(|error| refusal(&error))? {
            Progress::Waiting(run) => {
                waiters.wait(&key, agent.client, run);
                let standing = self.memo.attempts.failure().cloned();
                Err(standing
                    .map_or_else(|| Reason::Initializing.because(state::SETTING_UP), failed))
            }
            Progress::Failed(why) => Err(failed(why)),
            Progress::Done(outcome) => {
                cx.host.mark_initialized(self.workspace).await?;
                for warning in &outcome.warnings {
                    events::Reason::PulumiWarning.publish(events, self.workspace, warning).await;
                }
                self.status.pulumi_version = outcome.pulumi_version;
                self.status.project_info = outcome.project.map(Into::into);
                let locate = |found| location::record(cx, &key, &self.spec, found);
                self.status.locations = outcome.locations.into_iter().map(locate).collect();
                self.status.agent = Some(agent.identity);
                Ok(())
            }
        }
    }

    async fn report(
        mut self,
        before: &Result<(), Unready>,
        state: &Result<(), Unready>,
    ) -> Result<Next, Error> {
        let Controller { cx, events, .. } = self.controller;
        let mut conditions = Conditions::of(self.workspace);
        state::write(state, &mut conditions);
        self.status.observed_generation = self.workspace.generation().unwrap_or_default();
        cx.workspaces.report(self.workspace, &self.status, Some(conditions)).await?;

        let reason = state.as_ref().err().map(|why| why.0);
        let refusals = if reason.is_some_and(Reason::is_refusal) {
            self.memo.refusals.saturating_add(1)
        } else {
            0
        };
        self.memo.refusals = refusals;
        let event = match state {
            Err(why) if refusals == QUICK_RETRIES => {
                Some((events::Reason::ConnectionFailure, why.1.as_str()))
            }
            _ if before == state => None,
            Ok(()) => Some((events::Reason::Initialized, "the workspace is set up")),
            Err(Unready(Reason::InstallationFailed, why)) => {
                Some((events::Reason::InstallationFailure, why.as_str()))
            }
            Err(Unready(reason, why)) => reason
                .stalls()
                .then_some((events::Reason::StackInitializationFailure, why.as_str())),
        };
        if let Some((reason, note)) = event {
            reason.publish(events, self.workspace, note).await;
        }
        Ok(Next::from(match refusals {
            0 => reason.and_then(|reason| {
                self.memo.attempts.pause().or(reason.stalls().then_some(STALL_RETRY))
            }),
            1..QUICK_RETRIES => Some(QUICK_RETRY),
            _ => Some(CALL_RETRY),
        }))
    }
}
