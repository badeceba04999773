//! Importing a resource that exists, and becoming the one object that manages it.

use doresource_runner::protocol::State;
use reconcile_core::external::Presence;

use super::{
    decide::{self, Wanted},
    desired::Desired,
    managed::{Managed, warn_of_orphan},
    record::{Ownership, Resource, without_secrets},
};
use crate::{
    api::names,
    reason::{Reason, Result},
};

/// Records what is under the external name as observed, or that there is nothing.
pub async fn import(managed: &mut Managed<'_>, wanted: &Wanted<'_>, desired: &Desired) -> Result {
    let (id, policy) = (wanted.external_name.unwrap_or_default(), wanted.policy);
    let schema = managed.provider.resource_schema().await?;
    let blank = if policy.create || policy.update {
        managed.checked(desired).await?
    } else {
        managed.blank(&schema, desired)
    };
    let blank = Resource {
        adopted_as: Some(id.to_owned()),
        ownership: Ownership::Observed,
        // An approval that came with the manifest was not given for this resource.
        approval: managed.pass.object().annotation(names::APPROVE_REPLACEMENT).map(Into::into),
        ..blank
    };
    let found = if schema.is_component {
        Presence::Absent
    } else {
        managed.system().import(id, &blank).await
    };
    let previous = managed.ledger.current().cloned();
    let imported = match found {
        Presence::Present(found) => {
            // The next steps compare it with the properties.
            let found = Resource { applied: None, ..found };
            if managed.ledger.is_rebuilding() { without_secrets(found) } else { found }
        }
        Presence::Unreadable => {
            let inputs = desired.known_inputs();
            let outputs = inputs.clone();
            blank.with_state(State { id: id.to_owned(), outputs, inputs, ..State::default() })
        }
        Presence::Absent if previous.is_some() => {
            let message = format!("the external name has changed to {id}, which does not exist");
            return Err(Reason::ExternalNameChanged.stop(message));
        }
        Presence::Absent => {
            if managed.ledger.is_rebuilding() {
                decide::may_give_up(wanted, id, &managed.provider.binding.identity())?;
            }
            return managed.ledger.edit(|record| record.gone = Some(id.to_owned())).await;
        }
        Presence::Unreachable(cause) => return Err(cause.into()),
    };
    // The resource in hand is not given up for one that cannot be had.
    if previous.is_some()
        && let Some(owner) = managed.rivals().other_owner(&imported).await?
    {
        return Err(decide::already_managed(&imported, &owner).into());
    }
    managed.ledger.bind(&managed.provider.binding);
    managed.ledger.edit(|record| record.current = Some(imported)).await?;
    if let Some(previous) = previous {
        warn_of_orphan(managed.pass, &previous, "the external name has changed").await;
    }
    Ok(())
}

/// Records an ownership, or returns the object that manages the resource.
pub async fn claim(
    managed: &mut Managed<'_>,
    ownership: Ownership,
    fresh: bool,
) -> Result<Option<String>> {
    let _alone = managed.resources.claims.lock().await;
    let Some(current) = managed.ledger.current() else { return Ok(None) };
    if let Some(owner) = managed.rivals().other_owner(current).await? {
        return Ok(Some(owner));
    }
    managed.ledger.edit_current(|it| (it.ownership, it.unverified) = (ownership, !fresh)).await?;
    managed.note("Adopted").await;
    Ok(None)
}
