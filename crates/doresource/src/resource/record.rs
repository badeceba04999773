//! What is stored for a resource. It is a stored format: fields may be added, with defaults.

use doresource_runner::protocol::{State, as_secret, secret};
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
    values::{
        Path, is_blank,
        marks::{self, Echoes},
    },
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
    pub standing: Standing,
    /// The external name that the object had when this was created.
    pub supersedes: Option<String>,
    /// Whether it must be read before it is changed.
    pub unverified: bool,
}

/// What the object may do with a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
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

impl Standing {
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
    pub trail: Option<Trail>,
    /// What it will make, apart from the state.
    pub resource: Resource,
    /// The provider's error, if it has ended the create without saying what it had made by then.
    #[serde(default)]
    pub failure: Option<String>,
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

    /// Whether an external name stands for this resource.
    pub fn answers_to(&self, name: &str) -> bool {
        [Some(self.id()), self.adopted_as.as_deref(), self.supersedes.as_deref()]
            .contains(&Some(name))
    }

    /// Whether the object has only ever looked at it.
    pub fn is_foreign(&self) -> bool {
        matches!(self.standing, Standing::Adopting | Standing::Observed)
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    uid: String,
    token: String,
    /// Keeps names that are derived from secret inputs from being guessed.
    salt: String,
    /// Under which the recorded resources were made, or last seen.
    binding: Option<Binding>,
    record: Record,
    /// The last attempt that cannot succeed until something changes, and why.
    refusal: Option<(String, Fault)>,
    /// The `Kind/name` of the object's last controller.
    parent: Option<String>,
    /// Whether the object has come back from a backup.
    restored: bool,
    /// The external name of a restored child that had no state, for the child that is made next.
    known_as: Option<String>,
}

impl Document {
    fn is_empty(&self) -> bool {
        self.record.is_empty() && self.known_as.is_none()
    }

