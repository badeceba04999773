//! How a definition's edits reach its instances. Doc comments here become descriptions in the CRD.

use std::collections::HashSet;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Cause, Path, definition::null_as_empty, diagnostic::Report, selector};

/// How a new revision reaches the instances. Changing this makes no new revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rollout {
    /// `Latest`, the default, moves all instances at once. `Manual` leaves each on its revision. `Progressive` moves a
    /// few at a time, and halts when they do not get ready.
    #[serde(
        default,
        deserialize_with = "null_as_empty",
        skip_serializing_if = "Strategy::is_latest"
    )]
    #[schemars(schema_with = "strategy")]
    pub strategy: Strategy,
    /// Leaves each instance on its revision for now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Under `Progressive`, how many instances may have the newest revision and not be ready: a number, or a percentage
    /// of all such as `10%`. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amount")]
    pub max_unavailable: Option<Amount>,
    /// Under `Progressive`, the label whose value puts an instance into a wave. Instances without it go last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wave_label: Option<String>,
    /// The values of `waveLabel`, in order. A wave starts when all before it are ready.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub waves: Vec<String>,
    /// How long a rollout may go without progress before it is reported as halted. The default is 600.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: Option<i32>,
}

/// Which instances move to a new revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// All, at once.
    #[default]
    Latest,
    /// None.
    Manual,
    /// A few at a time.
    Progressive,
}

/// A count, or a share of a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    /// Such as 3.
    Count(i64),
    /// Such as `25%`.
    Percent(String),
}

impl Strategy {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_latest(&self) -> bool {
        *self == Self::Latest
    }
}

impl Amount {
    /// Rounded down, but never to nothing. `None` if it is malformed.
    fn of(&self, whole: usize) -> Option<usize> {
        match self {
            Self::Count(count) => usize::try_from(*count).ok().filter(|count| *count > 0),
            Self::Percent(text) => {
                let percent: usize = text.strip_suffix('%')?.parse().ok()?;
                (1..=100).contains(&percent).then(|| (whole * percent / 100).max(1))
            }
        }
    }
}

impl Rollout {
    /// Whether it is paused.
    pub fn is_paused(&self) -> bool {
        self.paused == Some(true)
    }

    /// How many of `instances` may be unavailable. None may if the setting is malformed.
    pub fn budget(&self, instances: usize) -> usize {
        self.max_unavailable.as_ref().map_or(1, |amount| amount.of(instances).unwrap_or(0))
    }

    /// Whether a definition may have it.
    pub fn is_valid(&self) -> bool {
        let mut report = Report::default();
        self.check(&mut report);
        report.finish(&[]).is_ok()
    }

    pub(crate) fn check(&self, report: &mut Report) {
        let mut refuse = |key: &str, message: &str| {
            report.add(Cause::Structure, &Path::of(&["spec", "rollout", key]), message);
        };
        if self.budget(1) == 0 {
            refuse("maxUnavailable", "expected a number from 1, or a percentage from 1% to 100%");
        }
        // Passed over, these would let an edit reach everything that they were meant to protect.
        for (key, is_set) in
            [("maxUnavailable", self.max_unavailable.is_some()), ("waves", !self.waves.is_empty())]
        {
            if is_set && self.strategy == Strategy::Latest {
                refuse(key, "this needs strategy: Progressive");
            }
        }
        match (&self.wave_label, self.waves.is_empty()) {
            (Some(_), true) => refuse("waveLabel", "this needs waves, the label's values in order"),
            (None, false) => refuse("waves", "these need waveLabel, the label that holds them"),
            (Some(label), false) => {
                if let Err(fault) = selector::validate_label(label, &self.waves) {
                    refuse("waveLabel", &fault.replace("the selector", "the waves"));
                }
            }
            (None, true) => {}
        }
        let mut seen = HashSet::new();
        if let Some(wave) = self.waves.iter().find(|wave| !seen.insert(*wave)) {
            refuse("waves", &format!("wave {wave:?} is listed twice"));
        }
    }
}

fn strategy(_: &mut SchemaGenerator) -> schemars::Schema {
    json_schema!({ "type": "string", "enum": ["Latest", "Manual", "Progressive"] })
}

fn amount(_: &mut SchemaGenerator) -> schemars::Schema {
    json_schema!({ "x-kubernetes-int-or-string": true })
}
