//! Where faults can strike, and which of those points to try.

use std::fmt;

use super::call::{CHANGES, WATCH};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    KillBefore,
    KillAfter,
    LoseResponse,
    Conflict,
    Throttle,
    ServerError,
    DelayWatch,
    ExpireWatch,
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::KillBefore,
        Self::KillAfter,
        Self::LoseResponse,
        Self::Conflict,
        Self::Throttle,
        Self::ServerError,
        Self::DelayWatch,
        Self::ExpireWatch,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::KillBefore => "kill-before",
            Self::KillAfter => "kill-after",
            Self::LoseResponse => "lose-response",
            Self::Conflict => "conflict",
            Self::Throttle => "429",
            Self::ServerError => "500",
            Self::DelayWatch => "delay-watch",
            Self::ExpireWatch => "expire-watch",
        }
    }

    fn strikes(self, verb: &str) -> bool {
        match self {
            Self::DelayWatch => verb == WATCH,
            Self::ExpireWatch => CHANGES.contains(&verb),
            _ => verb != WATCH && !CHANGES.contains(&verb),
        }
    }
}

/// The `nth` request of its sort in a step, from 1. Objects' names and the order of unrelated
/// writes vary from run to run, so neither is part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub step: String,
    pub verb: String,
    pub resource: String,
    pub nth: usize,
}

impl Site {
    pub fn is_write(&self) -> bool {
        Fault::KillAfter.strikes(&self.verb)
    }
}

/// A site that a run passed, and whether its write could have conflicted.
pub(super) type Visit = (Site, bool);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub scenario: String,
    pub fault: Fault,
    pub site: Site,
}

impl Point {
    fn parse(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.split(':').collect();
        let [scenario, step, fault, verb, resource, nth] = parts[..] else { return None };
        let fault = Fault::ALL.into_iter().find(|known| known.name() == fault)?;
        let (step, verb, resource) = (step.into(), verb.to_owned(), resource.into());
        let complete = !parts.contains(&"") && fault.strikes(&verb);
        let site = Site { step, verb, resource, nth: nth.parse().ok()? };
        complete.then(|| Self { scenario: scenario.into(), fault, site })
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Site { step, verb, resource, nth } = &self.site;
        write!(f, "{}:{step}:{}:{verb}:{resource}:{nth}", self.scenario, self.fault.name())
    }
}

/// Every fault that can strike at each site.
pub(super) fn enumerate(scenario: &str, visits: &[Visit]) -> Vec<Point> {
    let mut points = Vec::new();
    for (site, conditional) in visits {
        let possible = |fault: &Fault| {
            fault.strikes(&site.verb) && (*conditional || *fault != Fault::Conflict)
        };
        let point = |fault| Point { scenario: scenario.into(), fault, site: site.clone() };
        points.extend(Fault::ALL.into_iter().filter(possible).map(point));
    }
    points
}

/// Shuffles so that the faults take turns: however few are taken from the front, they differ.
/// A point's rank depends on its own name, so a write that comes in only some recordings does not
/// change the rest of the sample.
pub(super) fn shuffled(mut points: Vec<Point>, seed: u64) -> Vec<Point> {
    points
        .sort_by_cached_key(|point| *blake3::hash(format!("{seed} {point}").as_bytes()).as_bytes());
    let mut turns = [0_usize; Fault::ALL.len()];
    let with_turn = |point: Point| {
        turns[point.fault as usize] += 1;
        (turns[point.fault as usize], point)
    };
    let mut points: Vec<_> = points.into_iter().map(with_turn).collect();
    points.sort_by_key(|(turn, _)| *turn);
    points.into_iter().map(|(_, point)| point).collect()
}

/// The patterns of a list that can match a point of `scenario`.
pub(super) fn patterns_for<'a>(scenario: &str, list: &'a str) -> Vec<&'a str> {
    let patterns = list.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
    let patterns = patterns.map(|pattern| if pattern == "all" { "" } else { pattern });
    patterns.filter(|pattern| matches(pattern.split(':').take(1), scenario)).collect()
}

/// The points that match. One that is named in full is tried even if the recording lacks it.
///
/// # Errors
/// A pattern that matches nothing.
pub(super) fn select<'a>(points: &[Point], patterns: &[&'a str]) -> Result<Vec<Point>, &'a str> {
    let mut chosen = Vec::new();
    for &pattern in patterns {
        let matching = |point: &&Point| matches(pattern.split(':'), &point.to_string());
        let mut found: Vec<_> = match Point::parse(pattern) {
            Some(point) => vec![point],
            None => points.iter().filter(matching).cloned().collect(),
        };
        if found.is_empty() {
            return Err(pattern);
        }
        found.retain(|point| !chosen.contains(point));
        chosen.extend(found);
    }
    Ok(chosen)
}

fn matches<'a>(mut pattern: impl Iterator<Item = &'a str>, name: &str) -> bool {
    let mut parts = name.split(':');
    pattern.all(|wanted| parts.next().is_some_and(|part| wanted.is_empty() || wanted == part))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn points() -> Vec<Point> {
        let visit = |step: &str, verb: &str, conditional| {
            let (step, verb, resource) = (step.into(), verb.into(), "pods/status".into());
            (Site { step, verb, resource, nth: 1 }, conditional)
        };
        let visits = [
            visit("a", "patch", true),
            visit("a", WATCH, false),
            visit("a", "deleted", false),
            visit("b", "apply", false),
        ];
        enumerate("s", &visits)
    }

    #[test]
    fn every_point_can_be_replayed_by_name() {
        assert_eq!(points().len(), 6 + 2 + 5);
        for point in points() {
            assert_eq!(select(&[], &[&point.to_string()]), Ok(vec![point]));
        }
    }

    #[test]
    fn patterns_match_whole_parts() {
        let count = |list| select(&points(), &patterns_for("s", list)).map(|found| found.len());
        assert_eq!(count("all"), Ok(13));
        assert_eq!(count("s:b"), Ok(5));
        assert_eq!(count("::500, s:b"), Ok(6));
        assert_eq!(count("other,ss:a"), Ok(0));
        assert_eq!(count("s:a:kill"), Err("s:a:kill"));
        assert!(count("s:a:500:watch:pods:1").is_err());
    }

    #[test]
    fn a_seed_fixes_the_sample_and_the_sample_covers_the_faults() {
        let reversed = points().into_iter().rev().collect();
        assert_eq!(shuffled(points(), 1), shuffled(reversed, 1));
        assert_ne!(shuffled(points(), 1), shuffled(points(), 2));
        let faults: BTreeSet<_> =
            shuffled(points(), 1)[..8].iter().map(|p| p.fault.name()).collect();
        assert_eq!(faults.len(), 8);
    }
}
