//! Deleting a resource from its recorded state. Nothing here resolves an input.

use doresource_runner::protocol::State;
use reconcile_core::{
    external::{self, Presence},
    finalize,
};

use super::{
    Outcome, Pass, Work, annotations, graph,
    record::{Ledger, Record, Resource},
    takeover::inherited_id,
};
use crate::{
    api::{DeletionPolicy, names},
    binding::Binding,
    fault::{Fault, Reason},
    provider::Provider,
};

impl<'p> Pass<'p> {
    pub async fn tear_down(&mut self, loaded: &mut Option<Ledger<'p>>) -> Result<Outcome, Fault> {
        let blockers = self.blockers();
        if !blockers.is_empty() {
            return Ok(Outcome::Blocked(format!("deletion waits for {}", blockers.join(", "))));
        }
        let (context, token) = (self.context, self.spec.token.clone());
        let ledger = loaded.insert(Ledger::load(&context.store, &self.object).await?);
        if self.spec.deletion_policy == DeletionPolicy::Orphan
            || !annotations::policy(&self.spec).delete
        {
            self.orphan(ledger).await?;
        } else if self.may_exist(ledger) {
            let admitted = context.bind_resource(self.namespace(), &self.spec).await;
            // Otherwise an external name would be a way around the allow-list.
            let may_adopt = admitted.is_ok();
            let provider =
                Provider::new(context, self.teardown_binding(admitted, ledger).await?, &token);
            let mut work = Work { pass: self, ledger, provider: &provider };
            let deleted = work.delete(may_adopt).await;
            if work.ledger.is_sound() {
                provider.acknowledge().await;
            }
            deleted.map_err(|fault| {
                if fault.reason == Reason::CreatePending {
                    fault
                } else {
                    fault.during(Reason::DeleteFailed)
                }
            })?;
        }
        // The emptied record goes once the object has, so a crash here repeats no delete.
        finalize::remove(&context.watches.resources.objects(), &self.object, names::FINALIZER)
            .await?;
        Ok(Outcome::Released)
    }

    fn blockers(&self) -> Vec<String> {
        let (watches, key) = (&self.context.watches, self.object.key());
        let usages = watches.usages_of(&key).filter(|usage| !usage.is_terminating()).map(|usage| {
            let reason = usage["spec"]["reason"].as_str().map(|reason| format!(" ({reason})"));
            format!("DoUsage {}{}", usage.name(), reason.unwrap_or_default())
        });
        let referrers = watches
            .referrers(&key)
            .filter(|other| graph::blocks(other, &self.object, &|name| self.sibling(name)));
        // More would not fit in a message.
        usages.chain(referrers.map(|other| other.name().to_owned())).take(50).collect()
    }

    fn may_exist(&self, ledger: &Ledger<'_>) -> bool {
        let record = ledger.record();
        let unrecorded = !ledger.is_stored() && annotations::pending_create(&self.object).is_some();
        !record.is_empty()
            || unrecorded
            || inherited_id(&self.object, ledger).is_some()
            || record.adoptable(annotations::external_name(&self.object)).is_some()
    }

    async fn orphan(&self, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
        for old in &ledger.record().retired {
            let message = format!(
                "the replaced resource {} is left behind",
                old.public_id().unwrap_or_default()
            );
            self.context.events.warn(&self.object, "OrphanedOldResource", &message).await;
        }
        if ledger.is_stored() {
            ledger.edit(|record| *record = Record::default()).await
        } else {
            Ok(())
        }
    }

    /// The present binding if it still has credentials, so that a broken one can be mended; else
    /// the recorded one.
    async fn teardown_binding(
        &self,
        admitted: Result<Binding, Fault>,
        ledger: &Ledger<'_>,
    ) -> Result<Binding, Fault> {
        match (admitted, ledger.binding()) {
            (Err(fault), _) if fault.reason.is_retried() => Err(fault),
            (Ok(now), Some(recorded))
                if now.credentials_version.is_none() && now.tenant == recorded.tenant =>
            {
                Ok(Binding { package: now.package, ..recorded.clone() })
            }
            (Ok(now), _) => Ok(now),
            (Err(_), Some(recorded)) => self.context.rebind(recorded).await,
            (Err(_), None) => self.context.bind_leniently(self.namespace(), &self.spec).await,
        }
    }
}

impl Work<'_, '_> {
    async fn delete(&mut self, may_adopt: bool) -> Result<(), Fault> {
        if self.ledger.is_stored() || may_adopt {
            self.recover().await?;
        }
        self.take_over_for_deletion().await?;
        if may_adopt && self.ledger.current().is_none() {
            self.adopt_for_deletion().await?;
        }
        let Some(last) = self.ledger.current().or(self.ledger.record().retired.last()) else {
            return Ok(());
        };
        let message =
            format!("Deleted {} {}", self.pass.spec.token, last.public_id().unwrap_or_default());
        let system = self.system();
        let deleted = external::tear_down(self.ledger, &system).await;
        system.keep_remains(self.ledger).await?;
        deleted?;
        self.pass.context.events.note(&self.pass.object, "Deleted", &message).await;
        Ok(())
    }

    /// doplane wrote the external name before status, so it may be all that records a create.
    async fn adopt_for_deletion(&mut self) -> Result<(), Fault> {
        let Some(id) =
            self.ledger.record().adoptable(annotations::external_name(&self.pass.object))
        else {
            return Ok(());
        };
        let blank = Resource { name: self.pass.object.name().to_owned(), ..Resource::default() };
        let found = match self.system().import(id, &blank).await {
            Presence::Present(found) => found,
            Presence::Unreadable => {
                blank.with_state(State { id: id.to_owned(), ..State::default() })
            }
            Presence::Absent => return Ok(()),
            Presence::Unreachable(fault) => return Err(fault),
        };
        self.ledger.edit(|record| record.current = Some(found)).await
    }
}
