//! A composite's outputs and connection Secret, from the outputs of its children.

use std::collections::BTreeMap;

use doresource_runner::protocol::{has_secret, secret};
use reconcile_core::{
    object::{
        Key, Object,
        names::{is_dns_subdomain, is_secret_key},
    },
    status::Truth,
};
use serde_json::Value;

use super::{
    Pass,
    expression::{Evaluated, Scope, constant, evaluate_each},
};
use crate::{
    api::{DoCompositeDefinitionSpec, Json, ReferenceSource, ResourceView, view},
    children::edit::Child,
    connection,
    reason::{Reason, Result, StopExt},
    resource::{inputs, users},
    secrets,
    shared::Shared,
    values::{self, FieldPath, marks},
};

const OUTPUT_BYTES: usize = 32 * 1024;

/// What a definition publishes, with all worked out that needs no child to exist.
#[derive(Debug)]
pub struct Publication {
    outputs: Texts,
    secret: Option<(String, Texts)>,
}

type Texts = BTreeMap<String, Vec<Part>>;

#[derive(Debug)]
enum Part {
    Value(Value),
    Of(ReferenceSource, FieldPath),
}

impl Publication {
    /// `children` are those of the definition's templates, in order.
    pub fn of(
        definition: &DoCompositeDefinitionSpec,
        scope: &Scope<'_>,
        children: &[Child],
    ) -> Result<Self, String> {
        let part = |piece| match piece {
            Evaluated::Value(value) => Ok(Part::Value(value)),
            Evaluated::Reference { sibling, field_path, .. } => {
                let mut all = definition.resources.iter().zip(children);
                let found = all.find(|(template, _)| template.name == sibling);
                let (_, child) = found.ok_or_else(|| format!("there is no resource {sibling}"))?;
                let field = field_path.parse::<FieldPath>().map_err(|error| error.to_string())?;
                Ok(Part::Of(ReferenceSource { name: child.name.clone(), field_path }, field))
            }
        };
        let texts = |field: &str, given| {
            let mut texts = Texts::new();
            for (key, text) in BTreeMap::<String, String>::iter(given) {
                let parts =
                    evaluate_each(text, scope).and_then(|it| it.into_iter().map(part).collect());
                texts.insert(
                    key.clone(),
                    parts.map_err(|it: String| format!("{field}.{key}: {it}"))?,
                );
            }
            Ok::<_, String>(texts)
        };
        let mut secret = None;
        if let Some(template) = &definition.connection_secret {
            let name = constant(&template.name, scope)
                .map_err(|it| format!("connectionSecret.name: {it}"))?;
            let name = values::text(&name);
            if !is_dns_subdomain(&name) {
                return Err(format!("connectionSecret.name: {name:?} cannot name a Secret"));
            }
            if let Some(key) = template.data.keys().find(|key| !is_secret_key(key)) {
                return Err(format!("connectionSecret.data: {key:?} cannot be a key of a Secret"));
            }
            secret = Some((name, texts("connectionSecret.data", &template.data)?));
        }
        Ok(Self { outputs: texts("outputs", &definition.outputs)?, secret })
    }

    /// Call it only while all children are ready, and so have their outputs.
    pub async fn publish(&self, shared: &Shared, pass: &mut Pass) -> Result {
        let composite = pass.object().clone();
        let outputs = resolve(shared, &composite, "outputs", &self.outputs).await?;
        let outputs = marks::masked(&outputs.into_iter().collect());
        if outputs.to_string().len() > OUTPUT_BYTES {
            return Err(
                Reason::RenderFailed.stop(format!("outputs take more than {OUTPUT_BYTES} bytes"))
            );
        }
        let outputs = (!self.outputs.is_empty()).then_some(Json(outputs));
        let draft = self.draft(shared, &composite).await?;
        let is_news =
            |it: &Draft| it.existing.as_ref().map(secrets::data).as_ref() != Some(&it.data);
        if outputs != pass.status.outputs || draft.as_ref().is_some_and(is_news) {
            require_applied(shared, pass).await?;
        }
        pass.status.outputs = outputs;
        let Some(draft) = draft else {
            pass.status.connection_secret.clear();
            return Ok(());
        };
        draft.write(shared, pass).await
    }

