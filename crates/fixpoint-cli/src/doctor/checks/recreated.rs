//! Objects that are deleted and created again, under one name or under generated ones.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use super::{
    Check, Finding, listed, span,
    streak::{Rule, Streak},
};
use crate::doctor::{
    document::Document,
    identity::{Subject, Time},
    observation::{Observation, Seen},
};

const SAME_NAME: Rule = Rule { times: 3, longest_pause: 120 };
const GENERATED: Rule = Rule { times: 10, longest_pause: 120 };
/// A generated object that is replaced later than this many seconds after its creation did its work.
const SHORT_LIFE: Time = 30;
const MAX_SLOTS: usize = 20_000;

#[derive(Default)]
pub struct Recreations {
    /// By name; or by pattern of names, and the UID of their owner.
    slots: HashMap<(Subject, Option<u64>), Slot>,
    swept: Time,
    /// Deletions that there was no room to remember.
    pub passed_over: u64,
}

#[derive(Default)]
struct Slot {
    /// The object that was last deleted, until another takes its place.
    vacated: Option<Origin>,
    streak: Streak,
    loops: bool,
    times: u32,
    first: Time,
    last: Time,
    managers: BTreeSet<String>,
    owner: Option<String>,
}

struct Origin {
    created: Time,
    revision: Option<u64>,
}

impl Origin {
    fn of(observation: &Observation) -> Self {
        Self {
            created: observation.created,
            revision: observation.child.as_ref().map(|child| child.revision),
        }
    }

    /// Whether it comes too soon after `predecessor`, and not as part of a rollout.
    fn repeats(&self, predecessor: &Self) -> bool {
        self.created - predecessor.created <= SHORT_LIFE && self.revision == predecessor.revision
    }
}

fn slots_of(subject: Subject, observation: &Observation) -> Vec<(Subject, Option<u64>)> {
    let generated = observation.child.as_ref().map(|child| {
        let mut subject = subject.clone();
        subject.key.name.clone_from(&child.pattern);
        (subject, Some(child.owner_uid))
    });
    [(subject, None)].into_iter().chain(generated).collect()
}

impl Recreations {
    pub fn deleted(&mut self, seen: Seen) {
        let now = seen.as_of;
        if self.slots.len() >= MAX_SLOTS && now != self.swept {
            self.swept = now;
            self.slots.retain(|_, slot| slot.loops || now - slot.last <= SHORT_LIFE);
        }
        for key in slots_of(seen.subject(), seen.observation) {
            if self.slots.len() >= MAX_SLOTS && !self.slots.contains_key(&key) {
                self.passed_over += 1;
                continue;
            }
            let slot =
                self.slots.entry(key).or_insert_with(|| Slot { first: now, ..Slot::default() });
            (slot.vacated, slot.last) = (Some(Origin::of(seen.observation)), now);
        }
    }

    /// Says whether this creation is the one that shows a loop.
    pub fn created(&mut self, document: &Document, observation: &Observation, now: Time) -> bool {
        for key in slots_of(Subject::new(document.kind, &document.key()), observation) {
            let Some(slot) = self.slots.get_mut(&key) else { continue };
            let Some(predecessor) = slot.vacated.take() else { continue };
            let rule = match key.1 {
                None => SAME_NAME,
                Some(_) if Origin::of(observation).repeats(&predecessor) => GENERATED,
                Some(_) => continue,
            };
            (slot.times, slot.last) = (slot.times.saturating_add(1), now);
            let metadata = &document.metadata;
            slot.managers = metadata.managed_fields.iter().map(|e| e.manager.clone()).collect();
            slot.owner = metadata.owner().map(|owner| format!("{} {}", owner.kind, owner.name));
            let looped = slot.loops;
            slot.loops |= slot.streak.extend(observation.created, rule);
            // A name that only looks generated must not be reported twice.
            if slot.loops {
                return !looped;
            }
        }
        false
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.slots.iter().filter(|(_, slot)| slot.loops).map(|((subject, _), slot)| {
            let Slot { times, managers, owner, .. } = slot;
            let seconds = slot.last - slot.first;
            let mut details = vec![format!("last created by {}", listed(managers))];
            details.extend(owner.as_ref().map(|owner| format!("owned by {owner}")));
            Finding {
                check: Check::Recreated,
                object: subject.clone(),
                summary: format!("deleted and created again {times} times in {}", span(seconds.max(1))),
                details,
                evidence: json!({"times": times, "seconds": seconds, "managers": managers, "owner": owner}),
                advice: "Find who deletes it in the audit log; the object does not say. Usual causes \
                         are a pruner that selects it by an inherited label, an owner reference to \
                         something that is gone or in another namespace, and a controller that \
                         replaces it over a difference that never goes away.",
                gravity: (*times).into(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::doctor::fixtures::{child, world_of};

    /// Each life ends `life` seconds after it began, when the next begins.
    fn after(lives: i64, life: Time, name: impl Fn(i64) -> String) -> Vec<Finding> {
        let mut world = world_of(&[]);
        for index in 0..lives {
            let pod = born(&name(index), index, index * life);
            world.put(&pod, index * life);
            world.delete(&pod, (index + 1) * life);
        }
        world.findings(lives * life)
    }

    fn born(name: &str, uid: i64, at: Time) -> Value {
        let mut pod = child("v1 Pod", name, "apps/v1 ReplicaSet");
        pod["metadata"]["uid"] = json!(uid.to_string());
        pod["metadata"]["creationTimestamp"] = json!(jiff::Timestamp::from_second(at).unwrap());
        pod
    }

    #[test]
    fn one_name_loops_at_its_third_return() {
        let name = |_| "web-1a2b3".to_owned();
        assert!(after(3, 120, name).is_empty());
        assert!(after(30, 121, name).is_empty());
        assert_eq!(after(4, 120, name)[0].evidence["owner"], "ReplicaSet owner");
        let [finding] = <[_; 1]>::try_from(after(30, 1, name)).unwrap();
        assert_eq!((finding.check, &finding.evidence["times"]), (Check::Recreated, &json!(29)));
    }

    #[test]
    fn generated_names_loop_if_their_lives_are_short() {
        let name = |index| format!("web-{index:05}");
        assert!(after(10, 30, name).is_empty());
        assert_eq!(&*after(11, 30, name)[0].object.key.name, "web-*");
        assert!(after(100, 60, name).is_empty());
    }

    #[test]
    fn scaling_up_and_down_is_no_loop() {
        let mut world = world_of(&[]);
        for round in 0..3 {
            let pods =
                (round * 40..round * 40 + 40).map(|i| born(&format!("web-{i:05}"), i, round));
            let pods: Vec<_> = pods.collect();
            for pod in &pods {
                world.put(pod, round);
            }
            for pod in &pods {
                world.delete(pod, round);
            }
        }
        assert!(world.findings(3).is_empty());
    }
}
