//! Reading and deleting. They are given the recorded state, and have no way to the spec or to the
//! Secrets that it names. That state includes the inputs last applied, which providers ask for.

use doresource_runner::protocol::{Operation, Reply, State};
use jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::external::{self, Identified, Presence};

use super::{initial, ledger::Ledger, record::Resource};
use crate::{
    fault::{Fault, Reason},
    provider::{Provider, fault},
    values::short_hash,
};

pub struct System<'a> {
    provider: &'a Provider<'a>,
    salt: String,
    /// What is left of a component whose deletion got part of the way.
    remains: Mutex<Option<State>>,
}

impl<'a> System<'a> {
    pub fn new(provider: &'a Provider<'a>, ledger: &Ledger<'_>) -> Self {
        Self { provider, salt: ledger.salt().to_owned(), remains: Mutex::default() }
    }

    /// Stores what a failed deletion has left, so that the next does not trip over what is gone.
    pub async fn keep_remains(self, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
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
    pub async fn import(&self, id: &str, blank: &Resource) -> Presence<Resource, Fault> {
        let operation = Operation::Import { id: id.to_owned() };
        presence(
            self.provider.query(&blank.name, operation, Reason::AdoptFailed).await,
            blank,
            Reason::AdoptFailed,
        )
    }
}

impl external::System for System<'_> {
    type State = Resource;
    type Error = Fault;

    async fn read(&self, resource: &Resource) -> Presence<Resource, Fault> {
        let operation = Operation::Read { state: resource.state.clone() };
        let reply = self.provider.query(&resource.name, operation, Reason::ReadFailed).await;
        let grace = self.provider.context.flags.creation_grace_period;
        let is_new = resource
            .created
            .is_some_and(|at| Timestamp::now().duration_since(at).unsigned_abs() < grace);
        match presence(reply, resource, Reason::ReadFailed) {
            // Many APIs do not show a new resource at once.
            Presence::Absent if is_new => Presence::Unreadable,
            other => other,
        }
    }

    async fn delete(&self, resource: &Resource) -> Result<(), Fault> {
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
                Err(fault(other, Reason::DeleteFailed, &resource.echoes())
                    .during(Reason::DeleteFailed))
            }
        }
    }
}

fn presence(
    reply: Result<Reply, Fault>,
    known: &Resource,
    during: Reason,
) -> Presence<Resource, Fault> {
    match reply {
        Ok(Reply::Present { state, mut drifted }) => {
            drifted.retain(|property| !initial::covers(&known.create_only, property));
            let corrections = if drifted.is_empty() { 0 } else { known.corrections };
            Presence::Present(Resource { drifted, corrections, ..known.with_state(state) })
        }
        Ok(Reply::Absent) => Presence::Absent,
        Ok(Reply::Unreadable) => Presence::Unreadable,
        Ok(other) => Presence::Unreachable(fault(other, during, &known.echoes())),
        Err(fault) => Presence::Unreachable(fault),
    }
}

impl From<external::Error<Self, Self>> for Fault {
    fn from(error: external::Error<Self, Self>) -> Self {
        match error {
            external::Error::System(fault) | external::Error::Ledger(fault) => fault,
            other => Reason::CreatePending.because(other),
        }
    }
}
