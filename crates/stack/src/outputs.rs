//! A stack's outputs, as a Secret holds them and as a status shows them.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use reconcile_core::{object::Object, status::Bounded};
use serde_json::{Map, Value, json};

use crate::{api::names::SECRET_KEYS_ANNOTATION, lookup};

/// A Secret may hold 1 MiB.
const SECRET_BYTES: usize = 1_000_000;
const STATUS_BYTES: usize = 256 * 1024;
const KEY_BYTES: usize = 253;
const OMISSIONS_LISTED: usize = 20;

/// Outputs by Secret key, each as compact JSON.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Outputs {
    values: BTreeMap<String, String>,
    secret: BTreeSet<String>,
}

impl Outputs {
    /// Takes in each output's name, JSON and secrecy, and says which had to be left out. Of two names
    /// with one key, the one that is spelled like the key wins, and then the first in order.
    pub fn collect(
        outputs: impl IntoIterator<Item = (String, String, bool)>,
    ) -> (Self, Vec<String>) {
        let mut named: Vec<_> = outputs.into_iter().collect();
        named.sort_by_cached_key(|(name, ..)| (key_for(name) != *name, name.clone()));
        let (mut kept, mut omitted) = (Self::default(), Vec::new());
        for (name, json, secret) in named {
            let key = key_for(&name);
            if key.is_empty() || key.len() > KEY_BYTES || key == "." || key.starts_with("..") {
                let name = &name[..name.floor_char_boundary(KEY_BYTES)];
                omitted.push(format!("{name:?} cannot be a Secret's key"));
            } else if kept.values.contains_key(&key) {
                omitted.push(format!("{name:?} has the same key as another output, {key}"));
            } else {
                kept.secret.extend(secret.then(|| key.clone()));
                kept.values.insert(key, json);
            }
        }
        for key in largest_beyond(SECRET_BYTES, kept.values.iter().map(|(k, v)| (k, v.len()))) {
            omitted.push(format!("{key:?} does not fit in a Secret"));
            kept.secret.remove(&key);
            kept.values.remove(&key);
        }
        (kept, listed(omitted))
    }

    /// Reads an outputs Secret. If it does not say which keys are secret, all are.
    pub fn from_secret(secret: &Object) -> Self {
        let values = lookup::texts(secret);
        let listed =
            secret.annotation(SECRET_KEYS_ANNOTATION).map(serde_json::from_str::<Option<_>>);
        let secret = match listed {
            Some(Ok(keys)) => keys.unwrap_or_default(),
            _ => values.keys().cloned().collect(),
        };
        Self { values, secret }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The immutable Secret, to which the caller adds a name, labels and an owner.
    pub fn to_secret(&self) -> Value {
        let data: Map<_, _> = self
            .values
            .iter()
            .map(|(key, json)| (key.clone(), STANDARD.encode(json).into()))
            .collect();
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"annotations": {SECRET_KEYS_ANNOTATION: json!(self.secret).to_string()}},
            "immutable": true,
            "data": data,
        })
    }

    /// The `data` of a Secret for consumers: strings as they are, anything else as JSON. An empty
    /// `only` selects every output.
    pub fn plain_data(&self, only: &[String]) -> Map<String, Value> {
        let wanted = |key: &str| only.is_empty() || only.iter().any(|name| key_for(name) == key);
        let plain = |json: &String| serde_json::from_str(json).unwrap_or_else(|_| json.clone());
        let selected = self.values.iter().filter(|(key, _)| wanted(key));
        selected
            .map(|(key, json)| (key.clone(), STANDARD.encode::<String>(plain(json)).into()))
            .collect()
    }

    /// What a status shows, and which outputs were too large for it.
    pub fn masked(&self) -> (Map<String, Value>, Vec<String>) {
        let text = |key| if self.secret.contains(key) { "\"[secret]\"" } else { &self.values[key] };
        let oversize = largest_beyond(STATUS_BYTES, self.values.keys().map(|k| (k, text(k).len())));
        let shown = self.values.keys().filter(|key| !oversize.contains(*key));
        let shown =
            shown.filter_map(|key| Some((key.clone(), serde_json::from_str(text(key)).ok()?)));
        let omitted = oversize.iter().map(|key| format!("{key:?} is too large for the status"));
        (shown.collect(), listed(omitted.collect()))
    }
}

fn key_for(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c), "_")
}

/// The fewest entries, largest first, without which the rest fit in `limit`.
fn largest_beyond<'a>(
    limit: usize,
    entries: impl Iterator<Item = (&'a String, usize)>,
) -> BTreeSet<String> {
    const PUNCTUATION: usize = 4;
    let mut sized: Vec<_> =
        entries.map(|(key, bytes)| (key.len() + bytes + PUNCTUATION, key)).collect();
    sized.sort_unstable();
    let mut total = 0;
    let beyond = sized.into_iter().skip_while(|(bytes, _)| {
        total += bytes;
        total <= limit
    });
    beyond.map(|(_, key)| key.clone()).collect()
}

fn listed(omissions: Vec<String>) -> Vec<String> {
    let Bounded { mut items, total, .. } = Bounded::smallest(omissions, OMISSIONS_LISTED);
    if total > items.len() {
        items.push(format!("and {} more", total - items.len()));
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(outputs: &[(&str, Value, bool)]) -> (Outputs, Vec<String>) {
        Outputs::collect(outputs.iter().map(|(n, value, s)| ((*n).into(), value.to_string(), *s)))
    }

    #[test]
    fn a_secret_round_trips_and_the_status_masks_it() {
        let (outputs, omitted) =
            collect(&[("db url", json!("x"), false), ("login", json!({"pw": "hunter2"}), true)]);
        assert!(omitted.is_empty());
        let secret = Object::new(outputs.to_secret());
        assert_eq!(secret["data"]["db_url"], STANDARD.encode("\"x\""));
        assert_eq!(secret.annotation(SECRET_KEYS_ANNOTATION), Some(r#"["login"]"#));
        assert!(Outputs::from_secret(&secret) == outputs);
        assert_eq!(json!(outputs.masked().0), json!({"db_url": "x", "login": "[secret]"}));
        assert_eq!(
            json!(outputs.plain_data(&["db url".into()])),
            json!({"db_url": STANDARD.encode("x")})
        );
    }

    #[test]
    fn without_its_annotation_everything_in_a_secret_is_secret() {
        let secret = Object::new(json!({"data": {"a": STANDARD.encode("1")}}));
        assert_eq!(json!(Outputs::from_secret(&secret).masked().0), json!({"a": "[secret]"}));
    }

    #[test]
    fn colliding_and_impossible_keys_are_reported() {
        let (outputs, omitted) =
            collect(&[("a b", json!(1), true), ("a_b", json!(2), false), ("..x", json!(3), false)]);
        assert_eq!(json!(outputs.masked().0), json!({"a_b": 2}));
        assert_eq!(
            omitted,
            [
                r#""..x" cannot be a Secret's key"#,
                r#""a b" has the same key as another output, a_b"#
            ]
        );
    }

    #[test]
    fn the_largest_outputs_give_way() {
        let text = |bytes| json!("x".repeat(bytes));
        let (outputs, omitted) = collect(&[
            ("huge", text(SECRET_BYTES), false),
            ("large", text(STATUS_BYTES), false),
            ("small", text(1), false),
        ]);
        assert_eq!(omitted, [r#""huge" does not fit in a Secret"#]);
        let (shown, omitted) = outputs.masked();
        assert_eq!(json!(shown), json!({"small": "x"}));
        assert_eq!(omitted, [r#""large" is too large for the status"#]);
    }
}
