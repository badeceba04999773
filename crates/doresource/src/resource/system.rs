//! Reading and deleting, which are given recorded state and never inputs.

use doresource_runner::protocol::{Operation, Reply};
use jiff::Timestamp;
use reconcile_core::external::{self, Identified, Presence};

use super::record::Resource;
use crate::{
    fault::{Fault, Reason},
    provider::{Provider, fault},
    values::short_hash,
};

pub struct System<'a> {
    pub provider: &'a Provider<'a>,
    pub salt: String,
}

impl System<'_> {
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
            other => {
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
        Ok(Reply::Present { state, drifted }) => Presence::Present(Resource {
            corrections: if drifted.is_empty() { 0 } else { known.corrections },
            drifted,
            ..known.with_state(state)
        }),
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
