//! What an object's metadata says of its part in an ApplySet.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reconcile_core::prune::{ID_LABEL, PART_OF_LABEL};
use sha2::{Digest, Sha256};

use super::{
    document::Document,
    identity::{Key, Kind, Subject},
    raw::{self, Raw, digest},
};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object with the label that names a set.
pub struct Member {
    pub set: Box<str>,
    /// The managers of that label, and whether each wrote it by server-side apply.
    pub managers: Box<[(Box<str>, bool)]>,
    pub applied_client_side: bool,
    pub owners: Box<[u64]>,
    pub is_terminating: bool,
    /// The parent, if kro's labels name it.
    pub instance: Option<Box<Subject>>,
}

/// The object that stands for a set.
pub struct Parent {
    pub set: Box<str>,
    pub tool: Box<str>,
    pub kinds: Box<str>,
    pub other_namespaces: Box<str>,
}

impl Member {
    pub fn of(document: &Document) -> Option<Self> {
        let set = document.metadata.labels.get(PART_OF_LABEL)?;
        let managers = document.managers_of("labels", &format!("f:{PART_OF_LABEL}"));
        Some(Self {
            set: (**set).into(),
            managers: managers
                .iter()
                .map(|e| ((*e.manager).into(), e.operation == "Apply"))
                .collect(),
            applied_client_side: applied_client_side(document, set).unwrap_or_default(),
            owners: document.metadata.owner_references.iter().map(|o| digest(&o.uid)).collect(),
            is_terminating: document.metadata.deletion_timestamp.is_some(),
            instance: instance(document, set).map(Box::new),
        })
    }

    pub fn shares_a_manager_with(&self, other: &Self) -> bool {
        self.managers
            .iter()
            .any(|(ours, _)| other.managers.iter().any(|(theirs, _)| ours == theirs))
    }
}

fn instance(document: &Document, set: &str) -> Option<Subject> {
    const LONGEST_LABEL: usize = 63;
    let label = |part| {
        let value = document.metadata.labels.get(&format!("kro.run/instance-{part}"));
        value.map(|value| Box::from(&**value))
    };
    let kind = Kind { group: label("group")?, name: label("kind")? };
    let key = Key { namespace: label("namespace").unwrap_or_default(), name: label("name")? };
    // A longer name is cut short, and then cannot be checked against the id.
    (key.name.len() == LONGEST_LABEL || set_id(&kind, &key) == set).then_some(Subject { kind, key })
}

/// The annotation gets copied along with the labels, so it must describe this very object.
fn applied_client_side(document: &Document, set: &str) -> Option<bool> {
    let manifest = Raw::from_string(document.annotation(LAST_APPLIED)?).ok()?;
    let text = |path: &[&str]| raw::read::<String>(&manifest, path).unwrap_or_default();
    Some(
        text(&["metadata", "labels", PART_OF_LABEL]) == set
            && text(&["kind"]) == *document.kind.name
            && text(&["metadata", "name"]) == document.metadata.name
            && ["", &document.metadata.namespace].contains(&&*text(&["metadata", "namespace"])),
    )
}

impl Parent {
    pub fn of(document: &Document) -> Option<Self> {
        let set = document.metadata.labels.get(ID_LABEL)?;
        let own_id = set_id(document.kind, &document.key());
        let annotation = |name| {
            document.annotation(&format!("applyset.kubernetes.io/{name}")).unwrap_or_default()
        };
        // This label gets copied too.
        (*set == own_id).then(|| Self {
            set: own_id.into(),
            tool: annotation("tooling").split('/').next().unwrap_or_default().into(),
            kinds: annotation("contains-group-kinds").into(),
            other_namespaces: annotation("additional-namespaces").into(),
        })
    }
}

/// The id of the set that an object would be the parent of.
pub fn set_id(kind: &Kind, key: &Key) -> String {
    let identity = [&*key.name, &key.namespace, &kind.name, &kind.group].join(".");
    format!("applyset-{}-v1", URL_SAFE_NO_PAD.encode(Sha256::digest(identity)))
}
