//! Noticing that the same object is written again and again.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The waits between writes once a loop is noticed; the last one repeats.
const WAITS: [Duration; 4] = [
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(16),
    Duration::from_secs(64),
];
/// The same write, made this often, is being undone by someone.
const FREE_REPEATS: u16 = 4;
/// Different writes, this many with no pause, are feeding on each other.
const FREE_BURST: u16 = 30;
const PAUSE: Duration = Duration::from_secs(2);
/// A fight is over once our write has stood this long.
const SETTLED: Duration = Duration::from_secs(10);
/// An object left alone this long starts afresh.
const FORGOTTEN: Duration = Duration::from_mins(3);

/// A loop over one object. Its text is stable, so it can go into a condition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fight {
    /// The object.
    pub subject: String,
    /// The other field managers involved, sorted. Empty if none left a trace, as when the object is
    /// deleted.
    pub rivals: Vec<String>,
    /// When to look again.
    pub retry_after: Duration,
}

impl fmt::Display for Fight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} keeps being ", self.subject)?;
        if self.rivals.is_empty() {
            f.write_str("rewritten, deleted or recreated")?;
        } else {
            write!(f, "changed by field manager {}", self.rivals.join(", "))?;
        }
        f.write_str("; writes to it are slowed down")
    }
}

struct Record {
    intent: u64,
    repeats: u16,
    burst: u16,
    written: Instant,
    rivals: Box<[String]>,
    slowed: bool,
}

impl Record {
    fn wait(&self, intent: u64) -> Duration {
        let by_repeats = self.repeats.checked_sub(FREE_REPEATS).filter(|_| intent == self.intent);
        let level = by_repeats.max(self.burst.checked_sub(FREE_BURST));
        level.map_or(Duration::ZERO, |level| WAITS[usize::from(level).min(WAITS.len() - 1)])
    }

    fn fight(&self, subject: &str, retry_after: Duration) -> Fight {
        Fight { subject: subject.to_owned(), rivals: self.rivals.to_vec(), retry_after }
    }
}

/// Slows down writes that do not stick.
///
/// The same write goes through four times, and writes that differ go through 30 times in a row.
/// After that they wait 1, 4, 16 and then 64 seconds each. A write with a new intent does not wait
/// for a fight over the old one. An object left alone for three minutes is forgotten.
#[derive(Default)]
pub struct LoopGuard(Mutex<Records>);

#[derive(Default)]
struct Records {
    /// By hash, since a controller may have a guard for each of its objects.
    by_subject: HashMap<u64, Record>,
    swept: Option<Instant>,
}

