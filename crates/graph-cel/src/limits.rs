//! Bounds on what an expression may consume.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

/// A bound on expressions. It displays as its name and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Characters in one expression.
    ExpressionLength,
    /// Levels of operators, calls, selections and brackets in one expression.
    ExpressionNesting,
    /// Minus signs in one expression, outside strings. The grammar is ambiguous at a negative number,
    /// and the parser searches the whole nesting for each.
    MinusSigns,
    /// Cost of one evaluation: about one unit per operation, element visited or 32 bytes read.
    Cost,
    /// Cost of one evaluation, where [`Expression::with_cost_limit`](crate::Expression::with_cost_limit)
    /// lowered it to this.
    LoweredCost(usize),
    /// Cost of all evaluations that share a [`Budget`].
    Budget,
    /// Bytes of strings, lists and maps that one evaluation builds, in total.
    Memory,
    /// Elements of one list built by an expression.
    ListLength,
    /// Levels of lists and maps in one value.
    ValueNesting,
    /// Bytes of one result, as JSON.
    ResultSize,
    /// Bytes of one compiled regular expression.
    RegexSize,
}

impl Limit {
    /// The largest amount allowed. For [`Limit::Budget`], that of [`Budget::default`].
    pub const fn maximum(self) -> usize {
        match self {
            Self::ExpressionLength => 100_000,
            Self::ExpressionNesting => 250,
            Self::MinusSigns => 1_000,
            Self::Cost => 5_000_000,
            Self::LoweredCost(units) => units,
            Self::Budget => 20_000_000,
            Self::Memory => 64 << 20,
            Self::ListLength => 1_000_000,
            Self::ValueNesting => 100,
            Self::ResultSize => 4 << 20,
            Self::RegexSize => 2 << 20,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let maximum = self.maximum();
        let mebibytes = maximum >> 20;
        match self {
            Self::ExpressionLength => write!(f, "expression length limit of {maximum} characters"),
            Self::ExpressionNesting => write!(f, "expression nesting limit of {maximum} levels"),
            Self::MinusSigns => write!(f, "limit of {maximum} minus signs in an expression"),
            Self::Cost | Self::LoweredCost(_) => {
                write!(f, "evaluation cost limit of {maximum} units")
            }
            Self::Budget => {
                f.write_str("evaluation cost limit that all expressions of one pass share")
            }
            Self::Memory => write!(f, "evaluation memory limit of {mebibytes} MiB"),
            Self::ListLength => write!(f, "list length limit of {maximum} elements"),
            Self::ValueNesting => write!(f, "value nesting limit of {maximum} levels"),
            Self::ResultSize => write!(f, "result size limit of {mebibytes} MiB"),
            Self::RegexSize => write!(f, "regular expression size limit of {mebibytes} MiB"),
        }
    }
}

/// Evaluation cost shared by several evaluations, such as all those of one reconcile pass.
///
/// Each evaluation, failed or not, pays when it ends, so concurrent ones can overdraw the budget
/// by one [`Limit::Cost`] each.
#[derive(Debug)]
pub struct Budget {
    units: u64,
    spent: AtomicU64,
}

impl Budget {
    /// A budget of `units`; see [`Limit::Cost`] for the unit.
    pub fn new(units: u64) -> Self {
        Self { units, spent: AtomicU64::new(0) }
    }

    /// The units used so far.
    pub fn spent(&self) -> u64 {
        self.spent.load(Ordering::Relaxed)
    }

    /// The units left.
    pub fn remaining(&self) -> u64 {
        self.units.saturating_sub(self.spent())
    }

    pub(crate) fn spend(&self, units: u64) {
        self.spent.fetch_add(units, Ordering::Relaxed);
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(Limit::Budget.maximum() as u64)
    }
}

/// Runs one level of a recursion, on a fresh stack segment if the current one is nearly full.
pub(crate) fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 2 << 20, level)
}

/// Runs another crate's recursion, which bounds its own depth but not to a small stack.
pub(crate) fn with_deep_stack<T>(recursion: impl FnOnce() -> T) -> T {
    // An optimised build needs a small fraction of what a debug build does.
    let needed = if cfg!(debug_assertions) { 8 << 20 } else { 1 << 20 };
    stacker::maybe_grow(needed, 8 << 20, recursion)
}
