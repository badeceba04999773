//! What a preview would change, property by property.

mod path;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde_json::Value;

use super::{Event, Step, clip, parse};
use crate::provider::{SIGNATURE_KEY, as_secret, has_secret, is_unknown};

/// The properties of a resource whose event is longer than this are not read.
pub const MAX_EVENT_BYTES: u64 = 4 << 20;
/// The engine's and providers' own records among a resource's inputs.
const INTERNAL_KEYS: [&str; 4] = ["__defaults", "__internal", "__meta", SIGNATURE_KEY];

/// One entry of a diff.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry<'a> {
    /// A resource that would change. Its properties follow.
    Resource(&'a Step),
    /// A property of the last resource.
    Property(Property<'a>),
    /// The last resource is too large or too deep for its properties to be read.
    Unreadable,
}

/// One property that would change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Property<'a> {
    /// Such as `rules[0].port`.
    pub path: &'a str,
    /// `None` if it is added.
    pub old: Option<Shown<'a>>,
    /// `None` if it is removed.
    pub new: Option<Shown<'a>>,
    /// Whether the resource is replaced because of it.
    pub forces_replacement: bool,
}

/// As much of a value as the engine lets out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shown<'a> {
    /// A scalar, or an empty list or map. It may hold a secret that the engine does not know of.
    Plain(&'a Value),
    /// It is secret, before or after the change.
    Secret,
    /// It is not known until the update runs.
    Unknown,
    /// A list or map with entries.
    Collection,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    resource_pre_event: Payload,
}

#[derive(Deserialize)]
struct Payload {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    old: Option<State>,
    new: Option<State>,
    /// The properties that force a replacement.
    keys: Option<Vec<String>>,
    diffs: Option<Vec<String>>,
    detailed_diff: Option<BTreeMap<String, Detail>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    inputs: Value,
    outputs: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    diff_kind: String,
    input_diff: bool,
}

/// Hands `visit` each change in a preview's event log, in bounded memory.
///
/// # Errors
/// If `log` cannot be read.
pub fn read(mut log: impl BufRead, mut visit: impl FnMut(Entry<'_>)) -> io::Result<()> {
    let mut line = Vec::new();
    while (&mut log).take(MAX_EVENT_BYTES).read_until(b'\n', &mut line)? > 0 {
        // This also reads past the rest of a long line.
        let clipped = clip::next_line(&mut line.as_slice().chain(&mut log))?.unwrap_or_default();
        if let Some(Event::StepStarted(step)) = parse(&clipped)
            && step.is_change()
        {
            visit(Entry::Resource(&step));
            match serde_json::from_slice::<Line>(&line) {
                Ok(event) => properties(event.resource_pre_event.metadata, &mut visit),
                Err(_) => visit(Entry::Unreadable),
            }
        }
        line.clear();
    }
    Ok(())
}

/// The provider's word on what differs counts, since it knows which spellings mean the same.
fn properties(step: Metadata, visit: &mut dyn FnMut(Entry<'_>)) {
    let Some(new) = step.new else { return };
    let (old, mut forcing) = (step.old.unwrap_or_default(), step.keys.unwrap_or_default());
    let mut named = step.detailed_diff.unwrap_or_default();
    if named.is_empty() {
        let by_inputs = || Detail { input_diff: true, ..Detail::default() };
        let keys = step.diffs.into_iter().flatten().chain(forcing.clone());
        named = keys.map(|key| (key, by_inputs())).collect();
    }
    let replacing = named.iter().filter(|(_, detail)| detail.diff_kind.ends_with("-replace"));
    let replacing: Vec<_> = replacing.map(|(path, _)| path.clone()).collect();
    if !replacing.is_empty() {
        forcing = replacing;
    }
    let mut walk = Walk { path: String::new(), forcing, in_text: false, visit };
    if named.is_empty() {
        return walk.entries(Some(&old.inputs), Some(&new.inputs));
    }
    for (path, detail) in named {
        let [input, output, new] =
            [&old.inputs, &old.outputs, &new.inputs].map(|root| path::find(root, &path));
        let olds = if detail.input_diff { [input, output] } else { [output, input] };
        walk.path = path;
        if olds.into_iter().chain([new]).flatten().any(is_secret) {
            walk.emit(input.or(output).map(|_| Shown::Secret), new.map(|_| Shown::Secret));
        } else if let Some(old) =
            olds.into_iter().find(|old| *old != new && (old.is_some() || *old == input))
        {
            walk.value(old, new);
        } else {
            // Two secrets look alike in the log.
            let same = new.map(|it| if has_secret(it) { Shown::Secret } else { shown(it) });
            walk.emit(same, same);
        }
    }
}

struct Walk<'a> {
    path: String,
    forcing: Vec<String>,
    /// Whether it is within JSON that a string holds.
    in_text: bool,
    visit: &'a mut dyn FnMut(Entry<'_>),
}

impl Walk<'_> {
    fn value(&mut self, old: Option<&Value>, new: Option<&Value>) {
        if old == new {
            return;
        }
        if old.into_iter().chain(new).any(is_secret) {
            return self.emit(old.map(|_| Shown::Secret), new.map(|_| Shown::Secret));
        }
        if let Some((old, new)) = document(old).zip(document(new)).filter(|_| !self.in_text)
            && old != new
        {
            self.in_text = true;
            self.value(Some(&old), Some(&new));
            self.in_text = false;
            return;
        }
        match (old, new) {
            (Some(Value::Object(_)), Some(Value::Object(_)))
            | (Some(Value::Array(_)), Some(Value::Array(_))) => self.entries(old, new),
            (Some(only), None) | (None, Some(only)) if shown(only) == Shown::Collection => {
                self.entries(old, new);
            }
            _ => {
                self.emit(old.map(shown), new.map(shown));
                self.entries(None, new);
            }
        }
    }

    fn entries(&mut self, old: Option<&Value>, new: Option<&Value>) {
        let (length, both) = (self.path.len(), || old.into_iter().chain(new));
        let keys: BTreeSet<_> =
            both().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
        for key in keys.into_iter().filter(|key| !INTERNAL_KEYS.contains(&key.as_str())) {
            path::push_key(&mut self.path, key);
            self.value(old.and_then(|it| it.get(key)), new.and_then(|it| it.get(key)));
            self.path.truncate(length);
        }
        for index in 0..both().filter_map(Value::as_array).map(Vec::len).max().unwrap_or(0) {
            self.path.extend(["[", &index.to_string(), "]"]);
            self.value(old.and_then(|it| it.get(index)), new.and_then(|it| it.get(index)));
            self.path.truncate(length);
        }
    }

    fn emit(&mut self, old: Option<Shown<'_>>, new: Option<Shown<'_>>) {
        let path = self.path.as_str();
        let forces_replacement =
            self.forcing.iter().any(|key| path::is_within(path, key) || path::is_within(key, path));
        (self.visit)(Entry::Property(Property { path, old, new, forces_replacement }));
    }
}

/// Older CLIs log a secret as this text.
fn is_secret(value: &Value) -> bool {
    as_secret(value).is_some() || value == "[secret]"
}

/// A string that holds a JSON map or list, as a policy does.
fn document(value: Option<&Value>) -> Option<Value> {
    let text = value?.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?;
    serde_json::from_str(text).ok()
}

fn shown(value: &Value) -> Shown<'_> {
    match value {
        Value::String(text) if is_unknown(text) => Shown::Unknown,
        Value::Array(items) if !items.is_empty() => Shown::Collection,
        Value::Object(fields) if !fields.is_empty() => Shown::Collection,
        _ => Shown::Plain(value),
    }
}
