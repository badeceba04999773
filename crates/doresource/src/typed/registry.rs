//! The typed APIs being watched. It follows the generated CRDs, so it needs no provider to start.

use std::{collections::HashMap, fmt};

use operator_shell::Shell;
use parking_lot::Mutex;
use reconcile_core::{
    object::{GroupKind, Key, Kind, Object},
    pace::{Priority, Queue},
    watch::Cache,
};

use crate::api::names;

/// One object of a typed API.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TypedKey(pub GroupKind, pub Key);

impl fmt::Display for TypedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.1)
    }
}

/// What a typed API stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A type token.
    Resource(String),
    /// A definition's name.
    Composite(String),
}

impl Source {
    pub fn of(crd: &Object) -> Option<Self> {
        match crd.annotation(names::CRD_OWNER)?.split_once(':')? {
            ("resource", token) => Some(Self::Resource(token.to_owned())),
            ("composite", definition) => Some(Self::Composite(definition.to_owned())),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Served {
    pub source: Source,
    pub cache: Cache,
    crd_uid: String,
}

pub struct Registry {
    shell: Shell,
    objects: Queue<TypedKey>,
    definitions: Queue<Key>,
    served: Mutex<HashMap<GroupKind, Served>>,
}

impl Registry {
    pub fn new(shell: &Shell, objects: Queue<TypedKey>, definitions: Queue<Key>) -> Self {
        Self { shell: shell.clone(), objects, definitions, served: Mutex::default() }
    }

    pub fn get(&self, kind: &GroupKind) -> Option<Served> {
        self.served.lock().get(kind).cloned()
    }

    /// Queues the objects of one API.
    pub fn wake(&self, source: &Source) {
        for (kind, served) in
            self.served.lock().iter().filter(|(_, served)| served.source == *source)
        {
            for key in served.cache.keys() {
                self.objects.add(TypedKey(kind.clone(), key), Priority::Background);
            }
        }
    }

    /// Starts, restarts or stops the watch of one CRD's objects.
    pub fn follow(&self, crd: &Object, exists: bool) {
        let (kind, mut served) = (storage_kind(crd), self.served.lock());
        let group_kind = kind.group_kind();
        let known = served.get(&group_kind).filter(|known| known.crd_uid == crd.uid());
        let Some(source) = Source::of(crd).filter(|_| exists && is_established(crd)) else {
            if known.is_some() {
                served.remove(&group_kind);
            }
            return;
        };
        if known.is_some_and(|known| known.source == source && *known.cache.kind() == kind) {
            return;
        }
        let (objects, definitions, counted) =
            (self.objects.clone(), self.definitions.clone(), source.clone());
        let changed = group_kind.clone();
        let watch =
            self.shell.watch(kind).managed_by(names::FIELD_MANAGER).on_change(move |change| {
                let key = TypedKey(changed.clone(), change.object().key());
                match change.after() {
                    Some(_) => objects.add(key, change.priority()),
                    None => objects.retire(&key),
                }
                if let Source::Composite(definition) = &counted {
                    definitions
                        .add_after(Key::new(None, definition), crate::watches::COUNTS_SETTLE);
                }
            });
        served.insert(
            group_kind,
            Served { source, cache: watch.start(), crd_uid: crd.uid().to_owned() },
        );
    }
}

pub fn is_established(crd: &Object) -> bool {
    crd.condition("Established")["status"] == "True"
}

pub fn storage_kind(crd: &Object) -> Kind {
    let spec = &crd["spec"];
    let storage = spec["versions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|version| version["storage"] == true);
    let [group, kind, plural] = [&spec["group"], &spec["names"]["kind"], &spec["names"]["plural"]]
        .map(|text| text.as_str().unwrap_or_default());
    Kind::new(
        group,
        storage.and_then(|version| version["name"].as_str()).unwrap_or_default(),
        kind,
        plural,
        true,
    )
}
