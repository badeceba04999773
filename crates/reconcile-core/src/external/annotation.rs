//! A ledger for small records that hold nothing secret.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Identified, Ledger, Record};
use crate::object::{ApiError, Object, Objects};

const ANNOTATION: &str = "fixpoint.dev/external";
const VERSION: &str = "v1:";

/// Keeps a [`Record`] on its owner, in the annotation `fixpoint.dev/external`.
///
/// The record survives a backup and restore, and a copy of the owner under another name starts
/// with none. Whoever may read or edit the owner may read or edit the record: where that is too
/// much trust, or the state holds secrets, write a [`Ledger`] that keeps it in a Secret.
#[derive(Debug)]
pub struct AnnotationLedger<S, I> {
    objects: Objects,
    owner: Object,
    record: Record<S, I>,
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    owner: String,
    record: R,
}

impl<S: DeserializeOwned, I: DeserializeOwned> AnnotationLedger<S, I> {
    /// Reads the record of `owner`, which is one of `objects`.
    ///
    /// # Errors
    /// If the annotation is damaged, or in a newer format. That is not the same as no record.
    pub fn load(objects: &Objects, owner: &Object) -> Result<Self, ApiError> {
        let record = read(owner).ok_or_else(|| {
            let action = format!("read the annotation {ANNOTATION} of {owner}");
            ApiError::other(action, &"it is not a record in format v1")
        })?;
        Ok(Self { objects: objects.clone(), owner: owner.clone(), record })
    }
}

fn read<R: DeserializeOwned + Default>(owner: &Object) -> Option<R> {
    let Some(text) = owner.annotation(ANNOTATION) else { return Some(R::default()) };
    let stored: Stored<R> = serde_json::from_str(text.strip_prefix(VERSION)?).ok()?;
    Some(if stored.owner == owner.key().to_string() { stored.record } else { R::default() })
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
        &self.record
    }

    async fn save(&mut self, record: Record<S, I>) -> Result<(), ApiError> {
        if record == self.record {
            return Ok(());
        }
        let stored = Stored { owner: self.owner.key().to_string(), record: &record };
        let text = serde_json::to_string(&stored).map_err(|error| {
            ApiError::other(format!("store the record of {}", self.owner), &error)
        })?;
        let patch = json!({"metadata": {"annotations": {ANNOTATION: format!("{VERSION}{text}")}}});
        self.owner = self.objects.update(&self.owner, patch).await?;
        self.record = record;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn current(name: &str, text: &str) -> Option<Vec<String>> {
        let metadata =
            json!({"namespace": "shop", "name": name, "annotations": {ANNOTATION: text}});
        let record: Record<String, String> = read(&Object::new(json!({"metadata": metadata})))?;
        Some(Vec::from_iter(record.current))
    }

    #[test]
    fn format_v1_opens_for_its_owner_alone_and_damage_is_not_absence() {
        let v1 = r#"v1:{"owner":"shop/a","record":{"current":"id-1","retired":[],"intent":null,"gone":null}}"#;
        assert_eq!(current("a", v1).unwrap(), ["id-1"]);
        assert!(current("copy", v1).unwrap().is_empty());
        assert_eq!(current("a", &v1.replace("v1:", "v2:")), None);
        assert_eq!(current("a", "v1:{"), None);
    }
}
