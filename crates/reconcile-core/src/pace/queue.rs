//! The work queue.

use std::{hash::Hash, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{Backoff, Group, schedule::Schedule};

/// Longer delays are cut to this, which keeps clock arithmetic in range.
const LONGEST_DELAY: Duration = Duration::from_hours(24 * 365);

/// How urgent a key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// Resyncs, retries and the backlog after a restart.
    Background,
    /// Something has just changed.
    Fresh,
}

/// A queue's load, for metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys waiting for a worker.
    pub depth: usize,
    /// How many times a key has started to wait, ever.
    pub adds: u64,
    /// Keys being worked on.
    pub running: usize,
    /// The time spent so far on all of those.
    pub unfinished: Duration,
    /// The time spent so far on the oldest of those.
    pub longest_running: Duration,
}

struct Shared<K> {
    schedule: Mutex<Schedule<K>>,
    changed: Notify,
    backoff: Backoff,
}

/// Keys waiting to be reconciled. Clones share it.
///
/// # Guarantees
/// - A key waits at most once, and is with at most one worker. Added while it is being worked on,
///   it runs again afterwards.
/// - Fresh keys go first, in order of arrival within a [group](Self::fair). One turn in eight goes to the background.
/// - A key's timer ends when it runs, and a key that is done leaves nothing in memory.
/// - Failures are retried for ever. Adding a key cuts its backoff short.
pub struct Queue<K>(Arc<Shared<K>>);

impl<K: Clone + Eq + Hash> Queue<K> {
    /// An empty queue that retries failures with `backoff`.
    pub fn new(backoff: Backoff) -> Self {
        Self::fair(backoff, |_| Group::default())
    }

    /// An empty queue whose workers are shared among groups of keys, so that one group's slow
    /// passes do not hold up the others. `group_of` must always give a key the same group.
    ///
    /// Among the keys of one priority, a free worker goes to the group that has the fewest, and
    /// within it to the [part](Group::part) that has the fewest. Equals take turns. A group on its
    /// own gets every worker; [`next_within`](Self::next_within) says what happens if it keeps them.
    ///
    /// ```
    /// use reconcile_core::{object::Key, pace::{Backoff, Group, Queue}};
    ///
    /// let queue = Queue::fair(Backoff::default(), |key: &Key| Group::of(key.namespace()));
    /// ```
    pub fn fair(backoff: Backoff, group_of: fn(&K) -> Group) -> Self {
        let schedule = Mutex::new(Schedule::new(group_of));
        Self(Arc::new(Shared { schedule, changed: Notify::new(), backoff }))
    }

    /// Adds a key, or raises its priority.
    pub fn add(&self, key: K, priority: Priority) {
        self.change(|schedule, now| schedule.add(key, priority, now));
    }

    /// Adds a key in the background after `delay`, unless it runs before then.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.change(|schedule, now| schedule.add_at(key, now + delay.min(LONGEST_DELAY)));
    }

    /// Drops a key whose object is gone, so that a standby replica, which takes nothing from its
    /// queue, does not collect them. A key that is being worked on runs once more instead.
    pub fn retire(&self, key: &K) {
        self.change(|schedule, _| schedule.retire(key));
    }

    /// Waits for the next key. Cancelling the wait loses nothing.
    pub async fn next(&self) -> Work<K> {
        self.next_within(usize::MAX).await
    }

    /// Like [`next`](Self::next), but also waits while `workers` keys are being worked on.
    ///
    /// A [fair](Self::fair) queue has as many spare workers again. Once no regular worker has come
    /// free for 250 ms, each group that has no worker gets one spare. So does each part that has
    /// none, while fewer than half of the spares are in use. At most twice `workers` keys are
    /// therefore worked on at once, and at most `workers` of one part.
    pub async fn next_within(&self, workers: usize) -> Work<K> {
        loop {
            let mut changed = pin!(self.0.changed.notified());
            changed.as_mut().enable();
            let next = self.0.schedule.lock().take(workers, Instant::now());
            match next {
                Ok((key, waited)) => {
                    return Work { queue: self.clone(), key, waited, reported: false };
                }
                Err(Some(due)) => drop(tokio::time::timeout_at(due, changed).await),
                Err(None) => changed.await,
            }
        }
    }

    /// Its present load.
    pub fn stats(&self) -> Stats {
        self.0.schedule.lock().stats(Instant::now())
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Schedule<K>, Instant) -> T) -> T {
        let result = edit(&mut self.0.schedule.lock(), Instant::now());
        self.0.changed.notify_waiters();
        result
    }
}

