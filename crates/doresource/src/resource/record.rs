//! What is stored for a resource. It is a stored format: fields may be added, with defaults.

use doresource_runner::protocol::{State, as_secret};
use jiff::Timestamp;
use reconcile_core::{
    external::{self, Identified},
    object::{Key, Object},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    api::names,
    binding::{Binding, Tenant},
    fault::{Fault, Reason},
    runners::Address,
    store::{Head, Store},
    values::marks::Echoes,
};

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
    /// Outputs that doplane had masked, and whose real values are lost.
    pub lost_outputs: Map<String, Value>,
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
    pub trail: Option<Trail>,
    /// What it will make, apart from the state.
    pub resource: Resource,
}

/// An entry in a runner's journal.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Trail {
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
        // An unset secret output hides nothing.
        let mut outputs: Map<_, _> = outputs
            .filter(|(_, value)| as_secret(value) != Some(&Value::Null))
            .map(|(key, value)| (key.clone(), echoes.mark(value)))
            .collect();
        if let Some(id) = self.public_id().filter(|_| self.state.checkpoint.is_none()) {
            outputs.insert("id".into(), id.into());
        }
        outputs.into()
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    uid: String,
    token: String,
    /// Keeps names that are derived from secret inputs from being guessed.
    salt: String,
    binding: Option<Binding>,
    record: Record,
    /// The last attempt that cannot succeed until something changes, and why.
    refusal: Option<(String, Fault)>,
}

impl Document {
    /// A restore changes the UID but keeps annotations. A namesake has neither.
    fn belongs_to(&self, object: &Object) -> bool {
        let claimed = [object.annotation(names::EXTERNAL_NAME), object["status"]["id"].as_str()];
        let pending = object.annotation(names::CREATE_PENDING).and_then(|text| text.parse().ok());
        let intended = self.record.intent.iter().map(|intent| &intent.resource);
        let recognised = self.record.current.iter().chain(intended).any(|resource| {
            let mut claimed = claimed.iter().flatten().filter(|name| !name.is_empty());
            (pending.is_some() && resource.stamp == pending)
                || claimed.any(|name| {
                    *name == resource.id() || resource.adopted_as.as_deref() == Some(name)
                })
        });
        self.uid == object.uid() || (object["spec"]["type"] == self.token && recognised)
    }
}

/// One object's stored record.
pub struct Ledger<'a> {
    store: &'a Store,
    key: Key,
    head: Option<Head>,
    /// The document as it is in the cluster, if it is this object's.
    stored: Option<Document>,
    document: Document,
    /// A resource of an earlier object of this name, whose record the first save replaces.
    displaced: Option<Resource>,
    save_failed: bool,
    outputs_changed: bool,
}

impl<'a> Ledger<'a> {
    pub async fn load(store: &'a Store, object: &Object) -> Result<Self, Fault> {
        let key = object.key();
        let (head, bytes) = store.load(&key).await?.unzip();
        // The parser's own message could quote a secret.
        let unreadable = |_| {
            Reason::StateUnavailable.because(format!("the stored state of {key} cannot be read"))
        };
        let found: Option<Document> =
            bytes.map(|b| serde_json::from_slice(&b)).transpose().map_err(unreadable)?;
        let (stored, displaced) = match found {
            Some(other) if !other.belongs_to(object) => (None, other.record.current),
            ours => (ours, None),
        };
        let blank = || Document {
            token: object["spec"]["type"].as_str().unwrap_or_default().to_owned(),
            salt: random_name(),
            ..Document::default()
        };
        let document =
            Document { uid: object.uid().to_owned(), ..stored.clone().unwrap_or_else(blank) };
        Ok(Self {
            store,
            key,
            head,
            stored,
            document,
            displaced,
            save_failed: false,
            outputs_changed: false,
        })
    }

    pub fn record(&self) -> &Record {
        &self.document.record
    }

