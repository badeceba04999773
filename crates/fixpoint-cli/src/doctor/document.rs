//! One version of an object, while it is being looked at: its metadata, and the rest as text.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    identity::{Key, Kind, Time},
    raw::{self, Raw},
};

pub struct Document<'a> {
    pub kind: &'a Kind,
    pub text: &'a Raw,
    pub metadata: Metadata<'a>,
    /// The top-level fields.
    pub parts: BTreeMap<String, &'a Raw>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub name: String,
    pub namespace: String,
    pub generate_name: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub labels: BTreeMap<String, String>,
    #[serde(borrow)]
    annotations: BTreeMap<String, &'a Raw>,
    #[serde(borrow)]
    pub managed_fields: Vec<Managed<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<bool>,
}

/// An entry of `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Managed<'a> {
    pub manager: String,
    pub operation: String,
    time: Option<String>,
    #[serde(borrow)]
    pub fields_v1: Option<&'a Raw>,
}

impl Metadata<'_> {
    /// The controller, or else the first owner.
    pub fn owner(&self) -> Option<&OwnerReference> {
        let owners = &self.owner_references;
        owners.iter().find(|owner| owner.controller == Some(true)).or(owners.first())
    }
}

impl<'a> Document<'a> {
    pub fn parse(kind: &'a Kind, text: &'a Raw) -> Option<Self> {
        let parts = raw::members(text);
        Some(Self { kind, text, metadata: raw::parse(parts.get("metadata")?)?, parts })
    }

    pub fn key(&self) -> Key {
        Key { namespace: (*self.metadata.namespace).into(), name: (*self.metadata.name).into() }
    }

    /// The value at `path` below the top-level field `part`, if it has the wanted type.
    pub fn read<T: Deserialize<'a>>(&self, part: &str, path: &[&str]) -> Option<T> {
        raw::read(self.parts.get(part)?, path)
    }

    pub fn annotation(&self, name: &str) -> Option<String> {
        raw::parse(self.metadata.annotations.get(name)?)
    }

    /// The entries that own `metadata.FIELD.STEP`, where `step` is as in a field set.
    pub fn managers_of(&self, field: &str, step: &str) -> Vec<&Managed<'a>> {
        let path = ["f:metadata", &format!("f:{field}"), step];
        let owns = |entry: &&Managed| entry.fields_v1.and_then(|set| raw::at(set, &path)).is_some();
        self.metadata.managed_fields.iter().filter(owns).collect()
    }

    /// The latest time in `managedFields`. A write that only removes fields does not advance it.
    pub fn last_stamp(&self) -> Option<Time> {
        self.metadata.managed_fields.iter().filter_map(|entry| time(entry.time.as_deref())).max()
    }
}

pub fn time(text: Option<&str>) -> Option<Time> {
    Some(text?.parse::<jiff::Timestamp>().ok()?.as_second())
}
