//! The choice of an instance's revision.

use std::collections::BTreeMap;

use graph_compiler::{DefinitionSpec, Rollout, Strategy};
use reconcile_core::object::Object;
use serde::Deserialize;

use super::{ROLLED_OUT, Stage};
use crate::{
    api::{DefinitionStatus, RevisionView},
    compiler::parse,
    names::{annotation, label, manager},
    sources::{newest_revision, revision_number},
};

/// What a definition says about its instances' revisions.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The definition's `spec.rollout`.
    pub rollout: Option<Rollout>,
    /// The number of the newest revision.
    pub newest: i64,
    /// The hash of each revision that is kept.
    kept: BTreeMap<i64, String>,
    /// Whether the spec is refused, or has yet to become the newest revision. Its rollout may then
    /// be meant for another revision altogether, and must not let anything move.
    is_unaccepted: bool,
    /// What a new instance starts on.
    first: i64,
}

/// What an instance shows of its revision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub(super) pin: Option<String>,
    pub(super) admitted: Option<String>,
    /// The hash that it last recorded. Numbers do not survive a restore, or a recreated definition.
    pub(super) hash: Option<String>,
    /// `status.targetGraphRevision`.
    pub target: Option<i64>,
    /// `status.graphRevision`.
    pub applied: Option<i64>,
}

#[derive(Default, Deserialize)]
struct WithRollout {
    rollout: Option<Rollout>,
}

impl Marks {
    /// Reads them from an instance.
    pub fn of(instance: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct View {
            graph_revision: Option<i64>,
            target_graph_revision: Option<i64>,
        }
        let View { graph_revision, target_graph_revision } = instance.status().unwrap_or_default();
        let text = |key| instance.annotation(key).map(|value| value.trim().to_owned());
        let admitted = text(annotation::ADMITTED);
        // An older export, applied on top, brings an older hash. An admission brings the next one.
        let is_fresh = |hash: &String| {
            target_graph_revision.is_none_or(|target| {
                instance.is_annotated_by(manager::INVENTORY, annotation::REVISION_HASH)
                    || admitted == Some(format!("{target}/{hash}"))
            })
        };
        Self {
            pin: text(annotation::PIN),
            hash: text(annotation::REVISION_HASH).filter(|it| !it.is_empty()).filter(is_fresh),
            admitted,
            target: target_graph_revision,
            applied: graph_revision,
        }
    }

    /// As they are once it is the instance's turn.
    pub fn admitted_by(self, policy: &Policy) -> Self {
        Self { admitted: Some(policy.ticket()), ..self }
    }
}

impl Policy {
    /// `revisions` are the definition's, newest first. `None` if the newest is not among them.
    pub fn of(definition: &Object, revisions: &[Object]) -> Option<Self> {
        let newest = newest_revision(definition, revisions)?;
        let rollout = definition.spec::<WithRollout>().unwrap_or_default().rollout;
        let earlier = RevisionView::<WithRollout>::of(newest).snapshot.spec.rollout;
        let hash = |holder| parse::<DefinitionSpec>(holder).ok().map(|spec| spec.hash());
        let entry = |revision: &Object| {
            let labelled = revision.label(label::REVISION_HASH).map(str::to_owned);
            (revision_number(revision), labelled.unwrap_or_default())
        };
        let mut policy = Self {
            is_unaccepted: (rollout.is_some() || earlier.is_some())
                && (hash(definition) != hash(newest)
                    || rollout.as_ref().is_some_and(|it| !it.is_valid())),
            rollout,
            newest: revision_number(newest),
            kept: revisions.iter().filter(|it| !it.is_terminating()).map(entry).collect(),
            first: revision_number(newest),
        };
        let proven = DefinitionStatus::stored(definition).last_rolled_out_revision;
        if let Some(proven) = proven.filter(|it| {
            policy.kept.contains_key(it) && policy.is_in_doubt(definition, earlier.as_ref())
        }) {
            policy.first = proven;
        }
        Some(policy)
    }

