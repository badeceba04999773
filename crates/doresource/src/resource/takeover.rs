//! Rebuilding the state of a resource that is known only from its status: one that doplane made,
//! or whose stored state was lost. It changes nothing outside the cluster.

use doresource_runner::protocol::{Code, Properties, ResourceSchema, State};
use reconcile_core::{
    external::{Identified, Presence},
    object::Object,
};
use serde_json::{Map, Value};

use super::{
    Work,
    desired::{self, Desired},
    record::{Ledger, Resource},
};
use crate::{
    api::DoResourceStatus,
    context::status_of,
    fault::{Fault, Reason},
    values::{self, marks},
};

/// The id in status, if the record does not account for it. doplane drops `stateVersion` when it
/// writes a status, which shows that it has been in charge since we last were.
pub fn inherited_id<'a>(object: &'a Object, ledger: &Ledger<'_>) -> Option<&'a str> {
    let status = &object["status"];
    let id = status["id"].as_str().filter(|id| !id.is_empty());
    ledger
        .record()
        .adoptable(id)
        .filter(|_| !ledger.is_stored() || status["stateVersion"].is_null())
}

impl Work<'_, '_> {
    /// Returns whether there was anything to take over.
    pub async fn take_over(&mut self, desired: &Desired) -> Result<bool, Fault> {
        if inherited_id(&self.pass.object, self.ledger).is_none() {
            return Ok(false);
        }
        let status: DoResourceStatus = status_of(&self.pass.object);
        let is_applied = desired.was_applied_as(
            &status.applied_hash,
            &self.pass.spec,
            self.pass.secret_versions().as_deref(),
        );
        let schema = self.resource_schema().await?;
        let blank = self.blank(&schema, desired);
        let blank = Resource { applied: blank.applied.clone().filter(|_| is_applied), ..blank };
        let rebuilt =
            from_status(&status, blank, &self.pass.spec.token, desired.known_inputs(), &schema);
        let found = if schema.is_component {
            Presence::Unreadable
        } else {
            self.system().import(&status.id, &rebuilt).await
        };
        let resource = match found {
            // Dependents have seen this id, so it stays even if an import spells it differently.
            Presence::Present(found) => {
                found.with_state(State { id: rebuilt.id().to_owned(), ..found.state.clone() })
            }
            Presence::Unreachable(fault)
                if fault.reason != Reason::Runner(Code::OperationFailed) =>
            {
                return Err(fault);
            }
            // Some ids are not import ids, so an import that finds nothing proves nothing.
            _ => rebuilt,
        };
        self.ledger.edit(|record| record.current = Some(resource)).await?;
        Ok(true)
    }

    /// Uses status alone, as a deletion may not depend on a read, a schema or a Secret.
    pub async fn take_over_for_deletion(&mut self) -> Result<(), Fault> {
        if inherited_id(&self.pass.object, self.ledger).is_none() {
            return Ok(());
        }
        let literal = desired::literal(&self.pass.spec).ok();
        let inputs =
            Properties(literal.and_then(|value| value.as_object().cloned()).unwrap_or_default());
        let status = status_of(&self.pass.object);
        let resource = from_status(
            &status,
            Resource::default(),
            &self.pass.spec.token,
            inputs,
            &ResourceSchema::default(),
        );
        self.ledger.edit(|record| record.current = Some(resource)).await
    }
}

/// The outputs without masks, over the inputs. Inputs that the provider filled in, such as a
/// generated name, are carried into the old inputs so that it does not generate others.
fn from_status(
    status: &DoResourceStatus,
    blank: Resource,
    token: &str,
    mut inputs: Properties,
    schema: &ResourceSchema,
) -> Resource {
    let shown = values::object_of(status.outputs.as_ref()).unwrap_or_default();
    let (lost_outputs, known): (Map<String, Value>, Map<String, Value>) =
        shown.into_iter().partition(|(_, value)| marks::has_mask(value));
    let checkpoint = status.engine_state.as_ref().map(|json| json.0.clone());
    let mut outputs = if checkpoint.is_some() { Map::new() } else { inputs.0.clone() };
    for (name, value) in known {
        if schema.input_properties.contains_key(&name) {
            inputs.0.entry(&name).or_insert_with(|| value.clone());
        }
        outputs.insert(name, value);
    }
    Resource {
        state: State {
            id: status.id.clone(),
            inputs,
            outputs: Properties(outputs),
            checkpoint,
            ..State::default()
        },
        // `pulumi do` names every resource after its type.
        name: token.rsplit(':').next().unwrap_or_default().to_owned(),
        lost_outputs,
        ..blank
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn generated_names_become_old_inputs_and_masks_never_become_state() {
        let status =
            json!({"id": "b-1", "outputs": {"name": "b-1", "arn": "a", "key": "[secret]"}});
        let schema = json!({"inputProperties": {"name": {}, "size": {}, "key": {}}});
        let inputs = from_value(json!({"size": 2})).unwrap();
        let resource = from_status(
            &from_value(status).unwrap(),
            Resource::default(),
            "p:m:Bucket",
            inputs,
            &from_value(schema).unwrap(),
        );
        assert_eq!(json!(resource.state.inputs), json!({"name": "b-1", "size": 2}));
        assert_eq!(json!(resource.state.outputs), json!({"name": "b-1", "arn": "a", "size": 2}));
        assert_eq!(
            (resource.name.as_str(), json!(resource.lost_outputs)),
            ("Bucket", json!({"key": "[secret]"}))
        );
    }
}
