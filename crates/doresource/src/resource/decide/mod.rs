//! The next step for one resource: a pure function of what is wanted, recorded and observed.
//!
//! Every rule about what may be created, forgotten or deleted is here.

use reconcile_core::external::{self, Facts, Identified, Policy};

use super::record::{Ownership, Record, Resource};
use crate::{
    api::{
        PendingReplacement,
        names::{APPROVE_REPLACEMENT, EXTERNAL_NAME, NOT_MANAGED_BY},
    },
    reason::{Cause, Reason},
};

#[cfg(test)]
mod tests;

/// What the spec and annotations ask for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    pub policy: Policy,
    pub orphan: bool,
    pub protect: bool,
    pub generation: i64,
    /// The approval that stands for this generation.
    pub approval: Option<&'a str>,
    pub external_name: Option<&'a str>,
}

/// What the pass has found out so far.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Whether it is time for a read.
    pub due: bool,
    /// Whether the inputs differ from those applied.
    pub outdated: bool,
    /// The change of credentials since the resource was last seen, in words.
    pub rebound: Option<String>,
    /// What the profile now names another of, such as `region`.
    pub moved: Option<String>,
    pub reading: Option<Reading>,
    pub replacement: Option<Replacement>,
    /// The same, as a status would show it.
    pub pending: Option<PendingReplacement>,
    /// The properties in which a comparison found the resource unlike the spec.
    pub differences: Option<String>,
    /// Another object that manages the resource.
    pub owner: Option<String>,
    /// The `DoUsages` of this object.
    pub usages: Vec<String>,
    /// The objects with a resource that refer to this one.
    pub referrers: Vec<String>,
    /// Those of them that may still use a resource that has been replaced.
    pub unmoved: Vec<String>,
}

/// What a read said of the current resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Present,
    Absent,
    Unreadable,
}

/// What the provider says that an update would take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub order: Order,
    /// The properties that force it, or the parts that would be lost.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    CreateFirst,
    DeleteFirst,
    /// A component stays, and the engine replaces or deletes parts of it.
    Parts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Find out what became of the recorded create.
    Recover,
    /// Look under the external name, and record what is there as observed.
    Import,
    /// Record this ownership, unless another object manages the resource.
    Claim(Ownership),
    /// Record this ownership, which lets another object manage the resource.
    Disown(Ownership),
    /// Record the present credentials.
    Rebind,
    Read,
    /// Find out, without an update, whether the resource is as the spec asks.
    Compare,
    /// Record that the resource does not exist.
    Forget,
    /// Drop from the record a resource that was never ours.
    Unlink,
    /// Leave all recorded resources where they are, and go on under the present credentials.
    StartOver,
    /// Create the resource, or the successor of the current one.
    Create,
    Update,
    /// Update a component at the cost of some of its parts.
    ReplaceParts,
    DeleteCurrent,
    DeleteRetired,
    OrphanRetired,
    /// Report that the update cannot be made, and go on with the rest.
    Refuse(Cause),
    /// Do nothing more until a person answers.
    Hold(Cause),
    /// Keep the replaced resources until these are gone or have moved.
    WaitFor(Vec<String>),
    /// Nothing: it exists.
    Rest,
    /// Nothing: it does not exist, and may not be created.
    Absent,
}

/// The next step for an object whose deletion is confirmed, and that nothing uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Teardown {
    Recover,
    DeleteRetired,
    DeleteCurrent,
    /// Empty the record, and let the object go.
    Release,
}

/// Whether a policy allows more than reading.
pub fn manages(policy: Policy) -> bool {
    policy.create || policy.update || policy.delete
}

impl Wanted<'_> {
    /// An approval works once.
    fn approves(&self, resource: &Resource) -> bool {
        self.approval.is_some() && self.approval != resource.approval.as_deref()
    }

    fn how_to_approve(&self) -> String {
        let generation = self.generation;
        match self.approval {
            Some(_) => format!(
                "the approval has been used; give the annotation {APPROVE_REPLACEMENT} a new value, such as {generation}.2"
            ),
            None => format!(
                "set the annotation {APPROVE_REPLACEMENT} to the object's generation ({generation})"
            ),
        }
    }
}

pub fn next(wanted: &Wanted<'_>, record: &Record, seen: &Observed) -> Step {
    if record.intent.is_some() {
        return Step::Recover;
    }
    let Some(current) = &record.current else { return without_resource(wanted, record, seen) };
    let policy = wanted.policy;
    let settled = || {
        // Replaced resources must be deleted through the credentials that they were made with.
        let may_move = seen.rebound.is_none() || record.retired.is_empty();
        identify(wanted, record, current)
            .filter(|_| may_move)
            .or_else(|| seen.rebound.as_ref().map(|change| follow(wanted, current, seen, change)))
            .or_else(|| (seen.reading == Some(Reading::Absent)).then_some(Step::Forget))
            .or_else(|| claim(wanted, current, seen))
    };
    if let Some(step) = settled() {
        step
    } else if current.unverified && policy.observe {
        Step::Read
    } else if seen.outdated && policy.update {
        seen.replacement.as_ref().map_or(Step::Update, |it| replace(wanted, current, seen, it))
    } else if current.is_unproven() && manages(policy) && !policy.update {
        seen.differences.as_ref().map_or(Step::Compare, |differences| {
            not_applied(&format!("the existing resource differs from the spec in {differences}"))
        })
    } else {
        match retire(wanted, record, current, seen) {
            None | Some(Step::WaitFor(_)) if seen.due && policy.observe => Step::Read,
            None if seen.outdated && manages(policy) => not_applied("a change is not applied"),
            step => step.unwrap_or(Step::Rest),
        }
    }
}

