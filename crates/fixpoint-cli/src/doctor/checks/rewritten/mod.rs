//! Objects that are rewritten again and again.
//!
//! Nothing is kept of an object until it changes. From then on each version is compared with the
//! one before, by digests.

mod fields;
#[cfg(test)]
mod tests;
mod trail;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use serde_json::json;

use self::{
    fields::{Field, Role},
    trail::{ABSENT, Pattern, Recent, Trail, Write},
};
use super::{Check, Finding, listed, span};
use crate::doctor::{
    document::Document,
    identity::{Subject, Time},
    raw::digest,
};

/// Bytes for all histories. When they are spent, those idle for [`IDLE`] seconds make room.
const BUDGET: usize = 24 << 20;
const IDLE: Time = 10;
const MAX_TRAILS: usize = 64;
const FIELDS_SHOWN: usize = 8;

#[derive(Default)]
pub struct Rewrites {
    histories: HashMap<(Subject, u64), History>,
    weight: usize,
    swept: Time,
    /// Writes that there was no room to compare.
    pub passed_over: u64,
}

#[derive(Default)]
struct History {
    /// The id and value of each field, sorted.
    snapshot: Vec<(u64, u64)>,
    trails: BTreeMap<u64, Box<Trail>>,
    gauges: Recent,
    stamp: Option<Time>,
    writes: u32,
    first: Time,
    last: Time,
}

impl Rewrites {
    /// Records a new version of an object. Says whether it is the one that shows a loop.
    pub fn record(&mut self, document: &Document, now: Time) -> bool {
        let key = (Subject::new(document.kind, &document.key()), digest(&document.metadata.uid));
        if !self.histories.contains_key(&key) && !self.make_room(now) {
            self.passed_over += 1;
            return false;
        }
        let history = self.histories.entry(key).or_default();
        let (weight, looped) = (history.weight(), history.loops());
        history.record(document, now);
        self.weight = self.weight - weight + history.weight();
        history.loops() && !looped
    }

    /// Drops the history of a deleted object, unless it is a finding.
    pub fn forget(&mut self, subject: Subject, uid: u64) {
        let key = (subject, uid);
        if self.histories.get(&key).is_some_and(|history| !history.loops()) {
            self.weight -= self.histories.remove(&key).map_or(0, |history| history.weight());
        }
    }

    fn make_room(&mut self, now: Time) -> bool {
        if self.weight >= BUDGET && now != self.swept {
            self.swept = now;
            self.histories.retain(|_, history| history.loops() || now - history.last < IDLE);
            self.weight = self.histories.values().map(History::weight).sum();
        }
        self.weight < BUDGET
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.histories.iter().filter_map(|((subject, _), history)| history.finding(subject))
    }
}

impl History {
    fn record(&mut self, document: &Document, now: Time) {
        // After a broken watch, old writes arrive in a burst. Their stamps keep them apart.
        let stamp = document.last_stamp();
        let at = stamp.filter(|_| stamp != self.stamp).map_or(now, |stamp| stamp.min(now));
        let mut fields = fields::of(document);
        fields.sort_unstable_by_key(|field| field.id);
        let gauges = fields.iter().filter(|field| field.role == Role::Gauge);
        let gauges: Vec<_> = gauges.map(|field| (field.id, field.value)).collect();
        let is_progress = !self.gauges.revisit(digest(gauges));

        if self.writes == 0 {
            self.first = now;
        } else {
            self.compare(&fields, Write { at, is_progress, manager: None });
        }
        self.snapshot = fields.iter().map(|field| (field.id, field.value)).collect();
        (self.stamp, self.last, self.writes) = (stamp, now, self.writes.saturating_add(1));
    }

