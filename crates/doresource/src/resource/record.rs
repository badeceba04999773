//! What is stored for a resource. It is a stored format: fields may be added, with defaults.

use doresource_runner::protocol::{State, as_secret, has_secret, secret};
use jiff::Timestamp;
use reconcile_core::external::{self, Identified};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    binding::Tenant,
    runners::Address,
    values::{
        Path, is_blank,
        marks::{self, Echoes},
    },
};

/// The bridge's note on how to turn these very outputs into Terraform's state.
pub const RAW_STATE_DELTA: &str = "__pulumi_raw_state_delta";

/// Drift that is back after this many corrections in a row is reported and left alone.
pub const MAX_CORRECTIONS: u32 = 3;

pub type Record = external::Record<Resource, Intent>;

/// One external resource.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub state: State,
    /// The last part of its URN, which never changes.
    pub name: String,
    /// The inputs last applied, if any have been.
    pub applied: Option<Applied>,
    /// The secret inputs that its outputs might echo.
    pub sensitive: Vec<String>,
    /// Where secret inputs go. The outputs there are secret even if their values are not known.
    pub secret_paths: Vec<String>,
    /// The outputs that its schema declares. Empty shows all.
    pub declared: Vec<String>,
    /// The create-pending stamp of the create that made it.
    pub stamp: Option<Timestamp>,
    pub created: Option<Timestamp>,
    /// The external name under which it was adopted.
    pub adopted_as: Option<String>,
    /// The approval that making it used up.
    pub approval: Option<String>,
    /// The properties that the last read found changed.
    pub drifted: Vec<String>,
    /// The properties that came from `spec.initProvider`, whose changes are no drift.
    pub create_only: Vec<String>,
    /// Corrections since a read last found no drift.
    pub corrections: u32,
    /// Masked outputs whose real values were lost with the state.
    pub lost_outputs: Map<String, Value>,
    #[serde(rename = "standing")]
    pub ownership: Ownership,
    /// The external name that the object had when this was created.
    pub supersedes: Option<String>,
    /// Whether it must be read before it is changed.
    pub unverified: bool,
}

/// What the object may do with a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    /// It created or adopted the resource.
    #[default]
    Owned,
    /// No other object manages the resource, which has yet to accept the spec.
    Adopting,
    /// It has only ever read the resource.
    Observed,
    /// It owned the resource, until its policies allowed only reading.
    Released,
}

impl Ownership {
    /// Whether it keeps other objects from managing the resource.
    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Owned | Self::Adopting)
    }
}

/// A digest of inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub fingerprint: String,
    /// The secret inputs that could not be read, and so are not in the fingerprint.
    pub unknown: Vec<String>,
}

/// A create that may have been sent.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// Where its result can be asked for, until that has been tried.
    #[serde(rename = "trail")]
    pub entry: Option<JournalEntry>,
    /// What it will make, apart from the state.
    pub resource: Resource,
    /// The provider's error, if it has ended the create without saying what it had made by then.
    #[serde(default)]
    pub failure: Option<String>,
}

/// An entry in a runner's journal.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub tenant: Tenant,
    /// `None` for a local runner, which is found by its tenant.
    pub runner: Option<Address>,
    pub journal: String,
    pub key: String,
}

impl Identified for Resource {
    fn id(&self) -> &str {
        &self.state.id
    }
}

impl Resource {
    pub fn with_state(&self, state: State) -> Self {
        Self { state, ..self.clone() }
    }

    /// Whether an external name stands for this resource.
    pub fn answers_to(&self, name: &str) -> bool {
        [Some(self.id()), self.adopted_as.as_deref(), self.supersedes.as_deref()]
            .contains(&Some(name))
    }

    /// Whether the object has only ever looked at it.
    pub fn is_foreign(&self) -> bool {
        matches!(self.ownership, Ownership::Adopting | Ownership::Observed)
    }

    /// Whether it was neither made from the spec nor has been brought in line with it.
    pub fn is_unproven(&self) -> bool {
        self.applied.is_none() && self.created.is_none()
    }

    pub fn echoes(&self) -> Echoes {
        Echoes::of(&self.sensitive)
    }

