//! Creating a resource exactly once, and finding out what became of a create that was cut short.

use std::time::Duration;

use doresource_runner::{
    CallError,
    protocol::{Failure, Operation, Recalled, Reply, State},
};
use jiff::Timestamp;
use reconcile_core::external::{self, Attempt, Identified, Presence};
use serde_json::json;

use super::{
    annotations, decide,
    desired::Desired,
    managed::Managed,
    record::{Intent, JournalEntry, Ownership, Resource, random_name},
    report,
    system::stop_of,
};
use crate::{
    api::{StatusView, names},
    provider::{Provider, cause_of},
    reason::{Reason, Result, Stop},
};

/// A create that takes longer shows in the status, which costs a write.
const SLOW: Duration = Duration::from_secs(5);

/// Creates the resource. If there is one already, the new one replaces it.
pub async fn create(managed: &mut Managed<'_>, blank: Resource, desired: &Desired) -> Result {
    let inputs = managed.inputs(desired, None).await?;
    // The outcome of an earlier create must be stamped before the next is.
    let stamped = managed.write_annotations().await?;
    managed.pass.continue_with(stamped)?;
    let (provider, record) = (managed.provider, managed.ledger.record());
    let replaces = record.current.is_some();
    let during = if replaces { Reason::ReplaceFailed } else { Reason::CreateFailed };
    // A retry asks for the same generated name, and a replacement for another.
    let predecessor = record.current.as_ref().map(Identified::id).or(record.gone.as_deref());
    let is_first = predecessor.is_none();
    let seed = format!("{} {}", managed.ledger.salt(), predecessor.unwrap_or_default());

    let (key, tenant) = (random_name(), provider.binding.tenant.clone());
    let session = provider.connect(&tenant, "create", &key, during).await?;
    let stamp = annotations::next_stamp(managed.pass.object());
    let blank = Resource { stamp: Some(stamp), ..blank };
    let (runner, journal) = (session.address.clone(), session.journal.clone());
    let entry = JournalEntry { tenant, runner, journal, key: key.clone() };
    let intent = Intent { entry: Some(entry), resource: blank.clone(), failure: None };
    let (pass, mut remarks) = (&mut *managed.pass, Remarks::default());
    let request = async {
        let marker = json!({"annotations": {names::CREATE_PENDING: stamp.to_string()}});
        let attempt = if let Err(error) = pass.patch_metadata(marker).await {
            Attempt::Refused(error.into())
        } else {
            let operation = Operation::Create { inputs, seed };
            let mut sent = Box::pin(provider.send(&session, Some(&key), &blank.name, operation));
            let answer = if let Ok(answer) = tokio::time::timeout(SLOW, &mut sent).await {
                answer
            } else {
                report::creating(pass).await;
                sent.await
            };
            match answer {
                Ok(reply) => attempt(reply, &blank, during, &mut remarks),
                Err(error @ CallError::NotSent(_)) => Attempt::Refused(during.stop(error)),
                Err(error) => Attempt::Unknown(during.stop(error)),
            }
        };
        // A forgotten key reads as never started, so an open question must stay in the journal.
        if !matches!(attempt, Attempt::Unknown(_)) {
            provider.acknowledge_later(session, key);
        }
        attempt
    };
    let created = external::create(managed.ledger, intent, Box::pin(request)).await;
    if remarks.failure.is_some() && managed.ledger.is_sound {
        return recover(managed).await;
    }
    created.map_err(stop_of)?;
    if is_first {
        // The status and the annotations say all that an Event would.
        let id = managed.ledger.current().and_then(Resource::public_id);
        tracing::info!(id, "created {}", managed.spec.token);
    } else {
        managed.note(if replaces { "Replaced" } else { "Created" }).await;
    }
    managed.relay(&remarks.warnings).await;
    Ok(())
}

/// Settles a create whose outcome is not recorded, or fails with `CreatePending`.
///
/// It asks the runner's journal, then looks under the external name. If neither tells, a
/// person must: removing the create-pending annotation says that nothing was left behind.
pub async fn recover(managed: &mut Managed<'_>) -> Result {
    let Some(mut intent) = open_intent(managed) else { return Ok(()) };
    if let Some(entry) = intent.entry.take() {
        let mut remarks = Remarks::default();
        let attempt = recall(managed.provider, &entry, &intent.resource, &mut remarks).await?;
        intent.failure = remarks.failure;
        let (settled, made) =
            (!matches!(attempt, Attempt::Unknown(_)), matches!(attempt, Attempt::Done(_)));
        let edit = managed.ledger.edit(|record| {
            record.intent = Some(intent.clone());
            record.settle(attempt);
        });
        edit.await?;
        if made {
            managed.note("Created").await;
            managed.relay(&remarks.warnings).await;
        }
        if settled {
            return Ok(());
        }
    }
    managed.confirm().await?;
    if find(managed, &intent).await? {
        return Ok(());
    }
    if annotations::pending_create(managed.pass.object()) != intent.resource.stamp {
        return managed.ledger.edit(|record| record.intent = None).await;
    }
    let (what, cause) = match &intent.failure {
        Some(cause) => ("failed", format!(". The provider said: {cause}")),
        None => ("was interrupted", String::new()),
    };
    Err(Reason::CreatePending.stop(format!(
        "a create {what}, and may have made the resource. If it did, set the annotation {} to its id; if not, remove the annotation {}{cause}",
        names::EXTERNAL_NAME,
        names::CREATE_PENDING,
    )))
}

