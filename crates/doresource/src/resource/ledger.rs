//! Loading and saving an object's record. The document is a stored format: fields may be added,
//! with defaults.

use reconcile_core::{
    external,
    object::{Key, Object},
};
use serde::{Deserialize, Serialize};

use super::annotations;
use super::record::{Intent, Ownership, Record, Resource, managed, random_name};
use crate::{
    api::{PendingReplacement, ResourceView, StatusView, names, view},
    binding::Binding,
    reason::{Cause, Reason, Result, Stop},
    store::{self, Head, Store},
};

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
    refusal: Option<(String, Cause)>,
    /// The replacement that was last refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pending: Option<PendingReplacement>,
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
        let claimed = [object.annotation(names::EXTERNAL_NAME), StatusView::of(object).id];
        let pending = annotations::stamp(object, names::CREATE_PENDING);
        let intended = self.record.intent.iter().map(|intent| &intent.resource);
        let recognised = self.record.current.iter().chain(intended).any(|resource| {
            let mut claimed = claimed.iter().flatten().filter(|name| !name.is_empty());
            (pending.is_some() && resource.stamp == pending)
                || claimed.any(|name| resource.answers_to(name))
        });
        let remade = self.parent.is_some() && self.parent == parent_of(object) && !self.is_empty();
        let is_same_type = view::<ResourceView<'_>>(object).token == self.token;
        self.uid == object.uid() || (is_same_type && (recognised || remade))
    }
}

fn parent_of(object: &Object) -> Option<String> {
    object.controller_owner().map(|owner| format!("{}/{}", owner.kind, owner.name))
}

async fn read(store: &Store, key: &Key) -> Result<Option<(Head, Document)>> {
    let Some((head, bytes)) = store.load(key).await? else { return Ok(None) };
    // The parser's own message could quote a secret.
    let unreadable =
        |_| Reason::StateUnavailable.stop(format!("the stored state of {key} cannot be read"));
    Ok(Some((head, serde_json::from_slice(&bytes).map_err(unreadable)?)))
}

/// The resources of one type that are managed under another object's name, whether or not that
/// object exists.
pub async fn managed_by(store: &Store, key: &Key, token: &str) -> Result<Vec<Resource>> {
    let found = read(store, key).await?.filter(|(_, document)| document.token == token);
    Ok(found.iter().flat_map(|(_, document)| managed(&document.record)).cloned().collect())
}

/// Whether something is stored under this name for a child of the parent with this `Kind/name`.
pub async fn is_kept_for(store: &Store, key: &Key, parent: &str) -> Result<bool> {
    let found = read(store, key).await?;
    Ok(found.is_some_and(|(_, it)| it.parent.as_deref() == Some(parent) && !it.is_empty()))
}

/// One object's stored record.
pub struct Ledger {
    store: Store,
    key: Key,
    head: Option<Head>,
    /// The document as it is in the cluster, if it is this object's.
    stored: Option<Document>,
    document: Document,
    /// A resource of an earlier object of this name, whose record the first save replaces.
    displaced: Option<Resource>,
    /// Whether all that this pass has learned is stored.
    pub is_sound: bool,
    /// Whether this pass has stored other outputs, or applied other inputs.
    pub values_changed: bool,
}

