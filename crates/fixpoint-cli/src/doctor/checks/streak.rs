//! Counts things that happen in close succession.

use crate::doctor::identity::Time;

#[derive(Clone, Copy)]
pub struct Rule {
    pub times: u32,
    /// In seconds. A longer pause starts the count again.
    pub longest_pause: Time,
}

#[derive(Clone, Copy, Default)]
pub struct Streak {
    length: u32,
    last: Time,
}

impl Streak {
    /// Counts one more, and says whether the rule is met.
    pub fn extend(&mut self, at: Time, rule: Rule) -> bool {
        if at.abs_diff(self.last) > rule.longest_pause.unsigned_abs() {
            self.length = 0;
        }
        *self = Self { length: self.length.saturating_add(1), last: at };
        self.length >= rule.times
    }
}