fn not_applied(what: &str) -> Step {
    let message = format!("{what}, and spec.managementPolicies does not allow Update");
    Step::Hold(Reason::UpdateNotAllowed.because(message))
}

/// Whether the only record of an earlier object's resource may be replaced.
pub fn may_displace(wanted: &Wanted<'_>, earlier: &Resource) -> Result<(), Cause> {
    if earlier.ownership != Ownership::Owned || wanted.approves(earlier) {
        return Ok(());
    }
    Err(Reason::EarlierResourceExists.because(format!(
        "an earlier object of this name lost its finalizer, and left {}. To take that back, keep its type and set the annotation {EXTERNAL_NAME} to its id. To leave it unmanaged, {}",
        earlier.public_id().unwrap_or("a resource"),
        wanted.how_to_approve()
    )))
}

/// Whether a restored object with no record may take its resource for gone. Nothing shows that
/// its present credentials are those that made the resource.
pub fn may_give_up(wanted: &Wanted<'_>, id: &str, identity: &str) -> Result<(), Cause> {
    if !wanted.policy.create || wanted.approval.is_some() {
        return Ok(());
    }
    Err(Reason::RestoredResourceMissing.because(format!(
        "the object once made a resource, but has no stored state, and {identity} does not show {id}. Restore its credentials or, to create another, {}",
        wanted.how_to_approve()
    )))
}

/// Whether a mirror whose typed object went unseen may act on its own policy, which may be stale.
pub fn may_delete_unasked(wanted: &Wanted<'_>, record: &Record) -> Result<(), Cause> {
    if wanted.approval.is_some() || next_in_teardown(wanted, record) == Teardown::Release {
        return Ok(());
    }
    Err(Reason::RemovalRequired.because(format!(
        "its typed object lost its finalizer and is gone, so its last deletionPolicy is not known. To keep the resource, set this object's spec.deletionPolicy to Orphan. To delete it, {}",
        wanted.how_to_approve()
    )))
}

pub fn next_in_teardown(wanted: &Wanted<'_>, record: &Record) -> Teardown {
    if wanted.orphan || !wanted.policy.delete {
        Teardown::Release
    } else if record.intent.is_some() {
        Teardown::Recover
    } else if !record.retired.is_empty() {
        Teardown::DeleteRetired
    } else if record.current.as_ref().is_some_and(|it| it.ownership == Ownership::Owned) {
        Teardown::DeleteCurrent
    } else {
        Teardown::Release
    }
}

fn without_resource(wanted: &Wanted<'_>, record: &Record, seen: &Observed) -> Step {
    if let Some(change) = &seen.rebound {
        let unseen = |old| start_over(wanted, old, change, "cannot vouch for");
        return record.retired.last().map_or(Step::Rebind, unseen);
    }
    let mut facts = Facts::default();
    (facts.policy, facts.known_as, facts.due) = (wanted.policy, wanted.external_name, seen.due);
    match record.next(&facts) {
        external::Step::Adopt => Step::Import,
        external::Step::Create => Step::Create,
        _ => Step::Absent,
    }
}

/// What to do if the external name does not stand for the recorded resource.
fn identify(wanted: &Wanted<'_>, record: &Record, current: &Resource) -> Option<Step> {
    let Some(name) = wanted.external_name else {
        return (current.is_foreign() && manages(wanted.policy)).then_some(Step::Unlink);
    };
    if current.answers_to(name) {
        return None;
    }
    if current.is_foreign() || !(wanted.policy.create || wanted.policy.delete) {
        return Some(Step::Unlink);
    }
    record.adoptable(Some(name))?;
    if wanted.approves(current) {
        return Some(Step::Import);
    }
    let (id, approve) = (current.public_id().unwrap_or_default(), wanted.how_to_approve());
    Some(Step::Hold(Reason::ExternalNameChanged.because(format!(
        "the object manages {id}, but the annotation {EXTERNAL_NAME} names {name}. Remove the annotation to keep {id}. To adopt {name} and leave {id} unmanaged, {approve}"
    ))))
}

