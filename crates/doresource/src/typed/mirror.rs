//! From a typed object to its mirror, and from the mirror's status back.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use reconcile_core::object::{Key, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::crd::PASSED_ON;
use crate::{
    api::{
        ChildStatus, DeletionPolicy, NameRef, PendingReplacement, ProviderKind, ProviderRef,
        ResourceView, UpdatePolicy, status_of, view,
    },
    children::edit::Child,
    reason::{Reason, Result},
    resource::annotations,
};

/// The fields that a typed object shows of a resource's status, or of a composite's.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outputs: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pending_replacement: Option<PendingReplacement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connection_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ready_resources: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Vec<ChildStatus>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceSpec {
    for_provider: Option<Value>,
    provider_ref: Option<ProviderRef>,
    deletion_policy: DeletionPolicy,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct CompositeSpec {
    #[serde(default)]
    doplane: RevisionChoice,
    #[serde(flatten)]
    parameters: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RevisionChoice {
    update_policy: UpdatePolicy,
    revision_ref: Option<NameRef>,
}

/// Unless the object names a profile, it gets one of the providers `serving` its type. The one that
/// the `live` mirror uses stays in use while it is among them, or if there are none.
pub fn resource(
    object: &Object,
    token: &str,
    live: Option<&Object>,
    serving: &[Key],
) -> Result<Child> {
    let spec: ResourceSpec = object.spec::<Option<_>>()?.unwrap_or_default();
    let named = |key: &Key| ProviderRef { name: key.name().into(), kind: ProviderKind::DoProvider };
    let in_use = live.and_then(|it| view::<ResourceView<'_>>(it).provider_ref);
    let kept =
        in_use.filter(|it| serving.is_empty() || serving.iter().any(|key| named(key) == *it));
    let Some(provider) = spec.provider_ref.or(kept).or(serving.first().map(named)) else {
        let message =
            format!("no DoProvider lists {token} in typedResources; set spec.providerRef");
        return Err(Reason::ProviderNotFound.stop(message));
    };
    let fields = [
        ("type", json!(token)),
        ("package", Value::Null),
        ("providerRef", json!(provider)),
        ("deletionPolicy", json!(spec.deletion_policy)),
        ("properties", spec.for_provider.unwrap_or_else(|| json!({}))),
    ];
    let external_name = annotations::external_name(object).map(Into::into);
    let optional =
        PASSED_ON.map(|field| (field, spec.rest.get(field).cloned().unwrap_or_default()));
    Ok(Child { external_name, ..Child::new(object.name(), fields).with_optional(optional) })
}

pub fn composite(object: &Object, definition: &str) -> Result<Child> {
    let spec: CompositeSpec = object.spec::<Option<_>>()?.unwrap_or_default();
    let fields = [
        ("definition", json!(definition)),
        ("parameters", spec.parameters.into()),
        ("updatePolicy", json!(spec.doplane.update_policy)),
        ("revisionRef", json!(spec.doplane.revision_ref)),
    ];
    Ok(Child::new(object.name(), fields))
}

/// The mirror's status. Its conditions count the mirror's generations, and must count the object's.
pub fn status(object: &Object, mirror: &Object) -> Status {
    let (mut status, generation) = (status_of::<Status>(mirror), object.generation().unwrap_or(1));
    for condition in status.conditions.iter_mut().flatten() {
        let is_current = condition.observed_generation == mirror.generation();
        condition.observed_generation = Some(generation - i64::from(!is_current));
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_provider_in_use_stays_while_it_serves_the_type_or_none_does() {
        let live = Object::new(json!({"spec": {"providerRef": {"name": "b"}}}));
        let chosen = |live, serving: &[&str]| {
            let serving: Vec<_> = serving.iter().map(|name| Key::new(None, name)).collect();
            let child = resource(&Object::new(json!({})), "t", live, &serving).ok()?;
            Some(child.spec["providerRef"]["name"].as_str()?.to_owned())
        };
        for (serving, name) in [(&["a", "b"][..], "b"), (&[], "b"), (&["a", "c"], "a")] {
            assert_eq!(chosen(Some(&live), serving).unwrap(), name);
        }
        assert_eq!(chosen(None, &[]), None);
    }
}
