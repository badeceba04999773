//! Importing a resource that exists, and becoming the one object that manages it.

use doresource_runner::protocol::State;
use reconcile_core::external::Presence;

use super::{
    Work,
    decide::{self, Wanted},
    desired::Desired,
    record::{Resource, Standing},
    takeover,
};
use crate::{
    api::names,
    fault::{Fault, Reason},
};

impl Work<'_, '_> {
    /// Records what is under the external name as observed, or that there is nothing.
    pub async fn import(&mut self, wanted: &Wanted<'_>, desired: &Desired) -> Result<(), Fault> {
        let (id, policy) = (wanted.external_name.unwrap_or_default(), wanted.policy);
        let schema = self.provider.resource_schema().await?;
        let blank = if policy.create || policy.update {
            self.checked(desired).await?
        } else {
            self.blank(&schema, desired)
        };
        let blank = Resource {
            adopted_as: Some(id.to_owned()),
            standing: Standing::Observed,
            // An approval that came with the manifest was not given for this resource.
            approval: self.pass.object.annotation(names::APPROVE_REPLACEMENT).map(Into::into),
            ..blank
        };
        let found = if schema.is_component {
            Presence::Absent
        } else {
            self.system().import(id, &blank).await
        };
        let previous = self.ledger.current().cloned();
        let imported = match found {
            Presence::Present(found) => {
                // The next steps compare it with the properties.
                let found = Resource { applied: None, ..found };
                if self.ledger.is_rebuilding() { takeover::without_secrets(found) } else { found }
            }
            Presence::Unreadable => {
                let inputs = desired.known_inputs();
                let outputs = inputs.clone();
                blank.with_state(State { id: id.to_owned(), outputs, inputs, ..State::default() })
            }
            Presence::Absent if previous.is_some() => {
                let message =
                    format!("the external name has changed to {id}, which does not exist");
                return Err(Reason::ExternalNameChanged.because(message));
            }
            Presence::Absent => {
                if self.ledger.is_rebuilding() {
                    decide::may_give_up(wanted, id, &self.provider.binding.identity())?;
                }
                return self.ledger.edit(|record| record.gone = Some(id.to_owned())).await;
            }
            Presence::Unreachable(fault) => return Err(fault),
        };
        // The resource in hand is not given up for one that cannot be had.
        if previous.is_some()
            && let Some(owner) = self.pass.other_owner(&imported).await?
        {
            return Err(decide::already_managed(&imported, &owner));
        }
        self.ledger.bind(&self.provider.binding);
        self.ledger.edit(|record| record.current = Some(imported)).await?;
        if let Some(previous) = previous {
            self.pass.warn_of_orphan(&previous, "the external name has changed").await;
        }
        Ok(())
    }

    /// Takes a standing, or returns the object that manages the resource.
    pub async fn claim(
        &mut self,
        standing: Standing,
        fresh: bool,
    ) -> Result<Option<String>, Fault> {
        let _alone = self.pass.context.claims.lock().await;
        let Some(current) = self.ledger.current() else { return Ok(None) };
        if let Some(owner) = self.pass.other_owner(current).await? {
            return Ok(Some(owner));
        }
        self.edit_current(|it| (it.standing, it.unverified) = (standing, !fresh)).await?;
        self.note("Adopted").await;
        Ok(None)
    }
}
