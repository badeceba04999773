//! The calls of `pulumirpc.ResourceProvider`.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::{
    Error, Properties, Provider, value,
    wire::{self, diff_response::Changes, property_diff::Kind},
};

/// A resource's name in calls. Providers derive generated names from it, so keep it stable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Urn {
    scope: String,
    token: String,
    name: String,
}

impl Urn {
    /// The URN of the resource `name`, of type `token`, at the top of a stack.
    pub fn new(stack: &str, project: &str, token: &str, name: &str) -> Self {
        Self { scope: format!("{stack}::{project}"), token: token.into(), name: name.into() }
    }
}

impl fmt::Display for Urn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "urn:pulumi:{}::{}::{}", self.scope, self.token, self.name)
    }
}

/// A package's name and version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The name.
    pub name: String,
    /// The version.
    pub version: String,
}

/// What turns a general plugin into one package: `parameterization` in that package's schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The package.
    pub package: Identity,
    /// The parameter, decoded from base64.
    pub value: Vec<u8>,
}

/// A resource as a provider knows it. `Debug` shows none of it.
#[derive(Clone, Default, PartialEq)]
pub struct Snapshot {
    /// Its id.
    pub id: String,
    /// Its checked inputs. In an answer, empty if the provider gave none.
    pub inputs: Properties,
    /// Its outputs, with the provider's private keys, which start with `__`.
    pub outputs: Properties,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Snapshot(..)")
    }
}

impl Snapshot {
    pub(super) fn decode(
        id: String,
        inputs: Option<Bytes>,
        outputs: Option<Bytes>,
    ) -> Result<Self, Error> {
        let decode = |encoded: Option<Bytes>| value::decode(encoded.unwrap_or_default());
        Ok(Self { id, inputs: decode(inputs)?, outputs: decode(outputs)? })
    }
}

/// The inputs with their defaults and generated names, or what is wrong with them.
pub type Checked = Result<Properties, Vec<String>>;

/// What it takes to give a resource new inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diff {
    /// The kind of change.
    pub change: Change,
    /// The properties that differ, if the provider names them.
    pub changed: BTreeSet<String>,
    /// Those that force a replacement.
    pub replaces: BTreeSet<String>,
}

/// The kind of a [`Diff`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Change {
    None,
    Update,
    CreateThenDelete,
    DeleteThenCreate,
}

#[expect(clippy::missing_errors_doc, reason = "every call can fail in each way that Error lists")]
impl Provider {
    /// The plugin's own version. Empty if it has none.
    pub async fn version(&self) -> Result<String, Error> {
        let info: Option<wire::PluginInfo> = self.optional("GetPluginInfo", &()).await?;
        Ok(info.unwrap_or_default().version)
    }

    /// Makes the plugin serve one package. Call it once, first.
    pub async fn parameterize(&self, parameter: Parameter) -> Result<(), Error> {
        let Parameter { package: Identity { name, version }, value } = parameter;
        let value = Some(wire::ParameterValue { name, version, value: value.into() });
        let wire::ParameterizeResponse { name, version } =
            self.call("Parameterize", &wire::ParameterizeRequest { value }).await?;
        self.subpackage.get_or_init(|| Identity { name, version });
        Ok(())
    }

    /// The package's schema, as JSON. It needs no configuration.
    pub async fn schema(&self) -> Result<Bytes, Error> {
        let Identity { name, version } = self.subpackage.get().cloned().unwrap_or_default();
        let request = wire::GetSchemaRequest { subpackage_name: name, subpackage_version: version };
        Ok(self.call::<wire::GetSchemaResponse>("GetSchema", &request).await?.schema)
    }

