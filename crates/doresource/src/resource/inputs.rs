//! Gathering the values that a resource takes from other resources and from Secrets.

use std::fmt::Write;

use reconcile_core::object::{Key, Object};
use serde_json::Value;

use super::{
    desired::{Desired, Found},
    graph,
    ledger::Ledger,
};
use crate::{
    api::{DoResourceSpec, DoResourceStatus, ReferenceSource, SecretKeyRef, spec_of, status_of},
    provider::Provider,
    reason::{Reason, Result},
    secrets, settings,
    shared::Shared,
    values::{FieldPath, marks},
};

/// It waits while a reference has no value.
pub async fn gather(shared: &Shared, object: &Object, spec: &DoResourceSpec) -> Result<Desired> {
    let sibling = |name: &str| shared.caches.resources.get(&object.sibling(name));
    if let Some(cycle) = graph::cycle(object, &sibling) {
        let message = format!("references form a cycle: {}", cycle.join(" -> "));
        return Err(Reason::CyclicReference.stop(message));
    }
    let (mut values, mut waiting) = (Vec::new(), Vec::new());
    for (at, reference) in spec.references.iter().enumerate() {
        let from = &reference.from;
        let invalid = |problem: String| {
            Reason::InvalidReferences.stop(format!("references[{at}]: {problem}"))
        };
        let field: FieldPath =
            from.field_path.parse().map_err(|error| invalid(format!("{error}")))?;
        let Some(source) = sibling(&from.name) else {
            waiting.push(format!("{} (it does not exist)", from.name));
            continue;
        };
        if let Some(found) = referenced(shared, &source, from, &field).await? {
            values.push(found);
        } else if let Some(output) = undeclared(shared, &source, &field).await {
            return Err(invalid(format!("the schema of {} has no output {output}", from.name)));
        } else {
            waiting.push(format!("{} ({} is not set)", from.name, from.field_path));
        }
    }
    if !waiting.is_empty() {
        let message = format!("waiting for {}", waiting.join(", "));
        return Err(Reason::WaitingForDependency.wait(&message));
    }
    let mut secrets = Vec::new();
    for source in &spec.values_from {
        secrets.push(secret_input(shared, object, &source.secret_key_ref).await?);
    }
    let profile = shared.binder.profile(object.namespace().unwrap_or_default(), spec);
    let defaults = profile.map(|it| settings::resource_defaults(&it)).unwrap_or_default();
    Ok(Desired::assemble(spec, values, secrets)?.with_defaults(defaults))
}

/// What doplane mixes into its hash: the versions of namesakes beside the object.
pub fn secret_versions(shared: &Shared, object: &Object, spec: &DoResourceSpec) -> Option<String> {
    let mut versions = String::new();
    for name in spec.values_from.iter().map(|source| &source.secret_key_ref.name) {
        if let Some(version) = shared.binder.secrets.version(&object.sibling(name)) {
            let _ = write!(versions, "{name}={version};");
        }
    }
    (!spec.values_from.is_empty()).then_some(versions)
}

/// The value from the source's status, or from its stored state where status holds back.
pub async fn referenced(
    shared: &Shared,
    source: &Object,
    from: &ReferenceSource,
    field: &FieldPath,
) -> Result<Option<Found>> {
    let status: DoResourceStatus = status_of(source);
    let id = &status.id;
    let shown = field.get(id, &status.outputs.unwrap_or_default().0);
    let is_whole = shown.as_ref().is_some_and(|value| !marks::has_mask(value))
        && (!status.outputs_truncated || *field == FieldPath::Id);
    if is_whole || id.is_empty() {
        return Ok(shown.map(Ok));
    }
    let ledger = Ledger::load(&shared.store, source).await?;
    let stored = ledger.current().and_then(|resource| field.get(id, &resource.outputs()));
    let lost = || {
        let message =
            format!("the real value of {} in {} is not stored", from.field_path, from.name);
        Err(Reason::SecretInputMissing.because(message))
    };
    Ok(stored.map(Ok).or_else(|| shown.map(|_| lost())))
}

/// The output that `field` starts with, if the source's schema shows that it can never appear.
async fn undeclared<'f>(shared: &Shared, source: &Object, field: &'f FieldPath) -> Option<&'f str> {
    let FieldPath::Output(path) = field else { return None };
    let output = path.first_key().filter(|output| *output != "id")?;
    let spec: DoResourceSpec = spec_of(source).ok()?;
    let binding = shared.binder.bind_resource(source.namespace()?, &spec).await.ok()?;
    let schema = Provider::new(shared, binding, &spec.token).schema().await.ok()?;
    let declared = &schema.resource.as_ref()?.properties;
    (!declared.is_empty() && !declared.contains_key(output)).then_some(output)
}

async fn secret_input(shared: &Shared, object: &Object, source: &SecretKeyRef) -> Result<Found> {
    let namespace = object.namespace().unwrap_or_default();
    let key = Key::new(Some(shared.binder.input_namespace(namespace)), &source.name);
    let missing = |problem| {
        let message = format!("valuesFrom needs the key {} of Secret {key}, {problem}", source.key);
        Ok(Err(Reason::SecretInputMissing.because(message)))
    };
    // The watch says when it appears.
    let known = shared.binder.secrets.version(&key).is_some();
    let secret = if known { shared.binder.secrets.read(&key).await? } else { None };
    let Some(secret) = secret else { return missing("which does not exist") };
    secrets::check_access(&secret, namespace, shared.flags.require_secret_grant)?;
    let Some(bytes) = secret.secret_entry(&source.key) else {
        return missing("which has no such key");
    };
    let binary = |_| {
        Reason::InvalidValuesFrom
            .because(format!("the key {} of Secret {key} is not UTF-8 text", source.key))
    };
    Ok(Ok(Value::String(String::from_utf8(bytes).map_err(binary)?)))
}
