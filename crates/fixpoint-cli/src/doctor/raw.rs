//! JSON that stays text, read one level at a time, so that no nesting is too deep to pass over.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

use serde::Deserialize;
pub use serde_json::value::RawValue as Raw;

/// How far below an object's root fields are told apart.
pub const MAX_DEPTH: usize = 32;

/// The fields of a map; none for anything else.
pub fn members(raw: &Raw) -> BTreeMap<String, &Raw> {
    if raw.get().starts_with('{') { parse(raw).unwrap_or_default() } else { BTreeMap::new() }
}

/// The items of a list; none for anything else.
pub fn items(raw: &Raw) -> Vec<&Raw> {
    if raw.get().starts_with('[') { parse(raw).unwrap_or_default() } else { Vec::new() }
}

pub fn at<'a>(raw: &'a Raw, path: &[&str]) -> Option<&'a Raw> {
    path.iter().try_fold(raw, |raw, name| members(raw).remove(*name))
}

pub fn read<'a, T: Deserialize<'a>>(raw: &'a Raw, path: &[&str]) -> Option<T> {
    parse(at(raw, path)?)
}

/// The error is dropped because it may quote the text, which may be a Secret's.
pub fn parse<'a, T: Deserialize<'a>>(raw: &'a Raw) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

/// Keyed anew in each run, and never printed.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

/// `path.name`, or `path["name"]` if the name is not a plain word.
pub fn join(path: &str, name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let name = clip(name, 320);
    match (path.is_empty(), !name.is_empty() && name.chars().all(is_plain)) {
        (true, true) => name,
        (false, true) => format!("{path}.{name}"),
        (_, false) => format!("{path}[{name:?}]"),
    }
}

/// At most `limit` characters, and a mark if there were more.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
