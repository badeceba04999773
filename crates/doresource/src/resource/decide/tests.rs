//! Seeded sequences of edits, faults and accidents, against a model of a cloud with two accounts.
//! The model keeps its own books of who made or adopted what, and checks each step against them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use reconcile_core::external::Attempt;

use super::*;
use crate::resource::record::{Applied, Intent, managed};

#[derive(Clone)]
struct Thing {
    account: u8,
    /// Changing it takes a replacement.
    key: u8,
}

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent settings")]
struct Spec {
    policy: Policy,
    orphan: bool,
    unprotected: bool,
    approval: Option<String>,
    name: Option<String>,
    account: u8,
    key: u8,
    has_usage: bool,
    has_unmoved: bool,
}

#[derive(Default)]
struct Object {
    spec: Spec,
    deleting: bool,
    record: Record,
    recorded_account: u8,
    /// The model's books: what it made or adopted, and has not been allowed to let go of.
    held: BTreeSet<String>,
    /// What may be deleted, as it has been replaced with consent.
    condemned: BTreeSet<String>,
    /// An approval that no replacement has used.
    approved: bool,
}

struct World {
    rng: Rng,
    cloud: BTreeMap<String, Thing>,
    objects: [Object; 3],
    serial: usize,
    taken: BTreeSet<String>,
}

fn applied(key: u8) -> Option<Applied> {
    Applied { fingerprint: key.to_string(), unknown: Vec::new() }.into()
}

impl World {
    fn disturb(&mut self, at: usize) {
        // An id has no owner until its create is recorded, and nobody knows it before that.
        let intents = self.objects.iter().filter_map(|it| it.record.intent.as_ref());
        let unknown: Vec<_> = intents.map(|it| it.resource.id().to_owned()).collect();
        let known: Vec<_> = self.cloud.keys().filter(|id| !unknown.contains(id)).cloned().collect();
        let (rng, object) = (&mut self.rng, &mut self.objects[at]);
        let (spec, any_id) = (&mut object.spec, rng.choice(known));
        self.serial += 1;
        match rng.u8(..16) {
            0 | 1 => spec.key = rng.u8(..2),
            2 => spec.orphan = rng.u8(..3) == 0,
            3 => spec.unprotected = rng.bool(),
            4 => (spec.approval, object.approved) = (Some(self.serial.to_string()), true),
            5 => (spec.approval, object.approved) = (None, false),
            6 => spec.account = rng.u8(..2),
            // A copied manifest, a stranger's resource, a typo, or `kubectl replace`.
            7 | 8 => spec.name = [any_id, Some("typo".into()), None][rng.usize(..3)].clone(),
            9 => (spec.has_usage, spec.has_unmoved) = (rng.bool(), rng.bool()),
            10 => _ = any_id.map(|id| self.cloud.remove(&id)),
            11 => {
                let mut allow = || rng.u8(..3) > 0;
                spec.policy =
                    Policy { observe: allow(), create: allow(), update: allow(), delete: allow() };
            }
            12 => {
                spec.policy =
                    Policy { observe: true, create: rng.bool(), update: false, delete: false }
            }
            13 => spec.policy = Policy::default(),
            14 => object.deleting = !spec.has_usage,
            _ => {
                _ = self
                    .cloud
                    .insert(format!("theirs-{}", self.serial), Thing { account: 0, key: 0 });
            }
        }
    }

