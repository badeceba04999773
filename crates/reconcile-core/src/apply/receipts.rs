//! Proof that an object is as we last applied it.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{
    fingerprint::{feed_text, sha256},
    object::{Key, Kind},
};

const VERSION: &str = "v1:";
const SUBJECT_BYTES: usize = 6;
const DIGEST_BYTES: usize = 12;

type Subject = [u8; SUBJECT_BYTES];
type Digest = [u8; DIGEST_BYTES];

/// What one apply asked for and got. It reveals nothing without the applier's key.
///
/// A receipt never becomes wrong, only out of date: losing one costs a single apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    subject: Subject,
    digest: Digest,
}

impl Receipt {
    pub(super) fn new(kind: &Kind, key: &Key, digest: &[u8; 32]) -> Self {
        Self { subject: subject(kind, key), digest: std::array::from_fn(|index| digest[index]) }
    }

    /// Several managers may contribute to one object, which may also be a child.
    pub(super) fn of_contribution(
        kind: &Kind,
        key: &Key,
        manager: &str,
        digest: &[u8; 32],
    ) -> Self {
        Self::new(kind, &Key::new(key.namespace(), &format!("{}/{manager}", key.name())), digest)
    }
}

fn subject(kind: &Kind, key: &Key) -> Subject {
    let hash = sha256(|sink| {
        for part in [kind.group(), kind.name(), key.namespace().unwrap_or_default(), key.name()] {
            feed_text(sink, part);
        }
    });
    std::array::from_fn(|index| hash[index])
}

/// The latest [`Receipt`] for each of some objects.
///
/// The `Display` form is for storing, typically in an annotation of the parent. It takes 24 bytes
/// per object, and holds at most [`MAX_STORED`](Self::MAX_STORED) of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipts(BTreeMap<Subject, Digest>);

impl Receipts {
    /// How many receipts the stored form holds: under half of what an object's annotations may take.
    pub const MAX_STORED: usize = 5000;

    /// Reads the stored form. Text that is damaged, or from a newer format, gives no receipts.
    pub fn parse(text: &str) -> Self {
        let bytes = text.strip_prefix(VERSION).and_then(|body| URL_SAFE_NO_PAD.decode(body).ok());
        let bytes = bytes.unwrap_or_default();
        let entries = bytes.chunks_exact(SUBJECT_BYTES + DIGEST_BYTES);
        Self(entries.filter_map(|e| Some((*e.first_chunk()?, *e.last_chunk()?))).collect())
    }

    /// The receipts, in a fixed order.
    pub fn iter(&self) -> impl Iterator<Item = Receipt> {
        self.0.iter().map(|(subject, digest)| Receipt { subject: *subject, digest: *digest })
    }

    /// Whether it holds a receipt, however old, for an object of this name.
    pub(super) fn mention(&self, kind: &Kind, key: &Key) -> bool {
        self.0.contains_key(&subject(kind, key))
    }

    /// Whether it holds exactly this receipt.
    pub fn contains(&self, receipt: &Receipt) -> bool {
        self.0.get(&receipt.subject) == Some(&receipt.digest)
    }
}

impl Extend<Receipt> for Receipts {
    /// Adds receipts, each replacing any earlier one for its object.
    fn extend<I: IntoIterator<Item = Receipt>>(&mut self, receipts: I) {
        self.0.extend(receipts.into_iter().map(|receipt| (receipt.subject, receipt.digest)));
    }
}

impl FromIterator<Receipt> for Receipts {
    fn from_iter<I: IntoIterator<Item = Receipt>>(receipts: I) -> Self {
        let mut all = Self::default();
        all.extend(receipts);
        all
    }
}

impl fmt::Display for Receipts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stored = self.0.iter().take(Self::MAX_STORED);
        let bytes: Vec<u8> = stored.flat_map(|(s, d)| s.iter().chain(d)).copied().collect();
        write!(f, "{VERSION}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    fn receipt(name: usize, digest: u8) -> Receipt {
        Receipt::new(
            &Kind::of::<ConfigMap>(),
            &Key::new(Some("ns"), &name.to_string()),
            &[digest; 32],
        )
    }

    #[test]
    fn the_latest_receipt_of_each_object_survives_storage() {
        let receipts: Receipts =
            [receipt(1, 1), receipt(2, 1), receipt(1, 2)].into_iter().collect();
        let stored = Receipts::parse(&receipts.to_string());
        assert_eq!(stored, receipts);
        assert!(stored.contains(&receipt(1, 2)) && !stored.contains(&receipt(1, 1)));
    }

    #[test]
    fn the_stored_form_is_bounded_and_damage_reads_as_nothing() {
        let many: Receipts = (0..6000).map(|name| receipt(name, 0)).collect();
        assert_eq!(many.to_string().len(), 120_003);
        for text in ["", "v1:!", "v1:AAAA", "v2:AAAAAAAAAAAAAAAAAAAAAAAA"] {
            assert_eq!(Receipts::parse(text), Receipts::default());
        }
    }
}
