//! When periodic work is due. Nothing is stored in the cluster, so that a poll needs no write.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use reconcile_core::object::Key;
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_hours(24 * 365);

#[derive(Clone, Copy)]
enum Timer {
    At(Instant),
    /// Someone has asked for the work.
    Asked,
    /// The work has started. Asking again now is not lost when it ends.
    Running,
}

#[derive(Default)]
pub struct Timers(Mutex<HashMap<Key, Timer>>);

impl Timers {
    /// Makes the work due at once.
    pub fn ask(&self, key: Key) {
        self.0.lock().insert(key, Timer::Asked);
    }

    /// Whether the work is due, which it stays until [`done`](Self::done). After a restart it keeps
    /// to the beat that started at `anchor`, so restarting causes no work and postpones none.
    pub fn is_due(&self, key: &Key, anchor: Timestamp, every: Duration) -> bool {
        let first = || {
            Timer::At(
                Instant::now() + until_next_beat(anchor, Timestamp::now(), every.min(LONGEST)),
            )
        };
        let mut timers = self.0.lock();
        let timer = timers.entry(key.clone()).or_insert_with(first);
        let due = !matches!(timer, Timer::At(time) if *time > Instant::now());
        if due {
            *timer = Timer::Running;
        }
        due
    }

    pub fn done(&self, key: &Key, every: Duration) {
        let mut timers = self.0.lock();
        if !matches!(timers.get(key), Some(Timer::Asked)) {
            timers.insert(key.clone(), Timer::At(Instant::now() + every.min(LONGEST)));
        }
    }

    pub fn remaining(&self, key: &Key) -> Duration {
        match self.0.lock().get(key) {
            Some(Timer::At(time)) => time.saturating_duration_since(Instant::now()),
            _ => Duration::ZERO,
        }
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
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
        let (timers, key) = (Timers::default(), Key::new(None, "a"));
        let is_due = || timers.is_due(&key, Timestamp::now(), EVERY);
        assert!(!is_due());
        timers.ask(key.clone());
        assert!(is_due());
        timers.ask(key.clone());
        timers.done(&key, EVERY);
        assert!(is_due());
        timers.done(&key, EVERY);
        assert!(!is_due());
    }
}