impl LoopGuard {
    /// Polls `write` if it is [admitted](Self::admit), and [refunds](Self::refund) it if it fails.
    ///
    /// # Errors
    /// The fight, if the write must wait. The inner result is the write's own.
    pub async fn attempt<T, E>(
        &self,
        subject: &str,
        intent: impl Hash,
        rivals: impl FnOnce() -> Vec<String>,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<T, E>, Fight> {
        self.admit(subject, intent, rivals)?;
        Ok(write.await.inspect_err(|_| self.refund(subject)))
    }

    /// Asks leave to write or delete `subject`, and counts it if given. `intent` is the content of
    /// the write, of which only a hash is kept, in memory. `rivals` names the other field managers,
    /// and is called only on a repeat.
    ///
    /// # Errors
    /// The fight, if the write must wait.
    pub fn admit(
        &self,
        subject: &str,
        intent: impl Hash,
        rivals: impl FnOnce() -> Vec<String>,
    ) -> Result<(), Fight> {
        let (key, intent) = (hash(subject), hash(intent));
        let now = Instant::now();
        let mut records = self.0.lock();
        records.sweep(now);
        let known = records.by_subject.get_mut(&key);
        let Some(record) = known.filter(|record| now - record.written < FORGOTTEN) else {
            let rivals = Box::default();
            let first =
                Record { intent, repeats: 1, burst: 1, written: now, rivals, slowed: false };
            records.by_subject.insert(key, first);
            return Ok(());
        };
        let (wait, idle) = (record.wait(intent), now - record.written);
        let repeat = intent == record.intent;
        record.rivals = if repeat { rivals().into() } else { Box::default() };
        if let Some(left) = wait.checked_sub(idle).filter(|left| !left.is_zero()) {
            record.slowed = true;
            return Err(record.fight(subject, left));
        }
        record.repeats = if repeat { record.repeats.saturating_add(1) } else { 1 };
        record.burst =
            if repeat || idle > wait + PAUSE { 1 } else { record.burst.saturating_add(1) };
        record.slowed &= !wait.is_zero();
        (record.intent, record.written) = (intent, now);
        Ok(())
    }

    /// The fight over `subject`, until our last write has stood for ten seconds. Reporting this
    /// keeps a condition from flipping with each round.
    pub fn unsettled(&self, subject: &str) -> Option<Fight> {
        let records = self.0.lock();
        let record = records.by_subject.get(&hash(subject)).filter(|record| record.slowed)?;
        let left = SETTLED.checked_sub(record.written.elapsed()).filter(|left| !left.is_zero())?;
        Some(record.fight(subject, left))
    }

    /// Takes back the last write to `subject`, which failed. Failures have their own backoff, and
    /// must not read as a fight.
    pub fn refund(&self, subject: &str) {
        if let Some(record) = self.0.lock().by_subject.get_mut(&hash(subject)) {
            record.repeats = record.repeats.saturating_sub(1);
            record.burst = record.burst.saturating_sub(1);
        }
    }

    /// Forgets everything. Call it when the user has changed what they want.
    pub fn clear(&self) {
        *self.0.lock() = Records::default();
    }
}

impl Records {
    fn sweep(&mut self, now: Instant) {
        if now - *self.swept.get_or_insert(now) >= FORGOTTEN {
            self.by_subject.retain(|_, record| now - record.written < FORGOTTEN);
            self.swept = Some(now);
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl fmt::Debug for LoopGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopGuard").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn admit(guard: &LoopGuard, intent: u64) -> Result<(), Fight> {
        guard.admit("ConfigMap a/b", intent, || vec!["rival".to_owned()])
    }

    /// Writes as fast as the guard allows, and returns the wait before each write.
    async fn waits(guard: &LoopGuard, intents: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut waits = Vec::new();
        for intent in intents {
            let start = Instant::now();
            while let Err(fight) = admit(guard, intent) {
                advance(fight.retry_after).await;
            }
            waits.push(start.elapsed().as_secs());
        }
        waits
    }

    #[tokio::test(start_paused = true)]
    async fn a_reverted_write_decays_to_less_than_one_a_minute() {
        let guard = LoopGuard::default();
        let waits = waits(&guard, std::iter::repeat_n(7, 12)).await;
        assert_eq!(waits, [0, 0, 0, 0, 1, 4, 16, 64, 64, 64, 64, 64]);
        assert_eq!(
            admit(&guard, 7).unwrap_err().to_string(),
            "ConfigMap a/b keeps being changed by field manager rival; writes to it are slowed down"
        );
        assert_eq!(admit(&guard, 8), Ok(()), "a new intent does not wait");
        assert_eq!(guard.unsettled("ConfigMap a/b"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fight_ends_when_our_write_stands() {
        let guard = LoopGuard::default();
        waits(&guard, std::iter::repeat_n(7, 6)).await;
        let fight = guard.unsettled("ConfigMap a/b").unwrap();
        assert_eq!(fight.rivals, ["rival"]);
        advance(fight.retry_after).await;
        assert_eq!(guard.unsettled("ConfigMap a/b"), None);

        advance(FORGOTTEN).await;
        guard.admit("another", 1, Vec::new).unwrap();
        assert_eq!(guard.0.lock().by_subject.len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn writes_that_feed_on_each_other_are_slowed_too() {
        let waits = waits(&LoopGuard::default(), 0..35).await;
        assert_eq!(waits[29..], [0, 1, 4, 16, 64, 64]);
    }

    #[tokio::test(start_paused = true)]
    async fn steady_changes_and_failures_are_never_slowed() {
        let guard = LoopGuard::default();
        for intent in 0..100 {
            assert_eq!(admit(&guard, intent), Ok(()));
            advance(Duration::from_secs(3)).await;
        }
        for _ in 0..100 {
            let refused = async { Err::<(), _>("refused") };
            assert_eq!(
                guard.attempt("ConfigMap a/b", 0, Vec::new, refused).await,
                Ok(Err("refused"))
            );
        }
    }
}
