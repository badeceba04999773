//! Deleting a resource from its recorded state. Nothing here resolves an input.

use reconcile_core::{external, finalize};

use super::{
    Outcome, Pass, Work, annotations,
    decide::{self, Teardown, Wanted},
    ledger::Ledger,
    record::{Record, Standing},
};
use crate::{
    api::names,
    binding::Binding,
    children::Parent,
    composite,
    context::confirm_deletion,
    fault::{Fault, Reason, compact},
    provider::Provider,
};

impl<'p> Pass<'p> {
    pub async fn tear_down(&mut self, loaded: &mut Option<Ledger<'p>>) -> Result<Outcome, Fault> {
        let blockers = self.blockers();
        if !blockers.is_empty() {
            return Ok(Outcome::Blocked(format!("deletion waits for {}", blockers.join(", "))));
        }
        let (context, object) = (self.context, self.object.clone());
        confirm_deletion(&context.watches.resources, &object).await?;
        let ledger = loaded.insert(self.load_ledger().await?);
        let mut wanted = annotations::wanted(&object, &self.spec);
        let mut is_unasked = false;
        match context.parent_of(&object).await? {
            // The backup held an owner reference, and the garbage collector has acted on it.
            Parent::Gone if ledger.is_restored() => {
                let message = "its owner's UID has changed in a restore, so the resource and its state are kept for the object that the owner makes next";
                if let Some(name) = wanted.external_name {
                    ledger.leave_name(name).await?;
                }
                context.events.warn(&object, "OwnerGone", message).await;
                return self.release().await;
            }
            // The policy may not have reached us before the deletion did.
            Parent::Present(parent) => {
                wanted.orphan |= parent["spec"]["deletionPolicy"] == "Orphan"
                    || composite::orphans(context, &parent, &object);
            }
            // A typed object sets this annotation only once it has our finalizer.
            Parent::Gone => {
                is_unasked = object.annotation(names::CHILD_OF).is_some()
                    && object.controller().is_some_and(|owner| owner["kind"] != "DoComposite");
            }
            Parent::None => {}
        }
        if wanted.policy.delete && !wanted.orphan {
            self.take_over_for_deletion(ledger).await?;
        }
        if is_unasked {
            decide::may_delete_unasked(&wanted, ledger.record())?;
        }
        if decide::next_in_teardown(&wanted, ledger.record()) != Teardown::Release {
            let (binding, token) = (self.teardown_binding(ledger).await?, self.spec.token.clone());
            let provider =
                Provider::new(context, binding, &token).with_timeouts(self.spec.timeouts.clone());
            let mut work = Work { pass: self, ledger, provider: &provider };
            let deleted = Box::pin(work.delete(&wanted)).await;
            if ledger.is_sound() {
                provider.acknowledge().await;
            }
            deleted.map_err(|fault| match fault.reason {
                Reason::CreatePending => fault,
                _ => fault.during(Reason::DeleteFailed),
            })?;
        }
        self.warn_of_leftovers(&wanted, ledger).await;
        // The emptied record goes once the object has, so a crash here repeats no delete.
        if ledger.is_stored() && !ledger.record().is_empty() {
            ledger.edit(|record| *record = Record::default()).await?;
        }
        self.release().await
    }

    async fn release(&self) -> Result<Outcome, Fault> {
        let objects = self.context.watches.resources.objects();
        finalize::remove(&objects, &self.object, names::FINALIZER).await?;
        Ok(Outcome::Released)
    }

    /// Warns of what stays although nobody asked for that.
    async fn warn_of_leftovers(&self, wanted: &Wanted<'_>, ledger: &Ledger<'_>) {
        for old in &ledger.record().retired {
            self.warn_of_orphan(old, "it was replaced, and not yet deleted").await;
        }
        let is_unadopted = match ledger.current() {
            Some(current) => current.standing != Standing::Owned,
            None => {
                !ledger.is_stored()
                    && (wanted.external_name.is_some()
                        || annotations::pending_create(&self.object).is_some())
            }
        };
        if is_unadopted && wanted.policy.delete && !wanted.orphan {
            let message = "nothing is deleted, as nothing shows that this object created or adopted the resource";
            self.context.events.warn(&self.object, "NotDeleted", message).await;
        }
    }

    /// The credentials that the resource was made with. While the object still has those, its
    /// present package is used, so that a broken one can be mended.
    async fn teardown_binding(&self, ledger: &Ledger<'_>) -> Result<Binding, Fault> {
        let admitted = self.context.bind_resource(self.namespace(), &self.spec).await;
        match (admitted, ledger.binding()) {
            (Err(fault), _) if fault.reason.is_retried() => Err(fault),
            (Ok(now), _) if !ledger.is_rebound(&now) => Ok(now),
            (_, Some(recorded)) => self.context.rebind(recorded, &self.spec).await,
            (_, None) => self.context.bind_leniently(self.namespace(), &self.spec).await,
        }
    }
}

impl Work<'_, '_> {
    async fn delete(&mut self, wanted: &Wanted<'_>) -> Result<(), Fault> {
        loop {
            let (record, system) = (self.ledger.record(), self.system());
            let (last, deleted) = match decide::next_in_teardown(wanted, record) {
                Teardown::Release => return Ok(()),
                Teardown::Recover => {
                    self.settle_for_deletion().await?;
                    continue;
                }
                Teardown::DeleteRetired => {
                    (record.retired.last().cloned(), external::retire(self.ledger, &system).await)
                }
                Teardown::DeleteCurrent => {
                    (record.current.clone(), external::delete_current(self.ledger, &system).await)
                }
            };
            system.keep_remains(self.ledger).await?;
            deleted?;
            let id = last.as_ref().and_then(|it| it.public_id()).unwrap_or_default();
            let message = format!("Deleted {} {id}", self.pass.spec.token);
            self.pass.context.events.note(&self.pass.object, "Deleted", &message).await;
        }
    }

    /// A create that the provider has ended will tell no more, and does not hold up a deletion.
    async fn settle_for_deletion(&mut self) -> Result<(), Fault> {
        let Err(fault) = self.recover().await else { return Ok(()) };
        let failure = self.ledger.record().intent.as_ref().and_then(|it| it.failure.as_ref());
        let Some(cause) = failure.filter(|_| fault.reason == Reason::CreatePending) else {
            return Err(fault);
        };
        let message = compact(&format!("a failed create may have left a resource behind: {cause}"));
        self.pass.context.events.warn(&self.pass.object, "PossibleLeak", &message).await;
        self.ledger.edit(|record| record.intent = None).await
    }
}
