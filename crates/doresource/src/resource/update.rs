//! Changing a resource in place, or replacing it if its provider says so.

use doresource_runner::protocol::{Operation, Reply, State};
use reconcile_core::external::{self, Identified};
use serde_json::json;

use super::{Work, annotations, desired::Desired, record::Resource};
use crate::{
    api::names,
    fault::{Fault, Reason},
    provider::fault,
    values::{marks::Echoes, short_hash},
};

impl Work<'_, '_> {
    /// `wanted` is the resource as `desired` would leave it. Returns `false` if it has vanished.
    pub async fn update(&mut self, wanted: Resource, desired: &Desired) -> Result<bool, Fault> {
        let Some(current) = self.ledger.current().cloned() else { return Ok(false) };
        let is_correction =
            !desired.differs_from(current.applied.as_ref()) && !current.state.incomplete;
        let (salt, version) = (self.ledger.salt(), self.ledger.version());
        let key =
            short_hash(format!("{salt} update {version} {}", desired.digest().fingerprint), 32);
        let seed = format!("{salt} {}", current.id());
        let inputs = self.inputs(desired, Some(&current.state)).await?;
        let operation = Operation::Update { state: current.state.clone(), inputs, seed };
        let mut reply =
            self.provider.mutate(key, &current.name, operation, Reason::UpdateFailed).await?;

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
                declared: wanted.declared.clone(),
                create_only: wanted.create_only.clone(),
                drifted: Vec::new(),
                corrections: if is_correction { current.corrections + 1 } else { 0 },
                ..current.with_state(state)
            }
        };
        let changed = matches!(reply, Reply::Applied(_));
        let partial = match &mut reply {
            Reply::Applied(state) | Reply::Unchanged(state) => {
                let updated = updated(State { incomplete: false, ..std::mem::take(state) });
                self.ledger.edit(|record| record.current = Some(updated)).await?;
                if changed {
                    self.note("Updated").await;
                }
                return Ok(true);
            }
            Reply::NeedsReplacement { paths, delete_first } => {
                self.check_replaceable(&current, &wanted, paths)?;
                return self.replace(wanted, desired, *delete_first).await.map(|()| true);
            }
            Reply::Failed(failure) => failure.partial.take(),
            _ => None,
        };
        let fault = fault(
            reply,
            Reason::UpdateFailed,
            &Echoes::of(wanted.sensitive.iter().chain(&current.sensitive)),
        );
        if let Some(state) = partial {
            let updated = updated(State { incomplete: true, ..*state });
            self.ledger.edit(|record| record.current = Some(updated)).await?;
        } else if fault.reason != Reason::ValidationFailed {
            // The error cannot say whether the resource is gone. A read can.
            let system = self.system();
            if matches!(external::refresh(self.ledger, &system).await, Ok(false)) {
                return Ok(false);
            }
        }
        Err(fault)
    }

    async fn replace(
        &mut self,
        wanted: Resource,
        desired: &Desired,
        delete_first: bool,
    ) -> Result<(), Fault> {
        if delete_first {
            let system = self.system();
            let deleted = external::delete_current(self.ledger, &system).await;
            deleted.map_err(|error| Fault::from(error).during(Reason::ReplaceFailed))?;
            self.note("Deleted").await;
        }
        self.create(wanted, desired).await
    }

    fn check_replaceable(
        &self,
        current: &Resource,
        wanted: &Resource,
        paths: &[String],
    ) -> Result<(), Fault> {
        let (policy, generation) = (
            annotations::policy(&self.pass.spec),
            self.pass.object.generation().unwrap_or_default(),
        );
        let annotation = names::APPROVE_REPLACEMENT;
        let remedy = if !policy.create || !policy.delete {
            "spec.managementPolicies must allow Create and Delete".to_owned()
        } else if self.pass.spec.protect == Some(false)
            || (wanted.approval.is_some() && wanted.approval != current.approval)
        {
            return Ok(());
        } else if wanted.approval.is_some() {
            format!(
                "the approval has been used; give the annotation {annotation} a new value, such as {generation}.2"
            )
        } else {
            format!(
                "set the annotation {annotation} to the object's generation ({generation}), or spec.protect to false"
            )
        };
        let paths = wanted.echoes().redact(&paths.join(", "));
        Err(Reason::ReplacementRequired
            .because(format!("changing {paths} replaces the resource: {remedy}")))
    }
}