    pub fn current(&self) -> Option<&Resource> {
        self.document.record.current.as_ref()
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether all that this pass has learned is stored.
    pub fn is_sound(&self) -> bool {
        !self.save_failed
    }

    pub fn outputs_changed(&self) -> bool {
        self.outputs_changed
    }

    pub fn displaced(&self) -> Option<&Resource> {
        self.displaced.as_ref().filter(|_| self.is_stored())
    }

    pub fn salt(&self) -> &str {
        &self.document.salt
    }

    /// Changes with every save.
    pub fn version(&self) -> &str {
        self.head.as_ref().map_or("", Head::version)
    }

    pub fn binding(&self) -> Option<&Binding> {
        self.document.binding.as_ref()
    }

    /// Sets the binding that the next save records. Credentials outlive their Secret.
    pub fn bind(&mut self, binding: &Binding) {
        let mut next = binding.for_record();
        if let Some(last) = self
            .binding()
            .filter(|last| last.tenant == binding.tenant && binding.credentials_version.is_none())
        {
            next.credentials = last.credentials.clone();
        }
        self.document.binding = Some(next);
    }

    /// Why this very attempt failed for good, if it did.
    pub fn refusal(&self, attempt: &str) -> Option<&Fault> {
        self.document
            .refusal
            .as_ref()
            .filter(|(refused, _)| refused == attempt)
            .map(|(_, fault)| fault)
    }

    pub async fn refuse(&mut self, attempt: String, fault: Fault) -> Result<(), Fault> {
        self.document.refusal = Some((attempt, fault));
        self.edit(|_| ()).await
    }

    /// Changes the record and saves it, unless nothing is different.
    pub async fn edit(&mut self, change: impl FnOnce(&mut Record)) -> Result<(), Fault> {
        let mut record = self.record().clone();
        change(&mut record);
        external::Ledger::save(self, record).await
    }
}

impl external::Ledger for Ledger<'_> {
    type State = Resource;
    type Intent = Intent;
    type Error = Fault;

    fn record(&self) -> &Record {
        &self.document.record
    }

    async fn save(&mut self, record: Record) -> Result<(), Fault> {
        let mut next = Document { record, ..self.document.clone() };
        if next.record.current != self.record().current {
            next.refusal = None;
        }
        if self.stored.as_ref() == Some(&next) {
            return Ok(());
        }
        self.save_failed = true;
        let bytes =
            serde_json::to_vec(&next).map_err(|error| Reason::StateUnavailable.because(error))?;
        self.head = Some(
            self.store.save(&self.key, self.head.as_ref(), &bytes, next.record.is_empty()).await?,
        );
        self.save_failed = false;
        self.outputs_changed |= next.record.current.as_ref().map(Resource::outputs)
            != self.current().map(Resource::outputs);
        self.stored = Some(next.clone());
        self.document = next;
        Ok(())
    }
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
    use doresource_runner::protocol::{Properties, secret};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_of_the_first_format_is_read_and_follows_a_restored_object_only() {
        let stored = json!({"uid": "1", "token": "t", "record": {
            "current": {"state": {"id": "bucket"}, "stamp": "2026-01-01T00:00:00Z"}, "retired": [],
        }});
        let document: Document = serde_json::from_value(stored).unwrap();
        let belongs = |uid, token, annotations| {
            let object = json!({"metadata": {"uid": uid, "annotations": annotations}, "spec": {"type": token}});
            document.belongs_to(&Object::new(object))
        };
        assert!(belongs("1", "t", json!({})));
        assert!(belongs("2", "t", json!({names::EXTERNAL_NAME: "bucket"})));
        assert!(belongs("2", "t", json!({names::CREATE_PENDING: "2026-01-01T00:00:00Z"})));
        assert!(!belongs("2", "t", json!({})));
        assert!(!belongs("2", "t", json!({names::EXTERNAL_NAME: "other"})));
        assert!(!belongs("2", "u", json!({names::EXTERNAL_NAME: "bucket"})));
    }

    #[test]
    fn outputs_hide_private_and_undeclared_keys_and_mark_echoes() {
        let outputs = json!({"__meta": "m", "extra": 1, "url": "db://hunter22@host", "size": 2});
        let resource = Resource {
            state: State {
                id: "db".into(),
                outputs: Properties(outputs.as_object().unwrap().clone()),
                ..State::default()
            },
            declared: ["__meta", "url", "size"].map(Into::into).into(),
            sensitive: vec!["hunter22".into()],
            ..Resource::default()
        };
        assert_eq!(
            resource.outputs(),
            json!({"id": "db", "size": 2, "url": secret(outputs["url"].clone())})
        );
    }
}