/// Looks under the external name for what a create made, and records it if it is there.
async fn find(managed: &mut Managed<'_>, intent: &Intent) -> Result<bool> {
    let (record, named) =
        (managed.ledger.record(), annotations::external_name(managed.pass.object()));
    // An id that was free before the create may be the one that it took.
    let is_first = record.current.is_none() && record.retired.is_empty();
    let is_new = |name: &&str| record.current.as_ref().is_none_or(|it| !it.answers_to(name));
    let Some(id) = record.adoptable(named).filter(is_new).or(named.filter(|_| is_first)) else {
        return Ok(false);
    };
    let blank = Resource {
        applied: None,
        adopted_as: Some(id.to_owned()),
        // The marker alone may have been copied from another object.
        ownership: if record.intent.is_some() { Ownership::Owned } else { Ownership::Observed },
        ..intent.resource.clone()
    };
    let found = match managed.system().import(id, &blank).await {
        Presence::Present(found) => found,
        Presence::Unreachable(cause) if cause.reason == Reason::AdoptFailed => {
            return Err(cause.into());
        }
        _ => return Ok(false),
    };
    let _alone = managed.resources.claims.lock().await;
    let is_ours = found.ownership == Ownership::Owned;
    if is_ours && let Some(owner) = managed.rivals().other_owner(&found).await? {
        return Err(Reason::CreatePending.stop(decide::already_managed(&found, &owner).message));
    }
    managed.ledger.edit(|record| _ = record.settle(Attempt::<_, ()>::Done(found))).await?;
    if is_ours {
        managed.note("Adopted").await;
    }
    Ok(true)
}

/// The recorded intent. Without any record, as after a partial restore, the marker stands in.
fn open_intent(managed: &Managed<'_>) -> Option<Intent> {
    let object = managed.pass.object();
    let unrecorded = annotations::pending_create(object)
        .filter(|_| !managed.ledger.is_stored() && StatusView::of(object).id.is_none());
    managed.ledger.record().intent.clone().or_else(|| {
        let resource = Resource {
            name: object.name().to_owned(),
            stamp: Some(unrecorded?),
            ..Resource::default()
        };
        Some(Intent { entry: None, resource, failure: None })
    })
}

async fn recall(
    provider: &Provider<'_>,
    entry: &JournalEntry,
    blank: &Resource,
    remarks: &mut Remarks,
) -> Result<Attempt<Resource, Stop>> {
    let (during, key) = (Reason::CreateFailed, &entry.key);
    let session = match &entry.runner {
        Some(address) => Box::pin(provider.shared.runners.rejoin(address))
            .await
            .map_err(|error| during.because(error))?,
        None => Some(provider.connect(&entry.tenant, "create", key, during).await?),
    };
    let mut recalled = Recalled::Interrupted;
    if let Some(session) = session {
        if session.journal == entry.journal {
            recalled = session.client.recall(key).await.map_err(|error| during.because(error))?;
        }
        provider.acknowledge_later(session, key.clone());
    }
    Ok(match recalled {
        Recalled::Finished(reply) => attempt(*reply, blank, during, remarks),
        Recalled::NeverStarted => Attempt::Refused(during.stop("it was never sent")),
        Recalled::Interrupted => Attempt::Unknown(during.stop("it was interrupted")),
    })
}

/// What a provider said of a create, apart from its result.
#[derive(Default)]
struct Remarks {
    warnings: Vec<String>,
    /// An error that leaves open whether anything was made.
    failure: Option<String>,
}

fn attempt(
    mut reply: Reply,
    blank: &Resource,
    during: Reason,
    remarks: &mut Remarks,
) -> Attempt<Resource, Stop> {
    let made = |state| Resource { created: Some(Timestamp::now()), ..blank.with_state(state) };
    let (partial, certain, leaked) = match &mut reply {
        Reply::Applied(state) => {
            remarks.warnings = std::mem::take(&mut state.warnings);
            return Attempt::Done(made(std::mem::take(state)));
        }
        Reply::Failed(Failure { partial, indeterminate, may_have_leaked, .. }) => {
            (partial.take(), !*indeterminate && !*may_have_leaked, *may_have_leaked)
        }
        _ => (None, false, false),
    };
    let cause = cause_of(reply, during, &blank.echoes());
    remarks.failure = leaked.then(|| cause.message.clone());
    match partial {
        Some(state) => Attempt::Partial(made(State { incomplete: true, ..*state }), cause.into()),
        None if certain => Attempt::Refused(cause.into()),
        None => Attempt::Unknown(cause.into()),
    }
}
