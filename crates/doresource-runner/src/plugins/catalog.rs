//! What is kept of a package's schema.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::config::{ConfigSchema, type_token};
use crate::protocol::{
    Code, Failure, PropertySchema, ResourceSchema, SIGNATURE_KEY, as_secret, secret,
};

/// How the download URL of a plugin in a git repository starts.
pub const GIT: &str = "git://";

pub type Fields = BTreeMap<String, PropertySchema>;

#[derive(Deserialize)]
pub struct Catalog {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub resources: BTreeMap<String, ResourceSchema>,
    /// Only those with a secret somewhere inside.
    #[serde(default)]
    types: BTreeMap<String, ObjectType>,
    /// The credit that Pulumi's Terraform bridge gives in each schema that it generates.
    #[serde(default)]
    attribution: String,
    pub parameterization: Option<Parameterization>,
    #[serde(rename = "pluginDownloadURL")]
    pub download_url: Option<String>,
    /// Where a registry keeps the whole schema.
    #[serde(skip)]
    pub schema_url: Option<String>,
    #[serde(default)]
    provider: ResourceSchema,
    #[serde(default)]
    config: Variables,
    #[serde(skip)]
    pub configuration: ConfigSchema,
}

#[derive(Default, Deserialize)]
struct Variables {
    #[serde(default)]
    variables: Fields,
}

#[derive(Deserialize)]
struct ObjectType {
    #[serde(default)]
    properties: Fields,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameterization {
    pub base_provider: BaseProvider,
    /// In base64.
    pub parameter: String,
}

#[derive(Deserialize)]
pub struct BaseProvider {
    pub name: String,
    pub version: String,
}

impl Catalog {
    pub async fn parse(document: impl AsRef<[u8]> + Send + 'static) -> Result<Self, Failure> {
        let parsed = crate::unblock(move || {
            let text = document.as_ref();
            let mut catalog: Self =
                serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text))?;
            let mut keys = std::mem::take(&mut catalog.config.variables);
            keys.append(&mut catalog.provider.input_properties);
            catalog.configuration =
                ConfigSchema::new(keys, |token| Some(&catalog.types.get(token)?.properties));
            catalog.drop_types_without_secrets();
            Ok(catalog)
        });
        let unusable = |error| {
            Failure::new(Code::SchemaFetchFailed, format!("the schema is unusable: {error}"))
        };
        parsed.await.map_err(unusable)
    }

    /// Whether a Terraform provider is behind the package.
    pub fn is_bridged(&self) -> bool {
        let base = self.parameterization.as_ref().map(|it| it.base_provider.name.as_str());
        base == Some("terraform-provider") || self.attribution.contains("Terraform")
    }

    /// The file that tells a YAML program which plugin serves the package. `pulumi package add`
    /// would write it too, but needs a newer YAML host, and a login for a private registry.
    pub fn declaration(&self) -> Value {
        let mut declaration =
            json!({"packageDeclarationVersion": 1, "name": self.name, "version": self.version});
        if let Some(Parameterization { base_provider: base, parameter }) = &self.parameterization {
            declaration["parameterization"] =
                json!({"name": self.name, "version": self.version, "value": parameter});
            (declaration["name"], declaration["version"]) = (json!(base.name), json!(base.version));
        }
        if let Some(url) = self.download_url.as_ref().filter(|url| url.starts_with(GIT)) {
            declaration["downloadUrl"] = json!(url);
        }
        declaration
    }

    /// Marks the values that `fields` call secret, at any depth.
    pub fn mark_secrets(&self, fields: &Fields, values: &mut Map<String, Value>) {
        for (name, value) in values {
            if let Some(field) = fields.get(name) {
                self.mark(field, value);
            }
        }
    }

    fn mark(&self, schema: &PropertySchema, value: &mut Value) {
        if value.is_null() || as_secret(value).is_some() {
            return;
        }
        if schema.secret {
            *value = secret(value.take());
        }
        for member in &schema.one_of {
            self.mark(member, value);
        }
        match value {
            Value::Array(items) if let Some(item) = &schema.items => {
                for value in items {
                    self.mark(item, value);
                }
            }
            Value::Object(values) if !values.contains_key(SIGNATURE_KEY) => {
                if let Some(named) = self.named(schema) {
                    self.mark_secrets(&named.properties, values);
                } else if let Some(item) = &schema.additional_properties {
                    values.values_mut().for_each(|value| self.mark(item, value));
                }
            }
            _ => {}
        }
    }

    fn named(&self, schema: &PropertySchema) -> Option<&ObjectType> {
        self.types.get(&type_token(schema.reference.as_ref()?)?)
    }

    fn holds_secret(&self, schema: &PropertySchema) -> bool {
        let inner = schema.items.iter().chain(&schema.additional_properties).map(|it| &**it);
        schema.secret
            || self.named(schema).is_some()
            || inner.chain(&schema.one_of).any(|it| self.holds_secret(it))
    }

    /// Types are most of a large schema, and few of them matter here.
    fn drop_types_without_secrets(&mut self) {
        let mut rest = std::mem::take(&mut self.types);
        loop {
            let holds = |_: &String, it: &mut ObjectType| {
                it.properties.values().any(|it| self.holds_secret(it))
            };
            let found: Vec<_> = rest.extract_if(.., holds).collect();
            if found.is_empty() {
                return;
            }
            self.types.extend(found);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn secrets_are_found_through_lists_maps_and_recursive_types() {
        let to = |name| json!({"$ref": format!("#/types/p:m%2F{name}")});
        let document = json!({
            "name": "p",
            "resources": {"r": {"properties": {"list": {"items": to("Outer")}}}},
            "types": {
                "p:m/Outer": {"properties": {"map": {"additionalProperties": to("Inner")}, "next": to("Outer")}},
                "p:m/Inner": {"properties": {"pin": {"secret": true}}},
                "p:m/Plain": {"properties": {"next": to("Plain")}},
            },
        });
        let catalog = Catalog::parse(document.to_string()).await.unwrap();
        assert_eq!(catalog.types.len(), 2);
        let with =
            |pin: Value| json!({"list": [{"next": {"map": {"k": {"pin": pin, "user": "u"}}}}]});
        let mut outputs = with(json!(7));
        catalog.mark_secrets(&catalog.resources["r"].properties, outputs.as_object_mut().unwrap());
        assert_eq!(outputs, with(secret(json!(7))));
    }
}
