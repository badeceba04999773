//! Carrying out the steps for a resource that is wanted.

use doresource_runner::protocol::{Properties, ResourceSchema, State, is_pinned};
use reconcile_core::{
    external::{self, Presence, System},
    fingerprint::Fingerprint,
    object::Object,
};
use serde_json::json;

use super::{
    Outcome, Work, annotations,
    decide::{self, Observed, Reading, Step, Wanted},
    desired::Desired,
    observe::Inputs,
    owner,
    record::{Record, Resource},
    validate,
};
use crate::{
    api::{DriftPolicy, names},
    fault::{Fault, Reason},
};

/// Drift that is back after this many corrections in a row is reported and left alone.
pub const MAX_CORRECTIONS: u32 = 3;
/// More than the longest run, which changes credentials, adopts, replaces and reads.
const MAX_STEPS: usize = 16;

/// What the steps of one pass share.
struct Run<'a> {
    /// As the pass began: writing annotations may bring in a newer object than the spec in hand.
    object: &'a Object,
    wanted: Wanted<'a>,
    desired: &'a Desired,
    seen: Observed,
    /// Whether the provider has shown the resource in this pass.
    fresh: bool,
    /// Why it cannot be updated.
    refused: Option<Fault>,
}

impl Work<'_, '_> {
    pub async fn converge(&mut self) -> Result<Outcome, Fault> {
        let object = self.pass.object.clone();
        self.warn_once(&object).await;
        self.recover().await?;
        let desired = match self.pass.observe_inputs().await? {
            Inputs::Complete(desired) => desired,
            Inputs::Waiting(message) => return Ok(Outcome::Waiting(message)),
        };
        let fresh = Box::pin(self.take_over(&desired)).await?;
        self.tidy(&object, &desired).await?;

        let wanted = annotations::wanted(&object, &self.pass.spec);
        let seen = Observed { due: self.is_due(&object) && !fresh, ..Observed::default() };
        let mut run =
            Run { object: &object, wanted, desired: &desired, seen, fresh, refused: None };
        for _ in 0..MAX_STEPS {
            self.observe(&mut run).await?;
            let step = decide::next(&run.wanted, self.ledger.record(), &run.seen);
            if let Some(outcome) = Box::pin(self.take(step, &mut run)).await? {
                if run.fresh || run.seen.due {
                    self.pass.context.polls.done(&object.key(), self.pass.poll_interval());
                }
                return Ok(outcome);
            }
        }
        Err(Reason::UpdateFailed.because("the provider's answers do not lead to a settled state"))
    }

    /// Brings up to date what needs no provider.
    async fn observe(&mut self, run: &mut Run<'_>) -> Result<(), Fault> {
        let (seen, binding) = (&mut run.seen, &self.provider.binding);
        let current = self.ledger.current();
        let outdated = current.is_some_and(|current| self.is_outdated(current, run.desired));
        let retiring = current.filter(|_| !self.ledger.record().retired.is_empty());
        // An optional Secret that comes or goes, as with its namespace, is no cause for a call.
        let is_idle = current.is_some_and(|it| !it.unverified)
            && !(outdated || seen.due || run.fresh || retiring.is_some());
        let recorded = self.ledger.binding().filter(|recorded| {
            let is_same_secret =
                recorded.tenant.credentials_key() == binding.tenant.credentials_key();
            !(binding.has_identity_of(recorded) || (is_idle && is_same_secret))
        });
        seen.rebound = recorded.map(|recorded| {
            let (before, now) = (recorded.identity(), binding.identity());
            format!("the credentials have changed from {before} to {now}")
        });
        seen.outdated = outdated && run.refused.is_none();
        self.pass.behind = outdated && decide::manages(run.wanted.policy);
        if outdated || retiring.is_some() {
            (seen.usages, seen.referrers) = (self.pass.usages(), self.pass.referrers());
        }
        if let Some(current) = retiring {
            seen.unmoved = self.pass.unmoved(current).await?;
        }
        Ok(())
    }

