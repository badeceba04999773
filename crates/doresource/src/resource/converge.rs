//! The steps for a resource that is wanted.

use doresource_runner::protocol::{Properties, ResourceSchema, State, is_pinned};
use reconcile_core::{
    external::{self, Facts, Identified, Presence, Step},
    fingerprint::Fingerprint,
    object::Object,
};
use serde_json::json;

use super::{
    Outcome, Work, annotations, desired::Desired, observe::Inputs, record::Resource, validate,
};
use crate::{
    api::{DriftPolicy, names},
    fault::{Fault, Reason},
};

/// Drift that is back after this many corrections in a row is reported and left alone.
pub const MAX_CORRECTIONS: u32 = 3;
/// The longest run is adopt, update, create, retire and read.
const MAX_STEPS: usize = 8;

impl Work<'_, '_> {
    pub async fn converge(&mut self) -> Result<Outcome, Fault> {
        // Read once: writing annotations may bring in a newer object than the spec in hand.
        let object = self.pass.object.clone();
        self.warn_once(&object).await;
        self.recover().await?;
        let desired = match self.pass.observe_inputs().await? {
            Inputs::Complete(desired) => desired,
            Inputs::Waiting(message) => return Ok(Outcome::Waiting(message)),
        };
        let took_over = self.take_over(&desired).await?;
        self.tidy(&object, &desired).await?;

        let mut facts = Facts::default();
        facts.policy = annotations::policy(&self.pass.spec);
        facts.known_as = annotations::external_name(&object);
        facts.due = self.is_due(&object) && !took_over;
        let (mut fresh, mut held) = (took_over, None);
        for _ in 0..MAX_STEPS {
            facts.outdated = held.is_none()
                && self.ledger.current().is_some_and(|current| self.is_outdated(current, &desired));
            let step = self.ledger.record().next(&facts);
            let exists = match step {
                Step::Recover => self.recover().await.map(|()| true),
                Step::Adopt => {
                    self.adopt(facts.known_as.unwrap_or_default(), &desired).await.map(|()| true)
                }
                Step::Create | Step::Update => match Box::pin(self.apply(step, &object, &desired))
                    .await
                {
                    Err(fault) if !fault.reason.is_retried() && self.ledger.current().is_some() => {
                        held = Some(fault);
                        continue;
                    }
                    applied => applied,
                },
                Step::Retire => self.retire().await.map(|()| true),
                Step::Refresh => {
                    let system = self.system();
                    external::refresh(self.ledger, &system).await.map_err(Fault::from)
                }
                Step::Rest | Step::Absent => {
                    if fresh || facts.due {
                        self.pass.context.polls.done(&object.key(), self.pass.poll_interval());
                    }
                    return held
                        .map_or_else(|| self.at_rest(&desired), |fault| Ok(Outcome::Held(fault)));
                }
            }?;
            if !exists {
                return Ok(Outcome::Vanished);
            }
            if step != Step::Retire {
                (fresh, facts.due) = (true, false);
            }
        }
        Err(Reason::UpdateFailed.because("the provider's answers do not lead to a settled state"))
    }

    /// Creates or updates, unless this very attempt is known to fail. Returns `false` if the
    /// resource turned out to have vanished.
    async fn apply(
        &mut self,
        step: Step,
        object: &Object,
        desired: &Desired,
    ) -> Result<bool, Fault> {
        let circumstances = json!([
            format!("{step:?}"),
            object.generation(),
            object.annotation(names::APPROVE_REPLACEMENT),
            object.annotation(names::RECONCILE_REQUESTED_AT),
            self.provider.binding.revision(),
            desired.digest(),
        ]);
        let attempt = Fingerprint::default().with("attempt", &circumstances).to_string();
        if let Some(fault) = self.ledger.refusal(&attempt) {
            return Err(fault.clone());
        }
        let blank = Resource {
            approval: annotations::approval(object).map(Into::into),
            ..self.checked(desired).await?
        };
        let applied = if step == Step::Create {
            self.create(blank, desired).await.map(|()| true)
        } else {
            Box::pin(self.update(blank, desired)).await
        };
        if let Err(fault) = &applied
            && matches!(fault.reason, Reason::ValidationFailed | Reason::ReplacementRequired)
        {
            self.ledger.refuse(attempt, fault.clone()).await?;
        }
        applied
    }

