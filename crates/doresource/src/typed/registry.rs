//! The typed APIs being watched. It follows the generated CRDs, so it needs no provider to start.

use operator_shell::Shell;
use reconcile_core::{
    driver::{Handle, Kinds},
    object::{Key, Kind, Object},
    pace::Priority,
    watch::Change,
};

use crate::{api::names, changes::recount};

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

pub struct Api {
    pub source: Source,
    crd_uid: String,
}

/// Starts, restarts or stops the watch of one CRD's objects. `definitions` count them.
pub fn follow(shell: &Shell, apis: &Kinds<Api>, definitions: &Handle, change: &Change<'_>) {
    let crd = change.object();
    let Some(kind) = Kind::stored_by(crd) else { return };
    let name = kind.to_string();
    let known = apis.get(&name).filter(|known| known.data.crd_uid == crd.uid());
    let source = change.after().filter(|crd| crd.is_true("Established")).and_then(Source::of);
    match (source, known) {
        (None, None) => {}
        (None, Some(_)) => apis.withdraw(&name),
        (Some(source), Some(known))
            if known.data.source == source && *known.cache.kind() == kind => {}
        (Some(source), _) => {
            let mut watch = shell.watch(kind).managed_by(names::FIELD_MANAGER);
            let definition = match &source {
                Source::Composite(definition) => Some(Key::new(None, definition)),
                Source::Resource(_) => None,
            };
            if let Some(definition) = definition.clone() {
                watch = watch.on_change(recount(definitions, move |_| vec![definition.clone()]));
            }
            apis.serve(&name, watch, Api { source, crd_uid: crd.uid().to_owned() });
            // The pass that the CRD's change caused may have come before the kind was served.
            if let Some(definition) = definition {
                definitions.wake(definition, Priority::Fresh);
            }
        }
    }
}
