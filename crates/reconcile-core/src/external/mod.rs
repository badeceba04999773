//! The lifecycle of something outside the cluster, such as a cloud resource.
//!
//! A [`Record`] is all that is known of the thing, and a [`Ledger`] keeps it durably. [`Record::next`]
//! picks a [`Step`], and [`create`], [`recover`], [`refresh`], [`retire`] and [`tear_down`] carry out
//! the steps whose order matters.
//!
//! # Guarantees
//! - The intent to create is stored before the create is sent, and stays until its outcome is
//!   known. While it stands, the only step is [`Step::Recover`].
//! - A thing leaves the record only when its delete succeeds, a read confirms that it is absent,
//!   or its owner asks to [keep](Disposal::Keep) it. No error, and no [`Presence::Unreadable`], counts as absence.
//! - A thing that was replaced stays in the record until it is deleted.
//! - Reads and deletes go through a [`System`], which is handed recorded state and nothing else.
//!   It has no place for inputs, so teardown cannot come to depend on a Secret.
//!
//! ```
//! use reconcile_core::external::{Attempt, Facts, Record, Step};
//!
//! let mut record = Record::<String, &str>::default();
//! assert_eq!(record.next(&Facts::default()), Step::Create);
//! record.intent = Some("request 1");
//! record.settle(Attempt::Unknown("timed out"));
//! assert_eq!(record.next(&Facts::default()), Step::Recover);
//! ```

mod annotation;
mod lifecycle;
mod record;
#[cfg(test)]
mod tests;

pub use annotation::AnnotationLedger;
pub use lifecycle::{Ledger, System, create, delete_current, recover, refresh, retire, tear_down};
pub use record::{Facts, Policy, Record, Step};

use crate::prune::DELETION_POLICY_ANNOTATION;

/// A thing's recorded state.
pub trait Identified {
    /// What the outside system calls it. States with one id describe one thing.
    fn id(&self) -> &str;
}

/// For a thing of which only the id is recorded.
impl Identified for String {
    fn id(&self) -> &str {
        self
    }
}

/// What a read found out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence<S, E> {
    /// It exists, in this state.
    Present(S),
    /// The system confirmed that it does not exist.
    Absent,
    /// The system cannot read this kind of thing. It is taken to exist as recorded.
    Unreadable,
    /// The read failed, which says nothing about the thing.
    Unreachable(E),
}

/// How a create ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt<S, E> {
    /// The thing was made.
    Done(S),
    /// It failed, and left this behind.
    Partial(S, E),
    /// It failed, and made nothing.
    Refused(E),
    /// Nobody knows whether anything was made.
    Unknown(E),
}

/// What becomes of a recorded thing that is no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disposal {
    /// It is deleted.
    Delete,
    /// It leaves the record, and stays in the outside system.
    Keep,
    /// Another owner made it, and may still use it. It stays in the record until a person decides.
    Undecided,
}

/// Why a step did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<S, L> {
    /// The outside system failed. The record is up to date.
    #[error(transparent)]
    System(S),
    /// The record could not be saved.
    #[error(transparent)]
    Ledger(L),
    /// An earlier create has no known outcome.
    #[error("an earlier create has no known outcome")]
    Unsettled,
    /// The disposal is [undecided](Disposal::Undecided).
    #[error(
        "this object is a restore or a copy, so another may still use what it refers to: \
         set its annotation {DELETION_POLICY_ANNOTATION} to Delete or Orphan"
    )]
    Inherited,
}
