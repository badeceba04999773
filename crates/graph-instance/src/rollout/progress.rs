//! How far a rollout has got, and whose turn it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use graph_compiler::Strategy;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use reconcile_core::{
    object::{Key, Object},
    status::Truth,
};

use super::{Marks, Policy};
use crate::{
    api::{DefinitionStatus, RolloutStatus},
    children::parent::is_suspended,
    instance::Phase,
};

/// The type of the definition's condition.
pub const ROLLED_OUT: &str = "RolledOut";
const DEADLINE_SECONDS: i32 = 600;

/// The reason of a condition [`ROLLED_OUT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Every instance that is not held has been ready on the newest revision.
    Complete,
    /// Instances are being updated, or are getting ready.
    Progressing,
    /// Updated instances do not get ready, so no more are updated.
    Halted,
    /// The same, under a strategy that has nothing to hold back.
    InstancesFailing,
    /// `spec.rollout.paused` is set.
    Paused,
    /// The strategy is `Manual`, and instances are on older revisions.
    AwaitingManualUpdate,
    /// An instance is in a wave that is not listed, or none is in any.
    UnknownWave,
    /// The spec has not become a revision, or its instances cannot be reached.
    NotStarted,
}

impl Stage {
    /// As the condition has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "Complete",
            Self::Progressing => "Progressing",
            Self::Halted => "Halted",
            Self::InstancesFailing => "InstancesFailing",
            Self::Paused => "Paused",
            Self::AwaitingManualUpdate => "AwaitingManualUpdate",
            Self::UnknownWave => "UnknownWave",
            Self::NotStarted => "NotStarted",
        }
    }

    /// The stages that need a person.
    pub const FAILURES: [Self; 4] =
        [Self::Halted, Self::InstancesFailing, Self::UnknownWave, Self::NotStarted];

    pub(crate) fn truth(self) -> Truth {
        if self == Self::Complete { Truth::True } else { Truth::False }
    }
}

/// What a rollout needs to know of one instance.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    marks: Marks,
    phase: Phase,
    /// For its present generation, on whatever revision.
    is_ready: bool,
    is_suspended: bool,
    wave: Option<String>,
}

impl Standing {
    pub fn of(instance: &Object, wave_label: Option<&str>) -> Self {
        let (phase, is_suspended) =
            (Phase::of(instance).unwrap_or_default(), is_suspended(instance));
        // An author's conditions may have no `Ready`.
        let says_ready = instance.find_condition("Ready").is_none_or(|ready| {
            ready.status == Truth::True && ready.observed_generation == instance.generation()
        });
        Self {
            marks: Marks::of(instance),
            phase,
            is_ready: phase == Phase::Active && (says_ready || is_suspended),
            is_suspended,
            wave: wave_label.and_then(|key| instance.label(key)).map(str::to_owned),
        }
    }
}

/// One look at a rollout.
#[derive(Debug)]
pub struct Progress {
    pub status: RolloutStatus,
    pub stage: Stage,
    /// The instances to let in now, in order.
    pub admit: Vec<Key>,
    /// The instances that the stage is due to, the gravest first.
    pub culprits: Vec<Key>,
    /// The revisions that instances run, or may go on running.
    pub in_use: BTreeSet<i64>,
    /// When it counts as halted, unless it gets further by then.
    pub deadline: Option<Duration>,
}

/// The instances, sorted by what the newest revision has done for them.
#[derive(Default)]
struct Census<'a> {
    status: RolloutStatus,
    /// They have been given the revision, and are not ready on it.
    unavailable: Vec<(&'a Key, &'a Standing)>,
    /// They are yet to be given it. With each, its present revision.
    outdated: Vec<(&'a Key, &'a Standing, Option<i64>)>,
    /// Those of `unavailable` that are held, which a rollout can finish without.
    written_off: usize,
    in_use: BTreeSet<i64>,
}

impl<'a> Census<'a> {
    fn of(policy: &Policy, fleet: &'a BTreeMap<Key, Standing>) -> Self {
        let (newest, ticket, mut census) =
            (Some(policy.newest), Some(policy.ticket()), Self::default());
        census.status =
            RolloutStatus { revision: policy.newest, instances: fleet.len(), ..census.status };
        for (key, it) in fleet {
            let chosen = policy.choose(&it.marks).ok();
            census.in_use.extend(chosen.into_iter().chain(it.marks.target));
            let is_updated = chosen == newest && it.marks.target == newest;
            let is_ready = is_updated && it.marks.applied == newest && it.is_ready;
            let is_pinned = it.marks.pin.as_ref().is_some_and(|pin| !pin.is_empty());
            let is_held = !is_ready && (it.is_suspended || (is_pinned && chosen != newest));
            census.status.updated += usize::from(is_updated);
            census.status.ready += usize::from(is_ready);
            census.status.failing += usize::from(is_updated && it.phase == Phase::Error);
            census.status.held += usize::from(is_held);
            // One that was pinned back to escape the revision must not hand its place to the next.
            if !is_ready && (it.marks.admitted == ticket || (chosen == newest && !is_held)) {
                census.unavailable.push((key, it));
                census.written_off += usize::from(is_held);
            } else if !is_ready && !is_held {
                census.outdated.push((key, it, chosen));
            }
        }
        census
    }

