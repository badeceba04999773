//! Conditions whose timestamps move only when their status does.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Deserialize;

use crate::object::Object;

/// The API's limit on a condition's message.
const MESSAGE_BYTES: usize = 32_768;

/// A condition's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the three values that Kubernetes defines")]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl Truth {
    /// Reads a status; anything unexpected is `Unknown`.
    pub fn parse(status: &str) -> Self {
        match status {
            "True" => Self::True,
            "False" => Self::False,
            _ => Self::Unknown,
        }
    }

    /// The status as Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// A condition that an object shows. A missing text reads as empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConditionRef<'a> {
    /// Its status.
    pub status: Truth,
    /// Its reason.
    pub reason: &'a str,
    /// Its message.
    pub message: &'a str,
    /// The generation that it is about.
    pub observed_generation: Option<i64>,
    /// Its `lastTransitionTime`.
    pub since: Option<Timestamp>,
}

impl Object {
    /// The condition of this type.
    pub fn find_condition(&self, kind: &str) -> Option<ConditionRef<'_>> {
        let found = Some(self.condition(kind)).filter(|found| found.is_object())?;
        let text = |field: &str| found[field].as_str().unwrap_or_default();
        Some(ConditionRef {
            status: Truth::parse(text("status")),
            reason: text("reason"),
            message: text("message"),
            observed_generation: found["observedGeneration"].as_i64(),
            since: text("lastTransitionTime").parse().ok(),
        })
    }

    /// The condition of this type, if it is about the object's present generation.
    pub fn current_condition(&self, kind: &str) -> Option<ConditionRef<'_>> {
        self.find_condition(kind).filter(|found| found.observed_generation == self.generation())
    }

    /// Whether the condition of this type is `True`, for whatever generation.
    pub fn is_true(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }
}

/// The conditions of one pass, in the order in which they are first set.
///
/// It starts empty, so a condition that the pass neither sets nor keeps disappears. One that is
/// set to the status that it had keeps its `lastTransitionTime`, so repeating a pass changes nothing.
#[derive(Clone, Debug)]
pub struct Conditions {
    previous: Vec<Condition>,
    current: Vec<Condition>,
    generation: Option<i64>,
    now: Timestamp,
}

impl Conditions {
    /// Starts from the object's `status.conditions` and generation. Malformed entries are ignored.
    pub fn of(object: &Object) -> Self {
        let entries = object["status"]["conditions"].as_array().into_iter().flatten();
        let dated = entries.filter(|entry| entry["lastTransitionTime"].is_string());
        let previous = dated.filter_map(|entry| Condition::deserialize(entry).ok()).collect();
        // Whole seconds are all that the server stores.
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Self { previous, current: Vec::new(), generation: object.generation(), now }
    }

    /// Sets a condition for the object's present generation. A message over the API's limit of
    /// 32,768 bytes is cut.
    pub fn set(&mut self, kind: &str, truth: Truth, reason: &str, message: &str) {
        let unchanged = self.previous(kind).filter(|old| old.status == truth.as_str());
        let since = unchanged.map_or(Time(self.now), |old| old.last_transition_time.clone());
        self.put(Condition {
            type_: kind.to_owned(),
            status: truth.as_str().to_owned(),
            reason: reason.to_owned(),
            message: shorten(message, MESSAGE_BYTES),
            observed_generation: self.generation,
            last_transition_time: since,
        });
    }

    /// Carries a condition over from the object as it is, and says whether there was one.
    pub fn keep(&mut self, kind: &str) -> bool {
        self.previous(kind).cloned().map(|condition| self.put(condition)).is_some()
    }

