//! Writing the connection Secret of a resource or a composite, and never anyone else's.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use reconcile_core::{
    driver::Context,
    object::{Key, Object},
};
use serde_json::{Value, json};

use crate::{
    children::edit::with_controller,
    reason::{Reason, Result},
    secrets,
    shared::Shared,
};

pub type Data = BTreeMap<String, Vec<u8>>;

/// Returns whether it has written new data. `existing` is the Secret as it is now.
pub async fn write(
    shared: &Shared,
    pass: &Context,
    key: &Key,
    existing: Option<Object>,
    data: &Data,
    may_be_restored: bool,
) -> Result<bool> {
    let (object, objects) = (pass.object(), shared.caches.secrets.objects());
    let is_current = existing.as_ref().map(secrets::data).as_ref() == Some(data);
    match existing.as_ref().filter(|secret| !secret.is_controlled_by(object)) {
        // A restore may drop owner references. The content shows whose the Secret is.
        Some(stray) if may_be_restored && is_current && stray.controller().is_none() => {
            return Ok(objects.replace(&with_controller(stray, object)).await.map(|_| false)?);
        }
        Some(_) => {
            return Err(Reason::ConnectionSecretFailed.stop(format!(
                "Secret {key} exists, and is not controlled by this resource; delete it or name another"
            )));
        }
        None if is_current => return Ok(false),
        None => {}
    }
    let subject = format!("Secret {key}");
    let encoded: Value =
        data.iter().map(|(key, value)| (key.as_str(), STANDARD.encode(value))).collect();
    let reason =
        if existing.is_some() { "ConnectionSecretUpdated" } else { "ConnectionSecretCreated" };
    let write = async {
        if let Some(existing) = existing {
            let mut edited = existing.into_value();
            edited["data"] = encoded;
            return objects.replace(&edited).await;
        }
        let owners = [object.controller_reference()];
        let metadata =
            json!({"namespace": key.namespace(), "name": key.name(), "ownerReferences": owners});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded});
        objects.create(&secret).await
    };
    pass.guarded(&subject, data, Vec::new, write).await?;
    pass.events().note(object, reason, &format!("wrote {subject}")).await;
    Ok(true)
}