    /// The wave whose turn it is, and the instances that may be admitted, in order.
    fn queue(&self, waves: &[String], proven: Option<i64>) -> (Option<String>, Vec<Key>) {
        let rank = |it: &Standing| {
            waves.iter().position(|wave| Some(wave) == it.wave.as_ref()).unwrap_or(waves.len())
        };
        let unfinished = self.unavailable.iter().map(|(_, it)| *it);
        let turn = unfinished.chain(self.outdated.iter().map(|(_, it, _)| *it)).map(rank).min();
        let mut queue: Vec<(u8, &Key)> = Vec::new();
        for (key, it, chosen) in &self.outdated {
            match it.is_ready {
                // An earlier rollout left it broken.
                false if *chosen > proven => queue.push((0, key)),
                _ if Some(rank(it)) != turn => {}
                true => queue.push((1, key)),
                // It would tell nothing of the revision, and hold up the rest.
                false => queue.push((2, key)),
            }
        }
        queue.sort();
        let wave = turn.and_then(|turn| waves.get(turn)).cloned();
        (wave, queue.into_iter().map(|(_, key)| key.clone()).collect())
    }
}

impl Progress {
    pub fn assess(
        policy: &Policy,
        fleet: &BTreeMap<Key, Standing>,
        definition: &Object,
        now: Timestamp,
    ) -> Self {
        let (census, stored) = (Census::of(policy, fleet), DefinitionStatus::stored(definition));
        let rollout = policy.rollout.clone().unwrap_or_default();
        let is_progressive = rollout.strategy == Strategy::Progressive;
        let (wave, mut admit) = census.queue(&rollout.waves, stored.last_rolled_out_revision);
        admit.truncate(rollout.budget(fleet.len()).saturating_sub(census.unavailable.len()));

        let was_moving = definition.find_condition(ROLLED_OUT).is_some_and(|old| {
            [Stage::Progressing, Stage::Halted, Stage::InstancesFailing]
                .map(Stage::as_str)
                .contains(&old.reason)
        });
        let new = &census.status;
        let standstill = stored.rollout.filter(|old| {
            was_moving
                && old.revision == new.revision
                && old.updated >= new.updated
                && old.ready >= new.ready
        });
        let since = standstill.and_then(|old| old.last_progress_time).map_or(now, |time| time.0);
        let allowed = rollout.progress_deadline_seconds.unwrap_or(DEADLINE_SECONDS);
        let left = i64::from(allowed) - (now.as_second() - since.as_second());
        // Instances that were pinned back to escape it are all that is known of the revision.
        let is_fled = census.written_off > 0 && new.ready == 0;
        let is_stuck = new.failing > 0 || left <= 0 || is_fled;

        let is_unlisted =
            |it: &Standing| it.wave.as_ref().is_some_and(|wave| !rollout.waves.contains(wave));
        let strays: Vec<Key> =
            fleet.iter().filter(|(_, it)| is_unlisted(it)).map(|(key, _)| key.clone()).collect();
        let is_misspelt = rollout.wave_label.is_some()
            && !census.outdated.is_empty()
            && fleet.values().all(|it| it.wave.is_none());
        // Once complete, an instance that is new or breaks for its own reasons does not reopen it.
        let is_complete = census.outdated.is_empty()
            && ((census.unavailable.len() == census.written_off && !is_fled)
                || stored.last_rolled_out_revision == Some(policy.newest));
        let stage = match rollout.strategy {
            _ if is_complete => Stage::Complete,
            _ if policy.is_paused() && !census.outdated.is_empty() => Stage::Paused,
            Strategy::Progressive if !strays.is_empty() || is_misspelt => Stage::UnknownWave,
            Strategy::Progressive if is_stuck && admit.is_empty() => Stage::Halted,
            Strategy::Manual if !census.outdated.is_empty() => Stage::AwaitingManualUpdate,
            Strategy::Latest | Strategy::Manual if is_stuck => Stage::InstancesFailing,
            _ => Stage::Progressing,
        };

        let mut unavailable = census.unavailable;
        unavailable.sort_by_key(|(_, it)| it.phase != Phase::Error);
        let culprits = match stage {
            Stage::UnknownWave => strays,
            Stage::Halted | Stage::InstancesFailing => {
                unavailable.iter().map(|(key, _)| (*key).clone()).collect()
            }
            _ => Vec::new(),
        };
        let is_open = stage != Stage::Complete;
        let since = Timestamp::from_second(since.as_second()).ok().filter(|_| is_open);
        Self {
            status: RolloutStatus {
                wave: wave.filter(|_| is_progressive && is_open),
                last_progress_time: since.map(Time),
                ..census.status
            },
            stage,
            admit: if is_progressive && stage == Stage::Progressing { admit } else { Vec::new() },
            culprits,
            in_use: census.in_use,
            deadline: u64::try_from(left)
                .ok()
                .filter(|_| stage == Stage::Progressing)
                .map(|left| Duration::from_secs(left + 1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rollout::policy::tests::policy;

    fn on(revision: i64, phase: Phase) -> Standing {
        let marks = Marks { target: Some(revision), applied: Some(revision), ..Marks::default() };
        Standing { marks, phase, is_ready: phase == Phase::Active, ..Standing::default() }
    }

    fn in_wave(wave: &str, standing: Standing) -> Standing {
        Standing { wave: Some(wave.to_owned()), ..standing }
    }

    /// The stage, and the positions of the instances to admit. Revision 1 is proven, and 3 is the newest.
    fn assess(mut rollout: Value, fleet: &[Standing]) -> (Stage, Vec<usize>) {
        rollout["strategy"] = "Progressive".into();
        let key = |(at, it): (usize, &Standing)| (Key::new(None, &at.to_string()), it.clone());
        let definition = Object::new(json!({"status": {"lastRolledOutRevision": 1}}));
        let fleet = fleet.iter().enumerate().map(key).collect();
        let progress =
            Progress::assess(&policy(rollout), &fleet, &definition, Timestamp::UNIX_EPOCH);
        (progress.stage, progress.admit.iter().map(|key| key.name().parse().unwrap()).collect())
    }

    #[test]
    fn whatever_is_not_ready_on_the_revision_uses_up_the_budget() {
        let (old, two) = (|| on(1, Phase::Active), || json!({"maxUnavailable": 2}));
        let mut admitted = old();
        admitted.marks.admitted = Some("3/h3".into());
        let mut escaped = admitted.clone();
        escaped.marks.pin = Some("1".into());
        assert_eq!(assess(two(), &[on(3, Phase::Active), old(), old(), old()]).1, [1, 2]);
        for taken in [admitted, escaped, on(3, Phase::InProgress)] {
            assert_eq!(assess(two(), &[taken, old(), old()]), (Stage::Progressing, vec![1]));
        }
        assert_eq!(assess(json!({}), &[on(3, Phase::Error), old()]), (Stage::Halted, vec![]));
        assert_eq!(assess(json!({"paused": true}), &[old()]), (Stage::Paused, vec![]));
        assert_eq!(assess(json!({"maxUnavailable": "50%"}), &vec![old(); 5]).1, [0, 1]);
    }

    #[test]
    fn those_that_a_rollout_broke_go_first_and_those_that_were_broken_go_last() {
        let fleet = [on(1, Phase::Error), on(1, Phase::Active), on(2, Phase::InProgress)];
        assert_eq!(assess(json!({"maxUnavailable": 3}), &fleet).1, [2, 1, 0]);
    }

    #[test]
    fn a_wave_waits_for_those_before_it_and_an_unknown_one_stops_all() {
        let waves = || json!({"maxUnavailable": 9, "waveLabel": "tier", "waves": ["a", "b"]});
        let rest = [on(1, Phase::Active), in_wave("b", on(1, Phase::Active))];
        let after = |first| assess(waves(), &[&rest[..], &[first]].concat());
        assert_eq!(after(in_wave("a", on(1, Phase::Active))).1, [2]);
        assert!(after(in_wave("a", on(3, Phase::InProgress))).1.is_empty());
        assert_eq!(after(in_wave("a", on(3, Phase::Active))).1, [1]);
        assert_eq!(after(on(1, Phase::Active)).1, [1]);
        assert_eq!(assess(waves(), &rest[..1]), (Stage::UnknownWave, vec![]));
        assert_eq!(after(in_wave("typo", on(1, Phase::Active))), (Stage::UnknownWave, vec![]));
    }

    #[test]
    fn it_is_complete_without_those_that_are_pinned_or_suspended() {
        let mut pinned = on(1, Phase::Active);
        pinned.marks.pin = Some("1".into());
        let mut escaped = pinned.clone();
        escaped.marks.admitted = Some("3/h3".into());
        assert_eq!(assess(json!({}), &[escaped]), (Stage::Halted, vec![]));
        let suspended = Standing { is_suspended: true, ..on(1, Phase::Active) };
        assert_eq!(
            assess(json!({}), &[pinned, suspended, on(3, Phase::Active)]),
            (Stage::Complete, vec![])
        );
    }
}
