//! An object as a flat list of fields, each with a digest of its value and its manager.

use std::collections::{BTreeMap, BTreeSet};

use crate::doctor::{
    document::Document,
    identity::Kind,
    raw::{self, MAX_DEPTH, Raw, digest},
};

/// A larger map or list is one field.
const MAX_WIDTH: usize = 256;
/// Past this many fields, or this long a path, what remains is not taken apart.
const MAX_FIELDS: usize = 4096;
const MAX_PATH: usize = 1024;
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It follows pods, nodes or the clock, so only a fight over it is a fault.
    #[default]
    Follower,
    /// A count in a status.
    Gauge,
    /// The order of a list's items.
    Order,
    Plain,
}

pub struct Field<'a> {
    /// The same in each version of the object.
    pub id: u64,
    pub path: String,
    pub value: u64,
    /// The value, if it cannot be a credential.
    pub shown: Option<&'a str>,
    pub manager: Option<&'a str>,
    pub role: Role,
}

pub fn of<'a>(document: &'a Document<'a>) -> Vec<Field<'a>> {
    let entries = document.metadata.managed_fields.iter();
    let sets = entries.filter_map(|entry| Some((&*entry.manager, entry.fields_v1?))).collect();
    let mut walk = Walk { kind: document.kind, names: Vec::new(), fields: Vec::new() };
    walk.visit(document.text, &Place { path: String::new(), id: 0, depth: 0, sets, manager: None });
    walk.fields
}

struct Walk<'a> {
    kind: &'a Kind,
    /// The map keys that lead to the current place.
    names: Vec<String>,
    fields: Vec<Field<'a>>,
}

struct Place<'a> {
    path: String,
    id: u64,
    depth: usize,
    /// What each manager's field set holds at this place.
    sets: Vec<(&'a str, &'a Raw)>,
    /// Who owns it, or the atomic value that it is a part of.
    manager: Option<&'a str>,
}

impl<'a> Place<'a> {
    fn below(&self, path: String, step: &str, sets: Vec<(&'a str, &'a Raw)>) -> Self {
        let whole = sets.iter().filter(|(_, set)| set.get() == "{}");
        let manager = if sets.is_empty() { self.manager } else { sole(whole) };
        Self { path, id: digest((self.id, step)), depth: self.depth + 1, sets, manager }
    }

    fn steps(&self) -> Vec<(&'a str, BTreeMap<String, &'a Raw>)> {
        self.sets.iter().map(|&(manager, set)| (manager, raw::members(set))).collect()
    }
}

fn sole<'a: 'b, 'b>(sets: impl Iterator<Item = &'b (&'a str, &'a Raw)>) -> Option<&'a str> {
    let managers: BTreeSet<_> = sets.map(|(manager, _)| *manager).collect();
    managers.first().copied().filter(|_| managers.len() == 1)
}

impl<'a> Walk<'a> {
    fn visit(&mut self, value: &'a Raw, place: &Place<'a>) {
        if place.depth < MAX_DEPTH && self.fields.len() < MAX_FIELDS && place.path.len() < MAX_PATH
        {
            let (members, items) = (raw::members(value), raw::items(value));
            if (1..=MAX_WIDTH).contains(&members.len()) || place.depth == 0 {
                return self.visit_map(members, place);
            }
            let holds_maps = items.first().is_some_and(|item| item.get().starts_with('{'));
            if holds_maps && items.len() <= MAX_WIDTH {
                return self.visit_list(&items, place);
            }
        }
        let text = value.get();
        self.fields.push(Field {
            id: place.id,
            path: place.path.clone(),
            value: digest(text),
            shown: self.may_show(text).then_some(text),
            manager: place.manager.or_else(|| sole(place.sets.iter())),
            role: self.role(text),
        });
    }

