//! The right to act, which lapses by the clock alone: no task has to run to take it away.

use std::future::pending;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grant {
    Nothing,
    Until(Instant),
    Forever,
}

#[derive(Debug, Clone, Copy)]
struct State {
    term: u64,
    /// From holding our own Lease.
    lease: Grant,
    /// From knowing that no unsharded replica is acting.
    clearance: Grant,
    retired: bool,
}

impl State {
    fn grant(&self) -> Grant {
        if self.retired { Grant::Nothing } else { self.lease.min(self.clearance) }
    }

    fn is_leading(&self) -> bool {
        self.grant() > Grant::Until(Instant::now())
    }
}

/// Whether this replica may act in one [`Scope`](crate::Scope). It can be lost and won back any number of times.
#[derive(Debug, Clone)]
pub struct Leadership(watch::Sender<State>);

/// One unbroken stretch of [`Leadership`]. Between two terms another replica may have changed anything.
#[derive(Debug, Clone)]
pub struct Term {
    number: u64,
    leadership: Leadership,
}

impl Leadership {
    pub(super) fn new(lease: Grant, clearance: Grant) -> Self {
        Self(watch::Sender::new(State { term: 0, lease, clearance, retired: false }))
    }

    /// The current term, if this replica leads at this instant.
    pub fn term(&self) -> Option<Term> {
        let state = *self.0.borrow();
        state.is_leading().then(|| Term { number: state.term, leadership: self.clone() })
    }

    /// Whether this replica leads at this instant.
    pub fn is_leading(&self) -> bool {
        self.0.borrow().is_leading()
    }

    /// Waits until this replica leads. Cancel-safe. It never returns once the shell has stopped.
    pub async fn acquired(&self) -> Term {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(term) = self.term() {
                return term;
            }
            // `self` is a sender, so the channel cannot close.
            let _ = changes.changed().await;
        }
    }

    pub(super) fn set_lease(&self, grant: Grant) {
        self.change(|state| state.lease = grant);
    }

    pub(super) fn set_clearance(&self, grant: Grant) {
        self.change(|state| state.clearance = grant);
    }

    pub(super) fn retire(&self) {
        self.change(|state| state.retired = true);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.0.send_modify(|state| {
            if !state.is_leading() {
                state.term += 1;
            }
            change(state);
        });
    }
}

impl Term {
    /// Whether the term still runs. Once false, it stays false.
    pub fn is_current(&self) -> bool {
        let state = self.leadership.0.borrow();
        state.term == self.number && state.is_leading()
    }

    /// Waits until the term ends. Cancel-safe.
    pub async fn lost(&self) {
        let mut changes = self.leadership.0.subscribe();
        while self.is_current() {
            let grant = changes.borrow().grant();
            let lapse = async {
                match grant {
                    Grant::Nothing => {}
                    Grant::Until(deadline) => sleep_until(deadline).await,
                    Grant::Forever => pending().await,
                }
            };
            tokio::select! {
                () = lapse => {}
                _ = changes.changed() => {}
            }
        }
    }

    /// Runs `work` until it finishes or the term ends, in which case it is dropped and the result is `None`.
    ///
    /// The clock is read before every poll, so work does not take another step after the process was frozen.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let guarded = std::future::poll_fn(|context| {
            if self.is_current() { work.as_mut().poll(context).map(Some) } else { None.into() }
        });
        tokio::select! {
            biased;
            result = guarded => result,
            () = self.lost() => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{advance, sleep};

    use super::*;

    fn seconds(count: u64) -> Grant {
        Grant::Until(Instant::now() + Duration::from_secs(count))
    }

    #[tokio::test(start_paused = true)]
    async fn renewing_in_time_extends_the_term_and_renewing_late_starts_another() {
        let leadership = Leadership::new(seconds(10), Grant::Forever);
        let first = leadership.acquired().await;
        advance(Duration::from_secs(9)).await;
        leadership.set_lease(seconds(10));
        advance(Duration::from_secs(9)).await;
        assert!(first.is_current());

        advance(Duration::from_secs(1)).await;
        assert!(!leadership.is_leading());
        leadership.set_lease(seconds(10));
        assert!(leadership.is_leading() && !first.is_current());
    }

    #[tokio::test(start_paused = true)]
    async fn work_is_dropped_when_the_earlier_grant_lapses() {
        let start = Instant::now();
        let term = Leadership::new(seconds(10), seconds(4)).acquired().await;
        assert_eq!(term.run(sleep(Duration::from_secs(1))).await, Some(()));
        assert_eq!(term.run(sleep(Duration::from_secs(5))).await, None);
        assert_eq!(start.elapsed(), Duration::from_secs(4));
    }

    #[test]
    fn a_late_renewal_does_not_undo_retirement() {
        let leadership = Leadership::new(Grant::Forever, Grant::Forever);
        leadership.retire();
        leadership.set_lease(Grant::Forever);
        assert!(leadership.term().is_none());
    }
}