    async fn adopt(&mut self, id: &str, desired: &Desired) -> Result<(), Fault> {
        let (schema, policy) =
            (self.resource_schema().await?, annotations::policy(&self.pass.spec));
        let blank = if policy.create || policy.update {
            self.checked(desired).await?
        } else {
            self.blank(&schema, desired)
        };
        let blank = Resource { adopted_as: Some(id.to_owned()), ..blank };
        let found = if schema.is_component {
            Presence::Absent
        } else {
            self.system().import(id, &blank).await
        };
        let adopted = match found {
            // The next step compares it with the properties.
            Presence::Present(found) => Resource { applied: None, ..found },
            Presence::Unreadable => {
                let inputs = desired.known_inputs();
                blank.with_state(State {
                    id: id.to_owned(),
                    outputs: inputs.clone(),
                    inputs,
                    ..State::default()
                })
            }
            Presence::Absent => {
                return self.ledger.edit(|record| record.gone = Some(id.to_owned())).await;
            }
            Presence::Unreachable(fault) => return Err(fault),
        };
        self.ledger.edit(|record| record.current = Some(adopted)).await?;
        self.note("Adopted").await;
        Ok(())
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
    async fn checked(&self, desired: &Desired) -> Result<Resource, Fault> {
        let schema = self.resource_schema().await?;
        let violations = validate::violations(&schema, &desired.revealed());
        if !violations.is_empty() {
            return Err(Reason::ValidationFailed.because(violations.join("; ")));
        }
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
        Ok(validate::with_constants(&self.resource_schema().await?, desired.inputs(existing)?))
    }

    pub fn blank(&self, schema: &ResourceSchema, desired: &Desired) -> Resource {
        Resource {
            name: self.pass.object.name().to_owned(),
            applied: Some(desired.digest().clone()),
            sensitive: desired.sensitive(),
            create_only: desired.create_only(),
            declared: schema.properties.keys().cloned().collect(),
            ..Resource::default()
        }
    }

    pub async fn resource_schema(&self) -> Result<ResourceSchema, Fault> {
        let package = self.provider.schema().await?;
        package.resource.clone().ok_or_else(|| {
            let (token, name, version) = (&self.pass.spec.token, &package.name, &package.version);
            Reason::UnknownResourceType
                .because(format!("the package {name} {version} has no type {token}"))
        })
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
        let failed = ["ReadFailed", "OperationFailed"]
            .iter()
            .any(|r| object.condition("Synced")["reason"] == *r);
        on_time || requested || failed
    }

    /// Keeps a stored record up with what needs no provider: the binding, the UID after a restore,
    /// secrets that have become readable, a withdrawn approval, and an observer's new target.
    async fn tidy(&mut self, object: &Object, desired: &Desired) -> Result<(), Fault> {
        if !self.ledger.is_stored() {
            return Ok(());
        }
        let policy = annotations::policy(&self.pass.spec);
        let target =
            annotations::external_name(object).filter(|_| !policy.create && !policy.delete);
        let edit = self.ledger.edit(|record| {
            let Some(current) = &mut record.current else { return };
            if desired.digest().unknown.is_empty()
                && current.applied.as_ref().is_some_and(|applied| {
                    !applied.unknown.is_empty() && !desired.differs_from(Some(applied))
                })
            {
                current.applied = Some(desired.digest().clone());
                current.sensitive.extend(desired.sensitive());
            }
            if annotations::approval(object).is_none() {
                current.approval = None;
            }
            if target.is_some_and(|name| {
                name != current.id() && current.adopted_as.as_deref() != Some(name)
            }) {
                record.current = None;
            }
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
