//! The few hundred bytes that are kept of each object.

use super::{
    applyset,
    checks::{oversized, piling, stuck},
    document::{self, Document},
    identity::{Key, Kind, Subject, Time},
    raw::digest,
};

pub struct Observation {
    /// A digest, as is `version`.
    pub uid: u64,
    pub version: u64,
    pub created: Time,
    /// How many children its spec asks for or retains.
    pub allowance: u32,
    pub child: Option<Box<piling::Child>>,
    pub bulk: Option<Box<oversized::Bulk>>,
    pub deletion: Option<Box<stuck::Deletion>>,
    pub member: Option<Box<applyset::Member>>,
    pub parent: Option<Box<applyset::Parent>>,
}

impl Observation {
    pub fn of(document: &Document) -> Self {
        let metadata = &document.metadata;
        Self {
            uid: digest(&metadata.uid),
            version: digest(&metadata.resource_version),
            created: document::time(metadata.creation_timestamp.as_deref()).unwrap_or_default(),
            allowance: piling::allowance(document),
            child: piling::Child::of(document).map(Box::new),
            bulk: oversized::Bulk::of(document).map(Box::new),
            deletion: stuck::Deletion::of(document).map(Box::new),
            member: applyset::Member::of(document).map(Box::new),
            parent: applyset::Parent::of(document).map(Box::new),
        }
    }
}

/// An object as a check gets it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub kind: &'a Kind,
    pub key: &'a Key,
    pub observation: &'a Observation,
    /// The last moment at which this is known to have been true.
    pub as_of: Time,
}

impl Seen<'_> {
    pub fn subject(&self) -> Subject {
        Subject::new(self.kind, self.key)
    }
}
