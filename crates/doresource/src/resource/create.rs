//! Creating a resource exactly once, and finding out what became of a create that was cut short.

use std::time::Duration;

use doresource_runner::{
    CallError,
    protocol::{Failure, Operation, Recalled, Reply, State},
};
use jiff::Timestamp;
use reconcile_core::external::{self, Attempt, Identified, Presence};
use serde_json::Map;

use super::{
    Work, annotations, decide,
    desired::Desired,
    record::{Intent, Resource, Standing, Trail, random_name},
};
use crate::{
    api::names,
    fault::{Fault, Reason},
    provider::fault,
};

/// A create that takes longer shows in the status, which costs a write.
const SLOW: Duration = Duration::from_secs(5);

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
        let intent = Intent { trail: Some(trail), resource: blank.clone(), failure: None };
        let (pass, mut said) = (&mut *self.pass, Said::default());
        let request = async {
            let marker =
                Map::from_iter([(names::CREATE_PENDING.to_owned(), stamp.to_string().into())]);
            let attempt = if let Err(fault) = pass.annotate(marker).await {
                Attempt::Refused(fault)
            } else {
                let operation = Operation::Create { inputs, seed };
                let mut sent =
                    Box::pin(provider.send(&session, Some(&key), &blank.name, operation));
                let answer = if let Ok(answer) = tokio::time::timeout(SLOW, &mut sent).await {
                    answer
                } else {
                    pass.report_creating().await;
                    sent.await
                };
                match answer {
                    Ok(reply) => attempt(reply, &blank, during, &mut said),
                    Err(error @ CallError::NotSent(_)) => Attempt::Refused(during.because(error)),
                    Err(error) => Attempt::Unknown(during.because(error)),
                }
            };
            // A forgotten key reads as never started, so an open question must stay in the journal.
            if !matches!(attempt, Attempt::Unknown(_)) {
                provider.acknowledge_later(session, key);
            }
            attempt
        };
        let created = external::create(self.ledger, intent, Box::pin(request)).await;
        if said.failure.is_some() && self.ledger.is_sound() {
            return self.recover().await;
        }
        created?;
        self.note(if replaces { "Replaced" } else { "Created" }).await;
        self.relay(&said.warnings).await;
        Ok(())
    }

    /// Settles a create whose outcome is not recorded, or fails with `CreatePending`.
    ///
    /// It asks the runner's journal, then looks under the external name. If neither tells, a
    /// person must: removing the create-pending annotation says that nothing was left behind.
    pub async fn recover(&mut self) -> Result<(), Fault> {
        let Some(mut intent) = self.open_intent() else { return Ok(()) };
        if let Some(trail) = intent.trail.take() {
            let mut said = Said::default();
            let attempt = self.recall(&trail, &intent.resource, &mut said).await?;
            intent.failure = said.failure;
            let (settled, made) =
                (!matches!(attempt, Attempt::Unknown(_)), matches!(attempt, Attempt::Done(_)));
            let edit = self.ledger.edit(|record| {
                record.intent = Some(intent.clone());
                record.settle(attempt);
            });
            edit.await?;
            if made {
                self.note("Created").await;
                self.relay(&said.warnings).await;
            }
            if settled {
                return Ok(());
            }
        }
        self.pass.require_fresh(self.pass.object.generation()).await?;
        if self.find(&intent).await? {
            return Ok(());
        }
        if annotations::pending_create(&self.pass.object) != intent.resource.stamp {
            return self.ledger.edit(|record| record.intent = None).await;
        }
        let (what, cause) = match &intent.failure {
            Some(cause) => ("failed", format!(". The provider said: {cause}")),
            None => ("was interrupted", String::new()),
        };
        Err(Reason::CreatePending.because(format!(
            "a create {what}, and may have made the resource. If it did, set the annotation {} to its id; if not, remove the annotation {}{cause}",
            names::EXTERNAL_NAME,
            names::CREATE_PENDING,
        )))
    }

    /// Looks under the external name for what a create made, and records it if it is there.
    async fn find(&mut self, intent: &Intent) -> Result<bool, Fault> {
        let (record, named) = (self.ledger.record(), annotations::external_name(&self.pass.object));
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
            standing: if record.intent.is_some() { Standing::Owned } else { Standing::Observed },
            ..intent.resource.clone()
        };
        let found = match self.system().import(id, &blank).await {
            Presence::Present(found) => found,
            Presence::Unreachable(fault) if fault.reason == Reason::AdoptFailed => {
                return Err(fault);
            }
            _ => return Ok(false),
        };
        let _alone = self.pass.context.claims.lock().await;
        let is_ours = found.standing == Standing::Owned;
        if is_ours && let Some(owner) = self.pass.other_owner(&found).await? {
            return Err(
                Reason::CreatePending.because(decide::already_managed(&found, &owner).message)
            );
        }
        self.ledger.edit(|record| _ = record.settle(Attempt::<_, ()>::Done(found))).await?;
        if is_ours {
            self.note("Adopted").await;
        }
        Ok(true)
    }

    /// The recorded intent. Without any record, as after a partial restore, the marker stands in.
    fn open_intent(&self) -> Option<Intent> {
        let object = &self.pass.object;
        let unrecorded = annotations::pending_create(object)
            .filter(|_| !self.ledger.is_stored() && object["status"]["id"].is_null());
        self.ledger.record().intent.clone().or_else(|| {
            let resource = Resource {
                name: object.name().to_owned(),
                stamp: Some(unrecorded?),
                ..Resource::default()
            };
            Some(Intent { trail: None, resource, failure: None })
        })
    }

    async fn recall(
        &self,
        trail: &Trail,
        blank: &Resource,
        said: &mut Said,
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
            Recalled::Finished(reply) => attempt(*reply, blank, during, said),
            Recalled::NeverStarted => Attempt::Refused(during.because("it was never sent")),
            Recalled::Interrupted => Attempt::Unknown(during.because("it was interrupted")),
        })
    }
}

/// What a provider said of a create, apart from its result.
#[derive(Default)]
struct Said {
    warnings: Vec<String>,
    /// An error that leaves open whether anything was made.
    failure: Option<String>,
}

fn attempt(
    mut reply: Reply,
    blank: &Resource,
    during: Reason,
    said: &mut Said,
) -> Attempt<Resource, Fault> {
    let made = |state| Resource { created: Some(Timestamp::now()), ..blank.with_state(state) };
    let (partial, certain, leaked) = match &mut reply {
        Reply::Applied(state) => {
            said.warnings = std::mem::take(&mut state.warnings);
            return Attempt::Done(made(std::mem::take(state)));
        }
        Reply::Failed(Failure { partial, indeterminate, may_have_leaked, .. }) => {
            (partial.take(), !*indeterminate && !*may_have_leaked, *may_have_leaked)
        }
        _ => (None, false, false),
    };
    let fault = fault(reply, during, &blank.echoes());
    said.failure = leaked.then(|| fault.message.clone());
    match partial {
        Some(state) => Attempt::Partial(made(State { incomplete: true, ..*state }), fault),
        None if certain => Attempt::Refused(fault),
        None => Attempt::Unknown(fault),
    }
}