impl<K: Clone + Eq + Hash> Default for Queue<K> {
    fn default() -> Self {
        Self::new(Backoff::default())
    }
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K> std::fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

/// A key that a worker holds. Dropped without a result, as on cancellation, it is queued again.
#[derive(Debug)]
#[must_use]
pub struct Work<K: Clone + Eq + Hash> {
    queue: Queue<K>,
    key: K,
    waited: Duration,
    reported: bool,
}

impl<K: Clone + Eq + Hash> Work<K> {
    /// The key to reconcile.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// How long it waited for a worker.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// Reports success, which resets the key's backoff.
    pub fn done(mut self) {
        self.reported = true;
        self.queue.0.schedule.lock().clear_failures(&self.key);
    }

    /// Reports success, and asks for another turn after `delay`.
    pub fn again_after(self, delay: Duration) {
        self.queue.add_after(self.key.clone(), delay);
        self.done();
    }

    /// Reports failure. Returns how long the retry will wait.
    pub fn failed(mut self) -> Duration {
        self.reported = true;
        let failures = self.queue.0.schedule.lock().count_failure(&self.key);
        let delay = self.queue.0.backoff.delay(failures);
        self.queue.add_after(self.key.clone(), delay);
        delay
    }
}

impl<K: Clone + Eq + Hash> Drop for Work<K> {
    fn drop(&mut self) {
        self.queue.change(|schedule, now| {
            if !self.reported {
                schedule.add(self.key.clone(), Priority::Fresh, now);
            }
            schedule.finish(&self.key, now);
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::{super::schedule::STALL, Priority::*, *};

    fn drain(queue: &Queue<u32>) -> Vec<u32> {
        let take = || {
            let work = queue.next().now_or_never()?;
            let key = *work.key();
            work.done();
            Some(key)
        };
        std::iter::from_fn(take).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_fresh_change_overtakes_the_backlog_and_keys_wait_once() {
        let queue = Queue::default();
        for key in [1, 2, 3, 1] {
            queue.add(key, Background);
        }
        queue.add(3, Fresh);
        queue.add(3, Background);
        assert_eq!((queue.stats().depth, queue.stats().adds), (3, 3));
        assert_eq!(drain(&queue), [3, 1, 2]);
        assert_eq!(queue.0.schedule.lock().remembered(), 0);
    }

    /// A key's digits are its group, its part and its number.
    fn fair(keys: impl IntoIterator<Item = u32>) -> Queue<u32> {
        let queue =
            Queue::fair(Backoff::default(), |key: &u32| Group::of(key / 100).part(key / 10));
        keys.into_iter().for_each(|key| queue.add(key, Fresh));
        queue
    }

    /// All that four workers and their spares start, if nothing ends.
    async fn hang(queue: &Queue<u32>) -> Vec<Work<u32>> {
        let mut started = Vec::new();
        while let Ok(work) = tokio::time::timeout(STALL * 100, queue.next_within(4)).await {
            started.push(work);
        }
        started
    }

    fn keys(works: &[Work<u32>]) -> Vec<u32> {
        works.iter().map(|work| *work.key()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn groups_take_turns_and_so_do_their_parts() {
        let queue = fair([110, 111, 112, 120, 121, 210, 211, 310, 410]);
        queue.retire(&410);
        queue.add(510, Background);
        queue.add(311, Background);
        queue.add(311, Fresh);
        assert_eq!(drain(&queue), [110, 210, 310, 120, 211, 311, 111, 510, 121, 112]);
        assert_eq!(queue.0.schedule.lock().remembered(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn one_group_gets_every_worker_at_once_and_no_spare() {
        for queue in [fair([]), Queue::default()] {
            (110..120).for_each(|key| queue.add(key, Fresh));
            let at_once: Vec<_> =
                std::iter::from_fn(|| queue.next_within(4).now_or_never()).collect();
            assert_eq!(keys(&at_once), [110, 111, 112, 113]);
            assert!(hang(&queue).await.is_empty());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_that_keeps_every_worker_holds_up_no_other() {
        let queue = fair(110..120);
        let mut hung = hang(&queue).await;
        let start = Instant::now();
        for (key, priority) in [(210, Fresh), (211, Background), (120, Fresh)] {
            queue.add(key, priority);
            let work = queue.next_within(4).await;
            assert_eq!((*work.key(), start.elapsed()), (key, Duration::ZERO));
            work.done();
        }

        // As its passes end, the workers are divided evenly.
        (210..220).for_each(|key| queue.add(key, Fresh));
        let spare = hang(&queue).await;
        assert_eq!(keys(&spare), [210]);
        hung.drain(..).for_each(Work::done);
        assert_eq!(keys(&hang(&queue).await), [114, 211, 115]);
    }

    #[tokio::test(start_paused = true)]
    async fn spares_wait_for_a_stall() {
        let queue = fair((1..=6).map(|group| group * 100));
        let mut busy: Vec<_> = std::iter::from_fn(|| queue.next_within(4).now_or_never()).collect();
        assert_eq!(busy.len(), 4);
        tokio::time::sleep(STALL / 2).await;
        busy.remove(0).done();
        let start = Instant::now();
        busy.push(queue.next_within(4).await);
        assert_eq!(start.elapsed(), Duration::ZERO);
        busy.push(queue.next_within(4).await);
        assert_eq!(start.elapsed(), STALL);
    }

    #[tokio::test(start_paused = true)]
    async fn many_parts_leave_spares_for_other_groups_and_the_total_is_bounded() {
        let queue = fair((10..20).map(|part| part * 10));
        let hung = hang(&queue).await;
        assert_eq!(hung.len(), 6);
        (2..9).for_each(|group| queue.add(group * 100, Fresh));
        assert_eq!(keys(&hang(&queue).await), [200, 300]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_background_is_not_starved() {
        let queue = Queue::default();
        queue.add(0, Background);
        (1..100).for_each(|key| queue.add(key, Fresh));
        assert_eq!(drain(&queue)[7], 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_running_waits_for_its_worker() {
        let queue = Queue::default();
        queue.add(1, Fresh);
        let work = queue.next().await;
        queue.add(1, Fresh);
        assert!(drain(&queue).is_empty());
        work.done();
        assert_eq!(drain(&queue), [1]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_retired_key_leaves_nothing_unless_it_is_running() {
        let queue = Queue::default();
        (1..=3).for_each(|key| queue.add(key, Fresh));
        queue.next().await.failed();
        let running = queue.next().await;
        (1..=3).for_each(|key| queue.retire(&key));
        running.done();
        assert_eq!(drain(&queue), [2]);
        assert_eq!(queue.0.schedule.lock().remembered(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn cancelled_work_is_queued_again() {
        let queue = Queue::default();
        queue.add(1, Fresh);
        drop(queue.next().await);
        assert_eq!(drain(&queue), [1]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_for_ever_and_success_resets_them() {
        let queue = Queue::new(Backoff::new(Duration::from_secs(1), Duration::from_secs(64)));
        queue.add(1, Fresh);
        let mut delays = Vec::new();
        for _ in 0..30 {
            let start = Instant::now();
            let work = queue.next().await;
            assert!(start.elapsed() >= delays.last().copied().unwrap_or_default());
            delays.push(work.failed());
        }
        assert!(delays[0] <= Duration::from_secs(1) && delays[29] >= Duration::from_secs(48));

        queue.add(1, Fresh);
        assert_eq!(drain(&queue), [1]);
        assert_eq!(queue.0.schedule.lock().remembered(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins() {
        let queue = Queue::default();
        for seconds in [30, 5, u64::MAX] {
            queue.add_after(1, Duration::from_secs(seconds));
        }
        let start = Instant::now();
        queue.next().await.done();
        assert_eq!(start.elapsed().as_secs(), 5);
        assert_eq!(queue.0.schedule.lock().remembered(), 0);
    }
}