    /// A restore changes the UID but keeps annotations. A namesake has neither. A parent that
    /// is restored before its child makes the child anew.
    fn belongs_to(&self, object: &Object) -> bool {
        let claimed = [object.annotation(names::EXTERNAL_NAME), object["status"]["id"].as_str()];
        let pending = object.annotation(names::CREATE_PENDING).and_then(|text| text.parse().ok());
        let intended = self.record.intent.iter().map(|intent| &intent.resource);
        let recognised = self.record.current.iter().chain(intended).any(|resource| {
            let mut claimed = claimed.iter().flatten().filter(|name| !name.is_empty());
            (pending.is_some() && resource.stamp == pending)
                || claimed.any(|name| resource.answers_to(name))
        });
        let remade = self.parent.is_some() && self.parent == parent_of(object) && !self.is_empty();
        self.uid == object.uid() || (object["spec"]["type"] == self.token && (recognised || remade))
    }
}

fn parent_of(object: &Object) -> Option<String> {
    let reference = object.controller()?;
    Some(format!("{}/{}", reference["kind"].as_str()?, reference["name"].as_str()?))
}

async fn read(store: &Store, key: &Key) -> Result<Option<(Head, Document)>, Fault> {
    let Some((head, bytes)) = store.load(key).await? else { return Ok(None) };
    // The parser's own message could quote a secret.
    let unreadable =
        |_| Reason::StateUnavailable.because(format!("the stored state of {key} cannot be read"));
    Ok(Some((head, serde_json::from_slice(&bytes).map_err(unreadable)?)))
}

/// The resources of one type that are managed under another object's name, whether or not that
/// object exists.
pub async fn managed_by(store: &Store, key: &Key, token: &str) -> Result<Vec<Resource>, Fault> {
    let found = read(store, key).await?.filter(|(_, document)| document.token == token);
    Ok(found.iter().flat_map(|(_, document)| managed(&document.record)).cloned().collect())
}

/// Whether something is stored under this name for a child of the parent with this `Kind/name`.
pub async fn is_kept_for(store: &Store, key: &Key, parent: &str) -> Result<bool, Fault> {
    let found = read(store, key).await?;
    Ok(found.is_some_and(|(_, it)| it.parent.as_deref() == Some(parent) && !it.is_empty()))
}

/// The resources that no other object may manage.
pub fn managed(record: &Record) -> impl Iterator<Item = &Resource> {
    record.current.iter().chain(&record.retired).filter(|it| it.standing.is_exclusive())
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
        let (head, found) = read(store, &key).await?.unzip();
        let (stored, displaced) = match found {
            Some(other) if !other.belongs_to(object) => (None, other.record.current),
            ours => (ours, None),
        };
        let blank = || Document {
            token: object["spec"]["type"].as_str().unwrap_or_default().to_owned(),
            salt: random_name(),
            restored: object.annotation(names::CREATE_SUCCEEDED).is_some(),
            ..Document::default()
        };
        let mut document = stored.clone().unwrap_or_else(blank);
        document.restored |= stored.is_some() && document.uid != object.uid();
        document.parent = parent_of(object).or(document.parent);
        object.uid().clone_into(&mut document.uid);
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

    pub fn may_own_resource(&self) -> bool {
        let record = self.record();
        record.intent.is_some() || managed(record).any(|it| it.standing == Standing::Owned)
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether its resources count as owned only because no standing was stored.
    pub fn predates_standings(&self) -> bool {
        self.is_stored() && self.head.as_ref().is_some_and(Head::predates_standings)
    }

    pub fn is_restored(&self) -> bool {
        self.document.restored
    }

    /// Whether the object has come back from a backup with no record of its resource.
    pub fn is_rebuilding(&self) -> bool {
        self.is_restored() && self.record().is_empty() && self.record().gone.is_none()
    }

    /// Keeps an external name for the child that is made next, unless anything else is stored.
    pub async fn leave_name(&mut self, name: &str) -> Result<(), Fault> {
        if !self.record().is_empty() || self.displaced.is_some() {
            return Ok(());
        }
        self.document.known_as = Some(name.to_owned());
        self.edit(|_| ()).await
    }

    /// The name that an earlier child has left. The next save drops it.
    pub fn take_name(&mut self) -> Option<String> {
        self.document.known_as.take()
    }

    /// The resource of an earlier object of this name, whose record the next save would replace.
    pub fn in_the_way(&self) -> Option<&Resource> {
        self.displaced.as_ref().filter(|_| !self.is_stored())
    }

    /// The `Kind/name` of the controller that the object has, or had when it was last stored.
    pub fn parent(&self) -> Option<&str> {
        self.document.parent.as_deref()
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

    /// Whether `binding` may be for another account than the recorded one.
    pub fn is_rebound(&self, binding: &Binding) -> bool {
        self.binding().is_some_and(|recorded| !binding.has_identity_of(recorded))
    }

    /// Sets the binding that the next save records.
    pub fn bind(&mut self, binding: &Binding) {
        self.document.binding = Some(binding.for_record());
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
        let ids: Vec<_> = managed(&next.record).filter_map(Resource::public_id).collect();
        let (empty, manages) = (next.is_empty(), (next.token.as_str(), &ids[..]));
        self.head =
            Some(self.store.save(&self.key, self.head.as_ref(), &bytes, empty, manages).await?);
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
    use doresource_runner::protocol::Properties;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_of_the_first_format_is_read_and_follows_a_restored_object_only() {
        let stored = json!({"uid": "1", "token": "t", "record": {
            "current": {"state": {"id": "bucket"}, "stamp": "2026-01-01T00:00:00Z"}, "retired": [],
        }});
        let document: Document = serde_json::from_value(stored).unwrap();
        assert_eq!(document.record.current.as_ref().unwrap().standing, Standing::Owned);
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

    #[test]
    fn an_export_from_before_a_replacement_finds_the_record() {
        let current = json!({"state": {"id": "new"}, "supersedes": "old"});
        let stored =
            json!({"uid": "1", "token": "t", "record": {"current": current, "retired": []}});
        let document: Document = serde_json::from_value(stored).unwrap();
        let metadata = json!({"uid": "2", "annotations": {names::EXTERNAL_NAME: "old"}});
        assert!(
            document.belongs_to(&Object::new(json!({"metadata": metadata, "spec": {"type": "t"}})))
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
