//! Reading and deleting. They are given the recorded state, and have no way to the spec or to the
//! Secrets that it names. That state includes the inputs last applied, which providers ask for.

use doresource_runner::protocol::{Operation, Reply, State};
use jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::external::{self, Identified, Presence};

use super::{initial, ledger::Ledger, record::Resource};
use crate::{
    provider::{Provider, cause_of},
    reason::{Cause, Reason, Result, Stop},
    values::short_hash,
};

pub struct System<'a> {
    provider: &'a Provider<'a>,
    salt: String,
    /// What is left of a component whose deletion got part of the way.
    remains: Mutex<Option<State>>,
}

impl<'a> System<'a> {
    pub fn new(provider: &'a Provider<'a>, ledger: &Ledger) -> Self {
        Self { provider, salt: ledger.salt().to_owned(), remains: Mutex::default() }
    }

    /// Stores what a failed deletion has left, so that the next does not trip over what is gone.
    pub async fn keep_remains(self, ledger: &mut Ledger) -> Result {
        let Some(state) = self.remains.into_inner() else { return Ok(()) };
        let edit = ledger.edit(|record| {
            let mut all = record.current.iter_mut().chain(&mut record.retired);
            if let Some(resource) = all.find(|resource| resource.id() == state.id) {
                resource.state = state;
            }
        });
        edit.await
    }

    /// Looks for an existing resource. `blank` is what it will be, apart from its state.
    pub async fn import(&self, id: &str, blank: &Resource) -> Presence<Resource, Cause> {
        let operation = Operation::Import { id: id.to_owned() };
        let reply = self.provider.query(&blank.name, operation, Reason::AdoptFailed).await;
        presence(reply, blank, Reason::AdoptFailed)
    }
}

impl external::System for System<'_> {
    type State = Resource;
    type Error = Cause;

    async fn read(&self, resource: &Resource) -> Presence<Resource, Cause> {
        let operation = Operation::Read { state: resource.state.clone() };
        let reply = self.provider.query(&resource.name, operation, Reason::ReadFailed).await;
        let grace = self.provider.shared.flags.creation_grace_period;
        let is_new = resource
            .created
            .is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() < grace);
        match presence(reply, resource, Reason::ReadFailed) {
            // Many APIs do not show a new resource at once.
            Presence::Absent if is_new => Presence::Unreadable,
            other => other,
        }
    }

    async fn delete(&self, resource: &Resource) -> Result<(), Cause> {
        let key =
            short_hash(format!("{} delete {} {:?}", self.salt, resource.id(), resource.stamp), 32);
        let operation = Operation::Delete { state: resource.state.clone() };
        match self.provider.mutate(key, &resource.name, operation, Reason::DeleteFailed).await? {
            Reply::Deleted => Ok(()),
            mut other => {
                if let Reply::Failed(failure) = &mut other {
                    let id = resource.id().to_owned();
                    *self.remains.lock() = failure.partial.take().map(|left| State { id, ..*left });
                }
                let cause = cause_of(other, Reason::DeleteFailed, &resource.echoes());
                Err(Cause { reason: Reason::DeleteFailed, ..cause })
            }
        }
    }
}

fn presence(
    reply: Result<Reply, Cause>,
    known: &Resource,
    during: Reason,
) -> Presence<Resource, Cause> {
    match reply {
        Ok(Reply::Present { state, mut drifted }) => {
            drifted.retain(|property| !initial::covers(&known.create_only, property));
            let corrections = if drifted.is_empty() { 0 } else { known.corrections };
            Presence::Present(Resource { drifted, corrections, ..known.with_state(state) })
        }
        Ok(Reply::Absent) => Presence::Absent,
        Ok(Reply::Unreadable) => Presence::Unreadable,
        Ok(other) => Presence::Unreachable(cause_of(other, during, &known.echoes())),
        Err(cause) => Presence::Unreachable(cause),
    }
}

pub fn stop_of(error: external::Error<impl Into<Stop> + std::fmt::Display, Stop>) -> Stop {
    match error {
        external::Error::System(cause) => cause.into(),
        external::Error::Ledger(stop) => stop,
        other => Reason::CreatePending.stop(other),
    }
}
