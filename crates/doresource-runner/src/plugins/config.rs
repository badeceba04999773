//! Checking a provider's configuration against its schema. Providers ignore a key that they do not
//! know, so a misspelt role or region would silently act in the wrong place.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::catalog::Fields;
use crate::protocol::{Code, Failure, Properties, PropertySchema, as_secret};

/// The keys of a provider's configuration, and the object types that they lead to.
#[derive(Default)]
pub struct ConfigSchema {
    keys: Fields,
    types: BTreeMap<String, Fields>,
}

/// The type of the same package that a `$ref` names.
pub fn type_token(reference: &str) -> Option<String> {
    let token = reference.strip_prefix("#/types/")?;
    Some(percent_decode_str(token).decode_utf8_lossy().into_owned())
}

impl ConfigSchema {
    pub fn new<'a>(keys: Fields, find: impl Fn(&str) -> Option<&'a Fields>) -> Self {
        let (mut types, mut open) = (BTreeMap::new(), keys.values().cloned().collect::<Vec<_>>());
        while let Some(schema) = open.pop() {
            if let Some(token) = schema.reference.as_deref().and_then(type_token)
                && !types.contains_key(&token)
                // An enum has no fields.
                && let Some(fields) = find(&token).filter(|fields| !fields.is_empty())
            {
                open.extend(fields.values().cloned());
                types.insert(token, fields.clone());
            }
            open.extend(schema.items.into_iter().chain(schema.additional_properties).map(|it| *it));
        }
        Self { keys, types }
    }

    /// Names each fault with its path, and no value.
    pub fn check(&self, config: &Properties) -> Result<(), Failure> {
        let mut faults = Vec::new();
        self.check_fields(&self.keys, &config.0, "spec.config", &mut faults);
        if faults.is_empty() {
            return Ok(());
        }
        Err(Failure::new(Code::InvalidConfig, faults.join("; ")))
    }

    fn check_fields(
        &self,
        fields: &Fields,
        values: &Map<String, Value>,
        path: &str,
        faults: &mut Vec<String>,
    ) {
        for (name, value) in values {
            if let Some(field) = fields.get(name) {
                self.check_value(field, value, &format!("{path}.{name}"), faults);
                continue;
            }
            // Pulumi's builds of a provider and Terraform's differ mostly in plurals.
            let stem = |key: &str| key.trim_end_matches('s').replace('_', "").to_lowercase();
            let near = fields.keys().find(|key| stem(key) == stem(name));
            let hint = near.map(|key| format!(" (it has {key})")).unwrap_or_default();
            faults.push(format!("{path}.{name} is not a setting of this provider{hint}"));
        }
    }

    fn check_value(
        &self,
        schema: &PropertySchema,
        value: &Value,
        path: &str,
        faults: &mut Vec<String>,
    ) {
        // A Secret holds text, which providers convert.
        if value.is_null() || as_secret(value).is_some() || !schema.one_of.is_empty() {
            return;
        }
        let named = schema.reference.as_deref().and_then(type_token);
        let fields = named.and_then(|token| self.types.get(&token));
        let kind = match (fields, &schema.reference) {
            (Some(_), _) => "object",
            (None, Some(_)) => return,
            (None, None) => schema.kind.as_str(),
        };
        match (kind, value) {
            ("object", Value::Object(values)) => {
                if let Some(fields) = fields {
                    self.check_fields(fields, values, path, faults);
                } else if let Some(each) = &schema.additional_properties {
                    for (key, value) in values {
                        self.check_value(each, value, &format!("{path}.{key}"), faults);
                    }
                }
            }
            ("array", Value::Array(items)) => {
                let Some(each) = &schema.items else { return };
                for (at, item) in items.iter().enumerate() {
                    self.check_value(each, item, &format!("{path}[{at}]"), faults);
                }
            }
            ("", _)
            | ("string", Value::String(_))
            | ("boolean", Value::Bool(_))
            | ("integer" | "number", Value::Number(_)) => {}
            (wanted, _) => faults.push(format!("{path} must be of type {wanted}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::protocol::secret;

    #[test]
    fn unknown_keys_and_wrong_types_are_found_at_any_depth() {
        let role: Fields = from_value(
            json!({"roleArn": {"type": "string"}, "next": {"$ref": "#/types/p:m%2FRole"}}),
        )
        .unwrap();
        let keys = json!({
            "retries": {"type": "integer"},
            "assumeRoles": {"type": "array", "items": {"$ref": "#/types/p:m%2FRole"}},
        });
        let schema =
            ConfigSchema::new(from_value(keys).unwrap(), |it| (it == "p:m/Role").then_some(&role));
        let check = |config| schema.check(&from_value(config).unwrap()).map_err(|it| it.message);
        assert_eq!(
            check(json!({"retries": secret("3".into()), "assumeRoles": [{"roleArn": "a"}]})),
            Ok(())
        );
        assert_eq!(
            check(json!({"assumeRole": {}, "assumeRoles": [{"next": {"arn": "a"}}, 1], "retries": "3"})).unwrap_err(),
            "spec.config.assumeRole is not a setting of this provider (it has assumeRoles); \
             spec.config.assumeRoles[0].next.arn is not a setting of this provider; \
             spec.config.assumeRoles[1] must be of type object; \
             spec.config.retries must be of type integer"
        );
    }
}
