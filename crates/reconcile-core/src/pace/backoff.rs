//! Exponential delays with jitter.

use std::time::Duration;

/// A delay that doubles with each failure. The default runs from 200 ms to five minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Delays that start at `first` and never exceed `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The delay after this many failures in a row. It is shortened by up to a quarter at random,
    /// so that objects that failed together do not retry together.
    pub fn delay(&self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        let full = self.first.saturating_mul(factor).min(self.longest);
        full.saturating_sub(full.mul_f64(fastrand::f64() / 4.0))
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(200), Duration::from_mins(5))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_with_jitter() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
        for (failures, full) in [(1, 1.0), (2, 2.0), (4, 8.0), (5, 10.0), (u32::MAX, 10.0)] {
            let delays: BTreeSet<Duration> = (0..20).map(|_| backoff.delay(failures)).collect();
            assert!(delays.len() > 1);
            assert!(delays.iter().all(|d| (full * 0.75..=full).contains(&d.as_secs_f64())));
        }
    }
}
