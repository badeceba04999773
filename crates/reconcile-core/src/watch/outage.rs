//! Holds work back while the watches recover from an outage. They list again one by one, and after
//! a restore of etcd a pass would otherwise compare restored children with a parent that was lost.

use std::{sync::LazyLock, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

/// How long watches that cannot list may hold up the rest, once one has.
const PATIENCE: Duration = Duration::from_secs(30);
/// Lets what a controller derives from its caches follow them.
const GRACE: Duration = Duration::from_secs(1);

/// One for the process, so that no watch can be left out.
static WATCHES: LazyLock<Watches> = LazyLock::new(Watches::default);

/// Waits while this process's caches and feeds recover from an outage, and otherwise returns at
/// once. Call it before a pass, since the outage may have been a restore of etcd.
///
/// An outage begins when all of them have lost their watches. It ends a second after the last has
/// listed again, or 30 seconds after the first has.
pub async fn caught_up() {
    WATCHES.caught_up().await;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Normal,
    Outage,
    RecoveringUntil(Instant),
}

#[derive(Default)]
struct State {
    current: usize,
    behind: usize,
    phase: Phase,
}

#[derive(Clone, Default)]
struct Watches(watch::Sender<State>);

impl Watches {
    async fn caught_up(&self) {
        let mut updates = self.0.subscribe();
        loop {
            let phase = updates.borrow_and_update().phase;
            match phase {
                Phase::Outage => drop(updates.changed().await),
                Phase::RecoveringUntil(end) if Instant::now() < end => {
                    drop(timeout_at(end, updates.changed()).await);
                }
                _ => return,
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It has never listed, or has stopped.
    Absent,
    Current,
    Behind,
}

/// One watch's part in [`caught_up`].
pub(super) struct Member {
    watches: Watches,
    standing: Standing,
}

impl Member {
    pub fn new() -> Self {
        Self { watches: WATCHES.clone(), standing: Standing::Absent }
    }

    pub fn listed(&mut self) {
        self.set(Standing::Current);
    }

    /// Nobody waits for it until it has listed again. Returns whether anybody did.
    pub fn leave(&mut self) -> bool {
        let was_present = self.standing != Standing::Absent;
        self.set(Standing::Absent);
        was_present
    }

    pub fn lost_watch(&mut self) {
        if self.standing == Standing::Current {
            self.set(Standing::Behind);
        }
    }

    fn set(&mut self, new: Standing) {
        let (old, now) = (std::mem::replace(&mut self.standing, new), Instant::now());
        self.watches.0.send_modify(|State { current, behind, phase }| {
            for (count, standing) in
                [(&mut *current, Standing::Current), (&mut *behind, Standing::Behind)]
            {
                *count = *count + usize::from(new == standing) - usize::from(old == standing);
            }
            *phase = match (*current, *behind, *phase) {
                (0, 1.., _) => Phase::Outage,
                (_, 0, Phase::Outage) => Phase::RecoveringUntil(now + GRACE),
                (_, _, Phase::Outage) => Phase::RecoveringUntil(now + PATIENCE),
                (_, 0, Phase::RecoveringUntil(end)) => Phase::RecoveringUntil(end.min(now + GRACE)),
                (_, _, unchanged) => unchanged,
            };
        });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leave();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    fn two_current() -> (Watches, [Member; 2]) {
        let watches = Watches::default();
        let mut members =
            [(); 2].map(|()| Member { watches: watches.clone(), standing: Standing::Absent });
        members.iter_mut().for_each(Member::listed);
        (watches, members)
    }

    async fn held_for(watches: &Watches) -> Duration {
        let start = Instant::now();
        let _ = timeout_at(start + HOUR, watches.caught_up()).await;
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn work_waits_for_the_last_list_but_only_if_every_watch_was_lost() {
        let (watches, [mut a, mut b]) = two_current();
        a.lost_watch();
        assert_eq!(held_for(&watches).await, Duration::ZERO);
        b.lost_watch();
        assert_eq!(held_for(&watches).await, HOUR);
        a.listed();
        let later = async {
            tokio::time::sleep(PATIENCE / 2).await;
            b.listed();
        };
        assert_eq!(tokio::join!(held_for(&watches), later).0, PATIENCE / 2 + GRACE);
        assert_eq!(held_for(&watches).await, Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_cannot_list_or_has_stopped_does_not_hold_work_for_ever() {
        let (watches, [mut a, mut b]) = two_current();
        a.lost_watch();
        b.lost_watch();
        a.listed();
        assert_eq!(held_for(&watches).await, PATIENCE);
        drop(a);
        drop(b);
        assert_eq!(held_for(&watches).await, GRACE);
    }
}