    fn compare<'a>(&mut self, fields: &[Field<'a>], mut write: Write<'a>) {
        let mut before: BTreeMap<u64, u64> = self.snapshot.iter().copied().collect();
        let mut changed = Vec::new();
        for field in fields {
            let earlier = before.remove(&field.id).unwrap_or(ABSENT);
            // A list with other items has not been reordered.
            if earlier != field.value && (earlier != ABSENT || field.role != Role::Order) {
                changed.push((field.id, earlier, Some(field)));
            }
        }
        // A removed field has no manager. Whoever changed the others removed it.
        let managers: BTreeSet<_> =
            changed.iter().filter_map(|(.., field)| (*field)?.manager).collect();
        write.manager = managers.first().copied().filter(|_| managers.len() == 1);
        changed.extend(before.into_iter().map(|(id, earlier)| (id, earlier, None)));

        let version;
        if changed.is_empty() {
            let (path, value) = ("metadata.resourceVersion".to_owned(), u64::from(self.writes));
            version = Field { id: 0, path, value, shown: None, manager: None, role: Role::Plain };
            changed.push((version.id, ABSENT, Some(&version)));
        }
        for (id, earlier, field) in &changed {
            if self.trails.len() >= MAX_TRAILS && !self.trails.contains_key(id) {
                continue;
            }
            self.trails.entry(*id).or_default().record(*earlier, *field, &write);
        }
        if self.trails.len() >= MAX_TRAILS {
            self.shed(&changed.iter().map(|(id, ..)| *id).collect());
        }
    }

    /// Makes room by dropping the fields that are not in a loop, and did not change this time.
    fn shed(&mut self, changed: &BTreeSet<u64>) {
        self.trails.retain(|id, trail| trail.pattern.is_some() || changed.contains(id));
    }

    fn loops(&self) -> bool {
        self.trails.values().any(|trail| trail.pattern.is_some())
    }

    /// Roughly the bytes that it holds.
    fn weight(&self) -> usize {
        let trails = self.trails.values().map(|trail| size_of::<Trail>() + trail.path.len() + 400);
        self.snapshot.len() * 16 + trails.sum::<usize>() + if self.writes > 0 { 600 } else { 0 }
    }

    fn finding(&self, subject: &Subject) -> Option<Finding> {
        let mut trails: Vec<_> = self.trails.values().filter(|t| t.pattern.is_some()).collect();
        trails.sort_by_key(|trail| (trail.pattern, Reverse(trail.changes), &trail.path));
        let more = trails.len().saturating_sub(FIELDS_SHOWN);
        trails.truncate(FIELDS_SHOWN);
        let (worst, seconds) = (trails.first()?, self.last - self.first);
        let (what, advice) = match worst.pattern? {
            Pattern::Fight => (
                format!("{} fight over {}", listed(&worst.managers), worst.path),
                "Give each field one owner: remove it from the desired state of all managers but \
                 one, or have the others ignore it.",
            ),
            Pattern::Flip => (
                format!("{} flips", worst.path),
                "Make the writer's desired state the same on each pass: sort lists, and write \
                 status once. Look also for a second copy of the controller, a webhook that undoes \
                 it, or a client that removes the field, which only the audit log names.",
            ),
            Pattern::Churn => (
                format!("{} never settles", worst.path),
                "Have the writer skip the write when nothing else has changed, and keep times, \
                 counters and random values out of what it compares. Its own write may be what \
                 wakes it.",
            ),
        };
        let mut details: Vec<_> = trails.iter().map(|trail| describe(trail)).collect();
        details.extend((more > 0).then(|| format!("and {more} more fields")));
        Some(Finding {
            check: Check::Rewritten,
            object: subject.clone(),
            summary: format!("{} writes in {}; {what}", self.writes, span(seconds.max(1))),
            details,
            evidence: json!({"writes": self.writes, "seconds": seconds, "fields": trails}),
            advice,
            gravity: self.writes.into(),
        })
    }
}

fn describe(Trail { path, changes, managers, values, .. }: &Trail) -> String {
    let values = if values.is_empty() { String::new() } else { format!(": {}", values.join(", ")) };
    format!("{path} changed {changes} times, by {}{values}", listed(managers))
}