    fn pass(&mut self, at: usize) {
        let (spec, mut seen) = (self.objects[at].spec.clone(), Observed::default());
        let wanted = Wanted {
            policy: spec.policy,
            orphan: spec.orphan,
            protect: !spec.unprotected,
            generation: 1,
            approval: spec.approval.as_deref(),
            external_name: spec.name.as_deref(),
        };
        seen.due = self.rng.bool();
        seen.usages = Vec::from_iter(spec.has_usage.then(String::new));
        seen.unmoved = Vec::from_iter(spec.has_unmoved.then(String::new));
        let mut refused = false;
        for _ in 0..16 {
            // A crash, or a call that fails and changes nothing.
            if self.rng.u8(..12) == 0 {
                return;
            }
            let object = &self.objects[at];
            if object.deleting {
                return self.tear_down(at, &wanted);
            }
            let current = object.record.current.as_ref();
            seen.rebound = (object.recorded_account != spec.account).then(String::new);
            seen.outdated = !refused && current.is_some_and(|it| it.applied != applied(spec.key));
            let step = next(&wanted, &object.record, &seen);
            self.taken.insert(
                format!("{step:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
            );
            match step {
                Step::Hold(_) | Step::WaitFor(_) | Step::Rest | Step::Absent => return,
                Step::Import if seen.owner.is_some() => return,
                Step::Recover if self.rng.bool() => return,
                Step::Refuse(_) => refused = true,
                step => self.take(at, &step, &mut seen),
            }
        }
        panic!("a pass did not end");
    }

    #[expect(clippy::too_many_lines, reason = "one arm for each step")]
    fn take(&mut self, at: usize, step: &Step, seen: &mut Observed) {
        let object = &self.objects[at];
        let (spec, id) =
            (object.spec.clone(), object.record.current.as_ref().map(|it| it.id().to_owned()));
        let visible =
            |id: &String| self.cloud.get(id).filter(|it| it.account == spec.account).cloned();
        let (thing, named) = (id.as_ref().and_then(visible), spec.name.as_ref().and_then(visible));
        let (id, owner) = (id.clone().unwrap_or_default(), self.other_owner(at, id.as_deref()));
        let object = &mut self.objects[at];
        let edit = |record: &mut Record, change: &dyn Fn(&mut Resource)| {
            change(record.current.as_mut().unwrap());
        };
        match step {
            Step::Recover => self.answer(at),
            Step::Import if named.is_none() && !id.is_empty() => seen.owner = Some(String::new()),
            Step::Import if named.is_none() => {
                (object.record.gone, seen.due) = (spec.name.clone(), false);
            }
            Step::Import => {
                assert!(id.is_empty() || object.approved, "let go of {id} unasked");
                let mut found = Resource {
                    ownership: Ownership::Observed,
                    approval: spec.approval,
                    ..Resource::default()
                };
                found.state.id = spec.name.unwrap();
                object.held.remove(&id);
                (object.record.current, object.approved, seen.reading) = (Some(found), false, None);
                object.recorded_account = spec.account;
            }
            Step::Claim(_) if owner.is_some() => seen.owner = owner,
            Step::Claim(ownership) => {
                edit(&mut object.record, &|it| it.ownership = *ownership);
                object
                    .held
                    .extend((*ownership == Ownership::Owned && thing.is_some()).then_some(id));
            }
            Step::Disown(ownership) => {
                edit(&mut object.record, &|it| it.ownership = *ownership);
                object.held.remove(&id);
            }
            Step::Rebind => {
                if thing.is_none() && !object.record.is_empty() {
                    // The person says that it is the same account, and so answers for the resource.
                    assert!(object.approved, "believed credentials that do not show {id}");
                    object.held.clear();
                }
                object.recorded_account = spec.account;
            }
            Step::Read => {
                seen.reading =
                    Some(if thing.is_some() { Reading::Present } else { Reading::Absent });
                seen.due = false;
            }
            Step::Compare => match thing {
                None => seen.reading = Some(Reading::Absent),
                Some(thing) if thing.key == spec.key => {
                    edit(&mut object.record, &|it| {
                        (it.applied, it.ownership) = (applied(spec.key), Ownership::Owned);
                    });
                    object.held.insert(id);
                }
                Some(_) => seen.differences = Some(String::new()),
            },
            Step::Forget | Step::Unlink => {
                assert!(
                    !object.held.contains(&id)
                        || !self.cloud.contains_key(&id)
                        || !(spec.policy.create || spec.policy.delete),
                    "forgot {id}"
                );
                object.held.remove(&id);
                object.record.forget();
                seen.reading = None;
            }
            Step::StartOver | Step::OrphanRetired => {
                assert!(if *step == Step::StartOver {
                    spec.approval.is_some()
                } else {
                    spec.orphan
                });
                if *step == Step::StartOver {
                    object.record.retired.extend(object.record.current.take());
                    (object.recorded_account, seen.reading) = (spec.account, None);
                }
                for left in take_retired(&mut object.record) {
                    object.held.remove(left.id());
                }
            }
            Step::Update => {
                assert!(
                    spec.policy.update && owner.is_none(),
                    "changed {id}, which another manages"
                );
                match thing {
                    None => seen.reading = Some(Reading::Absent),
                    Some(thing) if thing.key == spec.key => {
                        edit(&mut object.record, &|it| {
                            (it.applied, it.ownership) = (applied(spec.key), Ownership::Owned);
                        });
                        object.held.insert(id);
                    }
                    Some(_) => {
                        let order = [Order::CreateFirst, Order::DeleteFirst][self.rng.usize(..2)];
                        seen.replacement = Some(Replacement { order, cause: String::new() });
                    }
                }
            }
            Step::Create | Step::DeleteCurrent => {
                if !id.is_empty() {
                    let is_adopted = object.held.contains(&id);
                    assert!(seen.replacement.take().is_some(), "{id} needs no replacement");
                    assert!(
                        object.approved
                            || (spec.unprotected
                                && (is_adopted
                                    || object.record.current.as_ref().unwrap().ownership
                                        == Ownership::Owned)),
                        "replaced {id} without consent"
                    );
                    object.condemned.insert(id.clone());
                }
                if *step == Step::Create { self.create(at) } else { self.delete_current(at) }
            }
            Step::DeleteRetired => {
                assert!(!spec.has_unmoved, "deleted what a referrer still uses");
                self.delete_retired(at);
            }
            other => panic!("{other:?}"),
        }
    }

    fn other_owner(&self, at: usize, id: Option<&str>) -> Option<String> {
        let has = |record: &Record| managed(record).any(|it| Some(it.id()) == id);
        (0..3)
            .find(|other| *other != at && has(&self.objects[*other].record))
            .map(|it| it.to_string())
    }

    fn create(&mut self, at: usize) {
        let object = &mut self.objects[at];
        let mut living =
            object.held.difference(&object.condemned).filter(|id| self.cloud.contains_key(*id));
        assert!(object.spec.policy.create);
        assert_eq!(living.next(), None, "created twice");
        self.serial += 1;
        let (id, spec) = (format!("made-{}", self.serial), &object.spec);
        let mut made = Resource {
            applied: applied(spec.key),
            approval: spec.approval.clone(),
            supersedes: spec.name.clone(),
            ..Resource::default()
        };
        made.state.id.clone_from(&id);
        if self.rng.u8(..4) > 0 {
            self.cloud.insert(id.clone(), Thing { account: spec.account, key: spec.key });
            object.held.insert(id);
        }
        object.record.intent = Some(Intent { entry: None, resource: made, failure: None });
    }

    /// The provider, its journal or a person says what became of a create.
    fn answer(&mut self, at: usize) {
        let object = &mut self.objects[at];
        let made = object.record.intent.clone().unwrap().resource;
        if self.cloud.contains_key(made.id()) {
            object.approved &= made.approval != object.spec.approval;
            object.record.settle(Attempt::<_, ()>::Done(made));
        } else {
            object.record.settle(Attempt::Refused(()));
            object.record.current.iter().for_each(|kept| _ = object.condemned.remove(kept.id()));
        }
    }

    fn tear_down(&mut self, at: usize, wanted: &Wanted<'_>) {
        let step = next_in_teardown(wanted, &self.objects[at].record);
        self.taken.insert(format!("Teardown {step:?}"));
        match step {
            Teardown::Recover => self.answer(at),
            Teardown::DeleteRetired => self.delete_retired(at),
            Teardown::DeleteCurrent => self.delete_current(at),
            Teardown::Release => {
                let object = std::mem::take(&mut self.objects[at]);
                let leaked = object.held.iter().find(|id| self.cloud.contains_key(*id));
                assert!(
                    leaked.is_none() || wanted.orphan || !wanted.policy.delete,
                    "leaked {leaked:?}"
                );
            }
        }
    }

    fn delete_current(&mut self, at: usize) {
        let current = self.objects[at].record.current.clone().unwrap();
        self.delete(at, current.id());
        self.objects[at].record.forget();
    }

    fn delete_retired(&mut self, at: usize) {
        for old in take_retired(&mut self.objects[at].record) {
            self.delete(at, old.id());
        }
    }

    fn delete(&mut self, at: usize, id: &str) {
        let object = &self.objects[at];
        if self.cloud.get(id).is_none_or(|thing| thing.account != object.recorded_account) {
            return;
        }
        let (spec, condemned) = (&object.spec, object.condemned.contains(id));
        assert!(condemned || object.held.contains(id), "deleted {id} without proof");
        assert!(condemned || object.deleting, "deleted {id} without consent");
        assert!(spec.policy.delete && !spec.orphan, "deleted {id} against its policy");
        assert!(object.deleting || !spec.has_usage, "deleted {id} while it was in use");
        let mut others = self.objects.iter().enumerate().filter(|(other, _)| *other != at);
        assert!(others.all(|(_, other)| !other.held.contains(id)), "deleted another's {id}");
        self.cloud.remove(id);
    }
}

#[test]
fn nothing_is_deleted_without_proof_and_consent_and_nothing_is_created_twice() {
    let mut taken = BTreeSet::new();
    for seed in 0..500 {
        println!("seed {seed}");
        let (rng, cloud, objects) = (Rng::with_seed(seed), BTreeMap::new(), Default::default());
        let mut world = World { rng, cloud, objects, serial: 0, taken };
        for _ in 0..150 {
            let at = world.rng.usize(..3);
            if world.rng.bool() { world.disturb(at) } else { world.pass(at) }
        }
        taken = world.taken;
    }
    // Every step but `ReplaceParts`, and the four of a teardown.
    assert_eq!(taken.len(), 24, "{taken:?}");
}

#[test]
fn parts_are_lost_only_as_a_resource_that_is_deleted_first_would_be() {
    let mut record = Record::default();
    record.current = Some(Resource { applied: applied(0), ..Resource::default() });
    let step = |wanted: Wanted<'_>, referrers: &[&str]| {
        let seen = Observed {
            outdated: true,
            replacement: Some(Replacement { order: Order::Parts, cause: "db".into() }),
            referrers: referrers.iter().map(ToString::to_string).collect(),
            ..Observed::default()
        };
        next(&wanted, &record, &seen)
    };
    let (free, approved) = (Wanted::default(), Wanted { approval: Some("0"), ..Wanted::default() });
    assert_eq!(
        [step(free, &[]), step(approved, &["app"])],
        [Step::ReplaceParts, Step::ReplaceParts]
    );
    let (protected, orphan) =
        (Wanted { protect: true, ..free }, Wanted { orphan: true, ..approved });
    for refused in [step(protected, &[]), step(orphan, &[]), step(free, &["app"])] {
        assert!(matches!(refused, Step::Refuse(_)), "{refused:?}");
    }
}

