//! A ledger for small records that hold nothing secret.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Disposal, Identified, Ledger, Record};
use crate::{
    object::{ApiError, Object, Objects},
    prune::DELETION_POLICY_ANNOTATION,
};

const ANNOTATION: &str = "fixpoint.dev/external";
const STATUS_FIELD: &str = "external";
const VERSION: &str = "v1:";

/// Keeps a [`Record`] on its owner, in the annotation `fixpoint.dev/external`.
///
/// Put [`text`](Self::text) in the owner's `status.external` as well. The annotation survives a
/// restore, and the status survives a `kubectl replace`; the later of the two is loaded.
///
/// A copy of the owner under another name or namespace starts with no record. One with the same
/// name and a new UID has the use of the thing. It may be a restore, or a copy in another cluster,
/// so it deletes nothing until its `fixpoint.dev/deletion-policy` says `Delete`. With any other
/// policy, any owner leaves its things behind.
///
/// Whoever may read or edit the owner may read or edit the record: where that is too much trust,
/// or the state holds secrets, write a [`Ledger`] that keeps it in a Secret.
#[derive(Debug)]
pub struct AnnotationLedger<S, I> {
    objects: Objects,
    owner: Object,
    stored: Stored<Record<S, I>>,
    text: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Stored<R> {
    owner: String,
    /// The owner that made the things. Early records have neither this nor the time.
    uid: Option<String>,
    saved: Option<Timestamp>,
    record: R,
}

impl<R> Stored<R> {
    fn is_inherited_by(&self, owner: &Object) -> bool {
        self.uid.as_deref().is_some_and(|uid| uid != owner.uid())
    }
}

impl<S: DeserializeOwned, I: DeserializeOwned> AnnotationLedger<S, I> {
    /// Reads the record of `owner`, which is one of `objects`.
    ///
    /// # Errors
    /// If the record is damaged, or in a newer format. That is not the same as no record.
    pub fn load(objects: &Objects, owner: &Object) -> Result<Self, ApiError> {
        let (stored, text) = read(owner).map_err(|place| {
            ApiError::other(format!("read {place} of {owner}"), &"it is not a record in format v1")
        })?;
        Ok(Self { objects: objects.clone(), owner: owner.clone(), stored, text })
    }
}

impl<S, I> AnnotationLedger<S, I> {
    /// The record as it is stored, for `status.external`. It is empty while there is none.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The owner, as the last save left it.
    pub(crate) fn owner(&self) -> &Object {
        &self.owner
    }
}

/// The owner's latest record and its text, or the place that is damaged.
fn read<R: DeserializeOwned + Default>(owner: &Object) -> Result<(Stored<R>, String), String> {
    let copy = owner["status"][STATUS_FIELD].as_str().filter(|text| !text.is_empty());
    let mut found = Vec::new();
    for (place, text) in [
        (format!("status.{STATUS_FIELD}"), copy),
        (format!("the annotation {ANNOTATION}"), owner.annotation(ANNOTATION)),
    ] {
        let Some(text) = text else { continue };
        let stored = text.strip_prefix(VERSION).and_then(|json| serde_json::from_str(json).ok());
        let stored: Stored<R> = stored.ok_or(place)?;
        if stored.owner == owner.key().to_string() {
            found.push((stored, text.to_owned()));
        }
    }
    // Another cluster's export, applied on top, must not hide what this owner made.
    let rank = |(stored, _): &(Stored<R>, _)| (!stored.is_inherited_by(owner), stored.saved);
    Ok(found.into_iter().max_by_key(rank).unwrap_or_default())
}

impl<S, I> Ledger for AnnotationLedger<S, I>
where
    S: Identified + Clone + PartialEq + Serialize + Send + Sync,
    I: Clone + PartialEq + Serialize + Send + Sync,
{
    type State = S;
    type Intent = I;
    type Error = ApiError;

    fn record(&self) -> &Record<S, I> {
        &self.stored.record
    }

    fn disposal(&self) -> Disposal {
        match self.owner.annotation(DELETION_POLICY_ANNOTATION) {
            None if self.stored.is_inherited_by(&self.owner) => Disposal::Undecided,
            None | Some("Delete") => Disposal::Delete,
            Some(_) => Disposal::Keep,
        }
    }

    async fn save(&mut self, record: Record<S, I>) -> Result<(), ApiError> {
        let before = &self.stored;
        let is_in_place =
            before.uid.is_some() && self.owner.annotation(ANNOTATION) == Some(&self.text);
        if record == before.record && (is_in_place || self.text.is_empty()) {
            return Ok(());
        }
        let maker = before.uid.clone().filter(|_| !before.record.is_empty());
        // Later than the last, whatever this replica's clock says.
        let next = before.saved.and_then(|at| at.checked_add(SignedDuration::from_nanos(1)).ok());
        let stored = Stored {
            owner: self.owner.key().to_string(),
            uid: maker.or_else(|| Some(self.owner.uid().to_owned())),
            saved: next.max(Some(Timestamp::now())),
            record,
        };
        let json = serde_json::to_string(&stored).map_err(|error| {
            ApiError::other(format!("store the record of {}", self.owner), &error)
        })?;
        let text = format!("{VERSION}{json}");
        let patch = json!({"metadata": {"annotations": {ANNOTATION: text}}});
        self.owner = self.objects.update(&self.owner, patch).await?;
        (self.stored, self.text) = (stored, text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn current(name: &str, annotation: &str, copy: &str) -> Option<Vec<String>> {
        let annotations = json!({ANNOTATION: annotation});
        let metadata =
            json!({"namespace": "shop", "name": name, "uid": "ours", "annotations": annotations});
        let owner = Object::new(json!({"metadata": metadata, "status": {STATUS_FIELD: copy}}));
        let (stored, _) = read::<Record<String, String>>(&owner).ok()?;
        Some(Vec::from_iter(stored.record.current))
    }

    #[test]
    fn format_v1_opens_for_its_owner_alone_and_damage_is_not_absence() {
        let v1 = r#"v1:{"owner":"shop/a","record":{"current":"id-1","retired":[],"intent":null,"gone":null}}"#;
        assert_eq!(current("a", v1, "").unwrap(), ["id-1"]);
        assert!(current("copy", v1, "").unwrap().is_empty());
        assert_eq!(current("a", &v1.replace("v1:", "v2:"), ""), None);
        assert_eq!(current("a", "v1:{", ""), None);
        assert_eq!(current("a", v1, "v1:{"), None);
    }

    #[test]
    fn the_later_record_wins_unless_it_is_another_owners() {
        let text = |uid: &str, day: u8| {
            let record = json!({"current": format!("{uid}-{day}"), "retired": []});
            let saved = format!("2026-01-0{day}T00:00:00Z");
            format!(
                "v1:{}",
                json!({"owner": "shop/a", "uid": uid, "saved": saved, "record": record})
            )
        };
        assert_eq!(current("a", &text("ours", 1), &text("ours", 2)).unwrap(), ["ours-2"]);
        assert_eq!(current("a", &text("ours", 3), &text("ours", 2)).unwrap(), ["ours-3"]);
        assert_eq!(current("a", &text("theirs", 3), &text("ours", 2)).unwrap(), ["ours-2"]);
    }
}
