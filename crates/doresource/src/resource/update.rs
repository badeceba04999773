//! Changing a resource in place, or learning that it cannot be.

use doresource_runner::protocol::{Operation, Reply, State, shorten};
use reconcile_core::external::{Identified, Presence, System};
use serde_json::json;

use super::{
    decide::{Observed, Order, Reading, Replacement},
    desired::Desired,
    managed::Managed,
    record::{Ownership, Resource},
};
use crate::{
    api::PendingReplacement,
    provider::cause_of,
    reason::{Reason, Result},
    values::{marks::Echoes, short_hash},
};

/// Of the properties that force a replacement.
const MAX_SHOWN: usize = 32;
const PATH_BYTES: usize = 200;

/// `wanted` is the resource as `desired` would leave it. That it needs a replacement, or has
/// vanished, is noted in `seen`.
pub async fn update(
    managed: &mut Managed<'_>,
    wanted: Resource,
    desired: &Desired,
    replace_parts: bool,
    seen: &mut Observed,
) -> Result {
    let Some(current) = managed.ledger.current().cloned() else { return Ok(()) };
    let is_correction =
        !desired.differs_from(current.applied.as_ref()) && !current.state.incomplete;
    let (salt, version) = (managed.ledger.salt(), managed.ledger.version());
    let (verb, digest) = (if replace_parts { "replace" } else { "update" }, &desired.digest);
    let key = short_hash(format!("{salt} {verb} {version} {}", digest.fingerprint), 32);
    let inputs = managed.inputs(desired, Some(&current.state)).await?;
    let operation = Operation::Update {
        state: current.state.clone(),
        inputs,
        seed: format!("{salt} {}", current.id()),
        replace_parts,
    };
    let mut reply =
        managed.provider.mutate(key, &current.name, operation, Reason::UpdateFailed).await?;

    let updated = |state: State| {
        // An old secret stays masked for as long as the state echoes it.
        let text = json!(state).to_string();
        let echoed = current
            .sensitive
            .iter()
            .filter(|old| !wanted.sensitive.contains(old) && Echoes::of([*old]).inside(&text));
        Resource {
            sensitive: wanted.sensitive.iter().chain(echoed).cloned().collect(),
            applied: wanted.applied.clone(),
            secret_paths: wanted.secret_paths.clone(),
            declared: wanted.declared.clone(),
            create_only: wanted.create_only.clone(),
            drifted: Vec::new(),
            corrections: if is_correction { current.corrections + 1 } else { 0 },
            ownership: Ownership::Owned,
            approval: if replace_parts && !state.incomplete { &wanted } else { &current }
                .approval
                .clone(),
            ..current.with_state(state)
        }
    };
    let changed = matches!(reply, Reply::Applied(_));
    let mut needs = |order, names: &[String]| {
        let cause = wanted.echoes().redact(&names.join(", "));
        seen.replacement = Some(Replacement { order, cause });
        let shown = |name: &String| shorten(&wanted.echoes().redact(name), PATH_BYTES);
        let properties = names.iter().take(MAX_SHOWN).map(shown).collect();
        seen.pending =
            Some(PendingReplacement { properties, delete_first: order != Order::CreateFirst });
        Ok(())
    };
    let partial = match &mut reply {
        Reply::Applied(state) | Reply::Unchanged(state) => {
            let warnings = std::mem::take(&mut state.warnings);
            let updated = updated(State { incomplete: false, ..std::mem::take(state) });
            managed.ledger.edit(|record| record.current = Some(updated)).await?;
            if changed {
                managed.note("Updated").await;
            }
            managed.relay(&warnings).await;
            return Ok(());
        }
        Reply::NeedsReplacement { paths, delete_first } => {
            let order = if *delete_first { Order::DeleteFirst } else { Order::CreateFirst };
            return needs(order, paths);
        }
        Reply::WouldLoseParts(parts) => return needs(Order::Parts, parts),
        Reply::Failed(failure) => failure.partial.take(),
        _ => None,
    };
    let echoes = Echoes::of(wanted.sensitive.iter().chain(&current.sensitive));
    let cause = cause_of(reply, Reason::UpdateFailed, &echoes);
    if let Some(state) = partial {
        let updated = updated(State { incomplete: true, ..*state });
        managed.ledger.edit(|record| record.current = Some(updated)).await?;
    } else if cause.reason != Reason::ValidationFailed {
        // The error cannot say whether the resource is gone. A read can.
        match managed.system().read(&current).await {
            Presence::Absent => {
                seen.reading = Some(Reading::Absent);
                return Ok(());
            }
            Presence::Present(found) => managed.ledger.edit_current(|it| *it = found).await?,
            Presence::Unreadable | Presence::Unreachable(_) => {}
        }
    }
    Err(cause.into())
}