    /// Returns the outcome if the step ends the pass.
    async fn take(&mut self, step: Step, run: &mut Run<'_>) -> Result<Option<Outcome>, Fault> {
        let destroys = match step {
            Step::Create => self.ledger.current().is_some(),
            _ => matches!(step, Step::DeleteCurrent | Step::DeleteRetired | Step::ReplaceParts),
        };
        if destroys {
            self.pass.require_fresh(run.object.generation()).await?;
        }
        match step {
            Step::Recover => self.recover().await?,
            Step::Import => {
                self.import(&run.wanted, run.desired).await?;
                (run.fresh, run.seen.due, run.seen.reading) = (true, false, None);
            }
            Step::Claim(standing) => run.seen.owner = self.claim(standing, run.fresh).await?,
            Step::Disown(standing) => self.edit_current(|it| it.standing = standing).await?,
            Step::Rebind => self.rebind(run).await?,
            Step::Read => self.read(run).await?,
            Step::Compare => self.compare(run.desired, &mut run.seen).await?,
            Step::Forget => {
                self.ledger.edit(Record::forget).await?;
                return Ok(Some(Outcome::Vanished));
            }
            Step::Unlink => self.ledger.edit(|record| record.current = None).await?,
            Step::StartOver => {
                self.ledger.bind(&self.provider.binding);
                let everything = |record: &mut Record| record.retired.extend(record.current.take());
                self.leave_retired(everything, "the credentials have changed").await?;
                run.seen.reading = None;
            }
            Step::Create | Step::Update | Step::ReplaceParts => self.apply(&step, run).await?,
            Step::DeleteCurrent => {
                let system = self.system();
                let deleted = external::delete_current(self.ledger, &system).await;
                deleted.map_err(|error| Fault::from(error).during(Reason::ReplaceFailed))?;
                self.note("Deleted").await;
                run.seen.replacement = None;
            }
            Step::DeleteRetired => self.retire().await?,
            Step::OrphanRetired => {
                self.leave_retired(|_| (), "it was replaced under deletionPolicy Orphan").await?;
            }
            Step::Refuse(fault) => {
                self.ledger.refuse(self.attempt(&Step::Update, run), fault.clone()).await?;
                run.refused = Some(fault);
            }
            Step::Hold(fault) => return Ok(Some(Outcome::Held(fault))),
            Step::WaitFor(_) | Step::Rest | Step::Absent
                if let Some(fault) = run.refused.take() =>
            {
                return Ok(Some(Outcome::Held(fault)));
            }
            Step::WaitFor(users) => {
                let message =
                    format!("the deletion of the replaced resource waits for {}", users.join(", "));
                return Ok(Some(Outcome::Retiring(message)));
            }
            Step::Rest | Step::Absent => return self.at_rest(run.desired).map(Some),
        }
        Ok(None)
    }

    pub async fn edit_current(&mut self, change: impl FnOnce(&mut Resource)) -> Result<(), Fault> {
        self.ledger.edit(|record| _ = record.current.as_mut().map(change)).await
    }

    async fn rebind(&mut self, run: &Run<'_>) -> Result<(), Fault> {
        self.ledger.bind(&self.provider.binding);
        let approval = run.wanted.approval.filter(|_| run.seen.reading != Some(Reading::Present));
        let edit = self.ledger.edit(|record| match (&mut record.current, approval) {
            (Some(current), Some(approval)) => current.approval = Some(approval.to_owned()),
            (Some(_), None) => {}
            // What other credentials did not find is worth another look.
            (None, _) => record.gone = None,
        });
        edit.await
    }

    async fn leave_retired(
        &mut self,
        prepare: impl FnOnce(&mut Record),
        why: &str,
    ) -> Result<(), Fault> {
        let mut left = Vec::new();
        let edit = self.ledger.edit(|record| {
            prepare(record);
            left = decide::take_retired(record);
        });
        edit.await?;
        for resource in &left {
            self.pass.warn_of_orphan(resource, why).await;
        }
        Ok(())
    }