    /// Whether the newest revision should be kept from new instances too. `earlier` is the
    /// rollout that it came with.
    fn is_in_doubt(&self, definition: &Object, earlier: Option<&Rollout>) -> bool {
        let status = DefinitionStatus::stored(definition).rollout;
        let is_unproven = status
            .is_some_and(|it| it.revision == self.newest && it.ready == 0 && it.instances > 0);
        let was_progressive = earlier.is_some_and(|it| it.strategy == Strategy::Progressive);
        let stage = definition.find_condition(ROLLED_OUT).map(|it| it.reason);
        self.is_paused()
            || (self.is_unaccepted && was_progressive)
            || (self.strategy() == Strategy::Progressive
                && (is_unproven || stage == Some(Stage::Halted.as_str())))
    }

    pub fn strategy(&self) -> Strategy {
        self.rollout.as_ref().map(|rollout| rollout.strategy).unwrap_or_default()
    }

    pub fn is_paused(&self) -> bool {
        self.rollout.as_ref().is_some_and(Rollout::is_paused)
    }

    /// Whether instances keep their revisions when a newer one arrives.
    pub fn holds_instances(&self) -> bool {
        self.strategy() != Strategy::Latest || self.is_paused() || self.is_unaccepted
    }

    /// The hash for an instance to record, if its revision must survive a restore.
    pub fn hash_to_record(&self, number: i64, marks: &Marks) -> Option<&str> {
        let hash = self.kept.get(&number).filter(|hash| !hash.is_empty())?;
        let is_kept = self.is_unaccepted && marks.hash.is_some();
        (self.rollout.is_some() || marks.pin.is_some() || is_kept).then_some(hash)
    }

    /// The value of the annotation that admits an instance to the newest revision.
    pub fn ticket(&self) -> String {
        format!("{}/{}", self.newest, self.kept.get(&self.newest).map_or("", String::as_str))
    }

    /// Whether the two make the same choice for every instance that has made one.
    pub fn is_alike(&self, other: &Self) -> bool {
        *self == Self { first: self.first, ..other.clone() }
    }

