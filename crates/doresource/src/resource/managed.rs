//! One object with its record and its provider: what every step works on.

use doresource_runner::protocol::{Properties, ResourceSchema, State};
use reconcile_core::{driver::Context, object::Object};
use serde_json::json;

use super::{
    annotations,
    desired::Desired,
    ledger::Ledger,
    owner::Rivals,
    record::Resource,
    state::{Pass, Resources},
    system::System,
    validate,
};
use crate::{
    api::DoResourceSpec,
    provider::Provider,
    reason::{Reason, Result, compact},
};

const ANNOTATION_ATTEMPTS: usize = 5;

pub struct Managed<'a> {
    pub resources: &'a Resources,
    pub pass: &'a mut Pass,
    pub spec: &'a DoResourceSpec,
    pub ledger: &'a mut Ledger,
    pub provider: &'a Provider<'a>,
}

impl<'a> Managed<'a> {
    pub fn system(&self) -> System<'a> {
        System::new(self.provider, self.ledger)
    }

    pub fn rivals(&self) -> Rivals<'_> {
        Rivals::of(&self.resources.shared, self.pass.object(), self.spec)
    }

    /// Fails unless the server has the spec in hand. The pass goes on with the server's annotations.
    pub async fn confirm(&mut self) -> Result {
        let live = self.pass.confirm_with(|ours, live| ours.generation() == live.generation());
        let live = live.await?;
        Ok(self.pass.continue_with(live)?)
    }

    /// A resource as these inputs would leave it, once they have passed its schema.
    pub async fn checked(&self, desired: &Desired) -> Result<Resource> {
        let schema = self.provider.resource_schema().await?;
        validate::require_valid(&schema, &desired.revealed())?;
        if schema.is_component && !self.spec.values_from.is_empty() {
            return Err(Reason::ValuesFromUnsupported.stop("a component cannot take valuesFrom"));
        }
        Ok(self.blank(&schema, desired))
    }

    /// What to send for a create, or for an update of `existing`.
    pub async fn inputs(&self, desired: &Desired, existing: Option<&State>) -> Result<Properties> {
        let schema = self.provider.resource_schema().await?;
        Ok(validate::with_constants(&schema, desired.inputs(existing)?))
    }

    pub fn blank(&self, schema: &ResourceSchema, desired: &Desired) -> Resource {
        Resource {
            name: self.pass.object().name().to_owned(),
            applied: Some(desired.digest.clone()),
            sensitive: desired
                .sensitive()
                .into_iter()
                .chain(self.provider.binding.settings.secret_texts())
                .collect(),
            secret_paths: desired.secret_paths.clone(),
            create_only: desired.create_only(),
            declared: schema.properties.keys().cloned().collect(),
            ..Resource::default()
        }
    }

    /// Sends an Event for something done to the current resource.
    pub async fn note(&self, reason: &str) {
        let id = self.ledger.current().and_then(Resource::public_id).unwrap_or_default();
        let message = format!("{reason} {} {id}", self.spec.token);
        self.pass.events().note(self.pass.object(), reason, &message).await;
    }

    /// Passes on what the provider has warned of.
    pub async fn relay(&self, warnings: &[String]) {
        let echoes = self.ledger.current().map(Resource::echoes);
        for warning in warnings {
            let text = echoes.as_ref().map_or_else(|| warning.clone(), |it| it.redact(warning));
            warn(self.pass, "ProviderWarning", &compact(&text)).await;
        }
    }

    /// Lets runners drop their results, if those are stored.
    pub async fn acknowledge(&self) {
        if self.ledger.is_sound {
            self.provider.acknowledge().await;
        }
    }

    /// Brings the annotations in line with the record, even if the spec has changed meanwhile.
    /// Returns the object as it then is.
    pub async fn write_annotations(&self) -> Result<Object> {
        let (mut object, mut attempts) = (self.pass.object().clone(), 1);
        loop {
            let due = annotations::due(&object, self.ledger.record());
            if due.is_empty() || !self.ledger.is_stored() {
                return Ok(object);
            }
            let patch = json!({"metadata": {"annotations": due}});
            match self.pass.objects().update(&object, patch).await {
                Err(error) if error.is_conflict() && attempts < ANNOTATION_ATTEMPTS => {
                    object = self.pass.confirm_with(|_, _| true).await?;
                }
                written => return Ok(written?),
            }
            attempts += 1;
        }
    }
}

/// Sends a Warning for something that has just happened, whatever becomes of the status.
pub async fn warn(pass: &Context, reason: &str, message: &str) {
    pass.events().warn(pass.object(), reason, message).await;
}

/// Warns that a resource stays, and is no longer recorded.
pub async fn warn_of_orphan(pass: &Context, resource: &Resource, why: &str) {
    let id = resource.public_id().unwrap_or("the resource");
    warn(pass, "OrphanedOldResource", &format!("{id} is left in place, unmanaged: {why}")).await;
}
