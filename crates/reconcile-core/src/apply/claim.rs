//! Whether an existing object may be written as a member of a set. No I/O.

use serde_json::Value;

use super::{Apply, Error};
use crate::{
    managed,
    object::Object,
    prune::{
        ADOPT_ANNOTATION, ADOPTED_ANNOTATION, ApplySet, Inventory, PART_OF_LABEL, Parent,
        RELEASED_ANNOTATION, is_set,
    },
};

const ADOPT: &str = "To adopt it, annotate it with fixpoint.dev/adopt=true; or use another name";

/// The ground on which an existing object may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// We applied it as a member.
    Member,
    /// It was a member, and has been restored or released, or has lost its label.
    Rejoin,
    /// It is not ours to delete.
    Adopt,
}

/// What is known of the parent of the other set that an object is in.
pub(super) enum Rival {
    /// The object does not say who it is, or the server could not be asked.
    Unknown,
    Gone,
    Present(Object),
}

impl Apply<'_> {
    /// The set that `live` is in, if that is not `set`.
    pub(super) fn other_set<'o>(set: &ApplySet, live: &'o Object) -> Option<&'o str> {
        live.label(PART_OF_LABEL).filter(|id| *id != set.id())
    }

    /// The parent that `live` names, if it is indeed that of the set `id`.
    pub(super) fn parent_of(set: &ApplySet, live: &Object, id: &str) -> Option<Parent> {
        let named = set.parent_named_by(live)?;
        // A label holds only the start of a long name, and a restore keeps the name.
        let key = crate::object::Key::new(named.key.namespace(), set.parent().key.name());
        let namesake = Parent { key, ..named.clone() };
        [named, namesake].into_iter().find(|parent| parent.set_id() == id)
    }

    pub(super) fn claim(
        &self,
        set: &ApplySet,
        live: &Object,
        rival: &Rival,
    ) -> Result<Claim, Error> {
        let conflict = |holder: String, remedy: &str| Error::Conflict {
            subject: live.to_string(),
            holder,
            remedy: remedy.to_owned(),
        };
        if live.uid() == set.parent().uid {
            let holder = "it is the parent itself, which cannot be its own child".to_owned();
            return Err(conflict(holder, "Use another name"));
        }
        if set.has_member(live) {
            return Ok(Claim::Member);
        }
        if let Some(id) = Self::other_set(set, live) {
            let claim = self.claim_from_other_set(set, live, id, rival)?;
            return self.foreign_controller(set, live).map_or(Ok(claim), Err);
        }
        if let Some(refusal) = self.foreign_controller(set, live) {
            return Err(refusal);
        }
        if let Some(claim) = self.earlier_membership(set, live) {
            return Ok(claim);
        }
        self.claim_from_stranger(set, live)
    }

    fn claim_from_stranger(&self, set: &ApplySet, live: &Object) -> Result<Claim, Error> {
        if is_set(&self.manifest, ADOPT_ANNOTATION) || is_set(live, ADOPT_ANNOTATION) {
            return Ok(Claim::Adopt);
        }
        let (origin, parent) = (origin(live), set.parent());
        Err(Error::Conflict {
            subject: live.to_string(),
            holder: format!("it already exists, {origin}, and is not a child of {parent}"),
            remedy: ADOPT.to_owned(),
        })
    }

    fn claim_from_other_set(
        &self,
        set: &ApplySet,
        live: &Object,
        id: &str,
        rival: &Rival,
    ) -> Result<Claim, Error> {
        let (ours, theirs) = (set.parent(), Self::parent_of(set, live, id));
        let home = ours.key.namespace().filter(|home| live.namespace() == Some(home));
        let restored_here = home.filter(|_| {
            theirs.as_ref().is_some_and(|p| p.kind == ours.kind && p.key.name() == ours.key.name())
        });
        let was_applied =
            managed::owns_label(managed::applied_by(live, &self.applier.manager), PART_OF_LABEL);
        match (rival, restored_here) {
            (Rival::Gone, Some(_)) => return Ok(Claim::Rejoin),
            (Rival::Present(parent), Some(home)) if Inventory::rules_out(parent, home) => {
                return Ok(Claim::Rejoin);
            }
            (Rival::Gone, None) if was_applied => return Ok(Claim::Adopt),
            // It has only copies of a member's labels.
            (Rival::Gone | Rival::Present(_), _) if !was_applied => {
                return self.claim_from_stranger(set, live);
            }
            _ => {}
        }
        let by_hand = format!(
            "remove its label {PART_OF_LABEL}, and annotate it with {ADOPT_ANNOTATION}=true"
        );
        let holder = match (theirs, set.parent_named_by(live)) {
            (Some(parent), _) => format!("that of {parent}. Remove it there, or use another name"),
            (None, Some(parent)) => format!(
                "that of {parent}, whose name may be cut. Remove it there; or if that is gone, {by_hand}"
            ),
            (None, None) => format!("{}. Use another name; or {by_hand}", origin(live)),
        };
        Err(Error::ForeignSet { subject: live.to_string(), owner: id.to_owned(), holder })
    }

    /// What shows that an object which is in no other set has been a member of this one.
    fn earlier_membership(&self, set: &ApplySet, live: &Object) -> Option<Claim> {
        let named = set.parent_named_by(live);
        let names_us = named.as_ref().is_some_and(|parent| parent.uid == set.parent().uid);
        if live.label(PART_OF_LABEL).is_some() {
            // A restore gives the parent a new UID. With the present one, the labels were copied.
            return (named.is_some() && !names_us).then_some(Claim::Rejoin);
        }
        let applied = !managed::applied_by(live, &self.applier.manager).is_null();
        let released = live.annotation(RELEASED_ANNOTATION);
        let has_receipt =
            self.receipts.is_some_and(|all| all.mention(self.objects.kind(), &live.key()));
        let lost_its_label = applied && has_receipt && released.is_none();
        if self.owner.is_some_and(|owner| live.is_controlled_by(owner))
            || (self.recorded_uid == Some(live.uid()) && released.is_none())
            || (applied && (names_us || released == Some(set.id())))
            || (lost_its_label && set.has_annotated(live))
            || managed::is_managed_by_any(live, &self.applier.predecessors)
        {
            Some(Claim::Rejoin)
        } else {
            // Too little is left to show that we created it.
            (lost_its_label || released == Some(set.id())).then_some(Claim::Adopt)
        }
    }

    /// The refusal, if `live` has a controller other than its parent or one that we would give it.
    /// Names are compared, since a restore changes UIDs.
    fn foreign_controller(&self, set: &ApplySet, live: &Object) -> Option<Error> {
        let controller = live.controller()?;
        let mut given =
            self.manifest["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let text = |field: &str| controller[field].as_str().unwrap_or_default();
        let expected =
            controller["uid"] == *set.parent().uid || given.any(|own| same_owner(own, controller));
        (!expected).then(|| Error::Conflict {
            subject: live.to_string(),
            holder: format!("it is controlled by {} {}", text("kind"), text("name")),
            remedy: "Use another name, or have that owner let go of it".to_owned(),
        })
    }
}

pub(super) fn same_owner(a: &Value, b: &Value) -> bool {
    a["kind"] == b["kind"] && a["name"] == b["name"]
}

/// Whether the request must mark the object as adopted.
pub(super) fn is_adopted(claim: Claim, live: &Object) -> bool {
    claim == Claim::Adopt || is_set(live, ADOPTED_ANNOTATION)
}

/// Who made an object, as far as it shows.
fn origin(live: &Object) -> String {
    if let Some(release) = live.annotation("meta.helm.sh/release-name") {
        return format!("made by Helm release {release}");
    }
    managed::earliest_manager(live).map_or_else(
        || "made by someone else".to_owned(),
        |manager| format!("written by field manager {manager}"),
    )
}