    /// The revision that an instance should run.
    ///
    /// # Errors
    /// If that does not exist. There is no fallback, which would change its children unasked.
    pub fn choose(&self, marks: &Marks) -> Result<i64, String> {
        let unknown = |what: String| {
            let kept: Vec<String> = self.kept.keys().map(i64::to_string).collect();
            format!("{what}. Set {} to latest, or to one of: {}", annotation::PIN, kept.join(", "))
        };
        let fits = |number: &i64| {
            self.kept
                .get(number)
                .is_some_and(|kept| marks.hash.as_ref().is_none_or(|hash| hash == kept))
        };
        match marks.pin.as_deref() {
            None | Some("") => {}
            Some("latest") => return Ok(self.newest),
            Some(pin) => {
                let Some(number) = pin.parse().ok().filter(|it| self.kept.contains_key(it)) else {
                    let shown: String = pin.chars().take(40).collect();
                    return Err(unknown(format!(
                        "it is pinned to revision {shown:?}, which does not exist"
                    )));
                };
                // A recreated definition gives the number to another revision.
                if marks.target.is_none_or(|target| target == number) && !fits(&number) {
                    return Err(format!(
                        "it is pinned to revision {number}, which is no longer the one that it ran. Restore \
                         that, or remove the annotation {} to run this one",
                        annotation::REVISION_HASH
                    ));
                }
                return Ok(number);
            }
        }
        if !self.holds_instances()
            || (self.strategy() == Strategy::Progressive && marks.admitted == Some(self.ticket()))
        {
            return Ok(self.newest);
        }
        match (marks.target, &marks.hash) {
            (None, None) => Ok(self.first),
            (Some(target), _) if fits(&target) => Ok(target),
            (Some(target), None) => Err(unknown(format!("its revision {target} no longer exists"))),
            (_, Some(hash)) => (self.kept.keys().rev().copied().find(fits)).ok_or_else(|| {
                unknown(format!("its revision, with the hash {hash:.16}, no longer exists"))
            }),
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// With revisions 1 to 3, whose hashes are `h1` to `h3`.
    pub fn policy(rollout: Value) -> Policy {
        Policy {
            rollout: serde_json::from_value(rollout).unwrap(),
            newest: 3,
            kept: (1..=3).map(|number| (number, format!("h{number}"))).collect(),
            is_unaccepted: false,
            first: 3,
        }
    }

    fn on(target: i64) -> Marks {
        Marks { target: Some(target), ..Marks::default() }
    }

    #[test]
    fn a_pin_wins_under_any_strategy_and_an_unknown_one_has_no_fallback() {
        for policy in [json!(null), json!({"strategy": "Manual"})].map(policy) {
            let pinned = |pin: &str| policy.choose(&Marks { pin: Some(pin.into()), ..on(2) });
            assert_eq!([pinned("1"), pinned("latest")], [Ok(1), Ok(3)]);
            assert!(pinned("9").unwrap_err().contains(r#""9", which does not exist"#));
            assert!(pinned("lastest").unwrap_err().ends_with("1, 2, 3"));
        }
    }

    #[test]
    fn a_pin_does_not_follow_its_number_to_another_revision() {
        let pinned = |target, hash: &str| {
            let (pin, hash) = (Some("1".into()), Some(hash.into()));
            policy(json!(null)).choose(&Marks { pin, hash, target, ..on(0) })
        };
        assert_eq!(
            [pinned(Some(1), "h1"), pinned(None, "h1"), pinned(Some(2), "h2")],
            [Ok(1), Ok(1), Ok(1)]
        );
        for target in [Some(1), None] {
            assert!(pinned(target, "gone").unwrap_err().contains("no longer the one that it ran"));
        }
    }

    #[test]
    fn only_a_ticket_for_the_newest_revision_admits() {
        let policy = policy(json!({"strategy": "Progressive"}));
        let with = |ticket: &str| policy.choose(&Marks { admitted: Some(ticket.into()), ..on(1) });
        assert_eq!([with("3/h3"), with("2/h2"), with("3/other")], [Ok(3), Ok(1), Ok(1)]);
    }

    #[test]
    fn the_hash_finds_a_revision_whose_number_is_lost_or_reused() {
        let policy = policy(json!({"strategy": "Manual"}));
        let with =
            |target, hash: &str| policy.choose(&Marks { target, hash: Some(hash.into()), ..on(0) });
        assert_eq!(
            [with(None, "h2"), with(Some(7), "h1"), with(Some(3), "h1")],
            [Ok(2), Ok(1), Ok(1)]
        );
        assert!(with(Some(1), "gone").is_err());
        assert_eq!(policy.choose(&Marks::default()), Ok(3));
    }

    #[test]
    fn dropping_the_strategy_with_an_edit_moves_nothing_to_the_revision_before_it() {
        let spec = |kind: &str, rollout: Value| json!({"schema": {"apiVersion": "v1", "kind": kind}, "rollout": rollout});
        let revision = |number: i64| {
            let snapshot = json!({"spec": spec("Bad", json!({"strategy": "Progressive"}))});
            Object::new(
                json!({"kind": "GraphRevision", "spec": {"revision": number, "snapshot": snapshot}}),
            )
        };
        let choice = |kind, rollout| {
            let definition = Object::new(json!({"spec": spec(kind, rollout)}));
            Policy::of(&definition, &[revision(2), revision(1)]).unwrap().choose(&on(1))
        };
        assert_eq!([choice("Mended", json!(null)), choice("Bad", json!(null))], [Ok(1), Ok(2)]);
        assert_eq!(choice("Bad", json!({"maxUnavailable": 1})), Ok(1), "that rollout is refused");
    }
}
