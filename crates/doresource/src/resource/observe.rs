//! Gathering the values that a resource takes from other resources and from Secrets.

use std::fmt::Write;

use reconcile_core::object::{Key, Object};
use serde_json::Value;

use super::{
    Pass,
    desired::{Desired, Found},
    graph,
    ledger::Ledger,
};
use crate::{
    api::{DoResourceSpec, ReferenceSource, SecretKeyRef},
    context::spec_of,
    fault::{Fault, Reason},
    provider::Provider,
    secrets,
    values::{FieldPath, marks},
};

pub enum Inputs {
    Complete(Box<Desired>),
    /// What the references wait for.
    Waiting(String),
}

impl Pass<'_> {
    pub async fn observe_inputs(&self) -> Result<Inputs, Fault> {
        if let Some(cycle) = graph::cycle(&self.object, &|name| self.sibling(name)) {
            return Err(Reason::CyclicReference
                .because(format!("references form a cycle: {}", cycle.join(" -> "))));
        }
        let (mut referenced, mut waiting) = (Vec::new(), Vec::new());
        for (at, reference) in self.spec.references.iter().enumerate() {
            let from = &reference.from;
            let invalid = |problem: String| {
                Reason::InvalidReferences.because(format!("references[{at}]: {problem}"))
            };
            let field: FieldPath =
                from.field_path.parse().map_err(|error| invalid(format!("{error}")))?;
            let Some(source) = self.sibling(&from.name) else {
                waiting.push(format!("{} (it does not exist)", from.name));
                continue;
            };
            if let Some(found) = self.referenced(&source, from, &field).await? {
                referenced.push(found);
            } else if let Some(output) = self.undeclared(&source, &field).await {
                return Err(invalid(format!("the schema of {} has no output {output}", from.name)));
            } else {
                waiting.push(format!("{} ({} is not set)", from.name, from.field_path));
            }
        }
        if !waiting.is_empty() {
            return Ok(Inputs::Waiting(format!("waiting for {}", waiting.join(", "))));
        }
        let mut secrets = Vec::new();
        for source in &self.spec.values_from {
            secrets.push(self.secret_input(&source.secret_key_ref).await?);
        }
        Desired::assemble(&self.spec, referenced, secrets)
            .map(|desired| Inputs::Complete(desired.into()))
    }

    /// What doplane mixes into its hash: the versions of namesakes beside the object.
    pub fn secret_versions(&self) -> Option<String> {
        let mut versions = String::new();
        for name in self.spec.values_from.iter().map(|source| &source.secret_key_ref.name) {
            if let Some(version) = self.context.secrets.version(&self.object.sibling(name)) {
                let _ = write!(versions, "{name}={version};");
            }
        }
        (!self.spec.values_from.is_empty()).then_some(versions)
    }

    pub fn sibling(&self, name: &str) -> Option<Object> {
        self.context.watches.resources.get(&self.object.sibling(name))
    }

    /// The value from the source's status, or from its stored state where status holds back.
    async fn referenced(
        &self,
        source: &Object,
        from: &ReferenceSource,
        field: &FieldPath,
    ) -> Result<Option<Found>, Fault> {
        let status = &source["status"];
        let id = status["id"].as_str().unwrap_or_default();
        let shown = field.get(id, &status["outputs"]);
        let is_whole = shown.as_ref().is_some_and(|value| !marks::has_mask(value))
            && (status["outputsTruncated"] != true || *field == FieldPath::Id);
        if is_whole || id.is_empty() {
            return Ok(shown.map(Ok));
        }
        let ledger = Ledger::load(&self.context.store, source).await?;
        let stored = ledger.current().and_then(|resource| field.get(id, &resource.outputs()));
        let lost = || {
            let message =
                format!("the real value of {} in {} is not stored", from.field_path, from.name);
            Err(Reason::SecretInputMissing.because(message))
        };
        Ok(stored.map(Ok).or_else(|| shown.map(|_| lost())))
    }

    /// The output that `field` starts with, if the source's schema shows that it can never appear.
    async fn undeclared<'f>(&self, source: &Object, field: &'f FieldPath) -> Option<&'f str> {
        let FieldPath::Output(path) = field else { return None };
        let output = path.first_key().filter(|output| *output != "id")?;
        let spec: DoResourceSpec = spec_of(source).ok()?;
        let binding = self.context.bind_resource(self.namespace(), &spec).await.ok()?;
        let schema = Provider::new(self.context, binding, &spec.token).schema().await.ok()?;
        let declared = &schema.resource.as_ref()?.properties;
        (!declared.is_empty() && !declared.contains_key(output)).then_some(output)
    }

    async fn secret_input(&self, source: &SecretKeyRef) -> Result<Found, Fault> {
        let key = Key::new(Some(self.context.input_namespace(self.namespace())), &source.name);
        let missing = |problem| {
            let message =
                format!("valuesFrom needs the key {} of Secret {key}, {problem}", source.key);
            Ok(Err(Reason::SecretInputMissing.because(message)))
        };
        // The watch says when it appears.
        let known = self.context.secrets.version(&key).is_some();
        let secret = if known { self.context.secrets.read(&key).await? } else { None };
        let Some(secret) = secret else { return missing("which does not exist") };
        secrets::check_access(&secret, self.namespace(), self.context.flags.require_secret_grant)?;
        let Some(bytes) = secret.secret_entry(&source.key) else {
            return missing("which has no such key");
        };
        let binary = |_| {
            Reason::InvalidValuesFrom
                .because(format!("the key {} of Secret {key} is not UTF-8 text", source.key))
        };
        Ok(Ok(Value::String(String::from_utf8(bytes).map_err(binary)?)))
    }
}
