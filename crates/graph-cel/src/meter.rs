//! Accounting for one evaluation, and the ways in which one step can fail.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use regex_automata::meta::Regex;

use crate::{Budget, Limit};

/// Reading this many bytes costs one unit.
const BYTES_PER_UNIT: usize = 32;

/// What one list element or map entry counts as, against the memory limit.
const ELEMENT_BYTES: usize = 32;

/// Why a step failed. It holds only static text, so no run-time value can reach a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The function has no overload for these arguments.
    NoOverload,
    Pending(&'static str),
    Invalid(&'static str),
    Type {
        expected: &'static str,
        found: &'static str,
    },
    Limit(Limit),
}

pub(crate) type Outcome<T> = Result<T, Fault>;

pub(crate) struct Meter {
    allowance: usize,
    /// The limit that set the allowance.
    binding: Limit,
    cost: Cell<usize>,
    memory: Cell<usize>,
    /// The regular expressions whose compilation is paid for.
    pub patterns: RefCell<BTreeMap<String, Arc<Regex>>>,
}

impl Meter {
    pub(crate) fn new(budget: &Budget, cost: Limit) -> Self {
        let (allowance, binding) = match usize::try_from(budget.remaining()) {
            Ok(remaining) if remaining < cost.maximum() => (remaining, Limit::Budget),
            _ => (cost.maximum(), cost),
        };
        Self {
            allowance,
            binding,
            cost: Cell::new(0),
            memory: Cell::new(0),
            patterns: RefCell::default(),
        }
    }

    pub(crate) fn cost(&self) -> u64 {
        self.cost.get().min(self.allowance) as u64
    }

    pub(crate) fn charge(&self, units: usize) -> Outcome<()> {
        self.cost.set(self.cost.get().saturating_add(units));
        if self.cost.get() > self.allowance { Err(Fault::Limit(self.binding)) } else { Ok(()) }
    }

    /// Pays for reading `bytes`.
    pub(crate) fn scan(&self, bytes: usize) -> Outcome<()> {
        self.charge(bytes / BYTES_PER_UNIT)
    }

    /// Pays for building `bytes`. Whatever can be much larger than its inputs pays beforehand.
    pub(crate) fn allocate(&self, bytes: usize) -> Outcome<()> {
        self.memory.set(self.memory.get().saturating_add(bytes));
        within(self.memory.get(), Limit::Memory)?;
        self.scan(bytes)
    }

    /// Pays for building a list or map of `count` elements.
    pub(crate) fn allocate_elements(&self, count: usize) -> Outcome<()> {
        within(count, Limit::ListLength)?;
        self.allocate((count + 1) * ELEMENT_BYTES)
    }
}

pub(crate) fn within(amount: usize, limit: Limit) -> Outcome<()> {
    if amount > limit.maximum() { Err(Fault::Limit(limit)) } else { Ok(()) }
}
