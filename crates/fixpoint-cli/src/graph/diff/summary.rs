//! A diff for people: like changes are shown once.

use std::collections::BTreeMap;

use graph_instance::preview::{Action, Change, FieldChange};
use reconcile_core::object::Key;
use serde_json::Value;

use super::Effect;
use crate::report::printable;

const NAMED: usize = 5;
const FIELDS_SHOWN: usize = 30;
const VALUE_CHARACTERS: usize = 100;

type Member<'a> = (&'a Effect, &'a Change);

pub fn text(effects: &[Effect]) -> String {
    let mut groups: BTreeMap<_, Vec<Member<'_>>> = BTreeMap::new();
    for effect in effects {
        for change in &effect.changes {
            let paths: Vec<&str> = change.fields.iter().map(|field| &*field.path).collect();
            let likeness = (change.action, &effect.kind, &change.resource, &change.kind, paths);
            groups.entry(likeness).or_default().push((effect, change));
        }
    }
    let mut lines: Vec<String> = groups.values().flat_map(|members| group(members)).collect();
    let mut totals: BTreeMap<Action, usize> = BTreeMap::new();
    for ((action, ..), members) in &groups {
        *totals.entry(*action).or_default() += members.len();
    }
    let totals: Vec<String> =
        totals.iter().map(|(action, count)| format!("{count} {}", words(*action).1)).collect();
    let affected = effects.iter().filter(|effect| !effect.changes.is_empty()).count();
    let all = counted(effects.len(), "instance");
    lines.push(match affected {
        0 => format!("No child of {all} would change."),
        _ => format!("In {affected} of {all}: {}.", totals.join(", ")),
    });
    let held = effects.iter().filter(|effect| effect.is_held).count();
    lines.extend((held > 0).then(|| {
        format!(
            "{} would not get the newest revision: pinned, suspended, paused or under Manual.",
            counted(held, "instance")
        )
    }));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn group(members: &[Member<'_>]) -> Vec<String> {
    let Some((effect, first)) = members.first() else { return Vec::new() };
    let verb = words(first.action).0;
    let mut lines = vec![match &*first.resource {
        "" => format!("{verb} {}, {}", effect.kind, counted(members.len(), "instance")),
        resource => format!(
            "{verb} {} (resource {resource:?}), {}",
            first.kind,
            counted(members.len(), "object")
        ),
    }];
    lines.extend(first.reason.as_ref().map(|reason| format!("    {reason}")));
    for (at, field) in first.fields.iter().enumerate().take(FIELDS_SHOWN) {
        let varies = members.iter().any(|(_, other)| other.fields[at] != *field);
        lines.push(format!(
            "    {}: {}{}",
            field.path,
            values(field),
            if varies { ", for example" } else { "" }
        ));
    }
    let more = first.fields.len().saturating_sub(FIELDS_SHOWN);
    lines.extend((more > 0).then(|| format!("    and {}", counted(more, "more field"))));
    let name = |(effect, change): &Member<'_>| match &change.name {
        Some(name) => Key::new(change.namespace.as_deref(), name).to_string(),
        None => format!("for {}", Key::new(effect.namespace.as_deref(), &effect.name)),
    };
    let mut names: Vec<String> = members.iter().take(NAMED).map(name).collect();
    names.extend((members.len() > NAMED).then(|| format!("and {} more", members.len() - NAMED)));
    lines.extend([format!("  {}", names.join(", ")), String::new()]);
    lines
}

fn values(field: &FieldChange) -> String {
    let show = |value: &Option<Value>| match value.as_ref().map(Value::to_string) {
        None => "(none)".to_owned(),
        Some(text) if text.chars().count() > VALUE_CHARACTERS => {
            format!("{text:.VALUE_CHARACTERS$}...")
        }
        Some(text) => text,
    };
    if field.hidden {
        "(hidden)".to_owned()
    } else {
        format!("{} -> {}", show(&field.before), show(&field.after))
    }
}

/// For a heading, and for the totals.
fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Fail => ("fail", "to fail"),
        Action::Delete => ("delete", "to delete"),
        Action::Recreate => ("recreate", "to recreate"),
        Action::Release => ("release", "to release"),
        Action::Create => ("create", "to create"),
        Action::Update => ("update", "to update"),
        Action::Unknown => ("not knowable yet:", "not knowable yet"),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
