//! How one field has changed, and whether that makes a loop.

use std::collections::{BTreeSet, VecDeque};

use serde::Serialize;

use super::fields::{Field, Role};
use crate::doctor::{
    checks::streak::{Rule, Streak},
    identity::Time,
    raw::clip,
};

/// How often a manager must undo another's value.
const FIGHT: u32 = 3;
const FLIP: Rule = Rule { times: 3, longest_pause: 120 };
const CHURN: Rule = Rule { times: 10, longest_pause: 8 };
/// No progress excuses this.
const RACE: Rule = Rule { times: 100, longest_pause: 2 };
/// How many values and managers are remembered.
const MEMORY: usize = 8;
const VALUES_SHOWN: usize = 4;
/// Stands for the digest of a field that is not there.
pub const ABSENT: u64 = 0;

/// The most telling comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pattern {
    /// Managers undo each other's value.
    Fight,
    /// It keeps going back to an earlier value.
    Flip,
    /// It keeps getting a new value.
    Churn,
}

/// The latest distinct digests.
#[derive(Default)]
pub struct Recent(VecDeque<u64>);

impl Recent {
    /// Adds one, and says whether it was there.
    pub fn revisit(&mut self, value: u64) -> bool {
        let known = self.0.contains(&value);
        self.0.retain(|&earlier| earlier != value);
        self.0.truncate(MEMORY - 1);
        self.0.push_front(value);
        known
    }
}

/// What the changes of one write have in common.
pub struct Write<'a> {
    pub at: Time,
    /// The numbers in the status reached a combination that is new, as they do in a rollout.
    pub is_progress: bool,
    pub manager: Option<&'a str>,
}

#[derive(Default, Serialize)]
pub struct Trail {
    /// Empty for a field that has only been seen to go.
    pub path: String,
    pub pattern: Option<Pattern>,
    pub changes: u32,
    pub managers: BTreeSet<String>,
    pub values: Vec<String>,
    #[serde(skip)]
    state: State,
}

#[derive(Default)]
struct State {
    role: Role,
    recent: Recent,
    last_manager: Option<String>,
    undone: u32,
    flips: Streak,
    churn: Streak,
    race: Streak,
}

impl Trail {
    /// Records a change from the digest `before` to `field`, or to its absence.
    pub fn record(&mut self, before: u64, field: Option<&Field>, write: &Write) {
        self.changes = self.changes.saturating_add(1);
        if let Some(field) = field {
            self.path.clone_from(&field.path);
            self.state.role = field.role;
        }
        let shown = field.map_or(Some("(absent)"), |field| field.shown).map(|text| clip(text, 100));
        if self.values.len() < VALUES_SHOWN {
            self.values.extend(shown.filter(|text| !self.values.contains(text)));
        }
        let manager = field.and_then(|field| field.manager).or(write.manager);
        if self.managers.len() < MEMORY {
            self.managers.extend(manager.map(str::to_owned));
        }
        self.state.recent.revisit(before);
        let returned = self.state.recent.revisit(field.map_or(ABSENT, |field| field.value));
        let pattern = self.state.judge(returned, manager, write).filter(|_| !self.path.is_empty());
        self.pattern = self.pattern.into_iter().chain(pattern).min();
    }
}

impl State {
    fn judge(&mut self, returned: bool, manager: Option<&str>, write: &Write) -> Option<Pattern> {
        if let Some(manager) = manager {
            let last = self.last_manager.replace(manager.to_owned());
            let undoes = returned && last.is_some_and(|last| last != manager);
            self.undone = self.undone.saturating_add(undoes.into());
        }
        if self.undone >= FIGHT {
            return Some(Pattern::Fight);
        }
        if self.role == Role::Follower {
            return None;
        }
        let races = self.race.extend(write.at, RACE);
        let churns = !write.is_progress && self.churn.extend(write.at, CHURN);
        let flips = !write.is_progress && returned && self.flips.extend(write.at, FLIP);
        if flips { Some(Pattern::Flip) } else { (churns || races).then_some(Pattern::Churn) }
    }
}
