//! The result of a run, in the shape that `-o json` prints.

use std::{collections::BTreeMap, fmt::Write};

use serde::Serialize;

use super::{checks::Finding, identity::Time, world::Shelf};
use crate::report::steers_terminal;

/// Within a version, fields and values are only ever added.
pub const API_VERSION: &str = "doctor.fixpoint.dev/v1";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub watched_seconds: Time,
    pub interrupted: bool,
    pub kinds: usize,
    pub objects: usize,
    pub changes: u64,
    pub changes_passed_over: u64,
    pub findings: Vec<Finding>,
    pub findings_omitted: usize,
    pub gaps: Vec<Gap>,
}

/// Something that was not seen in full.
#[derive(Serialize)]
pub struct Gap {
    /// A kind, or an API version.
    pub name: String,
    pub step: Step,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Discover,
    List,
    Watch,
    Parse,
}

impl Gap {
    pub fn of(shelf: &Shelf) -> Option<Self> {
        let (step, reason) = match (shelf.is_listed, shelf.trouble.as_deref()) {
            (false, reason) => (Step::List, reason.unwrap_or("interrupted")),
            (true, Some(reason)) => (Step::Watch, reason),
            (true, None) if shelf.has_malformed => {
                (Step::Parse, "an object has malformed metadata")
            }
            (true, None) => return None,
        };
        Some(Self { name: shelf.kind.to_string(), step, reason: reason.to_owned() })
    }
}

impl Diagnosis {
    pub fn json(&self) -> serde_json::Result<String> {
        let mut text = String::new();
        // JSON allows some characters in strings that a terminal would obey.
        for c in serde_json::to_string_pretty(self)?.chars() {
            if c != '\n' && steers_terminal(c) {
                _ = write!(text, "\\u{:04x}", u32::from(c));
            } else {
                text.push(c);
            }
        }
        Ok(text + "\n")
    }

    /// What the findings may lack, with one line for the gaps that share a reason.
    pub fn warnings(&self) -> Vec<String> {
        let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for gap in &self.gaps {
            alike.entry((gap.step, &gap.reason)).or_default().push(&gap.name);
        }
        let line = |((step, reason), names): ((Step, &String), Vec<&str>)| {
            let verb = match step {
                Step::Discover => "discover the kinds of",
                Step::List => "list",
                Step::Watch => "watch",
                Step::Parse => "check all of",
            };
            format!("could not {verb} {}: {reason}", names.join(", "))
        };
        let mut warnings: Vec<_> = alike.into_iter().map(line).collect();
        if self.changes_passed_over > 0 {
            warnings.push(format!(
                "too many objects changed at once, and {} changes were not examined; try one namespace",
                self.changes_passed_over
            ));
        }
        warnings.extend(
            self.interrupted.then(|| "interrupted; this is what was seen so far".to_owned()),
        );
        warnings
    }
}
