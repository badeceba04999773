//! When periodic work is due. Nothing is stored in the cluster, so that a poll needs no write.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_hours(24 * 365);

/// The next poll of one object. Keep it in the reconciler's [state](crate::driver::Reconciler::State).
#[derive(Debug, Default)]
pub struct Timer {
    due: Option<Instant>,
    /// A hash of the last request.
    request: Option<u64>,
}

impl Timer {
    /// Makes the work due at once if `request` is not what it was at the last call.
    pub fn note(&mut self, request: impl Hash) {
        let request = BuildHasherDefault::<DefaultHasher>::new().hash_one(request);
        if self.request.replace(request).is_some_and(|last| last != request) {
            self.due = Some(Instant::now());
        }
    }

    /// Whether the work is due, which it stays until [`done`](Self::done). After a restart it keeps
    /// to the beat that started at `anchor`, so restarting causes no work and postpones none.
    pub fn is_due(&mut self, anchor: Option<Timestamp>, every: Duration) -> bool {
        let wait =
            until_next_beat(anchor.unwrap_or_default(), Timestamp::now(), every.min(LONGEST));
        let now = Instant::now();
        *self.due.get_or_insert(now + wait) <= now
    }

    /// Notes that the work has been done, and is next due after `every`.
    pub fn done(&mut self, every: Duration) {
        self.due = Some(Instant::now() + every.min(LONGEST));
    }

    /// How long it is until the work is due.
    pub fn remaining(&self) -> Duration {
        self.due.map_or(Duration::ZERO, |due| due.saturating_duration_since(Instant::now()))
    }
}

fn until_next_beat(anchor: Timestamp, now: Timestamp, every: Duration) -> Duration {
    let elapsed = Duration::try_from(now.duration_since(anchor)).unwrap_or_default();
    let into_beat = elapsed.as_nanos() % every.as_nanos().max(1);
    every.saturating_sub(Duration::from_nanos(u64::try_from(into_beat).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY: Duration = Duration::from_mins(10);

    #[test]
    fn a_restart_keeps_the_beat() {
        let now = Timestamp::UNIX_EPOCH + Duration::from_mins(27);
        assert_eq!(until_next_beat(Timestamp::UNIX_EPOCH, now, EVERY), Duration::from_mins(3));
    }

    #[test]
    fn a_request_made_during_the_work_is_kept() {
        let mut timer = Timer::default();
        // Each pass, with the request that it finds. The third's was made during the second.
        for (request, is_due) in [("a", false), ("b", true), ("c", true), ("c", false)] {
            timer.note(request);
            assert_eq!(timer.is_due(Some(Timestamp::now()), EVERY), is_due);
            timer.done(EVERY);
        }
    }
}
