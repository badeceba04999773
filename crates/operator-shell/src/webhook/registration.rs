//! One webhook configuration in the API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, PostParams},
};
use reconcile_core::object::Kind;
use serde_json::{Value, json};

use super::{Phase, Webhook};

pub(super) struct Registration {
    api: Api<DynamicObject>,
    pub name: String,
    pub kind: Kind,
    resource: ApiResource,
    /// The webhook's whole entry, if this process registers it. Otherwise only its `caBundle` is ours.
    entry: Option<Value>,
}

impl Registration {
    pub fn new(client: Client, webhook: &Webhook, url: Option<&str>) -> Self {
        let resource = match webhook.phase {
            Phase::Mutating => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            Phase::Validating => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        };
        let ApiResource { group, version, kind, plural, .. } = &resource;
        let entry = url.zip(webhook.settings.as_object()).map(|(url, settings)| {
            let mut entry = settings.clone();
            entry.insert("clientConfig".into(), json!({"url": format!("{url}{}", webhook.path)}));
            Value::Object(entry)
        });
        Self {
            api: Api::all_with(client, &resource),
            name: webhook.configuration.clone(),
            kind: Kind::new(group, version, kind, plural, false),
            resource,
            entry,
        }
    }

    /// Makes the configuration trust `bundle`, and says whether that took a write. One that is not ours to create and
    /// does not exist needs nothing: it is watched.
    pub async fn publish(&self, bundle: &[u8]) -> kube::Result<bool> {
        let existing = self.api.get_opt(&self.name).await?;
        let present = existing
            .as_ref()
            .and_then(|existing| existing.data["webhooks"].as_array())
            .cloned()
            .unwrap_or_default();
        let mut wanted = match &self.entry {
            Some(entry) if !matches!(present.as_slice(), [only] if covers(only, entry)) => {
                vec![entry.clone()]
            }
            _ => present.clone(),
        };
        for webhook in &mut wanted {
            webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
        if wanted == present {
            return Ok(false);
        }
        if let Some(existing) = existing {
            self.api
                .replace(
                    &self.name,
                    &PostParams::default(),
                    &existing.data(json!({"webhooks": wanted})),
                )
                .await?;
        } else {
            let new =
                DynamicObject::new(&self.name, &self.resource).data(json!({"webhooks": wanted}));
            self.api.create(&PostParams::default(), &new).await?;
        }
        tracing::info!(configuration = self.name, "updated the webhook configuration");
        Ok(true)
    }
}

/// Whether `stored` is `sent`, give or take fields that the server or a cluster add-on has filled in.
fn covers(stored: &Value, sent: &Value) -> bool {
    match (stored, sent) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| covers(&stored[key], value)),
        (Value::Array(stored), Value::Array(sent)) => {
            sent.iter().all(|sent| stored.iter().any(|item| covers(item, sent)))
        }
        _ => stored == sent,
    }
}
