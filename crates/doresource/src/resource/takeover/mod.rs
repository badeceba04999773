//! Rebuilding the state of a resource that is known only from its status: one that doplane made,
//! or whose stored state was lost. It changes nothing outside the cluster.
//!
//! An import is not the truth: it makes up what the provider cannot read, such as a generated
//! password, or a flag that only a delete uses. So status and the spec come first.

pub mod jobs;

use doresource_runner::protocol::{Code, Properties, ResourceSchema, State, has_secret};
use reconcile_core::{external::Presence, object::Object};
use serde_json::{Map, Value};

use super::{
    annotations,
    desired::{self, Desired},
    inputs,
    ledger::Ledger,
    managed::Managed,
    owner::Rivals,
    record::{Ownership, RAW_STATE_DELTA, Resource},
};
use crate::{
    api::{DoResourceSpec, DoResourceStatus, StatusView, names},
    reason::{Reason, Result},
    shared::Shared,
    values::{self, contradict, marks, overlay},
};

/// The id in status, if the record does not account for it. doplane drops `stateVersion` when it
/// writes a status, which shows that it has been in charge since we last were.
pub fn inherited_id<'a>(object: &'a Object, ledger: &Ledger) -> Option<&'a str> {
    let status = StatusView::of(object);
    let id = ledger.record().adoptable(status.id.filter(|id| !id.is_empty()));
    id.filter(|_| !ledger.is_stored() || status.state_version.is_none())
}

/// Returns whether there was anything to take over.
pub async fn rebuild(managed: &mut Managed<'_>, desired: &Desired) -> Result<bool> {
    let (shared, object, spec) = (&managed.resources.shared, managed.pass.object(), managed.spec);
    if inherited_id(object, managed.ledger).is_none() {
        return Ok(false);
    }
    let status: DoResourceStatus = object.status()?;
    let versions = inputs::secret_versions(shared, object, spec);
    let is_applied = desired.was_applied_as(&status.applied_hash, spec, versions.as_deref());
    let schema = managed.provider.resource_schema().await?;
    let blank = managed.blank(&schema, desired);
    let blank = Resource { applied: blank.applied.clone().filter(|_| is_applied), ..blank };
    let given = desired.known_inputs();
    let mut rebuilt = from_status(&status, blank, &spec.token, given.clone(), &schema);
    if is_applied {
        prefer_spec(&mut rebuilt.state.outputs, &given);
    }
    let found = if schema.is_component {
        Presence::Unreadable
    } else {
        managed.system().import(&status.id, &rebuilt).await
    };
    match found {
        Presence::Present(found) => {
            if status.state_version == 0 {
                drop_unasked_flags(&mut rebuilt.state, &given);
            }
            add_import(&mut rebuilt, found.state, &given);
        }
        Presence::Unreachable(cause) if cause.reason != Reason::Runner(Code::OperationFailed) => {
            return Err(cause.into());
        }
        // Some ids are not import ids, so an import that finds nothing proves nothing.
        _ => {}
    }
    inherit(shared, object, spec, managed.ledger, rebuilt).await?;
    Ok(true)
}

/// Uses status alone, as a deletion may not depend on a read, a schema or a Secret.
pub async fn rebuild_for_deletion(
    shared: &Shared,
    object: &Object,
    spec: &DoResourceSpec,
    ledger: &mut Ledger,
) -> Result {
    if inherited_id(object, ledger).is_none() {
        return Ok(());
    }
    let literal = desired::literal(spec).ok();
    let given =
        Properties(literal.and_then(|value| value.as_object().cloned()).unwrap_or_default());
    let (status, schema) = (object.status()?, ResourceSchema::default());
    let mut rebuilt =
        from_status(&status, Resource::default(), &spec.token, given.clone(), &schema);
    prefer_spec(&mut rebuilt.state.outputs, &given);
    if status.state_version == 0 {
        drop_unasked_flags(&mut rebuilt.state, &given);
    }
    inherit(shared, object, spec, ledger, rebuilt).await
}

/// Records a rebuilt resource as ours, unless the status was copied from another object.
async fn inherit(
    shared: &Shared,
    object: &Object,
    spec: &DoResourceSpec,
    ledger: &mut Ledger,
    mut resource: Resource,
) -> Result {
    resource.stamp = annotations::stamp(object, names::CREATE_PENDING);
    resource.adopted_as = annotations::external_name(object).map(Into::into);
    // Ids alone do not tell: all random passwords have the same.
    let is_twin = |theirs: &Resource| theirs.stamp == resource.stamp;
    if StatusView::of(object).state_version.is_some()
        && Rivals::of(shared, object, spec).stored_owner(&resource, is_twin).await?.is_some()
    {
        resource.ownership = Ownership::Observed;
    }
    ledger.edit(|record| record.current = Some(resource)).await
}