    /// The id, unless it would give a secret away.
    pub fn public_id(&self) -> Option<&str> {
        Some(self.id()).filter(|id| !self.echoes().inside(id))
    }

    /// The outputs that users may refer to, with every secret and echo marked.
    pub fn outputs(&self) -> Value {
        let shown = |key: &String| {
            !key.starts_with("__") && (self.declared.is_empty() || self.declared.contains(key))
        };
        let echoes = self.echoes();
        let outputs =
            self.state.outputs.0.iter().filter(|(key, _)| shown(key) && !echoes.inside(key));
        // An unset secret output hides nothing, and a blank does not make up for a lost one.
        let is_lost = |key: &str, value: &Value| {
            self.lost_outputs.contains_key(key) && is_blank(as_secret(value).unwrap_or(value))
        };
        let mut outputs: Map<_, _> = outputs
            .filter(|(key, value)| as_secret(value) != Some(&Value::Null) && !is_lost(key, value))
            .map(|(key, value)| (key.clone(), echoes.mark(value)))
            .collect();
        for (key, value) in &mut outputs {
            marks::mark_like(self.lost_outputs.get(key).unwrap_or(&Value::Null), value);
        }
        let mut outputs = Value::Object(outputs);
        for path in self.secret_paths.iter().filter_map(|path| path.parse::<Path>().ok()) {
            if let Some(plain) =
                path.get(&outputs).filter(|it| as_secret(it).is_none() && !is_blank(it))
            {
                // What could be read can be written.
                let _ = path.set(&mut outputs, secret(plain));
            }
        }
        if let Some(id) = self.public_id().filter(|_| self.state.checkpoint.is_none()) {
            outputs["id"] = id.into();
        }
        outputs
    }
}

/// An imported resource whose secret outputs count as lost.
pub fn without_secrets(mut resource: Resource) -> Resource {
    let outputs = std::mem::take(&mut resource.state.outputs.0);
    for (name, value) in outputs.into_iter().filter(|(name, _)| name != RAW_STATE_DELTA) {
        if has_secret(&value)
            && !name.starts_with("__")
            && !resource.state.inputs.0.contains_key(&name)
        {
            resource.lost_outputs.insert(name, marks::masked(&value));
        } else {
            resource.state.outputs.0.insert(name, value);
        }
    }
    resource
}

/// The resources that no other object may manage.
pub fn managed(record: &Record) -> impl Iterator<Item = &Resource> {
    record.current.iter().chain(&record.retired).filter(|it| it.ownership.is_exclusive())
}

/// 32 hex digits that cannot be guessed, given that the operating system has randomness.
pub fn random_name() -> String {
    match reconcile_core::fingerprint::Key::generate() {
        Ok(key) => hex::encode(&key.as_bytes()[..16]),
        Err(_) => format!("{:032x}", fastrand::u128(..)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn outputs_hide_private_and_undeclared_keys_and_mark_echoes() {
        let outputs = json!({"__meta": "m", "extra": 1, "url": "db://hunter22@host", "size": 2});
        let resource: Resource = serde_json::from_value(json!({
            "state": {"id": "db", "outputs": outputs},
            "declared": ["__meta", "url", "size"],
            "sensitive": ["hunter22"],
        }))
        .unwrap();
        assert_eq!(
            resource.outputs(),
            json!({"id": "db", "size": 2, "url": secret(outputs["url"].clone())})
        );
    }

    #[test]
    fn a_secret_whose_value_is_not_known_stays_masked() {
        let outputs =
            json!({"url": "u", "login": {"user": "ann", "key": "k"}, "a": {"b": "p", "c": 1}});
        let resource: Resource = serde_json::from_value(json!({
            "state": {"id": "db", "outputs": outputs},
            "lostOutputs": {"url": "[secret]", "login": {"user": "ann", "key": "[secret]"}},
            "secretPaths": ["a.b", "unset"],
        }))
        .unwrap();
        assert_eq!(
            marks::masked(&resource.outputs()),
            json!({"id": "db", "url": "[secret]", "login": {"user": "ann", "key": "[secret]"}, "a": {"b": "[secret]", "c": 1}})
        );
    }
}