    /// Configures the provider of `package` from `config`, its environment and its defaults. Call
    /// it once, before any resource call. The result is what is wrong with that, if anything.
    pub async fn configure(
        &self,
        package: &str,
        config: &Properties,
    ) -> Result<Vec<String>, Error> {
        let urn = Urn::new("dev", "default", &format!("pulumi:providers:{package}"), "default");
        let none = Properties::new();
        let config = match self.checked("CheckConfig", &urn, &none, config, &[]).await? {
            Ok(config) => config,
            Err(complaints) => return Ok(complaints),
        };
        let plain = value::decode(value::encode(&config, false))?;
        let variables = plain.iter().map(|(key, value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            (format!("{package}:config:{key}"), text)
        });
        let request = wire::ConfigureRequest {
            variables: variables.collect(),
            args: self.encode(&config),
            accept_secrets: true,
            accept_resources: true,
            sends_old_inputs: true,
            sends_old_inputs_to_delete: true,
            id: "default".into(),
            urn: urn.to_string(),
            name: urn.name,
            token: urn.token,
        };
        self.note(self.call("Configure", &request).await?);
        Ok(Vec::new())
    }

    /// Validates and completes `news`. Generated names come from `olds`, or else from `seed`.
    pub async fn check(
        &self,
        urn: &Urn,
        olds: &Properties,
        news: &Properties,
        seed: &[u8; 32],
    ) -> Result<Checked, Error> {
        self.checked("Check", urn, olds, news, seed).await
    }

    async fn checked(
        &self,
        method: &str,
        urn: &Urn,
        olds: &Properties,
        news: &Properties,
        seed: &[u8],
    ) -> Result<Checked, Error> {
        let request = wire::CheckRequest {
            urn: urn.to_string(),
            olds: self.encode(olds),
            news: self.encode(news),
            random_seed: Bytes::copy_from_slice(seed),
            name: urn.name.clone(),
            token: urn.token.clone(),
        };
        let answer: wire::CheckResponse =
            self.optional(method, &request).await?.unwrap_or_default();
        if !answer.failures.is_empty() {
            return Ok(Err(answer.failures.iter().map(wire::Complaint::describe).collect()));
        }
        answer.inputs.map_or_else(|| Ok(news.clone()), value::decode).map(Ok)
    }

    /// Compares `old` with checked inputs. If the provider has no opinion, the inputs decide.
    pub async fn diff(&self, urn: &Urn, old: &Snapshot, news: &Properties) -> Result<Diff, Error> {
        let request = wire::DiffRequest {
            id: old.id.clone(),
            urn: urn.to_string(),
            olds: self.encode(&old.outputs),
            news: self.encode(news),
            old_inputs: self.encode(&old.inputs),
            name: urn.name.clone(),
            token: urn.token.clone(),
        };
        Ok(decide(self.optional("Diff", &request).await?.unwrap_or_default(), &old.inputs, news))
    }

    /// Creates a resource from checked inputs. `timeout` is advice to the provider, and zero
    /// leaves it its own.
    pub async fn create(
        &self,
        urn: &Urn,
        inputs: &Properties,
        timeout: Duration,
    ) -> Result<Snapshot, Error> {
        let request = wire::CreateRequest {
            urn: urn.to_string(),
            properties: self.encode(inputs),
            timeout: timeout.as_secs_f64(),
            name: urn.name.clone(),
            token: urn.token.clone(),
        };
        let wire::CreateResponse { id, properties } = self.call("Create", &request).await?;
        if id.is_empty() {
            return Err(Error::malformed("the new resource has no id"));
        }
        Snapshot::decode(id, None, properties)
    }

    /// Refreshes `known`, or imports it if it is an id alone. `None` is confirmed absence.
    pub async fn read(&self, urn: &Urn, known: &Snapshot) -> Result<Option<Snapshot>, Error> {
        let request = wire::ReadRequest {
            id: known.id.clone(),
            urn: urn.to_string(),
            properties: self.encode(&known.outputs),
            inputs: self.encode(&known.inputs).filter(|_| !known.inputs.is_empty()),
            name: urn.name.clone(),
            token: urn.token.clone(),
        };
        let wire::ReadResponse { id, properties, inputs } = self.call("Read", &request).await?;
        (!id.is_empty()).then(|| Snapshot::decode(id, inputs, properties)).transpose()
    }