/// Lets the spec set flags and fill blanks. Neither says which resource is meant.
fn prefer_spec(outputs: &mut Properties, given: &Properties) {
    for (name, shown) in &mut outputs.0 {
        if let Some(value) =
            given.0.get(name).filter(|it| it.is_boolean() || values::is_blank(shown))
        {
            shown.clone_from(value);
        }
    }
}

/// doplane's status is itself an import's, which may turn on a flag such as `skipFinalSnapshot`.
/// A read brings back those that are real.
fn drop_unasked_flags(state: &mut State, given: &Properties) {
    for values in [&mut state.inputs, &mut state.outputs] {
        values.0.retain(|name, value| *value != true || given.0.contains_key(name));
    }
}

/// Takes the provider's private keys from an import and, unless it contradicts what is known, the
/// values that are neither flags nor secret. A read must then compare the result with the spec.
fn add_import(rebuilt: &mut Resource, found: State, given: &Properties) {
    let (state, lost) = (&mut rebuilt.state, &rebuilt.lost_outputs);
    let contradicts = found.inputs.0.iter().any(|(name, theirs)| {
        state.outputs.0.get(name).is_some_and(|ours| contradict(ours, theirs))
    });
    let is_credible = |(name, value): &(String, Value)| {
        !contradicts && !value.is_boolean() && !has_secret(value) && !lost.contains_key(name)
    };
    let is_private = |name: &str| name.starts_with("__") && name != RAW_STATE_DELTA;
    for entry in found.outputs.0 {
        if is_private(&entry.0) || (!entry.0.starts_with("__") && is_credible(&entry)) {
            state.outputs.0.entry(entry.0).or_insert(entry.1);
        }
    }
    if !contradicts {
        let mut inputs = found.inputs.0.into_iter().filter(is_credible).collect();
        if rebuilt.applied.is_some() {
            overlay(&mut inputs, &given.0);
        }
        state.inputs = Properties(inputs);
    }
    rebuilt.unverified = true;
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
    use doresource_runner::protocol::secret;
    use serde_json::{from_value, json};

    use super::*;
    use crate::resource::record::Applied;

    fn rebuilt(outputs: &Value, given: &Value, import: &Value) -> Resource {
        let status = from_value(json!({"id": "a", "outputs": outputs})).unwrap();
        let given: Properties = from_value(given.clone()).unwrap();
        let blank = Resource { applied: Some(Applied::default()), ..Resource::default() };
        let mut resource =
            from_status(&status, blank, "t", given.clone(), &ResourceSchema::default());
        prefer_spec(&mut resource.state.outputs, &given);
        drop_unasked_flags(&mut resource.state, &given);
        let found = json!({"inputs": import, "outputs": import});
        add_import(&mut resource, from_value(found).unwrap(), &given);
        resource
    }

    #[test]
    fn an_import_never_fills_a_secret_and_one_that_contradicts_gives_only_private_keys() {
        let outputs = json!({"length": 32, "result": "[secret]"});
        for (length, extra) in [(32, json!("x")), (4, Value::Null)] {
            let import = json!({
                "length": length, "result": "none", "hash": secret("h".into()), "extra": "x", "__meta": "m",
            });
            let state = json!(rebuilt(&outputs, &json!({"length": 32}), &import).state.outputs);
            assert!(state["result"].is_null() && state["hash"].is_null(), "{state}");
            assert_eq!(
                [&state["length"], &state["__meta"], &state["extra"]],
                [&json!(32), &json!("m"), &extra]
            );
        }
    }

    #[test]
    fn what_only_a_delete_uses_comes_from_the_spec() {
        let imported = json!({"skipSnapshot": true, "snapshot": "", "meta": {"name": "generated"}});
        for skip in [json!({}), json!({"skipSnapshot": false})] {
            let mut given = skip.clone();
            (given["snapshot"], given["meta"]) = ("final".into(), json!({"zone": "a"}));
            let state = rebuilt(&imported, &given, &imported).state;
            let (inputs, outputs) = (json!(state.inputs), json!(state.outputs));
            assert_eq!(
                [&outputs["skipSnapshot"], &outputs["snapshot"]],
                [&skip["skipSnapshot"], &given["snapshot"]]
            );
            assert_eq!(inputs["meta"], json!({"name": "generated", "zone": "a"}));
        }
    }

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
