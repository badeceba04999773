//! Typed APIs: generated kinds, each of whose objects controls a `DoResource` or `DoComposite` of
//! the same name and mirrors its status.

pub mod crd;
mod registry;
mod serve;

use std::sync::Arc;

use operator_shell::Next;
use reconcile_core::{
    object::Object,
    status::{Conditions, Truth},
    watch::Cache,
};
use serde_json::{Map, Value, json};

pub use registry::{Registry, Source, TypedKey, is_established, storage_kind};
pub use serve::{count_objects, crd_of, serve, serve_type};

use self::registry::Served;
use crate::{
    children::{self, Child},
    context::{Context, after},
    fault::{Fault, Reason},
    resource::annotations,
};

pub const CONTROLLER: &str = "typed";

pub async fn reconcile(
    context: Arc<Context>,
    TypedKey(kind, key): TypedKey,
) -> Result<Next, Fault> {
    let Some(served) = context.typed.get(&kind) else { return Ok(Next::Done) };
    let Some(object) = context.ours(&served.cache, &key) else { return Ok(Next::Done) };
    if object.is_terminating() {
        let mirrors = mirrors(&context, &served.source);
        let mirror = mirrors.get(&key).filter(|mirror| mirror.is_controlled_by(&object));
        let parent = (&served.cache, &object);
        if let Some(conditions) =
            context.tear_down_parent(parent, mirrors, mirror.as_slice()).await?
        {
            let status = with_conditions(&object, conditions);
            context.report(CONTROLLER, &served.cache, &object, &status).await?;
        }
        return Ok(Next::Done);
    }
    let object = children::hold(&served.cache, &object).await?;
    let (status, next) = match converge(&context, &served, &object).await {
        Ok(status) => (status, Ok(Next::Done)),
        Err(fault) if fault.reason == Reason::Conflict => return Err(fault),
        Err(fault) => {
            let mut conditions = Conditions::of(&object);
            conditions.set("Ready", Truth::False, &fault.reason.to_string(), &fault.message);
            context.fail(&object, &mut conditions, "Synced", &fault).await;
            (with_conditions(&object, conditions), after(fault))
        }
    };
    if !status.is_empty() {
        context.report(CONTROLLER, &served.cache, &object, &status).await?;
    }
    next
}

fn with_conditions(object: &Object, conditions: Conditions) -> Map<String, Value> {
    let mut status = object["status"].as_object().cloned().unwrap_or_default();
    status.insert("conditions".into(), json!(conditions.into_vec()));
    status
}

fn mirrors<'a>(context: &'a Context, source: &Source) -> &'a Cache {
    match source {
        Source::Resource(_) => &context.watches.resources,
        Source::Composite(_) => &context.watches.composites,
    }
}

/// Applies the mirror, and returns the status to show.
async fn converge(
    context: &Context,
    served: &Served,
    object: &Object,
) -> Result<Map<String, Value>, Fault> {
    if object.is_truncated() {
        return Err(
            Reason::InvalidSpec.because(format!("{object} is nested too deeply to be read"))
        );
    }
    let source = &served.source;
    let mirrors = mirrors(context, source);
    if let Some(mirror) = mirrors.get(&object.key()) {
        context.reclaim((&served.cache, object), mirrors, &mirror).await?;
    }
    let (spec, shown): (_, &[&str]) = match source {
        Source::Resource(token) => {
            let spec = resource_spec(token, object, &default_provider(context, token, object)?);
            (spec, &["id", "outputs"])
        }
        Source::Composite(definition) => {
            (composite_spec(definition, object), &["readyResources", "resources", "revision"])
        }
    };
    let child = Child {
        name: object.name().to_owned(),
        spec: spec.as_object().cloned().unwrap_or_default(),
        external_name: annotations::external_name(object)
            .filter(|_| matches!(source, Source::Resource(_)))
            .map(Into::into),
        ..Child::default()
    };
    Ok(mirrored(object, &context.apply_child(mirrors, object, &child).await?, shown))
}

/// The `DoProvider` that serves the type. The one in use stays in use while it does, or if none does.
fn default_provider(context: &Context, token: &str, object: &Object) -> Result<Value, Fault> {
    let mirror = Context::child_of(&context.watches.resources, object, object.name())?;
    let in_use = mirror.map(|mirror| mirror["spec"]["providerRef"].clone()).unwrap_or_default();
    let serving: Vec<_> = context
        .watches
        .providers_serving(token)
        .iter()
        .map(|key| json!({"name": key.name(), "kind": "DoProvider"}))
        .collect();
    match serving.first() {
        Some(first) if !serving.contains(&in_use) => Ok(first.clone()),
        None if in_use.is_null() && object["spec"]["providerRef"].is_null() => {
            Err(Reason::ProviderNotFound.because(format!(
                "no DoProvider lists {token} in typedResources; set spec.providerRef"
            )))
        }
        _ => Ok(in_use),
    }
}

fn or(value: &Value, default: Value) -> Value {
    if value.is_null() { default } else { value.clone() }
}

fn resource_spec(token: &str, object: &Object, default_provider: &Value) -> Value {
    let spec = &object["spec"];
    let provider = or(&spec["providerRef"], default_provider.clone());
    json!({
        "type": token,
        "package": null,
        "providerRef": {"name": provider["name"], "kind": or(&provider["kind"], json!("DoProvider"))},
        "deletionPolicy": or(&spec["deletionPolicy"], json!("Delete")),
        "properties": or(&spec["forProvider"], json!({})),
    })
}

fn composite_spec(definition: &str, object: &Object) -> Value {
    let mut parameters = object["spec"].as_object().cloned().unwrap_or_default();
    let reserved = parameters.remove(crd::RESERVED).unwrap_or_default();
    json!({
        "definition": definition,
        "parameters": parameters,
        "updatePolicy": or(&reserved["updatePolicy"], json!("Automatic")),
        "revisionRef": reserved["revisionRef"],
    })
}

/// The mirror's status. Its conditions count the mirror's generations, and must count the object's.
fn mirrored(object: &Object, mirror: &Object, fields: &[&str]) -> Map<String, Value> {
    let present = fields
        .iter()
        .chain(&["conditions"])
        .filter_map(|field| Some(((*field).to_owned(), mirror["status"].get(field)?.clone())));
    let mut status: Map<_, _> = present.collect();
    let generation = object.generation().unwrap_or(1);
    for condition in
        status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten()
    {
        let is_current = condition["observedGeneration"].as_i64() == mirror.generation();
        condition["observedGeneration"] = (generation - i64::from(!is_current)).into();
    }
    status
}