/// New credentials are believed once they show the resource. What they cannot see may still exist.
fn follow(wanted: &Wanted<'_>, current: &Resource, seen: &Observed, change: &str) -> Step {
    match seen.reading {
        _ if current.is_foreign() => Step::Unlink,
        None if wanted.policy.observe => Step::Read,
        Some(Reading::Present) => match &seen.moved {
            // A provider may find it by its recorded region, or find a namesake.
            Some(what) if !wanted.approves(current) => Step::Hold(Reason::CredentialsChanged.because(format!(
                "{change}, and name another {what}. Change them back or, to manage {} through them, {}",
                current.public_id().unwrap_or("the resource"),
                wanted.how_to_approve()
            ))),
            _ => Step::Rebind,
        },
        Some(Reading::Absent) => start_over(wanted, current, change, "do not show"),
        _ if wanted.approves(current) => Step::Rebind,
        _ => Step::Hold(Reason::CredentialsChanged.because(format!(
            "{change}, and the resource cannot be read to check them. Change them back or, if they are for the same account, {}",
            wanted.how_to_approve()
        ))),
    }
}

fn start_over(wanted: &Wanted<'_>, resource: &Resource, change: &str, finding: &str) -> Step {
    if wanted.approves(resource) {
        return Step::StartOver;
    }
    Step::Hold(Reason::CredentialsChanged.because(format!(
        "{change}, and {finding} {}. Change them back or, to leave it unmanaged and create another, {}",
        resource.public_id().unwrap_or("the resource"),
        wanted.how_to_approve()
    )))
}

/// Keeps the ownership in line with the policy. One resource has one managing object.
fn claim(wanted: &Wanted<'_>, current: &Resource, seen: &Observed) -> Option<Step> {
    if !manages(wanted.policy) {
        let was_ours = !current.is_foreign() && !current.is_unproven();
        let ownership = if was_ours { Ownership::Released } else { Ownership::Observed };
        return current.ownership.is_exclusive().then_some(Step::Disown(ownership));
    }
    let must_match = current.is_foreign() && current.is_unproven();
    let ownership = if must_match { Ownership::Adopting } else { Ownership::Owned };
    match &seen.owner {
        Some(owner) => Some(Step::Hold(already_managed(current, owner))),
        None => (current.ownership != ownership).then_some(Step::Claim(ownership)),
    }
}

pub fn already_managed(resource: &Resource, owner: &str) -> Cause {
    Reason::AlreadyManaged.because(format!(
        "{} is managed by DoResource {owner}. Remove the annotation {EXTERNAL_NAME} to get a resource of your own, or set spec.managementPolicies to [Observe]. If that object is gone for good, or has another resource with this id, list it in the annotation {NOT_MANAGED_BY}",
        resource.public_id().unwrap_or("the resource"),
    ))
}

fn replace(wanted: &Wanted<'_>, current: &Resource, seen: &Observed, need: &Replacement) -> Step {
    let deletes_now = need.order != Order::CreateFirst;
    let approve = || wanted.how_to_approve();
    let remedy = if !wanted.policy.create || !wanted.policy.delete {
        "spec.managementPolicies must allow Create and Delete".to_owned()
    } else if deletes_now && wanted.orphan {
        "that takes a deletion, so spec.deletionPolicy must not be Orphan".to_owned()
    } else if deletes_now && !seen.usages.is_empty() {
        format!("that takes a deletion, which waits for {}", seen.usages.join(", "))
    } else if wanted.approves(current) {
        return need.order.first_step();
    } else if current.is_unproven() {
        // It may be the wrong resource, or an import may have got it wrong.
        format!(
            "it was imported and has never matched the spec, so correct the spec, or {}",
            approve()
        )
    } else if deletes_now && !seen.referrers.is_empty() {
        format!(
            "the deletion comes first, while {} refer to it; {}",
            seen.referrers.join(", "),
            approve()
        )
    } else if wanted.protect {
        format!("{}, or set spec.protect to false", approve())
    } else {
        return need.order.first_step();
    };
    let change = match need.order {
        Order::Parts => format!("the change replaces or deletes the parts {}", need.cause),
        _ => format!("changing {} replaces the resource", need.cause),
    };
    Step::Refuse(Reason::ReplacementRequired.because(format!("{change}: {remedy}")))
}

impl Order {
    fn first_step(self) -> Step {
        match self {
            Self::CreateFirst => Step::Create,
            Self::DeleteFirst => Step::DeleteCurrent,
            Self::Parts => Step::ReplaceParts,
        }
    }
}

/// What to do about the resources that have been replaced, if anything.
fn retire(
    wanted: &Wanted<'_>,
    record: &Record,
    current: &Resource,
    seen: &Observed,
) -> Option<Step> {
    if record.retired.is_empty() || !wanted.policy.delete || current.ownership != Ownership::Owned {
        return None;
    }
    let users = [&seen.usages[..], &seen.unmoved].concat();
    Some(match (wanted.orphan, users.is_empty()) {
        (true, _) => Step::OrphanRetired,
        (false, true) => Step::DeleteRetired,
        (false, false) => Step::WaitFor(users),
    })
}

/// Takes the replaced resources out of the record.
pub fn take_retired(record: &mut Record) -> Vec<Resource> {
    let retired = std::mem::take(&mut record.retired);
    record.gone = retired.last().map(|old| old.id().to_owned()).or(record.gone.take());
    retired
}
