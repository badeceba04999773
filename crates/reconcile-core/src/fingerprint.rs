//! Digests of named inputs, to decide whether work is due and to name what it creates.
//!
//! A digest depends only on the inputs' JSON values: not on key order, on `1` against `1.0`, on the
//! process or on the release. The text form starts with its format version.
//!
//! ```
//! use reconcile_core::fingerprint::{Fingerprint, Key};
//! use serde_json::json;
//!
//! let key = Key::generate()?;
//! let of = |commit: &str| {
//!     Fingerprint::default().with("commit", &json!(commit)).with_secret("token", &json!("s3"), &key)
//! };
//! let stored: Fingerprint = of("a1").to_string().parse()?;
//! assert_eq!(of("b2").changed_since(&stored), ["commit"]);
//! assert_eq!(of("a1").name("update"), stored.name("update"));
//! # Ok::<(), reconcile_core::fingerprint::Error>(())
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::{Sha256, digest::Update};

const VERSION: &str = "v1:";
const NAME_SUFFIX: usize = 12;
const DNS_LABEL: usize = 63;

/// Why a key or fingerprint could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system gave no random bytes.
    #[error("cannot generate a key: {0}")]
    NoRandomness(String),
    /// The key material has the wrong size.
    #[error("a fingerprint key has 32 bytes, not {0}")]
    KeyLength(usize),
    /// The text is damaged, or in a format newer than this release.
    #[error("not a fingerprint in format v1")]
    Unreadable,
}

/// The secret that keeps digests of secret values from being guessed. Keep it in a Secret: with
/// another key, every keyed digest reads as changed.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// A new random key.
    ///
    /// # Errors
    /// If the operating system gives no random bytes.
    pub fn generate() -> Result<Self, Error> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| Error::NoRandomness(error.to_string()))?;
        Ok(Self(bytes))
    }

    /// A key that was stored.
    ///
    /// # Errors
    /// Unless there are exactly 32 bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        bytes.try_into().map(Self).map_err(|_| Error::KeyLength(bytes.len()))
    }

    /// The bytes to store.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// HMAC-SHA-256 of whatever `write` feeds it.
    pub(crate) fn digest(&self, write: impl FnOnce(&mut dyn Update)) -> [u8; 32] {
        // HMAC pads short keys with zeros; doing so here gives a constructor that cannot fail.
        let mut block = [0; 64];
        block[..32].copy_from_slice(&self.0);
        let mut mac = <Hmac<Sha256> as KeyInit>::new(&block.into());
        write(&mut mac);
        mac.finalize().into_bytes().into()
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// One digest per named input. Store its `Display` form, and read that back with `parse`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    /// Adds an input that is not secret, replacing any of the same name.
    #[must_use]
    pub fn with(self, name: &str, value: &Value) -> Self {
        self.insert(name, sha256(|sink| feed(sink, value)))
    }

    /// Adds a secret input. Without the key, its digest reveals nothing, not even that two inputs
    /// are equal.
    #[must_use]
    pub fn with_secret(self, name: &str, value: &Value, key: &Key) -> Self {
        let digest = key.digest(|sink| {
            feed_text(sink, name);
            feed(sink, value);
        });
        self.insert(name, digest)
    }

    /// The names of the inputs that were changed, added or removed, sorted.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> Vec<&'a str> {
        let names: BTreeSet<&String> = self.0.keys().chain(earlier.0.keys()).collect();
        let differs = |name: &&String| self.0.get(*name) != earlier.0.get(*name);
        names.into_iter().filter(differs).map(String::as_str).collect()
    }

    /// A name of at most 63 bytes for what these inputs create: `prefix`, cut if need be, then a
    /// dash and 12 characters that depend on the whole prefix and on every input. Creating under
    /// this name twice is a conflict, so a stale cache cannot start the same work twice.
    pub fn name(&self, prefix: &str) -> String {
        // No vowels, so no words.
        const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
        let digest = sha256(|sink| {
            feed_text(sink, prefix);
            feed_text(sink, &self.to_string());
        });
        let letter = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
        let suffix: String = digest.iter().take(NAME_SUFFIX).map(letter).collect();
        let cut = prefix.floor_char_boundary(DNS_LABEL - NAME_SUFFIX - 1);
        match prefix[..cut].trim_end_matches(['-', '.']) {
            "" => suffix,
            stem => format!("{stem}-{suffix}"),
        }
    }

    fn insert(mut self, name: &str, digest: [u8; 32]) -> Self {
        self.0.insert(name.to_owned(), URL_SAFE_NO_PAD.encode(&digest[..15]));
        self
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}{}", serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let inputs = text.strip_prefix(VERSION).ok_or(Error::Unreadable)?;
        serde_json::from_str(inputs).map(Self).map_err(|_| Error::Unreadable)
    }
}

pub(crate) fn sha256(write: impl FnOnce(&mut dyn Update)) -> [u8; 32] {
    let mut hasher = Sha256::default();
    write(&mut hasher);
    sha2::Digest::finalize(hasher).into()
}

/// The canonical encoding. It is a stored format: tags and lengths must never change.
pub(crate) fn feed(sink: &mut dyn Update, value: &Value) {
    match value {
        Value::Null => sink.update(b"n"),
        Value::Bool(truth) => sink.update(if *truth { b"t" } else { b"f" }),
        Value::Number(number) => {
            if let Some(whole) = crate::json::whole(number) {
                sink.update(b"i");
                sink.update(&whole.to_be_bytes());
            } else {
                sink.update(b"d");
                sink.update(&number.as_f64().unwrap_or_default().to_be_bytes());
            }
        }
        Value::String(text) => feed_text(sink, text),
        Value::Array(items) => {
            sink.update(b"[");
            for item in items {
                feed(sink, item);
            }
            sink.update(b"]");
        }
        Value::Object(fields) => {
            sink.update(b"{");
            for (name, field) in crate::json::sorted(fields) {
                feed_text(sink, name);
                feed(sink, field);
            }
            sink.update(b"}");
        }
    }
}

pub(crate) fn feed_text(sink: &mut dyn Update, text: &str) {
    sink.update(b"s");
    sink.update(&(text.len() as u64).to_be_bytes());
    sink.update(text.as_bytes());
}