    /// Gives `old` the checked inputs `news`, and returns its outputs.
    pub async fn update(
        &self,
        urn: &Urn,
        old: &Snapshot,
        news: &Properties,
        timeout: Duration,
    ) -> Result<Properties, Error> {
        let request = wire::UpdateRequest {
            id: old.id.clone(),
            urn: urn.to_string(),
            olds: self.encode(&old.outputs),
            news: self.encode(news),
            timeout: timeout.as_secs_f64(),
            old_inputs: self.encode(&old.inputs),
            name: urn.name.clone(),
            token: urn.token.clone(),
        };
        let answer: wire::UpdateResponse = self.call("Update", &request).await?;
        answer.properties.map_or_else(|| Ok(old.outputs.clone()), value::decode)
    }

    /// Deletes `old`.
    pub async fn delete(&self, urn: &Urn, old: &Snapshot, timeout: Duration) -> Result<(), Error> {
        let request = wire::DeleteRequest {
            id: old.id.clone(),
            urn: urn.to_string(),
            properties: self.encode(&old.outputs),
            timeout: timeout.as_secs_f64(),
            old_inputs: self.encode(&old.inputs),
            name: urn.name.clone(),
            token: urn.token.clone(),
        };
        self.call("Delete", &request).await
    }

    #[expect(clippy::unnecessary_wraps, reason = "every field that takes it is optional")]
    fn encode(&self, properties: &Properties) -> Option<Bytes> {
        Some(value::encode(properties, self.accepts_secrets.load(Ordering::Relaxed)))
    }
}

fn decide(answer: wire::DiffResponse, olds: &Properties, news: &Properties) -> Diff {
    let said = answer.changes();
    let detailed = &answer.detailed_diff;
    let replacing = detailed.iter().filter(|(_, it)| {
        matches!(it.kind(), Kind::AddReplace | Kind::DeleteReplace | Kind::UpdateReplace)
    });
    let mut replaces: BTreeSet<_> = replacing.map(|(path, _)| path.clone()).collect();
    let mut changed: BTreeSet<_> = detailed.keys().cloned().collect();
    // The older lists repeat the details, less exactly.
    if replaces.is_empty() {
        replaces.extend(answer.replaces);
    }
    if changed.is_empty() {
        changed.extend(answer.diffs);
    }
    if said == Changes::Unknown {
        let plain = |properties: &Properties, name: &str| {
            let value = properties.get(name).cloned().unwrap_or(Value::Null);
            value::encode(&Properties::from_iter([(String::new(), value)]), false)
        };
        let names = olds.keys().chain(news.keys()).filter(|name| !name.starts_with("__"));
        changed.extend(names.filter(|name| plain(olds, name) != plain(news, name)).cloned());
    }
    changed.extend(replaces.iter().cloned());
    let change = match (said, replaces.is_empty()) {
        (Changes::None, _) => Change::None,
        (_, false) if answer.delete_before_replace => Change::DeleteThenCreate,
        (_, false) => Change::CreateThenDelete,
        (_, true) if said == Changes::Some || !changed.is_empty() => Change::Update,
        (_, true) => Change::None,
    };
    if change == Change::None {
        (changed, replaces) = Default::default();
    }
    Diff { change, changed, replaces }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::secret;

    fn decided(answer: wire::DiffResponse, olds: &Value, news: &Value) -> Diff {
        decide(answer, olds.as_object().unwrap(), news.as_object().unwrap())
    }

    #[test]
    fn without_an_opinion_the_inputs_decide() {
        let olds = json!({"a": secret(json!(1)), "b": 1, "__defaults": []});
        let same = decided(wire::DiffResponse::default(), &olds, &json!({"a": 1.0, "b": 1}));
        assert_eq!(same.change, Change::None);
        let diff = decided(wire::DiffResponse::default(), &olds, &json!({"a": 1, "c": 1}));
        assert_eq!((diff.change, diff.changed), (Change::Update, ["b".into(), "c".into()].into()));
    }

    #[test]
    fn the_older_list_of_replacements_counts_unless_nothing_changes() {
        let change = |changes: Changes| {
            let answer = wire::DiffResponse {
                changes: changes.into(),
                replaces: vec!["a".into()],
                ..Default::default()
            };
            decided(answer, &json!({"a": 1}), &json!({"a": 2})).change
        };
        assert_eq!(change(Changes::Some), Change::CreateThenDelete);
        assert_eq!(change(Changes::None), Change::None);
    }
}