impl Ledger {
    pub async fn load(store: &Store, object: &Object) -> Result<Self> {
        let key = object.key();
        let (head, found) = read(store, &key).await?.unzip();
        let (stored, displaced) = match found {
            Some(other) if !other.belongs_to(object) => (None, other.record.current),
            ours => (ours, None),
        };
        let blank = || Document {
            token: view::<ResourceView<'_>>(object).token.to_owned(),
            salt: random_name(),
            restored: object.annotation(names::CREATE_SUCCEEDED).is_some(),
            ..Document::default()
        };
        let mut document = stored.clone().unwrap_or_else(blank);
        document.restored |= stored.is_some() && document.uid != object.uid();
        document.parent = parent_of(object).or(document.parent);
        object.uid().clone_into(&mut document.uid);
        Ok(Self {
            store: store.clone(),
            key,
            head,
            stored,
            document,
            displaced,
            is_sound: true,
            values_changed: false,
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
        record.intent.is_some() || managed(record).any(|it| it.ownership == Ownership::Owned)
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether its resources count as owned only because no ownership was stored.
    pub fn predates_ownership(&self) -> bool {
        self.is_stored() && self.head.as_ref().is_some_and(store::predates_ownership)
    }

    pub fn is_restored(&self) -> bool {
        self.document.restored
    }

    /// Whether the object has come back from a backup with no record of its resource.
    pub fn is_rebuilding(&self) -> bool {
        self.is_restored() && self.record().is_empty() && self.record().gone.is_none()
    }

    /// Keeps an external name for the child that is made next, unless anything else is stored.
    pub async fn leave_name(&mut self, name: &str) -> Result {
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

    pub fn displaced(&self) -> Option<&Resource> {
        self.displaced.as_ref().filter(|_| self.is_stored())
    }

    pub fn salt(&self) -> &str {
        &self.document.salt
    }

    /// Changes with every save.
    pub fn version(&self) -> &str {
        self.head.as_ref().map_or("", Head::resource_version)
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
    pub fn refusal(&self, attempt: &str) -> Option<&Cause> {
        let (refused, cause) = self.document.refusal.as_ref()?;
        (refused == attempt).then_some(cause)
    }

    pub fn pending(&self) -> Option<&PendingReplacement> {
        self.document.pending.as_ref()
    }

    /// Sets the refused replacement that the next save records.
    pub fn hold_back(&mut self, replacement: Option<PendingReplacement>) {
        self.document.pending = replacement;
    }

    pub async fn refuse(&mut self, attempt: String, cause: Cause) -> Result {
        self.document.refusal = Some((attempt, cause));
        self.edit(|_| ()).await
    }

    pub async fn edit_current(&mut self, change: impl FnOnce(&mut Resource)) -> Result {
        self.edit(|record| _ = record.current.as_mut().map(change)).await
    }

    /// Changes the record and saves it, unless nothing is different.
    pub async fn edit(&mut self, change: impl FnOnce(&mut Record)) -> Result {
        let mut record = self.record().clone();
        change(&mut record);
        external::Ledger::save(self, record).await
    }
}

impl external::Ledger for Ledger {
    type State = Resource;
    type Intent = Intent;
    type Error = Stop;

    fn record(&self) -> &Record {
        &self.document.record
    }

    async fn save(&mut self, record: Record) -> Result {
        let mut next = Document { record, ..self.document.clone() };
        if next.record.current != self.record().current {
            next.refusal = None;
        }
        let applied =
            |record: &Record| record.current.as_ref().map(|it| (it.stamp, it.applied.clone()));
        let has_applied = applied(&next.record) != applied(self.record());
        if has_applied {
            next.pending = None;
        }
        if self.stored.as_ref() == Some(&next) {
            return Ok(());
        }
        self.is_sound = false;
        let bytes =
            serde_json::to_vec(&next).map_err(|error| Reason::StateUnavailable.stop(error))?;
        let ids: Vec<_> = managed(&next.record).filter_map(Resource::public_id).collect();
        let (empty, manages) = (next.is_empty(), (next.token.as_str(), &ids[..]));
        self.head =
            Some(self.store.save(&self.key, self.head.as_ref(), &bytes, empty, manages).await?);
        self.is_sound = true;
        self.values_changed |= has_applied
            || next.record.current.as_ref().map(Resource::outputs)
                != self.current().map(Resource::outputs);
        self.stored = Some(next.clone());
        self.document = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn document(current: &Value) -> Document {
        let record = json!({"current": current, "retired": []});
        serde_json::from_value(json!({"uid": "1", "token": "t", "record": record})).unwrap()
    }

    fn object(uid: &str, token: &str, annotations: &Value) -> Object {
        Object::new(
            json!({"metadata": {"uid": uid, "annotations": annotations}, "spec": {"type": token}}),
        )
    }

    #[test]
    fn a_document_of_the_first_format_is_read_and_follows_a_restored_object_only() {
        let document =
            document(&json!({"state": {"id": "bucket"}, "stamp": "2026-01-01T00:00:00Z"}));
        assert_eq!(document.record.current.as_ref().unwrap().ownership, Ownership::Owned);
        let belongs =
            |uid, token, annotations| document.belongs_to(&object(uid, token, &annotations));
        assert!(belongs("1", "t", json!({})));
        assert!(belongs("2", "t", json!({names::EXTERNAL_NAME: "bucket"})));
        assert!(belongs("2", "t", json!({names::CREATE_PENDING: "2026-01-01T00:00:00Z"})));
        assert!(!belongs("2", "t", json!({})));
        assert!(!belongs("2", "t", json!({names::EXTERNAL_NAME: "other"})));
        assert!(!belongs("2", "u", json!({names::EXTERNAL_NAME: "bucket"})));
    }

    #[test]
    fn renamed_fields_keep_their_stored_names() {
        let resource = Resource { ownership: Ownership::Observed, ..Resource::default() };
        let stored = json!(Intent { entry: None, resource, failure: None });
        assert_eq!(stored["resource"]["standing"], "Observed");
        assert_eq!(stored.get("trail"), Some(&json!(null)));
    }

    #[test]
    fn an_export_from_before_a_replacement_finds_the_record() {
        let document = document(&json!({"state": {"id": "new"}, "supersedes": "old"}));
        assert!(document.belongs_to(&object("2", "t", &json!({names::EXTERNAL_NAME: "old"}))));
    }
}
