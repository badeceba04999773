//! The checks. Each is a pure function of what was observed, and words its own findings.

pub mod inherited;
pub mod left_behind;
pub mod oversized;
pub mod piling;
pub mod recreated;
pub mod rewritten;
mod streak;
pub mod stuck;

use serde::Serialize;
use serde_json::Value;

use super::identity::{Subject, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Rewritten,
    Recreated,
    PilingUp,
    Oversized,
    StuckDeleting,
    InheritedLabel,
    LeftBehind,
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rewritten => "rewritten",
            Self::Recreated => "recreated",
            Self::PilingUp => "piling-up",
            Self::Oversized => "oversized",
            Self::StuckDeleting => "stuck-deleting",
            Self::InheritedLabel => "inherited-label",
            Self::LeftBehind => "left-behind",
        }
    }
}

impl Serialize for Check {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: Check,
    pub object: Subject,
    pub summary: String,
    /// The evidence, for people.
    pub details: Vec<String>,
    /// The evidence, for programs. Its shape is part of the report's version.
    pub evidence: Value,
    pub advice: &'static str,
    /// Among findings of one check, the greatest comes first.
    #[serde(skip)]
    pub gravity: u64,
}

/// A length of time in its two largest units.
pub fn span(seconds: Time) -> String {
    match seconds.max(0) {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m{}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h{}m", s / 3600, s % 3600 / 60),
        s => format!("{}d{}h", s / 86_400, s % 86_400 / 3600),
    }
}

fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    if names.is_empty() { "an unknown manager".to_owned() } else { names.join(", ") }
}
