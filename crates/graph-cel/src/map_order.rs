//! Which parts of a result have an order that nobody chose.

use std::collections::BTreeMap;
use std::ops::Range;

/// Where in a JSON value the order of list items came from iterating over a map.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapOrder {
    /// If the value is a list, the items that kro may have given in any order. Items joined to
    /// either end with `+` are outside it.
    pub items: Range<usize>,
    /// The same for the values inside it, by key or decimal index. None of them is empty.
    pub below: BTreeMap<String, MapOrder>,
}

impl MapOrder {
    /// Whether every order in the value was chosen.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.below.is_empty()
    }

    pub(crate) fn nest(&mut self, step: &impl ToString, inner: Self) {
        if !inner.is_empty() {
            self.below.insert(step.to_string(), inner);
        }
    }
}

/// The least range that covers both. An empty one has no position.
pub(crate) fn hull(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (_, true) => a,
        (true, _) => b,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}
