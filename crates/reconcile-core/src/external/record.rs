//! What is known of an outside thing, and what to do about it next.

use serde::{Deserialize, Serialize};

use super::{Attempt, Identified};

/// All that is known of one outside thing. `S` is its state, and `I` whatever it takes to find out
/// what became of a create. Store it inside a format of your own that has a version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record<S, I> {
    /// The thing, if it exists.
    pub current: Option<S>,
    /// Things that have been replaced and not yet deleted, oldest first.
    pub retired: Vec<S>,
    /// A create that may have been sent.
    pub intent: Option<I>,
    /// The last id found not to exist, which is therefore not worth adopting.
    pub gone: Option<String>,
}

impl<S, I> Default for Record<S, I> {
    fn default() -> Self {
        Self { current: None, retired: Vec::new(), intent: None, gone: None }
    }
}

/// What the owner allows to be done to the thing. The default allows everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "four independent permissions")]
#[expect(missing_docs, reason = "each field allows the action that it names")]
pub struct Policy {
    pub observe: bool,
    pub create: bool,
    pub update: bool,
    pub delete: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { observe: true, create: true, update: true, delete: true }
    }
}

/// What a pass has observed, apart from the record.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Facts<'a> {
    /// What may be done.
    pub policy: Policy,
    /// The id of an existing thing that the owner wants adopted.
    pub known_as: Option<&'a str>,
    /// Whether the thing is not as the owner wants it.
    pub outdated: bool,
    /// Whether it is time to read it.
    pub due: bool,
}

/// The next thing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Find out what became of the recorded intent, and [settle](Record::settle) it.
    Recover,
    /// Look for the thing under [`Facts::known_as`].
    Adopt,
    /// [Create](super::create) it.
    Create,
    /// Update or replace it.
    Update,
    /// [Delete](super::retire) what it replaced.
    Retire,
    /// [Read](super::refresh) it.
    Refresh,
    /// Nothing: it exists.
    Rest,
    /// Nothing: it does not exist, and may not be created.
    Absent,
}

impl<S: Identified, I> Record<S, I> {
    /// Picks the next step for an owner that is not being deleted.
    pub fn next(&self, facts: &Facts<'_>) -> Step {
        let policy = facts.policy;
        let due = facts.due && policy.observe;
        if self.intent.is_some() {
            Step::Recover
        } else if self.current.is_none() {
            let look_again = facts.known_as.is_some() && due && !policy.create;
            if self.adoptable(facts.known_as).is_some() || look_again {
                Step::Adopt
            } else if policy.create {
                Step::Create
            } else {
                Step::Absent
            }
        } else if facts.outdated && policy.update {
            Step::Update
        } else if !self.retired.is_empty() && policy.delete {
            Step::Retire
        } else if due {
            Step::Refresh
        } else {
            Step::Rest
        }
    }

    /// `known_as`, unless the record already accounts for that id.
    pub fn adoptable<'a>(&self, known_as: Option<&'a str>) -> Option<&'a str> {
        let mut recorded = self.current.iter().chain(&self.retired).map(Identified::id);
        known_as.filter(|id| self.gone.as_deref() != Some(id) && !recorded.any(|r| r == *id))
    }

    /// Records how the intended create ended, and returns its failure. A new thing retires the
    /// current one, unless they share an id. An unknown outcome leaves the intent standing.
    pub fn settle<E>(&mut self, attempt: Attempt<S, E>) -> Option<E> {
        let (made, failure) = match attempt {
            Attempt::Unknown(failure) => return Some(failure),
            Attempt::Refused(failure) => (None, Some(failure)),
            Attempt::Partial(state, failure) => (Some(state), Some(failure)),
            Attempt::Done(state) => (Some(state), None),
        };
        self.intent = None;
        if let Some(made) = made {
            self.retired.extend(self.current.take());
            self.retired.retain(|old| old.id() != made.id());
            self.current = Some(made);
        }
        failure
    }

    /// Records that the current thing does not exist.
    pub fn forget(&mut self) {
        if let Some(state) = self.current.take() {
            self.gone = Some(state.id().to_owned());
        }
    }

    /// Whether nothing exists or might.
    pub fn is_empty(&self) -> bool {
        self.current.is_none() && self.retired.is_empty() && self.intent.is_none()
    }
}
