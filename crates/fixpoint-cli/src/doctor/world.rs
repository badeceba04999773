//! All that has been seen of the cluster. It does no I/O, and is told the time.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    checks::{
        Check, Finding, inherited, left_behind, oversized, piling, recreated::Recreations,
        rewritten::Rewrites, stuck,
    },
    coverage::{Coverage, Survey},
    diagnosis::Gap,
    document::Document,
    identity::{Key, Kind, Subject, Time},
    observation::{Observation, Seen},
    raw::Raw,
};

/// The most findings of one check that are reported.
const MAX_FINDINGS: usize = 500;

#[derive(Clone, Copy)]
pub struct Thresholds {
    pub stuck_after: Time,
    pub pile_size: u32,
}

#[derive(Default)]
pub struct World {
    pub survey: Survey,
    shelves: Vec<Shelf>,
    rewrites: Rewrites,
    recreations: Recreations,
    /// Creations, writes and deletions since each kind's first list.
    pub changes: u64,
    /// The loops that have come to light since this was last emptied.
    pub news: Vec<(Check, Subject)>,
}

/// The objects of one kind, and how well they are known.
#[expect(clippy::struct_excessive_bools, reason = "each records a separate event")]
pub struct Shelf {
    pub kind: Kind,
    /// Each with the number of the list that last held it.
    objects: BTreeMap<Key, (u32, Box<Observation>)>,
    list: u32,
    pub is_listed: bool,
    pub was_watched: bool,
    /// Its first list has succeeded, or been given up.
    pub is_settled: bool,
    /// When its objects were last known to be current, if that is not now.
    as_of: Option<Time>,
    /// Why it is not being read.
    pub trouble: Option<String>,
    pub has_malformed: bool,
}

impl Shelf {
    pub fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    pub fn begin_watch(&mut self) {
        (self.was_watched, self.as_of, self.trouble) = (true, None, None);
    }

    pub fn fail(&mut self, reason: String, now: Time) {
        self.as_of.get_or_insert(now);
        self.trouble = Some(reason);
    }
}

impl World {
    pub fn new(survey: Survey) -> Self {
        Self { survey, ..Self::default() }
    }

    pub fn add_shelf(&mut self, kind: Kind) -> usize {
        self.shelves.push(Shelf {
            kind,
            objects: BTreeMap::new(),
            list: 0,
            is_listed: false,
            was_watched: false,
            is_settled: false,
            as_of: None,
            trouble: None,
            has_malformed: false,
        });
        self.shelves.len() - 1
    }

    pub fn shelf(&mut self, index: usize) -> &mut Shelf {
        &mut self.shelves[index]
    }

    pub fn shelves(&self) -> &[Shelf] {
        &self.shelves
    }

    pub fn objects(&self) -> usize {
        self.shelves.iter().map(|shelf| shelf.objects.len()).sum()
    }

    /// Whether every watch is broken.
    pub fn has_lost_contact(&self) -> bool {
        let mut watched = self.shelves.iter().filter(|shelf| shelf.was_watched).peekable();
        watched.peek().is_some() && watched.all(|shelf| shelf.trouble.is_some())
    }

    /// Changes that there was no memory to follow.
    pub fn passed_over(&self) -> u64 {
        self.rewrites.passed_over + self.recreations.passed_over
    }

    /// Takes an object from a list or a watch. Seeing a version again is no change.
    pub fn put(&mut self, index: usize, text: &Raw, now: Time) {
        let kind = self.shelves[index].kind.clone();
        let Some(document) = Document::parse(&kind, text) else {
            self.shelves[index].has_malformed = true;
            return;
        };
        let (key, observation) = (document.key(), Observation::of(&document));
        let shelf = &self.shelves[index];
        let known = shelf.objects.get(&key).map(|(_, known)| (known.uid, known.version));
        if shelf.is_listed && known != Some((observation.uid, observation.version)) {
            let (check, loops) = if known.is_some_and(|(uid, _)| uid == observation.uid) {
                (Check::Rewritten, self.rewrites.record(&document, now))
            } else {
                self.remove(index, &key, now);
                (Check::Recreated, self.recreations.created(&document, &observation, now))
            };
            self.changes += 1;
            self.news.extend(loops.then(|| (check, Subject::new(&kind, &key))));
        }
        let shelf = &mut self.shelves[index];
        shelf.objects.insert(key, (shelf.list, Box::new(observation)));
    }

    pub fn delete(&mut self, index: usize, text: &Raw, now: Time) {
        match Document::parse(&self.shelves[index].kind, text).map(|document| document.key()) {
            Some(key) => self.remove(index, &key, now),
            None => self.shelves[index].has_malformed = true,
        }
    }

    /// Whatever a complete list did not hold is gone.
    pub fn end_list(&mut self, index: usize, now: Time) {
        let shelf = &self.shelves[index];
        let gone = shelf.objects.iter().filter(|(_, (list, _))| *list != shelf.list);
        for key in gone.map(|(key, _)| key.clone()).collect::<BTreeSet<_>>() {
            self.remove(index, &key, now);
        }
        let shelf = &mut self.shelves[index];
        (shelf.is_listed, shelf.is_settled, shelf.as_of, shelf.trouble) =
            (true, true, Some(now), None);
    }

