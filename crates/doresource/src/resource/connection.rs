//! What a resource's connection Secret holds.

use super::{
    managed::{Managed, warn},
    record::Resource,
};
use crate::{
    api::ConnectionDetail,
    connection::{Data, write},
    reason::{Reason, Result},
    secrets,
    values::{self, FieldPath, marks},
};

pub async fn publish(managed: &Managed<'_>, resource: &Resource) -> Result {
    let Managed { resources, pass, spec, ledger, .. } = managed;
    let Some(named) = &spec.write_connection_secret_to_ref else { return Ok(()) };
    let (shared, key) = (&resources.shared, pass.object().sibling(&named.name));
    let existing = shared.binder.secrets.read(&key).await?;
    let previous = existing.as_ref().map(secrets::data);
    let (data, unresolved) = details(&spec.connection_details, resource, previous.as_ref())
        .map_err(|it| Reason::ConnectionSecretFailed.stop(it))?;
    if !write(shared, pass, &key, existing, &data, ledger.is_restored()).await? {
        return Ok(());
    }
    if !unresolved.is_empty() {
        let keys = unresolved.join(", ");
        let message = format!("Secret {key} lacks {keys}, for which there is no value yet");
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
    use serde_json::json;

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