    /// Sets `kind` to sum up the conditions set so far: `True` with `reason` if all hold, else a
    /// copy of the most recently changed `False` one, else of such an `Unknown` one. Among those
    /// that changed together, the first wins.
    pub fn summarize(&mut self, kind: &str, reason: &str) {
        let latest = |truth: Truth| {
            let others = self.current.iter().filter(|c| c.type_ != kind);
            let matching = others.filter(|condition| Truth::parse(&condition.status) == truth);
            matching.rev().max_by_key(|condition| condition.last_transition_time.0).cloned()
        };
        match latest(Truth::False).or_else(|| latest(Truth::Unknown)) {
            Some(cause) => {
                self.set(kind, Truth::parse(&cause.status), &cause.reason, &cause.message);
            }
            None => self.set(kind, Truth::True, reason, ""),
        }
    }

    /// A condition as the object had it before this pass.
    pub fn previous(&self, kind: &str) -> Option<&Condition> {
        self.previous.iter().find(|condition| condition.type_ == kind)
    }

    /// Whether this pass has set or kept the condition as `True`.
    pub fn holds(&self, kind: &str) -> bool {
        self.current.iter().any(|c| c.type_ == kind && c.status == Truth::True.as_str())
    }

    /// The conditions that this pass has set or kept so far.
    pub fn current(&self) -> &[Condition] {
        &self.current
    }

    /// The conditions to write.
    pub fn into_vec(self) -> Vec<Condition> {
        self.current
    }

    fn put(&mut self, condition: Condition) {
        match self.current.iter_mut().find(|known| known.type_ == condition.type_) {
            Some(known) => *known = condition,
            None => self.current.push(condition),
        }
    }
}

/// Cuts text to at most `bytes`, marking the cut.
pub(crate) fn shorten(text: &str, bytes: usize) -> String {
    const MARK: &str = "...";
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(bytes.saturating_sub(MARK.len()))])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const THEN: &str = "2020-01-01T00:00:00Z";

    fn conditions() -> Conditions {
        let old =
            |kind, status| json!({"type": kind, "status": status, "lastTransitionTime": THEN});
        let status =
            json!({"conditions": [old("A", "False"), old("B", "True"), old("C", "True"), 7]});
        Conditions::of(&Object::new(json!({"metadata": {"generation": 4}, "status": status})))
    }

    #[test]
    fn only_a_new_status_moves_the_timestamp() {
        let mut conditions = conditions();
        conditions.set("A", Truth::True, "Flip", "");
        conditions.set("A", Truth::False, "Other", "new words");
        conditions.set("B", Truth::False, "Broken", "");
        let written = json!(conditions.into_vec());
        assert_eq!(written.as_array().unwrap().len(), 2, "C was neither set nor kept");
        assert_eq!(written[0]["lastTransitionTime"], THEN);
        assert_eq!(written[0]["observedGeneration"], 4);
        assert_ne!(written[1]["lastTransitionTime"], THEN);
    }

    #[test]
    fn the_summary_copies_the_newest_failure() {
        let summary = |states: &[(&str, Truth)]| {
            let mut conditions = conditions();
            for (kind, truth) in states {
                conditions.set(kind, *truth, kind, "");
            }
            conditions.summarize("Ready", "Fine");
            conditions.into_vec().pop().map(|ready| format!("{} {}", ready.status, ready.reason))
        };
        assert_eq!(summary(&[("A", Truth::True)]).unwrap(), "True Fine");
        assert_eq!(summary(&[("A", Truth::False), ("B", Truth::False)]).unwrap(), "False B");
        assert_eq!(summary(&[("B", Truth::False), ("C", Truth::False)]).unwrap(), "False B");
        assert_eq!(summary(&[("A", Truth::False), ("B", Truth::Unknown)]).unwrap(), "False A");
        assert_eq!(summary(&[("A", Truth::True), ("B", Truth::Unknown)]).unwrap(), "Unknown B");
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let mut conditions = conditions();
        conditions.set("A", Truth::False, "Long", &"é".repeat(40_000));
        let message = conditions.into_vec().remove(0).message;
        assert!(message.len() <= MESSAGE_BYTES && message.ends_with("é..."));
    }
}
