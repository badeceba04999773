//! The connection Secret.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    managed::{Managed, warn},
    record::Resource,
};
use crate::{
    api::ConnectionDetail,
    children::edit::with_controller,
    reason::{Reason, Result},
    secrets,
    values::{self, FieldPath, marks},
};

type Data = BTreeMap<String, Vec<u8>>;

pub async fn publish(managed: &Managed<'_>, resource: &Resource) -> Result {
    let Managed { resources, pass, spec, ledger, .. } = managed;
    let Some(named) = &spec.write_connection_secret_to_ref else { return Ok(()) };
    let (object, objects) = (pass.object(), resources.shared.caches.secrets.objects());
    let (key, failed) = (object.sibling(&named.name), |it| Reason::ConnectionSecretFailed.stop(it));
    let existing = resources.shared.binder.secrets.read(&key).await?;
    let previous = existing.as_ref().map(secrets::data);
    let (data, unresolved) =
        details(&spec.connection_details, resource, previous.as_ref()).map_err(failed)?;
    let is_current = previous.as_ref() == Some(&data);
    match existing.as_ref().filter(|secret| !secret.is_controlled_by(object)) {
        // A restore may drop owner references. The content shows whose the Secret is.
        Some(stray) if ledger.is_restored() && is_current && stray.controller().is_none() => {
            return Ok(objects.replace(&with_controller(stray, object)).await.map(drop)?);
        }
        Some(_) => {
            return Err(failed(format!(
                "Secret {key} exists, and is not controlled by this resource; delete it or name another"
            )));
        }
        None if is_current => return Ok(()),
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
    pass.guarded(&subject, &data, Vec::new, write).await?;
    pass.events().note(object, reason, &format!("wrote {subject}")).await;
    if !unresolved.is_empty() {
        let keys = unresolved.join(", ");
        let message = format!("{subject} lacks {keys}, for which there is no value yet");
        warn(pass, "ConnectionDetailUnresolved", &message).await;
    }
    Ok(())
}

/// The Secret's data, and the keys left out. A key with no value keeps the one that it had.
fn details<'a>(
    details: &'a [ConnectionDetail],
    resource: &Resource,
    previous: Option<&Data>,
) -> Result<(Data, Vec<&'a str>), String> {
    let (outputs, id) = (resource.outputs(), resource.public_id().unwrap_or_default());
    let (mut data, mut unresolved) = (Data::new(), Vec::new());
    for (at, detail) in details.iter().enumerate() {
        let value = match (detail.from_field_path.as_str(), detail.value.as_str()) {
            ("", value) if !value.is_empty() => Some(value.to_owned()),
            (path, "") if !path.is_empty() => {
                let field: FieldPath =
                    path.parse().map_err(|error| format!("connectionDetails[{at}]: {error}"))?;
                field.get(id, &outputs).map(|value| values::text(&marks::revealed(&value)))
            }
            _ => {
                return Err(format!(
                    "connectionDetails[{at}] needs exactly one of fromFieldPath and value"
                ));
            }
        };
        match value.map(String::into_bytes).or_else(|| previous?.get(&detail.name).cloned()) {
            Some(value) => _ = data.insert(detail.name.clone(), value),
            None => unresolved.push(detail.name.as_str()),
        }
    }
    Ok((data, unresolved))
}

#[cfg(test)]
mod tests {
    use doresource_runner::protocol::secret;

    use super::*;

    #[test]
    fn keys_get_real_values_keep_old_ones_or_are_left_out() {
        let state =
            json!({"state": {"id": "db", "outputs": {"password": secret("hunter22".into())}}});
        let resource: Resource = serde_json::from_value(state).unwrap();
        let from =
            |name: &str| json!({"name": name, "fromFieldPath": format!("status.outputs.{name}")});
        let wanted: Vec<_> =
            serde_json::from_value(json!([from("password"), from("kept"), from("new")])).unwrap();
        let previous =
            Data::from([("kept".into(), "old".into()), ("undeclared".into(), "x".into())]);
        let expected =
            Data::from([("kept".into(), "old".into()), ("password".into(), "hunter22".into())]);
        assert_eq!(details(&wanted, &resource, Some(&previous)), Ok((expected, vec!["new"])));

        let both: Vec<_> = serde_json::from_value(
            json!([{"name": "a", "value": "v", "fromFieldPath": "status.id"}]),
        )
        .unwrap();
        assert!(details(&both, &resource, None).unwrap_err().contains("connectionDetails[0]"));
    }
}