    fn visit_map(&mut self, members: BTreeMap<String, &'a Raw>, place: &Place<'a>) {
        let steps = place.steps();
        for (name, value) in members {
            let is_bookkeeping =
                matches!(&*name, "resourceVersion" | "generation" | "managedFields");
            if is_bookkeeping && place.path == "metadata" {
                continue;
            }
            let step = format!("f:{name}");
            let sets = steps.iter().filter_map(|(manager, set)| Some((*manager, *set.get(&step)?)));
            let below = place.below(raw::join(&place.path, &name), &step, sets.collect());
            self.names.push(name);
            self.visit(value, &below);
            self.names.pop();
        }
    }

    /// Items go by `name` or `type` where those are unique, so that an insertion changes no other.
    fn visit_list(&mut self, items: &[&'a Raw], place: &Place<'a>) {
        let members: Vec<_> = items.iter().map(|item| raw::members(item)).collect();
        let labels = ["name", "type"].into_iter().find_map(|key| labels_by(key, &members));
        if let Some(labels) = &labels {
            self.fields.push(Field {
                id: digest((place.id, labels.iter().collect::<BTreeSet<_>>())),
                path: format!("{} (order)", place.path),
                value: digest(labels),
                shown: None,
                manager: place.manager.or_else(|| sole(place.sets.iter())),
                role: if self.role("") == Role::Follower { Role::Follower } else { Role::Order },
            });
        }
        let labels = labels.unwrap_or_else(|| (0..items.len()).map(|i| i.to_string()).collect());

        let steps = place.steps();
        let mut keyed = Vec::new();
        for (manager, set) in &steps {
            for (step, below) in set {
                let keys =
                    step.strip_prefix("k:").map(serde_json::from_str::<BTreeMap<String, &Raw>>);
                keyed.extend(keys.and_then(Result::ok).map(|keys| (keys, *manager, *below)));
            }
        }
        for ((item, members), label) in items.iter().zip(&members).zip(labels) {
            let has = |(name, key): (&String, &&Raw)| {
                members.get(name).is_some_and(|value| value.get() == key.get())
            };
            let sets = keyed.iter().filter(|(keys, ..)| keys.iter().all(has));
            let sets = sets.map(|&(_, manager, set)| (manager, set)).collect();
            let path = format!("{}[{}]", place.path, raw::clip(&label, 80));
            self.visit(item, &place.below(path, &label, sets));
        }
    }

    fn role(&self, text: &str) -> Role {
        let in_status = self.names.first().is_some_and(|name| name == "status");
        let name = self.names.last().map_or("", String::as_str);
        if (in_status && self.kind.is_basic())
            || self.kind.is_endpoints()
            || self.kind.is("apps", "ReplicaSet")
            || matches!(name, "observedGeneration" | "lastHeartbeatTime" | "renewTime" | LEADER)
        {
            Role::Follower
        } else if in_status && is_count(text) {
            Role::Gauge
        } else {
            Role::Plain
        }
    }

    /// Any text may be a credential, or a copy of a Secret, so only a few known fields are shown.
    fn may_show(&self, text: &str) -> bool {
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        let is_known = matches!(
            names[..],
            ["metadata", "labels", _]
                | ["status", "phase"]
                | ["status", "conditions", "status" | "reason"]
                | [.., "containers" | "initContainers", "image" | "imagePullPolicy"]
        );
        !self.kind.is("", "Secret")
            && !names.iter().any(|name| matches!(*name, "data" | "stringData"))
            && (is_number(text)
                || matches!(text, "true" | "false")
                || (is_known && text.starts_with('"')))
    }
}

fn labels_by(key: &str, items: &[BTreeMap<String, &Raw>]) -> Option<Vec<String>> {
    let label = |item: &BTreeMap<String, &Raw>| {
        Some(format!("{key}={}", raw::parse::<String>(item.get(key)?)?))
    };
    let labels: Vec<_> = items.iter().map(label).collect::<Option<_>>()?;
    (labels.iter().collect::<BTreeSet<_>>().len() == labels.len()).then_some(labels)
}

/// Fractions and large numbers are durations and times, which show no progress.
fn is_count(text: &str) -> bool {
    text.parse::<u32>().is_ok_and(|number| number < 1_000_000)
}

fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}
