//! Whose set an object is in, in words that a person can look up.

use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kube::Client;

use crate::{
    fingerprint::sha256,
    object::{ApiError, GroupKind, Key, Kind, Object, Objects},
};

/// The annotation in which a member names its parent, as `Kind.group/namespace/name/uid`.
pub const PARENT_ANNOTATION: &str = "fixpoint.dev/parent";

/// The parent of an ApplySet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parent {
    /// Its kind.
    pub kind: GroupKind,
    /// Its namespace and name.
    pub key: Key,
    /// Its UID, which a restore changes.
    pub uid: String,
}

impl Parent {
    /// Names a parent.
    pub fn new(kind: GroupKind, key: Key, uid: &str) -> Self {
        Self { kind, key, uid: uid.to_owned() }
    }

    pub(super) fn of(parent: &Object) -> Self {
        Self::new(parent.group_kind(), parent.key(), parent.uid())
    }

    /// The parent that [`PARENT_ANNOTATION`] names.
    pub fn annotated_on(member: &Object) -> Option<Self> {
        let parts: Vec<&str> = member.annotation(PARENT_ANNOTATION)?.split('/').collect();
        let [kind, namespace, name, uid] = parts[..] else { return None };
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        Some(Self::new(GroupKind::new(group, kind), Key::new(Some(namespace), name), uid))
    }

    pub(crate) fn annotation(&self) -> String {
        let namespace = self.key.namespace().unwrap_or_default();
        format!("{}/{namespace}/{}/{}", self.kind, self.key.name(), self.uid)
    }

    /// The id of its set.
    pub fn set_id(&self) -> String {
        let namespace = self.key.namespace().unwrap_or_default();
        let identity = [self.key.name(), namespace, self.kind.kind(), self.kind.group()].join(".");
        let hash = URL_SAFE_NO_PAD.encode(sha256(|sink| sink.update(identity.as_bytes())));
        format!("applyset-{hash}-v1")
    }

    /// The object that now has its name, from the server. `None` is confirmed absence.
    pub(crate) async fn find(&self, client: &Client) -> Result<Option<Object>, ApiError> {
        match Kind::discover(client, &self.kind, None).await? {
            Some(kind) => Objects::new(client.clone(), kind).get_live(&self.key).await,
            None => Ok(None),
        }
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}
