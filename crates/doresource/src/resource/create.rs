//! Creating a resource exactly once, and finding out what became of a create that was cut short.

use doresource_runner::{
    CallError,
    protocol::{Failure, Operation, Recalled, Reply, State},
};
use jiff::Timestamp;
use reconcile_core::external::{self, Attempt, Identified, Presence};
use serde_json::Map;

use super::{
    Work, annotations,
    desired::Desired,
    record::{Intent, Resource, Trail, random_name},
};
use crate::{
    api::names,
    fault::{Fault, Reason},
    provider::fault,
};

impl Work<'_, '_> {
    /// Creates the resource. If there is one already, the new one replaces it.
    pub async fn create(&mut self, blank: Resource, desired: &Desired) -> Result<(), Fault> {
        let inputs = self.inputs(desired, None).await?;
        // The outcome of an earlier create must be stamped before the next is.
        self.catch_up().await?;
        let (provider, record) = (self.provider, self.ledger.record());
        let replaces = record.current.is_some();
        let during = if replaces { Reason::ReplaceFailed } else { Reason::CreateFailed };
        // A retry asks for the same generated name, and a replacement for another.
        let predecessor = record.current.as_ref().map(Identified::id).or(record.gone.as_deref());
        let seed = format!("{} {}", self.ledger.salt(), predecessor.unwrap_or_default());

        let (key, tenant) = (random_name(), provider.binding.tenant.clone());
        let session = provider.connect(&tenant, "create", &key, during).await?;
        let stamp = annotations::next_stamp(&self.pass.object);
        let blank = Resource { stamp: Some(stamp), ..blank };
        let (runner, journal) = (session.address.clone(), session.journal.clone());
        let trail = Trail { tenant, runner, journal, key: key.clone() };
        let pass = &mut *self.pass;
        let request = async {
            let marker =
                Map::from_iter([(names::CREATE_PENDING.to_owned(), stamp.to_string().into())]);
            let attempt = match pass.annotate(marker).await {
                Err(fault) => Attempt::Refused(fault),
                Ok(()) => match provider
                    .send(&session, Some(&key), &blank.name, Operation::Create { inputs, seed })
                    .await
                {
                    Ok(reply) => attempt(reply, &blank, during),
                    Err(error @ CallError::NotSent(_)) => Attempt::Refused(during.because(error)),
                    Err(error) => Attempt::Unknown(during.because(error)),
                },
            };
            // A forgotten key reads as never started, so an open question must stay in the journal.
            if !matches!(attempt, Attempt::Unknown(_)) {
                provider.acknowledge_later(session, key);
            }
            attempt
        };
        external::create(
            self.ledger,
            Intent { trail: Some(trail), resource: blank.clone() },
            Box::pin(request),
        )
        .await?;
        self.note(if replaces { "Replaced" } else { "Created" }).await;
        Ok(())
    }

    /// Settles a create whose outcome is not recorded, or fails with `CreatePending`.
    ///
    /// It asks the runner's journal, then looks under the external name. If neither tells, a
    /// person must: removing the create-pending annotation says that nothing was left behind.
    pub async fn recover(&mut self) -> Result<(), Fault> {
        let Some(intent) = self.open_intent() else { return Ok(()) };
        if let Some(trail) = &intent.trail {
            let attempt = self.recall(trail, &intent.resource).await?;
            let (settled, made) =
                (!matches!(attempt, Attempt::Unknown(_)), matches!(attempt, Attempt::Done(_)));
            let edit = self.ledger.edit(|record| {
                record.intent = Some(Intent { trail: None, ..intent.clone() });
                record.settle(attempt);
            });
            edit.await?;
            if made {
                self.note("Created").await;
            }
            if settled {
                return Ok(());
            }
        }
        self.pass.object = match self.pass.live().await? {
            live if live.generation() == self.pass.object.generation() => live,
            _ => return Err(Reason::Conflict.because("the object has just changed")),
        };
        let named = annotations::external_name(&self.pass.object);
        // An id that was free before the create may be the one that it took.
        let record = self.ledger.record();
        if let Some(id) = record
            .adoptable(named)
            .or(named.filter(|_| record.current.is_none() && record.retired.is_empty()))
        {
            let blank = Resource {
                applied: None,
                adopted_as: Some(id.to_owned()),
                ..intent.resource.clone()
            };
            match self.system().import(id, &blank).await {
                Presence::Present(found) => {
                    self.ledger
                        .edit(|record| _ = record.settle(Attempt::<_, ()>::Done(found)))
                        .await?;
                    self.note("Adopted").await;
                    return Ok(());
                }
                Presence::Unreachable(fault) if fault.reason == Reason::AdoptFailed => {
                    return Err(fault);
                }
                _ => {}
            }
        }
        if annotations::pending_create(&self.pass.object) != intent.resource.stamp {
            return self.ledger.edit(|record| record.intent = None).await;
        }
        Err(Reason::CreatePending.because(format!(
            "a create was interrupted, and may have made the resource. If it did, set the annotation {} to its id; if not, remove the annotation {}",
            names::EXTERNAL_NAME,
            names::CREATE_PENDING,
        )))
    }

    /// The recorded intent. Without any record, as after a partial restore, the marker stands in.
    pub fn open_intent(&self) -> Option<Intent> {
        let object = &self.pass.object;
        let unrecorded = annotations::pending_create(object)
            .filter(|_| !self.ledger.is_stored() && object["status"]["id"].is_null());
        self.ledger.record().intent.clone().or_else(|| {
            let resource = Resource {
                name: object.name().to_owned(),
                stamp: Some(unrecorded?),
                ..Resource::default()
            };
            Some(Intent { trail: None, resource })
        })
    }

    async fn recall(
        &self,
        trail: &Trail,
        blank: &Resource,
    ) -> Result<Attempt<Resource, Fault>, Fault> {
        let during = Reason::CreateFailed;
        let (provider, key) = (self.provider, &trail.key);
        let session = match &trail.runner {
            Some(address) => Box::pin(provider.context.runners.rejoin(address))
                .await
                .map_err(|error| during.because(error))?,
            None => Some(provider.connect(&trail.tenant, "create", key, during).await?),
        };
        let mut recalled = Recalled::Interrupted;
        if let Some(session) = session {
            if session.journal == trail.journal {
                recalled =
                    session.client.recall(key).await.map_err(|error| during.because(error))?;
            }
            provider.acknowledge_later(session, key.clone());
        }
        Ok(match recalled {
            Recalled::Finished(reply) => attempt(*reply, blank, during),
            Recalled::NeverStarted => Attempt::Refused(during.because("it was never sent")),
            Recalled::Interrupted => Attempt::Unknown(during.because("it was interrupted")),
        })
    }
}

fn attempt(mut reply: Reply, blank: &Resource, during: Reason) -> Attempt<Resource, Fault> {
    let made = |state| Resource { created: Some(Timestamp::now()), ..blank.with_state(state) };
    let (partial, certain) = match &mut reply {
        Reply::Applied(state) => return Attempt::Done(made(std::mem::take(state))),
        Reply::Failed(Failure { partial, indeterminate, .. }) => (partial.take(), !*indeterminate),
        _ => (None, false),
    };
    let fault = fault(reply, during, &blank.echoes());
    match partial {
        Some(state) => Attempt::Partial(made(State { incomplete: true, ..*state }), fault),
        None if certain => Attempt::Refused(fault),
        None => Attempt::Unknown(fault),
    }
}
