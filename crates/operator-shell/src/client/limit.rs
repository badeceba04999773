//! A token bucket that serves callers in the order in which they ask.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) struct RateLimit {
    interval: Duration,
    /// How far ahead of the sustained rate a burst may run.
    allowance: Duration,
    /// When the bucket will be full again.
    full_at: Mutex<Instant>,
}

impl RateLimit {
    /// `None` when the rate is zero or less, which means no limit.
    pub fn new(per_second: f64, burst: u32) -> Option<Self> {
        let interval = Duration::try_from_secs_f64(per_second.recip()).ok()?;
        Some(Self {
            interval,
            allowance: interval.saturating_mul(burst.max(1)),
            full_at: Mutex::new(Instant::now()),
        })
    }

    /// Takes a token, and says how long to wait before using it.
    pub fn reserve(&self, now: Instant) -> Duration {
        let mut full_at = self.full_at.lock();
        *full_at = now.max(*full_at) + self.interval;
        (*full_at - now).saturating_sub(self.allowance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_the_rest_is_spaced_and_idling_saves_one_burst_at_most() {
        let limit = RateLimit::new(10.0, 3).unwrap();
        let start = Instant::now();
        for now in [start, start + Duration::from_mins(1)] {
            let waits: Vec<_> = (0..5).map(|_| limit.reserve(now).as_millis()).collect();
            assert_eq!(waits, [0, 0, 0, 100, 200]);
        }
    }

    #[test]
    fn zero_or_less_means_no_limit() {
        assert!(RateLimit::new(0.0, 1).is_none() && RateLimit::new(-1.0, 1).is_none());
    }
}