    /// Reads the current resource, and stores its state. Absence is left to the next step.
    async fn read(&mut self, run: &mut Run<'_>) -> Result<(), Fault> {
        let Some(current) = self.ledger.current() else { return Ok(()) };
        let is_namesake = |found: &Resource| {
            run.seen.rebound.is_some() && owner::are_distinct(&current.outputs(), &found.outputs())
        };
        let (reading, found) = match self.system().read(current).await {
            Presence::Present(found) if !is_namesake(&found) => (Reading::Present, Some(found)),
            Presence::Present(_) | Presence::Absent => (Reading::Absent, None),
            Presence::Unreadable => (Reading::Unreadable, Some(current.clone())),
            Presence::Unreachable(fault) => return Err(fault),
        };
        if let Some(found) = found {
            self.edit_current(|it| *it = Resource { unverified: false, ..found }).await?;
        }
        (run.fresh, run.seen.due, run.seen.reading) = (true, false, Some(reading));
        Ok(())
    }

    /// Creates or updates, unless this very attempt is known to fail.
    async fn apply(&mut self, step: &Step, run: &mut Run<'_>) -> Result<(), Fault> {
        let attempt = self.attempt(step, run);
        let applied = match self.ledger.refusal(&attempt) {
            Some(fault) => Err(fault.clone()),
            None => Box::pin(self.send(step, run)).await,
        };
        let Err(fault) = applied else { return Ok(()) };
        if fault.reason == Reason::ValidationFailed {
            self.ledger.refuse(attempt, fault.clone()).await?;
        }
        if fault.reason.is_retried() || self.ledger.current().is_none() {
            return Err(fault);
        }
        run.refused = Some(fault);
        Ok(())
    }

    async fn send(&mut self, step: &Step, run: &mut Run<'_>) -> Result<(), Fault> {
        let blank = Resource {
            approval: run.object.annotation(names::APPROVE_REPLACEMENT).map(Into::into),
            supersedes: run.wanted.external_name.map(Into::into),
            ..self.checked(run.desired).await?
        };
        run.seen.replacement = None;
        if *step == Step::Create {
            Box::pin(self.create(blank, run.desired)).await?;
        } else {
            self.update(blank, run.desired, *step == Step::ReplaceParts, &mut run.seen).await?;
        }
        if run.seen.replacement.is_none() {
            (run.fresh, run.seen.due) = (true, false);
        }
        Ok(())
    }

    /// A digest of all that the answer to a step depends on.
    fn attempt(&self, step: &Step, run: &Run<'_>) -> String {
        let circumstances = json!([
            format!("{step:?}"),
            run.object.generation(),
            run.object.annotation(names::APPROVE_REPLACEMENT),
            run.object.annotation(names::RECONCILE_REQUESTED_AT),
            self.provider.binding.revision(),
            run.desired.digest(),
            [&run.seen.usages, &run.seen.referrers],
        ]);
        Fingerprint::default().with("attempt", &circumstances).to_string()
    }

    async fn retire(&mut self) -> Result<(), Fault> {
        let system = self.system();
        let Err(error) = external::retire(self.ledger, &system).await else { return Ok(()) };
        system.keep_remains(self.ledger).await?;
        let (fault, old) = (Fault::from(error), self.ledger.record().retired.last());
        let id = old.and_then(Resource::public_id).unwrap_or_default();
        let message = format!("the replaced resource {id} is not yet deleted: {}", fault.message);
        Err(Fault {
            message: crate::fault::compact(&message),
            ..fault.during(Reason::ReplaceFailed)
        })
    }

    /// A resource as these inputs would leave it, once they have passed its schema.
    pub async fn checked(&self, desired: &Desired) -> Result<Resource, Fault> {
        let schema = self.provider.resource_schema().await?;
        validate::require_valid(&schema, &desired.revealed())?;
        if schema.is_component && !self.pass.spec.values_from.is_empty() {
            return Err(Reason::ValuesFromUnsupported.because("a component cannot take valuesFrom"));
        }
        Ok(self.blank(&schema, desired))
    }

