//! A secret value that can be recognised, also when it is encoded or hashed.

use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use md5::{Digest, Md5};
use serde_json::Value;

use super::command_lines::CommandLines;
use super::object::Id;
use crate::{Controller, Scope, unique};

/// Hashes are often cut short, to fit a name or a label. This much of one is enough.
const HASH_PREFIX: usize = 8;
const SHORTEST: usize = 8;
/// How many bytes of a line are shown on either side of a leak.
const CONTEXT: usize = 60;
pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A value to put in a Secret, and then to look for everywhere else.
///
/// It is recognised plain, in hex, and anywhere within base64. So are the first eight characters,
/// in hex or base64, of its MD5, SHA-1, SHA-256, SHA-512, BLAKE3 and FNV-1a hashes, whether taken
/// of the value, its base64, its JSON, or the value and a newline. A hash of the value together
/// with other data cannot be recognised.
#[derive(Clone, Debug)]
pub struct Canary {
    value: String,
    /// What to look for, and what to call it.
    forms: Vec<(String, String)>,
}

impl Canary {
    /// A random one, which is also valid as a name or a label.
    pub fn new() -> Self {
        Self::of(&unique(&unique("canary")))
    }

    /// One with this value, of at least eight bytes.
    pub fn of(value: &str) -> Self {
        assert!(value.len() >= SHORTEST, "{value:?} is short enough to turn up by chance");
        let mut forms = vec![(value.to_owned(), "the secret".to_owned())];
        forms.push((hex::encode(value), "the secret in hex".to_owned()));
        // In longer text it starts at any of three offsets in a group. Whole groups are certain.
        for offset in 0..3 {
            let groups = value.as_bytes()[offset..].as_chunks::<3>().0.as_flattened();
            for encoded in [STANDARD_NO_PAD.encode(groups), URL_SAFE_NO_PAD.encode(groups)] {
                forms.push((encoded, "the secret in base64".to_owned()));
            }
        }
        let quoted = Value::from(value).to_string();
        for input in [value, &STANDARD.encode(value), &quoted, &format!("{value}\n")] {
            for (algorithm, hash) in hashes(input.as_bytes()) {
                let mut spellings = vec![hex::encode(&hash), hex::encode_upper(&hash)];
                spellings.extend([STANDARD_NO_PAD.encode(&hash), URL_SAFE_NO_PAD.encode(&hash)]);
                let prefixes = spellings.iter().filter_map(|spelling| spelling.get(..HASH_PREFIX));
                let name = format!("the secret's {algorithm} hash");
                forms.extend(prefixes.map(|prefix| (prefix.to_owned(), name.clone())));
            }
        }
        Self { value: value.to_owned(), forms }
    }

    /// What to put in the Secret.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Panics if it shows in `text`, which the message calls `place`.
    #[track_caller]
    pub fn assert_absent(&self, place: &str, text: &str) {
        if let Some(leak) = self.leak_in(place, text) {
            panic!("{leak}");
        }
    }

    /// Panics if it shows now in any object of `scope`, apart from the data of Secrets, or in the
    /// controller's log or metrics, or in its own or a descendant's command line.
    pub async fn assert_contained(&self, scope: &Scope, controller: &Controller) {
        let texts = [
            ("the log", controller.log()),
            ("the metrics", controller.metrics().await.to_string()),
            ("a command line", CommandLines::sample(controller.id()).finish()),
        ];
        let objects = scope.everything().await;
        let in_objects = objects.iter().filter_map(|object| self.leak_in_object(object));
        let in_texts = texts.iter().filter_map(|(place, text)| self.leak_in(place, text));
        let leaks: Vec<_> = in_objects.chain(in_texts).collect();
        assert!(leaks.is_empty(), "{}", leaks.join("\n"));
    }

    pub(super) fn leak_in(&self, place: &str, text: &str) -> Option<String> {
        self.forms.iter().find_map(|(needle, name)| {
            let at = text.find(needle)?;
            let before = &text[text.floor_char_boundary(at.saturating_sub(CONTEXT))..at];
            let after = &text[at..text.ceil_char_boundary(at + needle.len() + CONTEXT)];
            let (before, after) = (before.rsplit('\n').next()?, after.lines().next()?);
            Some(format!("{name} shows in {place}: {before}{after}"))
        })
    }

