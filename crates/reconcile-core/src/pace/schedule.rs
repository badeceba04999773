//! The queue's bookkeeping, with no waiting in it.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use super::{Priority, Stats};

/// One turn in this many goes to the background, so that a busy cluster cannot starve it.
const BACKGROUND_SHARE: u64 = 8;

enum Place {
    Ready {
        priority: Priority,
        ticket: u64,
        since: Instant,
    },
    Timer {
        due: Instant,
        ticket: u64,
    },
    /// Being worked on; `again` and `later` hold what was asked for meanwhile.
    Running {
        since: Instant,
        again: Option<Priority>,
        later: Option<Instant>,
    },
}

pub(super) struct Schedule<K> {
    places: HashMap<K, Place>,
    fresh: BTreeMap<u64, K>,
    background: BTreeMap<u64, K>,
    timers: BTreeMap<(Instant, u64), K>,
    failures: HashMap<K, u32>,
    tickets: u64,
    turns: u64,
    adds: u64,
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    pub fn new() -> Self {
        Self {
            places: HashMap::new(),
            fresh: BTreeMap::new(),
            background: BTreeMap::new(),
            timers: BTreeMap::new(),
            failures: HashMap::new(),
            tickets: 0,
            turns: 0,
            adds: 0,
        }
    }

    pub fn add(&mut self, key: K, priority: Priority, now: Instant) {
        let mut since = now;
        match self.places.get_mut(&key) {
            Some(Place::Running { again, .. }) => return *again = (*again).max(Some(priority)),
            Some(Place::Ready { priority: queued, .. }) if *queued >= priority => return,
            Some(Place::Ready { ticket, since: first, .. }) => {
                since = *first;
                self.background.remove(ticket);
            }
            Some(Place::Timer { due, ticket }) => {
                self.timers.remove(&(*due, *ticket));
                self.adds += 1;
            }
            None => self.adds += 1,
        }
        self.tickets += 1;
        let lane = if priority == Priority::Fresh { &mut self.fresh } else { &mut self.background };
        lane.insert(self.tickets, key.clone());
        self.places.insert(key, Place::Ready { priority, ticket: self.tickets, since });
    }

    pub fn add_at(&mut self, key: K, due: Instant) {
        match self.places.get_mut(&key) {
            Some(Place::Running { later, .. }) => {
                return *later = Some(later.map_or(due, |earlier| earlier.min(due)));
            }
            Some(Place::Timer { due: set, ticket }) if *set > due => {
                self.timers.remove(&(*set, *ticket));
            }
            Some(_) => return,
            None => {}
        }
        self.tickets += 1;
        self.timers.insert((due, self.tickets), key.clone());
        self.places.insert(key, Place::Timer { due, ticket: self.tickets });
    }

    /// The next key and how long it waited, or else when the next timer is due.
    pub fn take(&mut self, now: Instant) -> Result<(K, Duration), Option<Instant>> {
        while let Some((_, key)) = self.timers.first_key_value().filter(|((due, _), _)| *due <= now)
        {
            self.add(key.clone(), Priority::Background, now);
        }
        let background_first = (self.turns + 1).is_multiple_of(BACKGROUND_SHARE);
        let [first, second] = if background_first {
            [&mut self.background, &mut self.fresh]
        } else {
            [&mut self.fresh, &mut self.background]
        };
        let Some((_, key)) = first.pop_first().or_else(|| second.pop_first()) else {
            return Err(self.timers.first_key_value().map(|((due, _), _)| *due));
        };
        self.turns += 1;
        let running = Place::Running { since: now, again: None, later: None };
        let waited = match self.places.insert(key.clone(), running) {
            Some(Place::Ready { since, .. }) => now.saturating_duration_since(since),
            _ => Duration::ZERO,
        };
        Ok((key, waited))
    }

    pub fn finish(&mut self, key: &K, now: Instant) {
        if let Some(Place::Running { again, later, .. }) = self.places.remove(key) {
            match (again, later) {
                (Some(priority), _) => self.add(key.clone(), priority, now),
                (None, Some(due)) => self.add_at(key.clone(), due),
                (None, None) => {}
            }
        }
    }

    pub fn retire(&mut self, key: &K) {
        match self.places.get_mut(key) {
            Some(Place::Running { again, .. }) => return *again = Some(Priority::Fresh),
            Some(Place::Ready { ticket, .. }) => {
                self.fresh.remove(ticket);
                self.background.remove(ticket);
            }
            Some(Place::Timer { due, ticket }) => drop(self.timers.remove(&(*due, *ticket))),
            None => {}
        }
        self.places.remove(key);
        self.failures.remove(key);
    }

    pub fn count_failure(&mut self, key: &K) -> u32 {
        let failures = self.failures.entry(key.clone()).or_default();
        *failures = failures.saturating_add(1);
        *failures
    }

    pub fn clear_failures(&mut self, key: &K) {
        self.failures.remove(key);
    }

    pub fn stats(&self, now: Instant) -> Stats {
        let running = self.places.values().filter_map(|place| match place {
            Place::Running { since, .. } => Some(now.saturating_duration_since(*since)),
            _ => None,
        });
        let running: Vec<Duration> = running.collect();
        Stats {
            depth: self.fresh.len() + self.background.len(),
            adds: self.adds,
            running: running.len(),
            unfinished: running.iter().sum(),
            longest_running: running.iter().max().copied().unwrap_or_default(),
        }
    }

    #[cfg(test)]
    pub fn remembered(&self) -> usize {
        self.places.len() + self.failures.len() + self.timers.len()
    }
}
