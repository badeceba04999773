//! Which of the objects that record the past to keep.
//!
//! ```
//! use reconcile_core::history::Retention;
//!
//! let revisions = [7, 6, 5, 4, 3];
//! let in_use = 4;
//! let expired = Retention::newest(2).expired(&revisions, |_| None, |r| *r == in_use);
//! assert_eq!(expired, [&3, &5]);
//! ```

use std::time::Duration;

/// How much history to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    count: usize,
    age: Option<Duration>,
}

impl Retention {
    /// Keeps the newest `count` entries.
    pub const fn newest(count: usize) -> Self {
        Self { count, age: None }
    }

    /// Also lets go of entries that have reached `age`, even within the count.
    #[must_use]
    pub const fn younger_than(mut self, age: Duration) -> Self {
        self.age = Some(age);
        self
    }

    /// The entries to delete, oldest first, so that stopping part-way leaves the newest.
    ///
    /// `newest_first` is the whole history. An entry that is `in_use` is always spared, and still
    /// counts towards the limit. One whose `age` is unknown expires by count only.
    pub fn expired<'a, T>(
        &self,
        newest_first: &'a [T],
        age: impl Fn(&T) -> Option<Duration>,
        in_use: impl Fn(&T) -> bool,
    ) -> Vec<&'a T> {
        let too_old = |entry: &T| self.age.zip(age(entry)).is_some_and(|(limit, age)| age >= limit);
        let oldest_first = newest_first.iter().enumerate().rev();
        oldest_first
            .filter(|(rank, entry)| (*rank >= self.count || too_old(entry)) && !in_use(entry))
            .map(|(_, entry)| entry)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_expire_by_count_or_age_unless_in_use() {
        let ages = [1, 5, 60, 70, 80, 90];
        let age = |seconds: &u64| Some(Duration::from_secs(*seconds));
        let by_count = Retention::newest(4);
        assert_eq!(by_count.expired(&ages, age, |_| false), [&90, &80]);
        let by_both = by_count.younger_than(Duration::from_mins(1));
        assert_eq!(by_both.expired(&ages, age, |entry| *entry == 80), [&90, &70, &60]);
        assert_eq!(by_both.expired(&ages, |_| None, |_| false), [&90, &80]);
    }
}
