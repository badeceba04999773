//! The conditions that a pass reports, and their reasons.

use reconcile_core::{
    driver::Reason as _,
    object::Object,
    status::{Conditions, Truth},
};

use crate::{inject::Refusal, member::Member};

const UP_TO_DATE: &str = "UpToDate";
const READY: &str = "Ready";

/// The reason of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    NoWorkloadsFound,
    FinishedReconcile,
    UpToDate,
    WorkloadNeedsUpdate,
    PodsOutdated,
    PodsMissing,
    ProxyStarting,
    AwaitingReplacement,
    PodsRefused,
    WebhookUnavailable,
    ProxyFailing,
    RepairBudgetSpent,
    RolloutFailed,
    Conflict,
    InvalidSpec,
    NamespaceExcluded,
    KindUnavailable,
}

impl reconcile_core::driver::Reason for Reason {}

/// One condition's content.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Finding {
    pub reason: Reason,
    pub message: String,
}

impl Finding {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// The same, said of `member`.
    pub fn of(self, member: &Member) -> Self {
        Self::new(self.reason, format!("{} {}: {}", member.kind.name(), member.name, self.message))
    }

    pub fn holds(&self) -> bool {
        use Reason::{FinishedReconcile, NoWorkloadsFound, UpToDate};
        matches!(self.reason, NoWorkloadsFound | FinishedReconcile | UpToDate)
    }

    pub fn set(&self, conditions: &mut Conditions, kind: &str) {
        conditions.set(kind, Truth::from(self.holds()), &self.reason.name(), &self.message);
    }
}

impl From<&Refusal> for Finding {
    fn from(refusal: &Refusal) -> Self {
        let clashes = matches!(refusal, Refusal::Conflicts(_));
        Self::new(if clashes { Reason::Conflict } else { Reason::InvalidSpec }, refusal.to_string())
    }
}

/// Sets both conditions. Says whether `ready` is a new problem, of those that stay until somebody acts.
pub(super) fn set_conditions(all: &mut Conditions, up_to_date: &Finding, ready: &Finding) -> bool {
    use Reason::{PodsMissing, PodsOutdated, ProxyStarting, WorkloadNeedsUpdate};
    up_to_date.set(all, UP_TO_DATE);
    ready.set(all, READY);
    let previous = all.previous(READY);
    !ready.holds()
        && !matches!(ready.reason, WorkloadNeedsUpdate | PodsOutdated | PodsMissing | ProxyStarting)
        && previous
            .is_none_or(|old| old.reason != ready.reason.name() || old.message != ready.message)
}

/// Whether the stored status already says that `object` is not ready.
pub(super) fn is_unready(object: &Object) -> bool {
    object.find_condition(READY).is_some_and(|ready| ready.status == Truth::False)
}
