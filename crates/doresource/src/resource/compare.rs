//! Finding out whether a resource that may not be updated is already as its spec asks.

use doresource_runner::protocol::Properties;
use reconcile_core::external::{Presence, System};

use super::{
    decide::{Observed, Reading},
    desired::Desired,
    managed::Managed,
    record::Ownership,
};
use crate::{
    reason::Result,
    values::{contradict, marks::revealed, overlay},
};

/// Records the inputs as applied if nothing differs, and otherwise notes in `seen` what does.
pub async fn compare(managed: &mut Managed<'_>, desired: &Desired, seen: &mut Observed) -> Result {
    let Some(mut probe) = managed.ledger.current().cloned() else { return Ok(()) };
    let inputs = managed.inputs(desired, Some(&probe.state)).await?;
    // A read ends with the provider's Diff against the inputs that it is given.
    overlay(&mut probe.state.inputs.0, &inputs.0);
    probe.sensitive.extend(desired.sensitive());
    let found = match managed.system().read(&probe).await {
        Presence::Present(found) => found,
        Presence::Unreadable => probe,
        Presence::Absent => {
            (seen.reading, seen.due) = (Some(Reading::Absent), false);
            return Ok(());
        }
        Presence::Unreachable(cause) => return Err(cause.into()),
    };
    let mut differing = found.drifted.clone();
    if differing.is_empty() {
        differing = contradicted(&inputs, &found.state.outputs);
    }
    if !differing.is_empty() {
        seen.differences = Some(found.echoes().redact(&differing.join(", ")));
        return Ok(());
    }
    let edit = managed.ledger.edit_current(|it| {
        *it = found;
        (it.applied, it.ownership) = (Some(desired.digest.clone()), Ownership::Owned);
    });
    edit.await
}

/// The plain inputs that an output of the same name contradicts. A Diff that fails names nothing.
fn contradicted(inputs: &Properties, outputs: &Properties) -> Vec<String> {
    let pairs = inputs.0.iter().filter_map(|(name, ours)| Some((name, ours, outputs.0.get(name)?)));
    let unlike = pairs.filter(|(_, ours, theirs)| contradict(&revealed(ours), &revealed(theirs)));
    unlike.map(|(name, ..)| name.clone()).collect()
}
