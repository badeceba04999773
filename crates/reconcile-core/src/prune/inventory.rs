//! The parent's record of where its members may be.

use std::collections::{BTreeMap, BTreeSet};

use super::{ApplySet, ID_LABEL};
use crate::object::{GroupKind, Object};

const TOOLING: &str = "applyset.kubernetes.io/tooling";
const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";

/// Why a parent's inventory cannot be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InventoryError {
    /// The id label does not match the parent's name.
    #[error("label {ID_LABEL} should be {0}")]
    WrongId(String),
    /// Another tool manages this set.
    #[error("annotation {TOOLING} is {0:?}: another tool manages this ApplySet")]
    OtherTool(String),
    /// Part of the record is missing, so the members are unknown.
    #[error("annotation {0} is missing, so the members of this ApplySet are unknown")]
    Missing(&'static str),
}

/// The kinds and namespaces in which a set may have members.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    home: Option<String>,
    kinds: BTreeSet<GroupKind>,
    additional: BTreeSet<String>,
}

impl Inventory {
    /// The inventory of a parent that has no members.
    pub fn empty(parent: &Object) -> Self {
        Self { home: parent.namespace().map(str::to_owned), ..Self::default() }
    }

    /// Reads the record of `set` from its parent. `None` means that there is no record at all.
    /// `tool` is our name, without a version.
    ///
    /// # Errors
    /// If the record is incomplete, or is not ours. Nothing should be deleted on its word.
    pub fn read(
        parent: &Object,
        set: &ApplySet,
        tool: &str,
    ) -> Result<Option<Self>, InventoryError> {
        let id = parent.label(ID_LABEL);
        if id.is_none() && [TOOLING, KINDS].iter().all(|key| parent.annotation(key).is_none()) {
            return Ok(None);
        }
        let required = |key| parent.annotation(key).ok_or(InventoryError::Missing(key));
        let tooling = required(TOOLING)?;
        if tooling.split_once('/').is_none_or(|(name, _)| name != tool) {
            return Err(InventoryError::OtherTool(tooling.to_owned()));
        }
        if id != Some(set.id()) {
            return Err(InventoryError::WrongId(set.id().to_owned()));
        }
        required(KINDS)?;
        required(NAMESPACES)?;
        Ok(Some(Self::salvage(parent)))
    }

    /// Whatever kinds and namespaces the parent's annotations name, with no check. It is safe to
    /// look for members there, but there may be more elsewhere.
    pub fn salvage(parent: &Object) -> Self {
        let listed = |key| {
            let entries = parent.annotation(key).unwrap_or_default().split(',');
            entries.map(str::trim).filter(|entry| !entry.is_empty())
        };
        let mut inventory = Self::empty(parent);
        for entry in listed(KINDS) {
            let (kind, group) = entry.split_once('.').unwrap_or((entry, ""));
            inventory.add_kind(GroupKind::new(group, kind));
        }
        listed(NAMESPACES).for_each(|namespace| inventory.add_namespace(namespace));
        inventory
    }

    /// Whether `manager` was the last to write the record. If not, it came from an export or a
    /// copy, and however sound it looks, there may be members elsewhere.
    pub fn is_written_by(parent: &Object, manager: &str) -> bool {
        [KINDS, NAMESPACES].iter().all(|key| parent.is_annotated_by(manager, key))
    }

    /// Whether `parent` has a record, which shows that it has no member in `namespace`.
    pub(crate) fn rules_out(parent: &Object, namespace: &str) -> bool {
        parent.annotation(NAMESPACES).is_some() && !Self::salvage(parent).has_namespace(namespace)
    }

    /// Whether it records this namespace.
    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.home.as_deref() == Some(namespace) || self.additional.contains(namespace)
    }

    /// Whether it records this kind.
    pub fn has_kind(&self, kind: &GroupKind) -> bool {
        self.kinds.contains(kind)
    }

    /// Records a kind.
    pub fn add_kind(&mut self, kind: GroupKind) {
        self.kinds.insert(kind);
    }

    /// Forgets the kinds that `keep` refuses.
    pub fn retain_kinds(&mut self, keep: impl Fn(&GroupKind) -> bool) {
        self.kinds.retain(keep);
    }

    /// Records a namespace. The parent's own is always included.
    pub fn add_namespace(&mut self, namespace: &str) {
        if !namespace.is_empty() && self.home.as_deref() != Some(namespace) {
            self.additional.insert(namespace.to_owned());
        }
    }

    /// Records all that `other` records.
    pub fn add_all(&mut self, other: &Self) {
        self.kinds.extend(other.kinds.iter().cloned());
        other.namespaces().for_each(|namespace| self.add_namespace(namespace));
    }

    /// Whether it records all that `other` records.
    pub fn covers(&self, other: &Self) -> bool {
        self.kinds.is_superset(&other.kinds) && self.additional.is_superset(&other.additional)
    }

    /// The kinds, sorted.
    pub fn kinds(&self) -> impl Iterator<Item = &GroupKind> {
        self.kinds.iter()
    }

    /// The namespaces, the parent's own first.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.home.iter().chain(&self.additional).map(String::as_str)
    }

    /// The value of the annotation that lists the kinds.
    pub fn kinds_text(&self) -> String {
        self.kinds.iter().map(ToString::to_string).collect::<Vec<String>>().join(",")
    }

    /// The value of the annotation that lists the namespaces other than the parent's.
    pub fn namespaces_text(&self) -> String {
        self.additional.iter().map(String::as_str).collect::<Vec<&str>>().join(",")
    }

    /// The annotations to put on the parent, beside [`ID_LABEL`]. `tooling` is `name/version`.
    pub fn annotations(&self, tooling: &str) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            (TOOLING, tooling.to_owned()),
            (KINDS, self.kinds_text()),
            (NAMESPACES, self.namespaces_text()),
        ])
    }
}
