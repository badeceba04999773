//! The connection Secret.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Pass, record::Resource};
use crate::{
    api::ConnectionDetail,
    children,
    fault::{Fault, Reason},
    secrets,
    values::{self, FieldPath, marks},
};

type Data = BTreeMap<String, Vec<u8>>;

impl Pass<'_> {
    pub async fn publish_connection(
        &self,
        resource: &Resource,
        restored: bool,
    ) -> Result<(), Fault> {
        let Some(named) = &self.spec.write_connection_secret_to_ref else { return Ok(()) };
        let (context, key) = (self.context, self.object.sibling(&named.name));
        let failed = |problem: String| Reason::ConnectionSecretFailed.because(problem);
        let existing = context.secrets.read(&key).await?;
        let previous = existing.as_ref().map(secrets::data);
        let (data, unresolved) =
            details(&self.spec.connection_details, resource, previous.as_ref()).map_err(failed)?;
        let is_current = previous.as_ref() == Some(&data);
        let stray = existing.as_ref().filter(|secret| !secret.is_controlled_by(&self.object));
        match stray {
            // A restore may drop owner references. The content shows whose the Secret is.
            Some(stray) if restored && is_current && stray.controller().is_none() => {
                return children::rejoin(&context.watches.secrets, stray, &self.object).await;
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
            let objects = &context.watches.secrets.objects();
            if let Some(existing) = existing {
                let mut edited = existing.into_value();
                edited["data"] = encoded;
                return objects.replace(&edited).await;
            }
            let owners = [self.object.controller_reference()];
            let metadata = json!({"namespace": key.namespace(), "name": key.name(), "ownerReferences": owners});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded});
            objects.create(&secret).await
        };
        let written = context.guard.attempt(&subject, &data, Vec::new, write).await;
        written.map_err(|fight| failed(fight.to_string()))??;
        context.events.note(&self.object, reason, &format!("wrote {subject}")).await;
        if !unresolved.is_empty() {
            let message = format!(
                "{subject} lacks {}, for which there is no value yet",
                unresolved.join(", ")
            );
            context.events.warn(&self.object, "ConnectionDetailUnresolved", &message).await;
        }
        Ok(())
    }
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
