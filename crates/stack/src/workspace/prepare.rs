//! Having an agent fetch, install and configure, and trying again when that fails.

use std::time::Duration;

use reconcile_core::{fingerprint::Fingerprint, pace::Backoff};
use stack_agent::{
    ClientError,
    protocol::{Outcome, RunRequest},
};
use tokio::time::Instant;

use super::state::Unready;
use crate::host::Agent;

const RETRIES: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_mins(5));
/// An install that hangs must not hold its Stack for ever.
const TIMEOUT: Duration = Duration::from_mins(30);
/// An edit of the config alone is set up sooner than this.
const BRIEF: Duration = Duration::from_secs(2);

/// The attempts at one setup in one agent.
#[derive(Default)]
pub struct Attempts {
    intent: Fingerprint,
    begun: Option<Instant>,
    run: Option<String>,
    failures: u32,
    failed: Option<(Unready, Instant)>,
}

pub enum Progress {
    /// The agent is at work on this run, which may be another's.
    Waiting(String),
    Done(Box<Outcome>),
    Failed(Unready),
}

impl Attempts {
    /// The last failure, which stands until an attempt succeeds.
    pub fn failure(&self) -> Option<&Unready> {
        self.failed.as_ref().map(|(why, _)| why)
    }

    /// How long until the next attempt, if one is being waited for.
    pub fn pause(&self) -> Option<Duration> {
        let (_, retry) = self.failed.as_ref().filter(|_| self.run.is_none())?;
        retry.checked_duration_since(Instant::now())
    }

    /// For how much longer this setup counts as brief.
    pub fn brief_for(&self) -> Option<Duration> {
        let begun = self.begun.filter(|_| self.failed.is_none())?;
        BRIEF.checked_sub(begun.elapsed())
    }

    /// Takes the next step. `intent` stands for the request and the agent: a new one starts afresh.
    pub async fn advance(
        &mut self,
        agent: &Agent,
        mut request: RunRequest,
        intent: Fingerprint,
    ) -> Result<Progress, ClientError> {
        if self.intent != intent {
            // What is being set up is no longer wanted, and may be the reason for the change.
            if let Some(run) = &self.run {
                agent.client.cancel(run).await?;
            }
            *self = Self { intent, begun: Some(Instant::now()), ..Self::default() };
        }
        if let Some(why) = self.failure().filter(|_| self.pause().is_some()) {
            return Ok(Progress::Failed(why.clone()));
        }
        let id =
            self.run.get_or_insert_with(|| format!("prepare-{:016x}", fastrand::u64(..))).clone();
        request.timeout_seconds = Some(TIMEOUT.as_secs());
        let outcome = match agent.client.start(&id, &request).await {
            Err(ClientError::Busy(other)) => return Ok(Progress::Waiting(other)),
            started => started?.outcome,
        };
        let Some(outcome) = outcome else { return Ok(Progress::Waiting(id)) };
        let Some(failure) = &outcome.failure else {
            *self = Self::default();
            return Ok(Progress::Done(Box::new(outcome)));
        };
        self.run = None;
        self.failures =
            if failure.reason.may_heal() { self.failures.saturating_add(1) } else { u32::MAX };
        self.failed = Some((Unready::of(failure), Instant::now() + RETRIES.delay(self.failures)));
        Ok(Progress::Failed(Unready::of(failure)))
    }
}
