//! The queue's bookkeeping, with no waiting in it.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    Group, Priority, Stats,
    lane::{Entitled, Lane, Load},
};

/// One turn in this many goes to the background, so that a busy cluster cannot starve it.
const BACKGROUND_SHARE: u64 = 8;

/// Spare workers start only when no regular one has come free for this long.
pub(super) const STALL: Duration = Duration::from_millis(250);

pub(super) type Grouping<K> = fn(&K) -> Group;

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
    group_of: Grouping<K>,
    fresh: Lane<K>,
    background: Lane<K>,
    load: Load,
    /// When a regular worker last took a key.
    last_start: Option<Instant>,
    timers: BTreeMap<(Instant, u64), K>,
    failures: HashMap<K, u32>,
    tickets: u64,
    turns: u64,
    adds: u64,
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    pub fn new(group_of: Grouping<K>) -> Self {
        Self {
            places: HashMap::new(),
            group_of,
            fresh: Lane::new(),
            background: Lane::new(),
            load: Load::default(),
            last_start: None,
            timers: BTreeMap::new(),
            failures: HashMap::new(),
            tickets: 0,
            turns: 0,
            adds: 0,
        }
    }

    pub fn add(&mut self, key: K, priority: Priority, now: Instant) {
        let (group, mut since) = ((self.group_of)(&key), now);
        match self.places.get_mut(&key) {
            Some(Place::Running { again, .. }) => return *again = (*again).max(Some(priority)),
            Some(Place::Ready { priority: queued, .. }) if *queued >= priority => return,
            Some(Place::Ready { ticket, since: first, .. }) => {
                since = *first;
                self.background.remove(group, *ticket);
            }
            Some(Place::Timer { due, ticket }) => {
                self.timers.remove(&(*due, *ticket));
                self.adds += 1;
            }
            None => self.adds += 1,
        }
        self.tickets += 1;
        let lane = if priority == Priority::Fresh { &mut self.fresh } else { &mut self.background };
        lane.insert(group, self.tickets, key.clone());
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

    /// The next key and how long it waited, or else when to ask again.
    pub fn take(&mut self, workers: usize, now: Instant) -> Result<(K, Duration), Option<Instant>> {
        while let Some((_, key)) = self.timers.first_key_value().filter(|((due, _), _)| *due <= now)
        {
            self.add(key.clone(), Priority::Background, now);
        }
        let timer = self.timers.first_key_value().map(|((due, _), _)| *due);
        let spares_from = self.last_start.map_or(now, |start| start + STALL);
        let entitled = match self.load.total().checked_sub(workers) {
            None => Entitled::Anyone,
            Some(_) if now < spares_from => {
                return Err(Some(timer.map_or(spares_from, |due| due.min(spares_from))));
            }
            // Half are kept from parts, or one group in many namespaces would take them all.
            Some(spares) if spares < workers / 2 => Entitled::IdlePart,
            Some(spares) if spares < workers => Entitled::IdleGroup,
            Some(_) => return Err(timer),
        };
        let background_first = (self.turns + 1).is_multiple_of(BACKGROUND_SHARE);
        let [first, second] = if background_first {
            [&mut self.background, &mut self.fresh]
        } else {
            [&mut self.fresh, &mut self.background]
        };
        let next = first.take(&self.load, entitled).or_else(|| second.take(&self.load, entitled));
        let (group, key) = next.ok_or(timer)?;
        self.load.start(group);
        if entitled == Entitled::Anyone {
            self.last_start = Some(now);
        }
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
            self.load.end((self.group_of)(key));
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
                let group = (self.group_of)(key);
                self.fresh.remove(group, *ticket);
                self.background.remove(group, *ticket);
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
        let groups = self.fresh.remembered() + self.background.remembered() + self.load.total();
        self.places.len() + self.failures.len() + self.timers.len() + groups
    }
}