    /// What to send for a create, or for an update of `existing`.
    pub async fn inputs(
        &self,
        desired: &Desired,
        existing: Option<&State>,
    ) -> Result<Properties, Fault> {
        Ok(validate::with_constants(
            &self.provider.resource_schema().await?,
            desired.inputs(existing)?,
        ))
    }

    pub fn blank(&self, schema: &ResourceSchema, desired: &Desired) -> Resource {
        Resource {
            name: self.pass.object.name().to_owned(),
            applied: Some(desired.digest().clone()),
            sensitive: desired.sensitive(),
            secret_paths: desired.secret_paths(),
            create_only: desired.create_only(),
            declared: schema.properties.keys().cloned().collect(),
            ..Resource::default()
        }
    }

    fn is_outdated(&self, current: &Resource, desired: &Desired) -> bool {
        let corrects = self.pass.spec.drift_policy == Some(DriftPolicy::Correct)
            && current.corrections < MAX_CORRECTIONS;
        desired.differs_from(current.applied.as_ref())
            || current.state.incomplete
            || (corrects && !current.drifted.is_empty())
    }

    fn is_due(&self, object: &Object) -> bool {
        let born =
            object["metadata"]["creationTimestamp"].as_str().and_then(|text| text.parse().ok());
        let on_time = self.pass.context.polls.is_due(
            &object.key(),
            born.unwrap_or_default(),
            self.pass.poll_interval(),
        );
        let handled = object["status"]["lastHandledReconcileAt"].as_str();
        let requested = object
            .annotation(names::RECONCILE_REQUESTED_AT)
            .is_some_and(|at| !at.is_empty() && Some(at) != handled);
        // Only the provider can show that a failure of its own is over, also after a restart.
        let failed = ["ReadFailed", "OperationFailed", "CredentialsChanged"]
            .iter()
            .any(|r| object.condition("Synced")["reason"] == *r);
        on_time || requested || failed
    }

    /// Keeps a stored record up with what needs no provider: the binding, the UID after a restore,
    /// secrets that have become readable, and a withdrawn approval.
    async fn tidy(&mut self, object: &Object, desired: &Desired) -> Result<(), Fault> {
        if !self.ledger.is_stored() {
            return Ok(());
        }
        let edit = self.edit_current(|current| {
            if desired.digest().unknown.is_empty()
                && current.applied.as_ref().is_some_and(|applied| {
                    !applied.unknown.is_empty() && !desired.differs_from(Some(applied))
                })
            {
                current.applied = Some(desired.digest().clone());
                current.sensitive.extend(desired.sensitive());
            }
            if current.created.is_none() && current.secret_paths.is_empty() {
                current.secret_paths = desired.secret_paths();
            }
            current.approval = annotations::spent_approval(object, current.approval.as_deref());
        });
        edit.await
    }

    fn at_rest(&self, desired: &Desired) -> Result<Outcome, Fault> {
        let Some(current) = self.ledger.current() else { return Ok(Outcome::Absent) };
        if current.public_id().is_none() {
            return Err(Reason::SecretInputInID.because(
                "the resource exists, but its id holds a secret input and cannot be shown; take names from properties, not from Secrets",
            ));
        }
        let is_applied = !desired.differs_from(current.applied.as_ref());
        Ok(Outcome::Synced(
            is_applied.then(|| desired.applied_hash(self.pass.secret_versions().as_deref())),
        ))
    }

    /// Warnings that have no condition, sent once for each generation.
    async fn warn_once(&self, object: &Object) {
        let (events, package) = (&self.pass.context.events, &self.provider.binding.package);
        let seen = ["Synced", "Ready"].iter().any(|kind| {
            object.condition(kind)["observedGeneration"].as_i64() == object.generation()
        });
        if !seen && !is_pinned(package) {
            events
                .warn(
                    object,
                    "ProviderNotPinned",
                    &format!("the package {package} has no version, so results may change"),
                )
                .await;
        }
    }
}