    fn remove(&mut self, index: usize, key: &Key, now: Time) {
        let Shelf { kind, objects, .. } = &mut self.shelves[index];
        let Some((_, observation)) = objects.remove(key) else { return };
        self.changes += 1;
        self.rewrites.forget(Subject::new(kind, key), observation.uid);
        self.recreations.deleted(Seen { kind, key, observation: &observation, as_of: now });
    }

    fn seen(&self, now: Time) -> Vec<Seen<'_>> {
        let mut objects = Vec::with_capacity(self.objects());
        for Shelf { kind, objects: held, as_of, .. } in &self.shelves {
            let as_of = as_of.unwrap_or(now);
            objects.extend(held.iter().map(|(key, (_, observation))| Seen {
                kind,
                key,
                observation,
                as_of,
            }));
        }
        objects
    }

    fn coverage(&self) -> Coverage<'_> {
        let has_gap = |shelf: &&Shelf| Gap::of(shelf).is_some();
        let unread_kinds = self.shelves.iter().filter(has_gap).map(|shelf| &shelf.kind).collect();
        Coverage { survey: &self.survey, unread_kinds }
    }

    /// The kinds with a member that seems to have outlived its parent.
    pub fn kinds_left_behind(&self, now: Time) -> BTreeSet<Kind> {
        let findings = left_behind::findings(&self.seen(now), &self.coverage());
        findings.into_iter().map(|finding| finding.object.kind).collect()
    }

    /// The gravest findings of each check, and the number of the others.
    pub fn findings(&self, thresholds: Thresholds, now: Time) -> (Vec<Finding>, usize) {
        let objects = self.seen(now);
        let checks = [
            gravest(self.rewrites.findings()),
            gravest(self.recreations.findings()),
            gravest(piling::findings(&objects, thresholds.pile_size)),
            gravest(objects.iter().filter_map(oversized::finding)),
            gravest(objects.iter().filter_map(|seen| stuck::finding(seen, thresholds.stuck_after))),
            gravest(inherited::findings(&objects)),
            gravest(left_behind::findings(&objects, &self.coverage())),
        ];
        let omitted = checks.iter().map(|(_, omitted)| omitted).sum();
        (checks.into_iter().flat_map(|(findings, _)| findings).collect(), omitted)
    }
}

fn gravest(findings: impl IntoIterator<Item = Finding>) -> (Vec<Finding>, usize) {
    let (mut kept, mut omitted) = (BTreeMap::new(), 0);
    for (index, finding) in findings.into_iter().enumerate() {
        kept.insert((Reverse(finding.gravity), finding.object.clone(), index), finding);
        if kept.len() > MAX_FINDINGS {
            kept.pop_last();
            omitted += 1;
        }
    }
    (kept.into_values().collect(), omitted)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::doctor::fixtures::{object, world_of};

    fn terminating(name: &str) -> Value {
        let metadata = json!({"deletionTimestamp": "1970-01-01T00:00:00Z", "finalizers": ["a/b"]});
        object("v1 Secret", name, json!({"metadata": metadata}))
    }

    #[test]
    fn listing_again_changes_only_what_has_changed() {
        let kept = object("v1 Secret", "kept", json!({}));
        let mut world = world_of(&[kept.clone(), terminating("gone")]);
        for now in 0..20 {
            world.0.shelf(0).begin_list();
            world.put(&kept, now);
            world.0.end_list(0, 1000 + now);
        }
        assert_eq!((world.0.objects(), world.0.changes), (1, 3));
        assert!(world.findings(9999).is_empty());
    }

    #[test]
    fn a_deletion_does_not_age_while_its_watch_is_down() {
        let mut world = world_of(&[terminating("a")]);
        world.0.shelf(0).fail("broken".into(), 100);
        world.0.shelf(0).fail("still broken".into(), 9000);
        assert!(world.findings(9999).is_empty());
        world.0.shelf(0).begin_watch();
        assert_eq!(world.findings(9999).len(), 1);
    }

    #[test]
    fn any_depth_is_read_and_a_malformed_object_is_noted() {
        let mut world = world_of(&[object("example.com/v1 Widget", "a", json!({}))]);
        for version in 0..6 {
            let (open, close) = (r#"{"a":["#.repeat(4500), "]}".repeat(4500));
            let metadata = json!({"name": "deep", "resourceVersion": version.to_string()});
            let text = format!(r#"{{"metadata":{metadata},"spec":{open}{}{close}}}"#, version % 2);
            world.0.put(0, &Raw::from_string(text).unwrap(), 0);
        }
        assert_eq!(world.findings(0)[0].check, Check::Rewritten);
        assert!(!world.0.shelf(0).has_malformed);
        world.0.put(0, &Raw::from_string(r#"{"metadata":[1]}"#.into()).unwrap(), 0);
        assert!(world.0.shelf(0).has_malformed);
    }

    #[test]
    fn findings_beyond_the_limit_are_counted() {
        let objects: Vec<_> = (0..MAX_FINDINGS + 7).map(|i| terminating(&i.to_string())).collect();
        let thresholds = Thresholds { stuck_after: 0, pile_size: 1 };
        let (findings, omitted) = world_of(&objects).0.findings(thresholds, 0);
        assert_eq!((findings.len(), omitted), (MAX_FINDINGS, 7));
    }
}