    pub(super) fn leak_in_object(&self, object: &Value) -> Option<String> {
        let id = Id::of(object);
        let is_secret = (&*id.api_version, &*id.kind) == ("v1", "Secret");
        let mut object = object.clone();
        if is_secret {
            remove_own_data(&mut object);
        }
        let mut parts = object.as_object()?.iter();
        parts.find_map(|(part, value)| {
            self.leak_in(&format!("the {part} of {id}"), &value.to_string())
        })
    }
}

impl Default for Canary {
    fn default() -> Self {
        Self::new()
    }
}

/// Takes out a Secret's data, and kubectl's record of it. The record of another Secret stays.
fn remove_own_data(secret: &mut Value) {
    let metadata = &secret["metadata"];
    let record = metadata["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
    let record: Value = serde_json::from_str(record).unwrap_or_default();
    if record["kind"] == "Secret" && record["metadata"]["name"] == metadata["name"] {
        secret["metadata"]["annotations"][LAST_APPLIED].take();
    }
    secret["data"].take();
}

fn hashes(input: &[u8]) -> [(&'static str, Vec<u8>); 7] {
    let sha = |algorithm| digest::digest(algorithm, input).as_ref().to_vec();
    // Kubernetes' own controllers name things by FNV-1a.
    let fnv32 = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let fnv64 = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    [
        ("MD5", Md5::digest(input).to_vec()),
        ("SHA-1", sha(&digest::SHA1_FOR_LEGACY_USE_ONLY)),
        ("SHA-256", sha(&digest::SHA256)),
        ("SHA-512", sha(&digest::SHA512)),
        ("BLAKE3", blake3::hash(input).as_bytes().to_vec()),
        ("FNV-1a", input.iter().fold(0x811c_9dc5, fnv32).to_be_bytes().to_vec()),
        ("FNV-1a", input.iter().fold(0xcbf2_9ce4_8422_2325, fnv64).to_be_bytes().to_vec()),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const VALUE: &str = "correct-horse";

    #[test]
    fn it_is_recognised_in_each_form() {
        let canary = Canary::of(VALUE);
        for (text, form) in [
            ("é the password correct-horse is wrong", "the secret shows"),
            ("636f72726563742d686f727365", "in hex"),
            ("Y29ycmVjdC1ob3JzZQ==", "in base64"),
            ("OmNvcnJlY3QtaG9yc2Uh", "in base64"),
            ("dXNlcjpjb3JyZWN0LWhvcnNl", "in base64"),
            ("2EB62D171BA8491DB496081A8B24738A", "MD5"),
            ("2d9445cc0e1d5ae98fcdecdb4c724be685474cec", "SHA-1"),
            ("config-9dca666e", "SHA-256"),
            ("a+vxaW+uJ9jLtuMlWsS5", "SHA-512"),
            ("879baef1", "FNV-1a"),
            ("965a758acff6d991", "FNV-1a"),
        ] {
            let leak = canary.leak_in("the log", text);
            assert!(leak.as_ref().is_some_and(|leak| leak.contains(form)), "{text}: {leak:?}");
        }
        assert_eq!(canary.leak_in("the log", "correct-house"), None);
    }

    #[test]
    fn only_the_data_of_a_secret_may_hold_it() {
        let canary = Canary::of(VALUE);
        let mut object = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"},
            "data": {"password": STANDARD.encode(VALUE)},
        });
        assert_eq!(canary.leak_in_object(&object), None);
        object["metadata"]["labels"] = json!({"password": VALUE});
        assert!(canary.leak_in_object(&object).unwrap().contains("the metadata of Secret a"));
        object["kind"] = "ConfigMap".into();
        object["metadata"]["labels"].take();
        assert!(canary.leak_in_object(&object).unwrap().contains("the data of ConfigMap a"));
    }

    #[test]
    fn kubectls_record_may_hold_it_only_on_the_secret_that_it_describes() {
        let leaks = |kind: &str, name: &str| {
            let record =
                json!({"kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": VALUE}});
            let metadata = json!({"name": name, "annotations": {LAST_APPLIED: record.to_string()}});
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
            Canary::of(VALUE).leak_in_object(&object).is_some()
        };
        assert!(!leaks("Secret", "a"));
        assert!(leaks("Secret", "copy") && leaks("ConfigMap", "a"));
    }
}