    /// Puts back a Secret that has been deleted. A child may wait for an approval for weeks, and
    /// no pod of the application could start meanwhile.
    pub async fn repair(&self, shared: &Shared, pass: &mut Pass) -> Result {
        let composite = pass.object().clone();
        let is_missing = |(name, _): &(String, Texts)| {
            *name == pass.status.connection_secret
                && shared.binder.secrets.version(&composite.sibling(name)).is_none()
        };
        if !self.secret.as_ref().is_some_and(is_missing) {
            return Ok(());
        }
        match self.draft(shared, &composite).await {
            Ok(Some(draft)) if draft.existing.is_none() => draft.write(shared, pass).await,
            Err(stop) if !stop.is_stalled() => Err(stop),
            // It is back, or a child lacks one of its values.
            _ => Ok(()),
        }
    }

    async fn draft(&self, shared: &Shared, composite: &Object) -> Result<Option<Draft>> {
        let Some((name, texts)) = &self.secret else { return Ok(None) };
        let values = resolve(shared, composite, "connectionSecret.data", texts).await?;
        let bytes = |value: &Value| values::text(&marks::revealed(value)).into_bytes();
        let key = composite.sibling(name);
        Ok(Some(Draft {
            data: values.iter().map(|(key, value)| (key.clone(), bytes(value))).collect(),
            is_telling: values.values().any(has_secret),
            existing: shared.binder.secrets.read(&key).await?,
            key,
        }))
    }
}

/// The connection Secret as it should be, and as it is.
struct Draft {
    key: Key,
    data: connection::Data,
    /// Only content that holds a secret shows that a Secret with no owner was this composite's.
    is_telling: bool,
    existing: Option<Object>,
}

impl Draft {
    async fn write(self, shared: &Shared, pass: &mut Pass) -> Result {
        let Self { key, data, is_telling, existing } = self;
        let may_be_restored = is_telling || pass.status.connection_secret == key.name();
        let written = connection::write(shared, pass, &key, existing, &data, may_be_restored).await;
        written.map_err(|stop| stop.during(Reason::ConnectionSecretFailed))?;
        key.name().clone_into(&mut pass.status.connection_secret);
        Ok(())
    }
}

/// A child stays ready while it takes in a sibling's new value. An application must not get a
/// password before its database has.
async fn require_applied(shared: &Shared, pass: &mut Pass) -> Result {
    let names = pass.status.resources.iter().map(|it| pass.object().sibling(&it.resource_name));
    let mut referrers: Vec<_> = names.filter_map(|key| shared.caches.resources.get(&key)).collect();
    referrers.retain(|it| view::<ResourceView<'_>>(it).sources().next().is_some());
    for child in referrers {
        if !users::has_applied(shared, &child).await? {
            let message = format!("{} has yet to apply the values that it refers to", child.name());
            pass.conditions.set("Ready", Truth::False, "ChildrenNotReady", &message);
            return Err(Reason::ChildrenNotReady.wait(&message));
        }
    }
    Ok(())
}

async fn resolve(
    shared: &Shared,
    composite: &Object,
    field: &str,
    texts: &Texts,
) -> Result<BTreeMap<String, Value>> {
    let mut resolved = BTreeMap::new();
    for (key, parts) in texts {
        let mut values = Vec::new();
        for part in parts {
            values.push(match part {
                Part::Value(value) => value.clone(),
                Part::Of(from, path) => {
                    let found = match shared.caches.resources.get(&composite.sibling(&from.name)) {
                        Some(child) => inputs::referenced(shared, &child, from, path).await?,
                        None => None,
                    };
                    let unset = || {
                        let ReferenceSource { name, field_path } = from;
                        Reason::RenderFailed
                            .because(format!("{field}.{key}: {name} has no {field_path}"))
                    };
                    found.ok_or_else(unset)??
                }
            });
        }
        resolved.insert(key.clone(), joined(values));
    }
    Ok(resolved)
}

/// One value keeps its type. Text made from a secret is secret.
fn joined(mut values: Vec<Value>) -> Value {
    if values.len() == 1 {
        return values.remove(0);
    }
    let text: String = values.iter().map(|it| values::text(&marks::revealed(it))).collect();
    if values.iter().any(has_secret) { secret(text.into()) } else { text.into() }
}