#[test]
fn without_update_a_difference_is_reported_and_adopts_nothing() {
    let policy = Policy { update: false, ..Policy::default() };
    let wanted = Wanted { policy, external_name: Some(""), ..Wanted::default() };
    let step = |wanted: Wanted<'_>, ownership, applied, differences: Option<&str>| {
        let mut record = Record::default();
        record.current = Some(Resource { applied, ownership, ..Resource::default() });
        let differences = differences.map(Into::into);
        next(&wanted, &record, &Observed { outdated: true, differences, ..Observed::default() })
    };
    assert_eq!(step(wanted, Ownership::Observed, None, None), Step::Claim(Ownership::Adopting));
    assert_eq!(step(wanted, Ownership::Adopting, None, None), Step::Compare);
    let unlike = step(wanted, Ownership::Adopting, None, Some("zone"));
    for held in [unlike, step(wanted, Ownership::Owned, applied(0), None)] {
        assert!(matches!(held, Step::Hold(cause) if cause.reason == Reason::UpdateNotAllowed));
    }
    let observer = Wanted { policy: Policy { create: false, delete: false, ..policy }, ..wanted };
    assert_eq!(step(observer, Ownership::Observed, None, None), Step::Rest);
}

#[test]
fn what_an_accident_leaves_unclear_waits_for_an_approval() {
    let (plain, approved) =
        (Wanted::default(), Wanted { approval: Some("1"), ..Wanted::default() });
    let mut record = Record::default();
    record.current = Some(Resource::default());
    let allowed = |wanted: &Wanted<'_>| {
        [
            may_displace(wanted, &Resource::default()).is_ok(),
            may_give_up(wanted, "id", "the runner").is_ok(),
            may_delete_unasked(wanted, &record).is_ok(),
        ]
    };
    assert_eq!([allowed(&plain), allowed(&approved)], [[false; 3], [true; 3]]);
    assert!(may_delete_unasked(&Wanted { orphan: true, ..plain }, &record).is_ok());
    let used = Resource { approval: Some("1".into()), ..Resource::default() };
    assert!(may_displace(&approved, &used).is_err());
}
